"""Model back ends: how the referee pins, opens and calls a model."""

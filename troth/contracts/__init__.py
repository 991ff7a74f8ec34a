"""YAML to typed contract to plan, and the record types that the other layers exchange."""

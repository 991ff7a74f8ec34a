"""A probe whose rows are streams of events, with the state held by the referee in between."""

"""`import:` takes results that other tools wrote."""

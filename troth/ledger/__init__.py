"""Keys, signatures, the append-only log, evidence files and sealed data."""

"""Judge a log's answers against temporal obligations."""

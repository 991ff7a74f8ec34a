"""Judge answers against temporal obligations, and make the streams that test a system."""

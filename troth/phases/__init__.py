"""A folder for each kind of phase. docs/architecture.md describes the parts of one."""

"""The built-in scorers, a file each."""

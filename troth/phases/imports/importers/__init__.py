"""The built-in importers, a file each."""

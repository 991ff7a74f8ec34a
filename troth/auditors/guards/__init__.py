"""The built-in guards, a file each."""

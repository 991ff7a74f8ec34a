"""The public operations, a file each, and what they share."""

"""What the first release stored, read as that release read it."""

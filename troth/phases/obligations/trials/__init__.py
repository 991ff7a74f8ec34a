"""Make the streams that test a system, and find the smallest one that it fails."""

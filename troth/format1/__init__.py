"""Format 1, which Troth 0.1 wrote, read into today's records. Only troth/registry.py names this package.

Signed entries cannot be rewritten, so they are converted each time that they are read. What this package gives for a
record must never change: tests/releases holds it to that.
"""

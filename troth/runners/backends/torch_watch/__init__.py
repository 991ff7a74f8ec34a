"""Digests and hooks that watch any torch module."""

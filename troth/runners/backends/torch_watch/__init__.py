"""Digests and hooks that watch any torch module."""

from troth.libraries import require_libraries

require_libraries("watching a model", "torch")

"""The Temporal Braid Benchmark. Its generators need only numpy. `troth.braid.network` has learners for it, in torch."""

from troth.braid.families import lessons, streams
from troth.braid.scenes import GLOBAL, KEYS, SELECTIVE, TREND_THRESHOLD, Event

__all__ = ["GLOBAL", "KEYS", "SELECTIVE", "TREND_THRESHOLD", "Event", "lessons", "streams"]

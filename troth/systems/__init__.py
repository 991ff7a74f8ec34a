"""Small reference systems, as baselines. Each is built from plain data: `Braid(troth.obligations(CONTRACT))`."""

from troth.systems.braid import Braid, EventState
from troth.systems.driving import Reply, System, drive
from troth.systems.records import LocalBuffer, Transcript
from troth.systems.traces import DecayBank, MixedTrace

__all__ = ["Braid", "DecayBank", "EventState", "LocalBuffer", "MixedTrace", "Reply", "System", "Transcript", "drive"]

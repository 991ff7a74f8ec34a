"""Observations that guards read. Those that only one phase kind reads are in its own folder."""

from troth.records.evidence import CellEvidence, Observation
from troth.records.fields import Digest, Record


class CopyObservation(Record):
    """One copy of the model, before and after a cell."""

    before: Digest
    after: Digest
    parts: int
    """How many parameters, buffers and tokenizers were digested."""
    changed: tuple[str, ...] = ()
    behaviour: str | None = None
    """Set if a fixed input no longer gives the same logits: the likely cause."""


class Weights(Observation):
    method = "weights/1"
    referee: CopyObservation | None
    worker: CopyObservation | None
    worker_had_model: bool
    """As the referee knows it. A worker that never asked for a copy has none to digest."""


class Carried(Observation):
    """The states that a cell's streams carried, as the referee found them between two processes."""

    method = "stream/1"
    held: int = 0
    numbers: int = 0
    """In the largest, as are the bytes."""
    bytes: int = 0
    values: tuple[int, int] | None = None
    """The least and the greatest, if all were whole numbers."""


def model_digest(evidence: CellEvidence) -> str | None:
    weights = evidence.observed(Weights)
    return weights.referee.after if weights and weights.referee else None

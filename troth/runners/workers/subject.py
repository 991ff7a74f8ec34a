"""What a study's subject.py receives and returns."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SUBJECT_FILE = "subject.py"
_MOST_LOG_POINTS = 100_000


@dataclass(frozen=True)
class Ask:
    """What the referee should give the model for one input."""

    prompt: str
    latent: Any = None
    """Soft embeddings, width x hidden size, placed before the first token; or KV entries, layers x 2 x width x size,
    placed before the last. None is an abstention, unless an adapter answers."""
    prefill: str = ""
    """Text that begins the assistant's turn. It is not part of the answer."""
    numbers: Mapping[str, float] = field(default_factory=dict)
    """The numbers that the phase declares, such as a confidence."""


@dataclass(frozen=True)
class Answer:
    """An answer together with the numbers that the phase declares, in a study with no model."""

    value: Any
    numbers: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Run:
    """The first argument of each of the subject's functions."""

    seed: int
    condition: str
    phase: str
    params: dict[str, Any]
    state: dict[str, Any]
    """What the last learn phase returned. Empty before the first."""
    calibrated: dict[str, float | str]
    vocabulary: tuple[str, ...]
    folders: dict[str, Path] = field(default_factory=dict)
    """The contract's data folders, to read."""
    model: Any = None
    tokenizer: Any = None
    encode: Callable[..., list[int]] | None = None
    """`encode(prompt, prefill="")` gives the token ids that the referee would give the model."""
    loss: Callable[..., Any] | None = None
    """`loss(asks, targets)` gives each target text's mean negative log-likelihood, with gradients."""
    kv_layout: tuple[int, int] | None = None
    """The model's layers, and the size of one key or value."""
    lora: Any = None
    """The contract's adapter as a `peft.LoraConfig`, in the conditions that have one."""
    points: list[dict[str, float | str | None]] = field(default_factory=list, repr=False)
    counts: dict[str, Any] = field(default_factory=dict, repr=False)
    watcher: Callable[[Any, str], None] | None = field(default=None, repr=False)

    def watch[Module](self, module: Module, name: str = "") -> Module:
        """Put a torch module under `frozen_model`, where that is on. The state has its tensors as `NAME.weight`."""
        if self.watcher:
            self.watcher(module, name)
        return module

    def count(self, **named: Iterable[float]) -> None:
        """In `carry`, add to the phase's `numbers`: one amount for each stream. No later process sees them."""
        for name, amounts in named.items():
            added = [float(amount) for amount in amounts]
            self.counts[name] = [sum(pair) for pair in zip(added, self.counts.get(name, [0] * len(added)), strict=True)]

    def log(self, values: Mapping[str, Any] | str | None = None, value: Any = None, /, **named: Any) -> None:
        """Record a point of a curve: `log(loss=0.3)`, `log({"loss": 0.3})` or `log("loss", 0.3)`."""
        if isinstance(values, str):
            values = {"message": values} if value is None else {values: value}
        if len(self.points) >= _MOST_LOG_POINTS:
            raise ValueError(f"a cell can log {_MOST_LOG_POINTS:,} points. Log less often.")
        self.points.append({str(name): _logged(item) for name, item in {**(values or {}), **named}.items()})


def _logged(value: Any) -> float | str | None:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, int | float):
        return float(value) if math.isfinite(value) else None
    return str(value)

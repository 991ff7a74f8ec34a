"""`guards: {fixed_width: ...}`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from troth.auditors.guards.base import MOST_FINDINGS, Guard, GuardContext
from troth.records.entries import ModelPin
from troth.records.evidence import Check
from troth.records.fields import Count, Problem


class FixedWidth(Guard):
    """Every latent bank must have the same size, whatever was learned."""

    stage = "before_call"
    needs = ("model", "latents")
    counts = "latent banks"

    shape: Annotated[tuple[Count, ...], Field(min_length=2, max_length=4)] | None = None
    """The whole shape of every latent bank."""
    width: Count | None = None
    """Its width alone, which holds for any model."""

    def refuse_conflicts(self) -> None:
        if (self.shape is None) == (self.width is None):
            raise ValueError("give either `shape: [4, 576]` or `width: 4`")

    def check(self, context: GuardContext) -> Check:
        banks = [
            (call.item, shape) for call in context.transcript.calls if (shape := call.request.latent_shape) is not None
        ]
        wanted = f"not {list(self.shape)}" if self.shape else f"whose width is not {self.width}"
        first_of_shape = {shape: item for item, shape in reversed(banks)}
        findings = [
            context.finding(f"the latent bank has shape {list(shape)}, {wanted}.", item)
            for shape, item in sorted(first_of_shape.items(), key=lambda pair: pair[1])
            if shape != self.shape and shape[-2:-1] != (self.width,)
        ]
        return Check(checked=len(banks), findings=tuple(findings[:MOST_FINDINGS]))

    def lint_model(self, pin: ModelPin) -> Iterator[Problem]:
        if self.shape and len(self.shape) == 2 and (size := pin.hidden_size) not in (None, self.shape[1]):
            yield Problem(("shape",), f"the model's hidden size is {size}. Write [{self.shape[0]}, {size}].")

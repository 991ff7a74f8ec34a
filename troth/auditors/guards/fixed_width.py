"""Every latent bank has the registered shape."""

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext
from troth.contracts.guard_schema import FixedWidth
from troth.errors import Finding
from troth.records.evidence import Check


def check(guard: FixedWidth, context: GuardContext) -> Check:
    shapes = {index: sent.latent_shape for index, sent in enumerate(context.transcript.sent)}
    banks = {index: shape for index, shape in shapes.items() if shape is not None}
    wanted = f"not {list(guard.shape)}" if guard.shape else f"whose width is not {guard.width}"
    first_of_shape = {shape: index for index, shape in reversed(banks.items())}
    findings = [
        Finding("fixed_width", f"the latent bank has shape {list(shape)}, {wanted}.", context.where(index))
        for shape, index in sorted(first_of_shape.items(), key=lambda pair: pair[1])
        if shape != guard.shape and shape[-2:-1] != (guard.width,)
    ]
    return Check(checked=len(banks), findings=tuple(findings[:MOST_FINDINGS]))

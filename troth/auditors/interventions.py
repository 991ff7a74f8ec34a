"""Zero or swap tensors of a state. The referee does this itself, so the subject cannot spare what matters."""

import json
from typing import Any

from troth.auditors.guards.base import matching
from troth.records.evidence import Intervention
from troth.records.plan import ConditionPlan


def intervene(condition: ConditionPlan, state: bytes, donor: bytes) -> tuple[bytes, Intervention | None]:
    """The state that the condition is probed with. Raises ValueError where the intervention would be empty or unfit."""
    patterns = condition.swap.tensors if condition.swap else condition.zero

    layout, others = _layout(state), _layout(donor)
    for pattern in (pattern for pattern in patterns if not matching(layout, [pattern])):
        raise ValueError(
            f'"{pattern}" matches no tensor of the state, which has: {", ".join(sorted(layout)) or "none"}'
        )
    changed, names = bytearray(state), matching(layout, patterns)
    for name in names:
        kind, place = layout[name]
        if condition.swap and (name not in others or others[name][0] != kind):
            raise ValueError(f'the donor\'s state has no tensor "{name}" of the same type and shape')
        changed[place] = donor[others[name][1]] if condition.swap else bytes(place.stop - place.start)
    done = Intervention(
        kind="swapped" if condition.swap else "zeroed",
        changed=tuple(name for name in names if changed[layout[name][1]] != state[layout[name][1]]),
        untouched=tuple(name for name in sorted(layout) if changed[layout[name][1]] == state[layout[name][1]]),
    )
    return bytes(changed), done


def _layout(content: bytes) -> dict[str, tuple[Any, slice]]:
    """Each tensor's type and shape, and where its bytes lie, in safetensors that have been read once already."""
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: ((part["dtype"], part["shape"]), slice(start + part["data_offsets"][0], start + part["data_offsets"][1]))
        for name, part in json.loads(content[8:start] or b"{}").items()
    }

"""The section of a report in which items can be searched: which of them fit, and the JSON that its script reads."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from troth.auditors.history import StudyHistory, scored_data
from troth.errors import counted
from troth.records.calls import Sent
from troth.records.canonical import as_text
from troth.records.evidence import CellEvidence, Transcript
from troth.records.plan import SCORE
from troth.reports.blocks import Block, Code, Inline, ItemSearch, Numeral, Paragraph, Table
from troth.reports.text import shortened, visible
from troth.tables.source import Row

# Room is counted before compression, whose output differs between machines.
_LEAST_ROOM = 600_000
_MOST_ROOM = 3_000_000
_ROOM_FOR_AN_ANSWER = 2
_SMALLEST_ITEM = 40
_LONGEST_TEXT = 300

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass
class _Phase:
    name: str
    cells: list[CellEvidence]
    is_public: bool
    kept: dict[int, str] = field(default_factory=dict)
    """Items as JSON, by their place in the data."""

    @property
    def items(self) -> int:
        return len(self.cells[0].columns[SCORE])

    @property
    def answers(self) -> int:
        return self.items * len(self.cells)


def is_public(history: StudyHistory, cell: CellEvidence) -> bool:
    """Whether anyone can read its transcript, and the data behind it."""
    plan, pins = history.version.plan, history.version.pins
    sources = plan.sealed_sources(plan.phases[cell.cell.phase]) if cell.cell.phase in plan.phases else []
    return cell.transcript.endswith(".json") and all(pins.data[name].digest in history.published for name in sources)


def searchable_items(history: StudyHistory, cells: Sequence[CellEvidence]) -> Iterator[Block]:
    probed: dict[str, list[CellEvidence]] = defaultdict(list)
    for evidence in cells:
        if evidence.answers is not None and evidence.columns.get(SCORE):
            probed[evidence.cell.phase].append(evidence)
    if not (
        phases := [
            _Phase(name, cells, all(is_public(history, cell) for cell in cells)) for name, cells in probed.items()
        ]
    ):
        return
    public = sorted((phase for phase in phases if phase.is_public), key=lambda phase: phase.answers)
    room = min(_MOST_ROOM, max(_LEAST_ROOM, _ROOM_FOR_AN_ANSWER * sum(phase.answers for phase in public)))
    for done, phase in enumerate(public):
        room -= _fill(history, phase, room // (len(public) - done))
    yield from _coverage(history, phases)
    if shown := [_as_json(phase) for phase in reversed(phases) if phase.kept]:
        yield ItemSearch(f"[{','.join(shown)}]")


def _fill(history: StudyHistory, phase: _Phase, room: int) -> int:
    """Keep a phase's most useful items, and give the bytes that they take."""
    plan = history.version.plan
    rows = scored_data(plan, plan.phases[phase.name], history.data).rows
    wanted = _most_useful(phase.cells, room // (_SMALLEST_ITEM + 2 * len(phase.cells)))
    said: list[Iterator[tuple[Any, Sent | None, float | None]]] = []
    for cell in phase.cells:
        whole, scores = history.load(Transcript, cell.transcript), cell.columns[SCORE]
        sent = [whole.calls[index].request if whole.calls else None for index in wanted]
        said.append(zip([whole.answers[i] for i in wanted], sent, [scores[i] for i in wanted], strict=True))
    used = len(_as_json(phase).encode())
    for index, *replies in zip(wanted, *said, strict=True):
        item = _item(rows[index], replies)
        if used + (size := len(item.encode()) + 2) > room:
            break
        phase.kept[index], used = item, used + size
    return used if phase.kept else 0


def _most_useful(cells: Sequence[CellEvidence], count: int) -> list[int]:
    """In turn: the item on which conditions differ most, the one that scored lowest, and one of an even sample."""
    seeds = defaultdict(list)
    for cell in cells:
        seeds[cell.cell.condition].append(np.array(cell.columns[SCORE], dtype=np.float64))
    # Python's sum adds in one order on every machine, which numpy's does not promise.
    with np.errstate(all="ignore"):
        means = [sum(scores[1:], scores[0]) / len(scores) for scores in seeds.values()]
        closeness, total = np.min(means, axis=0) - np.max(means, axis=0), sum(means[1:], means[0])
    scattered = np.arange(len(total), dtype=np.uint32) * np.uint32(2654435769)  # 2**32 over the golden ratio
    orders = [np.lexsort((scattered, np.nan_to_num(key, nan=-np.inf)))[:count] for key in (closeness, total, scattered)]
    return list(dict.fromkeys(np.column_stack(orders).ravel().tolist()))[:count]


def _item(row: Row, replies: Sequence[tuple[Any, Sent | None, float | None]]) -> str:
    """[id, input, expected, the distinct replies, each cell's reply]. A reply is [answer, score, prompt, latent]."""
    distinct: dict[tuple[Any, ...], int] = {}
    which = [
        distinct.setdefault((as_text(answer), score, *(_asked(sent) if sent else ())), len(distinct))
        for answer, sent, score in replies
    ]
    shown = [[_short(answer), _rounded(score), *map(_short, asked)] for answer, score, *asked in distinct]
    item = [_short(row["id"]), _short(row["input"]), _short(row.get("expected", "")), shown, which]
    return _in_script(item)


def _asked(sent: Sent) -> tuple[str, str]:
    shape = " \u00d7 ".join(map(str, sent.latent_shape)) if sent.latent_shape else "none"
    return f"{sent.prompt} ▸ {sent.prefill}" if sent.prefill else sent.prompt, shape


def _short(value: object) -> str:
    return visible(shortened(as_text(value), _LONGEST_TEXT))


def _rounded(score: float | None) -> float | None:
    return score if score is None else int(score) if score in (0, 1) else float(f"{score:.6g}")


def _in_script(value: object) -> str:
    """With no <, nothing in it can end the element that holds it."""
    return _encode(value).replace("<", "\\u003c")


def _as_json(phase: _Phase) -> str:
    cells = [[visible(probed.cell.condition), str(probed.cell.seed)] for probed in phase.cells]
    items = ",\n".join(phase.kept[index] for index in sorted(phase.kept))
    return f"[{_in_script(phase.name)},{phase.items},{_in_script(cells)},[\n{items}]]"


def _coverage(history: StudyHistory, phases: list[_Phase]) -> Iterator[Block]:
    if any(len(phase.kept) < phase.items for phase in phases):
        rows: list[list[Inline]] = [
            [
                phase.name,
                str(history.version.plan.phases[phase.name].data),
                *(Numeral(f"{n:,}") for n in (phase.items, len(phase.kept), phase.items - len(phase.kept))),
                "sealed" if not phase.is_public else "no room" if len(phase.kept) < phase.items else "",
            ]
            for phase in phases
        ]
        yield Table(["Phase", "Data", "Items", "In report.html", "Left out", "Why"], rows)
    else:
        yield Paragraph(f"report.html has all {counted(sum(phase.answers for phase in phases), 'scored answer')}.")
    if any(phase.is_public and len(phase.kept) < phase.items for phase in phases):
        yield Paragraph(
            "Where there is no room for all, the page takes in turn the item on which conditions differ most, the one "
            "that scored lowest, and one of an even sample, each with all its answers. So they are not typical."
        )
    yield Paragraph(
        [
            f"A text of over {_LONGEST_TEXT} characters loses its middle, and only the main score is shown. ",
            Code("troth items"),
            " prints every item whole, with all its numbers",
            ", given a key that opens the sealed data." if not all(phase.is_public for phase in phases) else ".",
        ]
    )

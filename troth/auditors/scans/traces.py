"""Observe a learned state: its size, and the lessons that survive in it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from troth.auditors.scans.exemplars import Matrix, copied_lessons, rows_of
from troth.auditors.scans.sequences import (
    BYTE_WINDOW,
    TOKEN_WINDOW,
    PieceIndex,
    byte_streams,
    whole_number_streams,
)
from troth.contracts.data import DataSet, Row, as_text
from troth.contracts.evidence import StateObservation, Trace, TraceForm
from troth.contracts.plan import Cell, Plan
from troth.contracts.teaching import vocabulary
from troth.contracts.tensors import Tensor

MODEL_FORMS: tuple[TraceForm, ...] = ("token ids", "features")

_SHORTEST_TEXT = 4
_LONGEST_CLASS_NAME = 24
_MULTIPLICATIONS = 2e10  # spent on a state's features, after which the remaining layers are left out


class Reader(Protocol):
    """The referee's model, as far as the search needs it."""

    hidden_size: int

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]: ...

    def features(self, texts: Sequence[str]) -> list[Matrix]:
        """A matrix, texts x hidden size, for each way of pooling each layer. The last layer comes first."""


class _Part(NamedTuple):
    lesson: str
    field: str
    value: Any
    label: str


def taught_phases(plan: Plan, cell: Cell) -> tuple[str, ...]:
    """The learn phases behind the state that a learn cell returns."""
    return tuple(taught.phase for taught in (*plan.lineage(cell), cell))


def shown(row: Row, fields: Sequence[str] | None) -> Row:
    return row if fields is None else {field: row[field] for field in fields if field in row}


class Lessons:
    """What some learn phases showed the subject, indexed once for all their cells."""

    def __init__(self, plan: Plan, phases: Sequence[str], data: Mapping[str, DataSet], reader: Reader | None) -> None:
        self.reader = reader
        self.rows = [
            _Part(lessons.where(index), "", shown(row, phase.show), as_text(row.get("expected", index)))
            for phase in map(plan.phases.__getitem__, phases)
            for lessons in [data[str(phase.learn)]]
            for index, row in enumerate(lessons.rows)
        ]
        self.count = len({row.lesson for row in self.rows})
        parts = [
            _Part(row.lesson, field, leaf, row.label)
            for row in self.rows
            for field, value in row.value.items()
            for leaf in _leaves([value])
        ]
        self.vectors = [part for part in parts if isinstance(part.value, list)]
        texts = [part for part in parts if isinstance(part.value, str)]
        # A short value that several lessons share is a class name, not a trace of any one of them.
        holders = Counter(text for text, _ in {(part.value, part.lesson) for part in texts if part.field != "input"})
        names = (text for text, count in holders.items() if count > 1 and len(text) <= _LONGEST_CLASS_NAME)
        public = {text.casefold() for text in (*vocabulary(plan, phases[-1], data), *names)}
        self.texts = [part for part in texts if part.value.casefold() not in public]

    def observe(self, tensors: Mapping[str, Tensor], file: str, torch_tensors: Iterable[str]) -> StateObservation:
        found: dict[tuple[TraceForm, str], set[str]] = defaultdict(set)
        for form, by_tensor in self._search(tensors):
            for tensor, lessons in by_tensor.items():
                found[form, tensor] |= lessons
        return StateObservation(
            file=file,
            torch_tensors=tuple(sorted(torch_tensors)),
            digests={name: tensor.digest for name, tensor in tensors.items()},
            parameters=sum(tensor.values.size for tensor in tensors.values()),
            bytes=sum(len(tensor.content) for tensor in tensors.values()),
            name_bytes=sum(len(name.encode()) + tensor.values.ndim for name, tensor in tensors.items()),
            lessons_searched=self.count,
            traces=tuple(
                Trace(form=form, tensor=tensor, lessons=tuple(sorted(lessons)))
                for (form, tensor), lessons in sorted(found.items())
                if lessons
            ),
        )

    def _search(self, tensors: Mapping[str, Tensor]) -> Iterator[tuple[TraceForm, dict[str, set[str]]]]:
        if not tensors:
            return
        whole_numbers = whole_number_streams(tensors)
        for streams in byte_streams(tensors, whole_numbers):
            yield "bytes", self._bytes.find(streams)
            yield "bytes", self._whole_rows.find(streams)
        yield "bytes", self._code_points.find(whole_numbers)
        # A name is text already, so only a full window of a lesson counts there.
        names = [(name, np.frombuffer(name.encode().lower() + b"\0", np.uint8)) for name in tensors]
        yield "bytes", self._bytes.find(names, shortest=BYTE_WINDOW)
        yield "values", self._whole_values.find(whole_numbers)
        for parts, vectors in self._real_values:
            yield "values", _exemplars(tensors, parts, [vectors])
        if self.reader:
            yield "token ids", self._token_ids.find(whole_numbers)
            if any(len(rows_of(tensor.values, self.reader.hidden_size)) for tensor in tensors.values()):
                yield from (("features", _exemplars(tensors, parts, spaces)) for parts, spaces in self._features)

    @cached_property
    def _bytes(self) -> PieceIndex:
        spellings = (
            (part.lesson, spelling.encode().lower())
            for part in self.texts
            if len(part.value) >= _SHORTEST_TEXT or not part.value.isascii()
            for spelling in (part.value, json.dumps(part.value)[1:-1])
        )
        return PieceIndex(spellings, np.uint8, BYTE_WINDOW)

    @cached_property
    def _whole_rows(self) -> PieceIndex:
        """Lessons that are too short to be found field by field can still be found as JSON."""
        has_long_text = {part.lesson for part in self.texts if len(part.value) >= BYTE_WINDOW}
        short = (row for row in self.rows if row.lesson not in has_long_text)
        return PieceIndex(((row.lesson, json.dumps(row.value).encode().lower()) for row in short), np.uint8, None)

    @cached_property
    def _code_points(self) -> PieceIndex:
        wide = ((part.lesson, part.value.encode("utf-32-le")) for part in self.texts if not part.value.isascii())
        return PieceIndex(wide, np.uint32, TOKEN_WINDOW)

    @cached_property
    def _token_ids(self) -> PieceIndex:
        assert self.reader
        spelt = [(part.lesson, space + part.value) for part in self.texts for space in ("", " ")]
        ids = (np.array(own, np.uint32).tobytes() for own in self.reader.token_ids([text for _, text in spelt]))
        return PieceIndex(zip((lesson for lesson, _ in spelt), ids, strict=True), np.uint32, TOKEN_WINDOW)

    @cached_property
    def _whole_values(self) -> PieceIndex:
        whole = (part for part in self.vectors if all(0 <= value < 2**21 and value % 1 == 0 for value in part.value))
        return PieceIndex(((part.lesson, np.array(part.value, np.uint32).tobytes()) for part in whole), np.uint32, None)

    @cached_property
    def _real_values(self) -> list[tuple[list[_Part], Matrix]]:
        groups: dict[tuple[str, int], list[_Part]] = defaultdict(list)
        for part in self.vectors:
            # Short or one-hot vectors of round numbers turn up in honest tensors, such as an identity matrix.
            if len(set(part.value)) >= 8 or any(value % 0.25 for value in part.value):
                groups[part.field, len(part.value)].append(part)
        return [(parts, np.array([part.value for part in parts], np.float32)) for parts in groups.values()]

    @cached_property
    def _features(self) -> list[tuple[list[_Part], list[Matrix]]]:
        """Field by field, as a subject would centre them. Ids and short answers are not prose, and are left out."""
        assert self.reader
        by_field: dict[str, dict[str, _Part]] = defaultdict(dict)
        for part in self.texts:
            if len(part.value.split()) > (0 if part.field == "input" else 2):
                by_field[part.field][part.value] = part
        return [(list(own.values()), self.reader.features(list(own))) for own in by_field.values()]


def _leaves(values: Iterable[Any]) -> Iterator[str | list[float]]:
    """The texts and the vectors of numbers inside JSON values."""
    for value in values:
        is_vector = isinstance(value, list) and len(value) > 1 and all(map(_is_small_number, value))
        if is_vector or isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            yield from _leaves(value.values() if isinstance(value, dict) else value)


def _is_small_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e15


def _exemplars(tensors: Mapping[str, Tensor], parts: list[_Part], spaces: Sequence[Matrix]) -> dict[str, set[str]]:
    rows = {name: rows_of(tensor.values, spaces[0].shape[1]) for name, tensor in tensors.items()}
    # Less their own mean as well, which undoes any offset that was added to them all.
    rows = {name: np.concatenate([own, own - own.mean(axis=0)]) if len(own) > 3 else own for name, own in rows.items()}
    together = np.concatenate(list(rows.values()))
    affordable = max(4, int(_MULTIPLICATIONS / max(1, together.size * len(parts))))
    classes = [part.label for part in parts]
    found: dict[str, set[str]] = defaultdict(set)
    holders = [name for name, own in rows.items() for _ in own]
    for vectors in spaces[:affordable]:
        for lesson, row in copied_lessons(together, vectors, classes).items():
            found[holders[row]].add(parts[lesson].lesson)
    return found

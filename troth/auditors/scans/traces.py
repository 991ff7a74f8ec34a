"""Observe a learned state: its size, and the lessons that survive in it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from troth.auditors.scans.exemplars import Matrix, centred_directions, copied_lessons, rows_of
from troth.auditors.scans.sequences import (
    BYTE_WINDOW,
    TOKEN_WINDOW,
    PieceIndex,
    Streams,
    byte_streams,
    whole_number_streams,
)
from troth.auditors.teaching import vocabulary
from troth.records.canonical import as_text
from troth.records.cells import Cell
from troth.records.evidence import StateObservation, Trace, TraceForm
from troth.records.plan import Plan
from troth.records.tensors import Tensor
from troth.tables.dataset import DataSet
from troth.tables.source import Row

MODEL_FORMS: tuple[TraceForm, ...] = ("token ids", "features")

_SHORTEST_TEXT = 4
_SHORTEST_TEXT_IN_A_NAME = 12
_MOST_WORDS_IN_A_CLASS_NAME = 3
_FEWEST_SCALARS = 8
_LIKENESS_OF_A_TOKEN = 0.95
_MULTIPLICATIONS = 2e10  # spent on a state's features, after which the remaining layers are left out


class Reader(Protocol):
    """The referee's model, as far as the search needs it."""

    hidden_size: int

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]: ...

    def embeddings(self, ids: Sequence[int]) -> Matrix: ...

    def features(self, texts: Sequence[str]) -> list[Matrix]:
        """A matrix, texts x hidden size, for each way of pooling each layer. The last layer comes first."""


class Part(NamedTuple):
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
            Part(lessons.where(index), "", shown(row, phase.shown_fields), as_text(row.get("expected", index)))
            for phase in map(plan.phases.__getitem__, phases)
            for lessons in ([data[phase.data]] if phase.data else [])
            for index, row in enumerate(lessons.rows)
        ]
        self.count = len({row.lesson for row in self.rows})
        parts = [
            Part(row.lesson, field, leaf, row.label)
            for row in self.rows
            for field, value in row.value.items()
            for leaf in _leaves([value])
        ]
        self.scalars = [part for part in parts if isinstance(part.value, float)]
        self.vectors = [part for part in parts if isinstance(part.value, list)]
        texts = [part for part in parts if isinstance(part.value, str)]
        # A label that several lessons share is a class name, not a trace of any one of them.
        labels = {
            (part.value, part.lesson)
            for part in texts
            if part.field == "expected"
            or (part.field != "input" and len(part.value.split()) <= _MOST_WORDS_IN_A_CLASS_NAME)
        }
        names = (text for text, count in Counter(text for text, _ in labels).items() if count > 1)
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
        # A name is text already, so a single word of a lesson does not count there.
        names = [(name, np.frombuffer(name.encode().lower() + b"\0", np.uint8)) for name in tensors]
        yield "bytes", self._bytes.find(names, shortest=_SHORTEST_TEXT_IN_A_NAME)
        yield "values", self._whole_values.find(whole_numbers)
        for parts, vectors in self._real_values:
            yield "values", _exemplars(tensors, parts, [vectors])
        yield "values", self._in_scalars(tensors)
        if self.reader:
            yield "token ids", self._token_ids.find(whole_numbers)
            if any(len(rows_of(tensor.values, self.reader.hidden_size)) for tensor in tensors.values()):
                yield "features", self._token_ids.find(self._embedded_tokens(tensors, self.reader))
                yield from (("features", _exemplars(tensors, parts, spaces)) for parts, spaces in self._features)

    def _in_scalars(self, tensors: Mapping[str, Tensor]) -> dict[str, set[str]]:
        """A few of the lessons' numbers can be thresholds or quantiles. Most of them, in one tensor, are a table."""
        wanted = np.array([part.value for part in self.scalars], np.float32)
        found = {}
        for name, tensor in tensors.items() if self.scalars else ():
            with np.errstate(over="ignore"):
                held = np.flatnonzero(np.isin(wanted, tensor.values.astype(np.float32)))
            lessons = {self.scalars[index].lesson for index in held}
            if len(set(wanted[held])) >= max(_FEWEST_SCALARS, self.count / 2) and not _is_a_grid(tensor):
                found[name] = lessons
        return found

    def _embedded_tokens(self, tensors: Mapping[str, Tensor], reader: Reader) -> Streams:
        """Each tensor's rows, read as the lessons' tokens whose embeddings they are."""
        ids = np.unique(np.frombuffer(b"".join(self._token_ids.lessons), np.uint32))
        if not len(ids):
            return []
        embeddings = reader.embeddings(ids.tolist())
        place = centred_directions(embeddings.mean(axis=0))
        table, streams = place(embeddings), []
        for name, tensor in tensors.items():
            rows = rows_of(tensor.values, reader.hidden_size)
            for block in np.array_split(rows, 1 + len(rows) // 1024):
                likeness = place(block) @ table.T
                streams.append((name, ids[likeness.argmax(axis=1)][likeness.max(axis=1) >= _LIKENESS_OF_A_TOKEN]))
        return streams

    @cached_property
    def _bytes(self) -> PieceIndex:
        spellings = (
            (part.lesson, spelling.replace(b"\0", b"").lower())
            for part in self.texts
            if len(part.value) >= _SHORTEST_TEXT or not part.value.isascii()
            for spelling in _encodings(part.value)
        )
        return PieceIndex(spellings, np.uint8, BYTE_WINDOW)

    @cached_property
    def _whole_rows(self) -> PieceIndex:
        """Lessons that are too short to be found field by field can still be found as JSON, or as input=answer."""
        has_long_text = {part.lesson for part in self.texts if len(part.value) >= _SHORTEST_TEXT_IN_A_NAME}
        spellings = (
            (row.lesson, spelling.encode().lower())
            for row in self.rows
            if row.lesson not in has_long_text
            for pair in [[as_text(row.value[field])[:40] for field in ("input", "expected") if field in row.value]]
            for spelling in (json.dumps(row.value), *(joint.join(pair) for joint in "=:, \t" if len(pair) == 2))
        )
        return PieceIndex(spellings, np.uint8, None)

    @cached_property
    def _code_points(self) -> PieceIndex:
        wide = ((part.lesson, part.value.encode("utf-32-le")) for part in self.texts if not part.value.isascii())
        return PieceIndex(wide, np.uint32, TOKEN_WINDOW)

    @cached_property
    def _token_ids(self) -> PieceIndex:
        assert self.reader
        spelt = [(part.lesson, space + part.value) for part in self.texts for space in ("", " ")]
        ids = (
            np.array(token_ids, np.uint32).tobytes() for token_ids in self.reader.token_ids([text for _, text in spelt])
        )
        return PieceIndex(zip((lesson for lesson, _ in spelt), ids, strict=True), np.uint32, TOKEN_WINDOW)

    @cached_property
    def _whole_values(self) -> PieceIndex:
        whole = (part for part in self.vectors if all(0 <= value < 2**21 and value % 1 == 0 for value in part.value))
        return PieceIndex(((part.lesson, np.array(part.value, np.uint32).tobytes()) for part in whole), np.uint32, None)

    @cached_property
    def _real_values(self) -> list[tuple[list[Part], Matrix]]:
        groups: dict[tuple[str, int], list[Part]] = defaultdict(list)
        for part in self.vectors:
            # Short or one-hot vectors of round numbers turn up in honest tensors, such as an identity matrix.
            if len(set(part.value)) >= 8 or any(value % 0.25 for value in part.value):
                groups[part.field, len(part.value)].append(part)
        return [(parts, np.array([part.value for part in parts], np.float32)) for parts in groups.values()]

    @cached_property
    def _features(self) -> list[tuple[list[Part], list[Matrix]]]:
        """Field by field, as a subject would centre them. Ids and short answers are not prose, and are left out."""
        assert self.reader
        by_field: dict[str, dict[str, Part]] = defaultdict(dict)
        for part in self.texts:
            if len(part.value.split()) > (0 if part.field == "input" else 2):
                by_field[part.field][part.value] = part
        return [(list(by_text.values()), self.reader.features(list(by_text))) for by_text in by_field.values()]


def _is_a_grid(tensor: Tensor) -> bool:
    steps = np.diff(np.unique(tensor.values))
    return bool(np.ptp(steps) <= 0.01 * steps.mean())


def _encodings(text: str) -> set[bytes]:
    return {text.encode(), text.encode("utf-16-le"), json.dumps(text)[1:-1].encode()}


def _leaves(values: Iterable[Any]) -> Iterator[str | float | list[float]]:
    """The texts, the vectors, and the lone numbers that are not round, inside JSON values."""
    for value in values:
        inner = list(value.values()) if isinstance(value, dict) else value
        if isinstance(inner, list) and len(inner) > 1 and all(map(_is_small_number, inner)):
            yield inner
        elif isinstance(inner, list):
            yield from _leaves(inner)
        elif isinstance(value, str) or (_is_small_number(value) and round(value, 2) != value):
            yield value


def _is_small_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e15


def _exemplars(tensors: Mapping[str, Tensor], parts: list[Part], spaces: Sequence[Matrix]) -> dict[str, set[str]]:
    rows = {name: rows_of(tensor.values, spaces[0].shape[1]) for name, tensor in tensors.items()}
    # Less their own mean as well, which undoes any offset that was added to them all.
    rows = {
        name: np.concatenate([matrix, matrix - matrix.mean(axis=0)]) if len(matrix) > 3 else matrix
        for name, matrix in rows.items()
    }
    together = np.concatenate(list(rows.values()))
    affordable = max(4, int(_MULTIPLICATIONS / max(1, together.size * len(parts))))
    classes = [part.label for part in parts]
    found: dict[str, set[str]] = defaultdict(set)
    holders = [name for name, matrix in rows.items() for _ in matrix]
    for vectors in spaces[:affordable]:
        for lesson, row in copied_lessons(together, vectors, classes).items():
            found[holders[row]].add(parts[lesson].lesson)
    return found

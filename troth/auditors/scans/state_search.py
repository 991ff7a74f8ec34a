"""The second search of a state: it opens what is packed and passes over word lists, then searches as the first does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from troth.auditors.scans.arrays import as_tensor, numbers_in, stored_arrays
from troth.auditors.scans.exact_vectors import FEWEST_ROWS, ExactVectors
from troth.auditors.scans.exemplars import Matrix
from troth.auditors.scans.packing import as_prose, pickled, unpacked
from troth.auditors.scans.traces import Lessons, Part, Reader
from troth.auditors.scans.word_lists import FEWEST_ENTRIES, WordLists, is_mostly_covered
from troth.records.evidence import TraceForm
from troth.records.plan import Plan
from troth.records.tensors import Tensor
from troth.registry import version_of
from troth.tables.dataset import DataSet

_LARGEST_OPENED = 16_000_000  # bytes of one tensor; a larger one is searched as it is
_FEW_FEATURES = 8
_SURROGATES = 0xD800


def lessons_for(plan: Plan, phases: Sequence[str], data: Mapping[str, DataSet], reader: Reader | None) -> Lessons:
    """The search that the plan's no_raw_traces names. With no such guard, a plan of format 1 keeps the first."""
    guard = plan.guards.get("no_raw_traces")
    is_first = version_of(guard.method if guard else plan.methods.report) == 1
    return (Lessons if is_first else StateSearch)(plan, phases, data, reader)


class StateSearch(Lessons):
    @cached_property
    def word_lists(self) -> WordLists:
        return WordLists(part.value for part in self.texts)

    @cached_property
    def exact_vectors(self) -> ExactVectors:
        return ExactVectors([(part.lesson, part.value) for part in self.vectors])

    @cached_property
    def _real_values(self) -> list[tuple[list[Part], Matrix]]:
        """A few features have no telling direction, so each usual scaling of them is sought by itself."""
        groups = super()._real_values
        short = [(parts, vectors) for parts, vectors in groups if vectors.shape[1] < _FEW_FEATURES]
        return [*groups, *((parts, scaled) for parts, vectors in short for scaled in _scalings(vectors))]

    def _copied_exactly(self, view: Tensor) -> set[str]:
        if not self.vectors or len(view.content) > _LARGEST_OPENED:
            return set()
        exact = self.exact_vectors
        found = exact.find(view.content) if view.values.itemsize == 1 else exact.among(view.values.ravel())
        return {lesson for lesson, _ in found}

    def _search(self, tensors: Mapping[str, Tensor]) -> Iterator[tuple[TraceForm, dict[str, set[str]]]]:
        listed = "\n".join(tensors)
        kept = self.word_lists.removed_from(listed).split("\n") if listed.count("\n") < len(tensors) else tensors
        views: dict[str, Tensor] = {}
        holders: dict[str, str] = {}
        for (name, tensor), searched_name in zip(tensors.items(), kept, strict=False):
            for view in self._views(tensor):
                if view is not tensor and len(copied := self._copied_exactly(view)) >= FEWEST_ROWS:
                    yield "values", {name: copied}
                key = f"{searched_name}\0{len(views)}"
                views[key], holders[key] = view, name
        for form, by_view in super()._search(views):
            found: dict[str, set[str]] = defaultdict(set)
            for key, lessons in by_view.items():
                found[holders[key]] |= lessons
            yield form, found

    def _views(self, tensor: Tensor) -> Iterator[Tensor]:
        """What is searched in a tensor's place."""
        if len(tensor.content) > _LARGEST_OPENED:
            yield tensor
            return
        content = _as_bytes(tensor)
        is_list = self._is_token_list(tensor) or pickled(content) is not None  # a pickle is searched by its parts
        rest = as_tensor(b"") if is_list else self._without_word_lists(content)
        yield rest or tensor
        if rest and tensor.values.ndim > 1:  # text that runs down the columns looks like a list along the rows
            yield as_tensor(_as_bytes(as_tensor(tensor.values.T)))
        parts = unpacked(content)
        yield from (self._without_word_lists(part) or as_tensor(part) for part in parts if pickled(part) is None)
        for part in (content, *parts):
            yield from map(as_tensor, stored_arrays(part) or ())
            if (self.vectors or self.scalars) and (text := as_prose(part)):
                yield as_tensor(numbers_in(text))

    def _without_word_lists(self, content: bytes) -> Tensor | None:
        """None if there is no word list."""
        if self.texts and (text := as_prose(content)) and (rest := self.word_lists.removed_from(text)) != text:
            return as_tensor(rest.encode())
        return None

    def _is_token_list(self, tensor: Tensor) -> bool:
        """A word list, as token ids."""
        ids = tensor.values.ravel()
        if not (self.reader and self.texts and ids.dtype.kind in "iu" and FEWEST_ENTRIES <= len(ids) == len(set(ids))):
            return False
        listed, lessons = ids.astype(np.uint32).tobytes(), self._token_ids.lessons
        starts = ((listed.find(lesson), len(lesson)) for lesson in lessons)
        spans = [range(start // 4, (start + size) // 4) for start, size in starts if start >= 0]
        return not (is_mostly_covered(len(ids), spans) or any(listed in lesson for lesson in lessons))


def _scalings(vectors: Matrix) -> Iterator[Matrix]:
    yield (centred := vectors - vectors.mean(axis=0))
    yield centred / np.maximum(vectors.std(axis=0), 1e-12)
    yield (vectors - vectors.min(axis=0)) / np.maximum(np.ptp(vectors, axis=0), 1e-12)


def _as_bytes(tensor: Tensor) -> bytes:
    """Its values if they are all bytes or code points, and otherwise its memory."""
    values = tensor.values.ravel()
    with np.errstate(all="ignore"):
        is_whole = values.itemsize > 1 and values.size and values.min() >= 0 and not (values[:4096] % 1).any()
        if not is_whole or float(values.max()) >= _SURROGATES:
            return tensor.content
        if values.max() < 256:
            return values.astype(np.uint8).tobytes()
        return values.astype("<u4").tobytes().decode("utf-32-le").encode()

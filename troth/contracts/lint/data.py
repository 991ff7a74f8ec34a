"""Checks of a contract against its data, before anything is frozen."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice

from troth.auditors.statistics.program import MOST_LABELS, are_numbers
from troth.contracts.compile import ParsedContract
from troth.contracts.expressions.analysis import CompiledAnalysis
from troth.contracts.lint.analysis import slices, surface_fields
from troth.contracts.lint.field_spelling import misspelling
from troth.contracts.lint.references import named_fields, under
from troth.contracts.lint.right_answers import lint_right_answers
from troth.contracts.looks import lint_parts
from troth.contracts.phase import compiler_of
from troth.errors import counted, no_such
from troth.records.canonical import as_text
from troth.records.fields import Location, Problem
from troth.records.plan import Plan
from troth.registry import GUARDS
from troth.tables.dataset import DataSet

_MOST_CLASSES = 1_000


def lint_data(parsed: ParsedContract, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    """Data sets that could not be read are passed over."""
    plan = parsed.plan
    for check in (lint_right_answers, _named_fields, _permutations, _labels, _classes, _overlaps, lint_parts):
        yield from check(plan, data)
    if parsed.analysis:
        yield from (*_slices(parsed.analysis, data), *_surfaces(parsed.analysis, data))
    for name, guard in plan.guards.items():
        yield from under(("guards", name), guard.load(GUARDS).lint_data(plan, data))
    for index, phase in enumerate(plan.written_phases):
        yield from compiler_of(phase.method).lint_data(plan, phase, data, ("phases", index))


def _named_fields(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for at, source in named_fields(plan):
        name, _, field = source.partition(".")
        yield from absent_fields(data.get(name), filter(None, [field]), at)
    for name, fields in plan.analysis.sliced_fields.items():
        yield from absent_fields(data.get(name), fields, ("metrics",))
    for name, rows in data.items():
        if cluster := plan.data[name].cluster:
            at = ("data", name, "cluster")
            blank = (index for index, row in enumerate(rows.rows) if row.get(cluster) in (None, ""))
            blanks = (
                Problem(at, f'{rows.where(index)} has no "{cluster}". Give every row its cluster.') for index in blank
            )
            yield from list(absent_fields(rows, [cluster], at)) or islice(blanks, 1)


def absent_fields(data: DataSet | None, fields: Iterable[str], at: Location) -> Iterator[Problem]:
    for field in fields:
        if data and (cause := misspelling(data, field)):
            yield Problem(at, cause)
        elif data and field not in data.fields:
            yield Problem(at, f"{data.file} has {no_such('field', field, data.fields)}")


def _permutations(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for name, members in plan.groups.items():
        at, spec = ("conditions", name, "permute"), plan.conditions[members[0]]
        learning = (phase for phase in plan.phases.values() if phase.makes_state and spec.permute)
        taught = (str(phase.data) for phase in learning if set(members) & set(plan.running(phase)))
        for lessons in (data[source] for source in taught if source in data):
            lacking = (
                (index, field) for index, row in enumerate(lessons.rows) for field in spec.permute if field not in row
            )
            if first := next(lacking, None):
                absent = f"{lessons.where(first[0])} has {no_such('field', first[1], lessons.rows[first[0]])}"
                yield Problem(at, misspelling(lessons, first[1]) or absent)
            elif len({as_text(row[spec.permute[0]]) for row in lessons.rows}) < 2:
                yield Problem(at, f'{lessons.file} has only one "{spec.permute[0]}", so nothing can take its place.')


def _labels(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    """A label typed two ways would silently leave items out of a slice, or split a cluster."""
    for name, rows in data.items():
        for field in sorted(plan.label_fields(name)):
            first: dict[str, str] = {}
            for index, label in enumerate(as_text(row.get(field)) for row in rows.rows):
                folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
                if (other := first.setdefault(re.sub(r"(?<=\d)\.0$", "", folded), label)) != label:
                    message = f'{rows.where(index)} has the {field} "{label}", and an earlier row has "{other}".'
                    yield Problem(("data", name), f"{message} Write them alike, or make them differ more.")
                    break


def _classes(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for name, field in plan.analysis.class_fields.items():
        values = [row.get(field) for row in data[name].rows] if name in data else []
        if any(isinstance(value, list) for value in values) or len(set(map(as_text, values))) > _MOST_CLASSES:
            needed = f'one "{field}" in each row, of at most {_MOST_CLASSES:,} classes'
            yield Problem(("metrics",), f"precision, recall and F1 need {needed}, and {data[name].file} has others.")


def _slices(analysis: CompiledAnalysis, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for at, name, field, value in slices(analysis):
        if name in data and field in data[name].fields:
            values = dict.fromkeys(as_text(row.get(field)) for row in data[name].rows)
            if value not in values:
                yield Problem(at, f"{data[name].file} has {no_such(field, value, values)}")


def _surfaces(analysis: CompiledAnalysis, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for at, name, field, needs_numbers in dict.fromkeys(surface_fields(analysis)):
        if name in data and field in data[name].fields:
            values = list({as_text(row.get(field)) for row in data[name].rows})
            if len(values) > MOST_LABELS:
                yield Problem(at, f'"{field}" has {len(values):,} values, over the limit of {MOST_LABELS}. Group them.')
            elif needs_numbers and not are_numbers(values):
                yield Problem(at, f'`supported` needs a number as the "{field}" of every row of {data[name].file}.')


def comparable_input(value: object) -> str:
    """The same for inputs that differ only in how they were typed."""
    if isinstance(value, dict):
        return as_text({key: comparable_input(item) for key, item in value.items()})
    if isinstance(value, list):
        is_flat = {dict, list}.isdisjoint(map(type, value))
        return repr(list(map(_comparable_leaf if is_flat else comparable_input, value)))
    return _comparable_leaf(value)


@lru_cache(maxsize=4096, typed=True)
def _comparable_leaf(value: Hashable) -> str:
    if type(value) in (int, float):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    text = as_text(value)
    if not text.isascii():
        text = "".join(letter for letter in unicodedata.normalize("NFKC", text) if unicodedata.category(letter) != "Cf")
    text = " ".join(text.casefold().split())
    return text.rstrip(" .?!") if " " in text or text[:1].isalpha() else text


def _overlaps(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    specs = plan.data
    probed = {phase.scored_data for phase in plan.phases.values()}
    taught = {phase.data for phase in plan.phases.values() if phase.makes_state}
    inputs = cache(lambda name: [comparable_input(row["input"]) for row in data[name].rows])
    for name in (name for name in data if name in probed):
        others = [
            other
            for other in data
            if other != name and (specs[name].sealed or other in taught)
            if other not in specs[name].overlaps and name not in specs[other].overlaps
        ]
        index_of = {text: index for index, text in enumerate(inputs(name))} if others else {}
        for other in others:
            if shared := [(index_of[text], index) for index, text in enumerate(inputs(other)) if text in index_of]:
                message = (
                    f'"{other}" has {counted(len(shared), "input")} of "{name}" too, such as '
                    f"{data[name].where(shared[0][0])} at {data[other].where(shared[0][1])}. "
                    f"Remove the overlap, or declare it with `overlaps: [{other}]`."
                )
                yield Problem(("data", name), message, advice=not specs[name].sealed)

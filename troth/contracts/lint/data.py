"""Checks of a contract against its data, before anything is frozen."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, lru_cache

from troth.auditors.guards.banned_content import CHANCE
from troth.auditors.history import label_fields
from troth.auditors.scans.bans import Ban
from troth.auditors.scorers.base import as_number
from troth.contracts.expressions.surfaces import MOST_LABELS, are_numbers
from troth.contracts.lint.analysis import sliced_fields, slices, surface_fields
from troth.contracts.lint.field_spelling import misspelling
from troth.errors import counted, no_such
from troth.phases.probe.choices import check_choices
from troth.phases.stream.rows import stream_fault, streams_of
from troth.records.fields import Problem
from troth.records.plan import Plan
from troth.records.yaml_reader import Location
from troth.tables.dataset import DataSet, Row, as_text

_MOST_LISTED = 12


def check_data(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    """Data sets that could not be read are passed over."""
    for check in (_answers, _named_fields, _permutations, _labels, _slices, _surfaces, _streams, _overlaps, _bans):
        yield from check(plan, data)
    yield from check_choices(plan, data)


def _answers(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    built_in = [score for score in plan.scores.values() if not score.function]
    probed = dict.fromkeys(phase.probe for phase in plan.contract.phases if phase.probe in data)
    for field in dict.fromkeys(score.against for score in built_in):
        numeric = any(score.tolerance is not None and score.against == field for score in built_in)
        for name in map(str, probed):
            faults = ((index, _answer_fault(row, field, numeric)) for index, row in enumerate(data[name].rows))
            if first := next((pair for pair in faults if pair[1]), None):
                yield Problem(("data", name), f"{data[name].where(first[0])} {first[1]}.")


def _answer_fault(row: Row, field: str, numeric: bool) -> str | None:
    expected = row.get(field)
    if expected is None or expected == "" or (isinstance(expected, str) and expected.isspace()):
        return f"has no `{field}`. Give each probed row one" + ", or name its column with `columns:`" * (
            field == "expected"
        )
    if numeric and as_number(expected) is None:
        return f"expects {expected!r}, and `tolerance` needs a number with a decimal point and no separators"
    return None


def _named_fields(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    contract = plan.contract
    named: list[tuple[tuple[str | int, ...], str, str]] = []
    for index, phase in enumerate(contract.phases):
        named += [(("phases", index, "show"), str(phase.learn), field) for field in phase.show or ()]
        offering = phase.choices and phase.choices.fields
        named += [(("phases", index, "choices"), str(phase.probe), field) for field in offering or ()]
    for at, source in plan.named_fields:
        name, _, field = source.partition(".")
        named += [(at, name, field)] if field else []
    named += [(("data", name, "cluster"), name, spec.cluster) for name, spec in contract.data.items() if spec.cluster]
    named += [(("metrics",), name, field) for name, fields in sliced_fields(plan).items() for field in sorted(fields)]
    for at, name, field in named:
        if name in data and (cause := misspelling(data[name], field)):
            yield Problem(at, cause)
        elif name in data and field not in data[name].fields:
            yield Problem(at, f"{data[name].file} has {no_such('field', field, data[name].fields)}")
        elif name in data and at[-1] == "cluster":
            blank = (index for index, row in enumerate(data[name].rows) if row.get(field) in (None, ""))
            if (first := next(blank, None)) is not None:
                yield Problem(at, f'{data[name].where(first)} has no "{field}". Give every row its cluster.')


def _permutations(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for name, spec in plan.contract.conditions.items():
        at = ("conditions", name, "permute")
        phases = (phase for phase in plan.contract.phases if set(plan.groups[name]) & set(plan.running(phase)))
        for lessons in (data[phase.learn] for phase in phases if spec.permute and phase.learn and phase.learn in data):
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
        for field in sorted(label_fields(plan, name)):
            first: dict[str, str] = {}
            for index, label in enumerate(as_text(row.get(field)) for row in rows.rows):
                folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
                if (other := first.setdefault(re.sub(r"(?<=\d)\.0$", "", folded), label)) != label:
                    message = f'{rows.where(index)} has the {field} "{label}", and an earlier row has "{other}".'
                    yield Problem(("data", name), f"{message} Write them alike, or make them differ more.")
                    break


def _slices(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for at, name, field, value in slices(plan):
        if name in data and field in data[name].fields:
            values = dict.fromkeys(as_text(row.get(field)) for row in data[name].rows)
            if value not in values:
                yield Problem(at, f"{data[name].file} has {no_such(field, value, values)}")


def _surfaces(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for at, name, field, needs_numbers in dict.fromkeys(surface_fields(plan)):
        if name in data and field in data[name].fields:
            values = list({as_text(row.get(field)) for row in data[name].rows})
            if len(values) > MOST_LABELS:
                yield Problem(at, f'"{field}" has {len(values):,} values, over the limit of {MOST_LABELS}. Group them.')
            elif needs_numbers and not are_numbers(values):
                yield Problem(at, f'`supported` needs a number as the "{field}" of every row of {data[name].file}.')


def _streams(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for index, phase in enumerate(plan.contract.phases):
        if not (phase.stream and phase.probe in data):
            continue
        own, at = data[str(phase.probe)], ("phases", index)
        faults = ((row, stream_fault(value["input"])) for row, value in enumerate(own.rows))
        if first := next((pair for pair in faults if pair[1]), None):
            yield Problem((*at, "stream"), f"{own.where(first[0])} {first[1]}.")
        elif lesions := phase.lesions:
            yield from _lonely_streams(own, lesions.within, (*at, "lesions", "within"))
            if lesions.matched:
                yield from _lonely_streams(own, [lesions.matched], (*at, "lesions", "matched"))


def _lonely_streams(data: DataSet, fields: Sequence[str], at: Location) -> Iterator[Problem]:
    for row, (values, peers) in enumerate(zip(data.rows, streams_of(data).peers(data, fields), strict=True)):
        if lacking := [field for field in fields if field not in values]:
            yield Problem(at, f"{data.where(row)} has {no_such('field', lacking[0], values)}")
            return
        if len(peers) < 2:
            shared = f" with the same {' and '.join(fields)}" if fields else ""
            yield Problem(at, f"no other stream{shared} can stand in for that of {data.where(row)}. Add one.")
            return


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
    specs = plan.contract.data
    probed = {phase.probe for phase in plan.contract.phases}
    taught = {phase.learn for phase in plan.contract.phases}
    inputs = cache(lambda name: [comparable_input(row["input"]) for row in data[name].rows])
    for name in (name for name in data if name in probed):
        others = [
            other
            for other in data
            if other != name and (specs[name].sealed or other in taught)
            if other not in specs[name].overlaps and name not in specs[other].overlaps
        ]
        own = {text: index for index, text in enumerate(inputs(name))} if others else {}
        for other in others:
            if shared := [(own[text], index) for index, text in enumerate(inputs(other)) if text in own]:
                message = (
                    f'"{other}" has {counted(len(shared), "input")} of "{name}" too, such as '
                    f"{data[name].where(shared[0][0])} at {data[other].where(shared[0][1])}. "
                    f"Remove the overlap, or declare it with `overlaps: [{other}]`."
                )
                yield Problem(("data", name), message, advice=not specs[name].sealed)


def _bans(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    if (guard := plan.contract.guards.banned_content) is None:
        return
    at = ("guards", "banned_content", "from")
    used = {phase.data for phase in plan.contract.phases}
    sources = [(source, source.partition(".")[0]) for source in guard.sources]
    for _, name in sources:
        if name in data and plan.contract.data[name].sealed and name not in used:
            yield Problem(at, f'no phase opens "{name}", so its text cannot be looked for. Remove it here.')
    ban = Ban([(source, data[name]) for source, name in sources if name in data], guard.allow, ())
    if not ban.can_find_something and all(name in data for _, name in sources):
        yield Problem(
            at, "these fields hold no text that can be scanned for, so the guard could not fail. Name others."
        )
    elif short := ban.short | ban.numbers:
        listed = ", ".join(f'"{banned.text}"' for banned in list(short.values())[:_MOST_LISTED])
        fewest = math.floor(-math.log(CHANCE) / math.log(max(2, len(ban.short)))) + 1
        message = (
            f"too short or too common to scan for in one prompt ({len(short):,}): {listed}. "
            "These count only where prompts name their own items' answers more often than chance allows"
        )
        yield Problem(at, message + (f", which takes {fewest} items or more." if ban.short else "."), advice=True)

"""Right answers that a scorer cannot read, or that no answer in the taught spelling could match."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import permutations

from troth.auditors.scorers.exact import Exact
from troth.contracts.lint.ambiguous_answers import ambiguities
from troth.records.fields import Problem
from troth.records.plan import Plan
from troth.registry import SCORERS
from troth.tables.dataset import DataSet
lazy from troth.auditors.scorers.reading.words import folded


def lint_right_answers(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    probed = dict.fromkeys(str(phase.scored_data) for phase in plan.phases.values() if phase.scored_data in data)
    for score in plan.scores.values():
        scorer = score.load(SCORERS)
        for name in probed:
            faults = enumerate(map(scorer.row_fault, data[name].rows))
            if first := next((pair for pair in faults if pair[1]), None):
                yield Problem(("data", name), f"{data[name].where(first[0])} {first[1]}.")
            elif isinstance(scorer, Exact):
                yield from (Problem(("data", name), message) for message in ambiguities(scorer, data[name]))
        if isinstance(scorer, Exact):
            labels = {name: _labels(rows, scorer.against) for name, rows in data.items()}
            for name, other in (pair for pair in permutations(data, 2) if pair[0] in probed):
                yield from _respelt(name, other, data, labels)


def _labels(data: DataSet, field: str) -> Counter[str]:
    """Empty unless the right answers repeat, as classes do."""
    counts = Counter(label.strip() for row in data.rows if isinstance(label := row.get(field), str))
    return counts if 2 * len(counts) <= counts.total() else Counter()


def _respelt(
    name: str, other: str, data: Mapping[str, DataSet], labels: Mapping[str, Counter[str]]
) -> Iterator[Problem]:
    unshared = [label for label in labels[name] if label not in labels[other]]
    spellings = {_loosely(label): label for label in labels[other]} if unshared else {}
    for label in unshared:
        if twin := spellings.get(_loosely(label)):
            message = f'{data[name].file} has the label "{label}", and {data[other].file} spells it "{twin}".'
            yield Problem(("data", name), f"{message} `exact` tells them apart. Write them alike, or use `normalised`.")
            return


def _loosely(label: str) -> str:
    return folded(label.replace("_", " ").replace("-", " ") if label[:1].isalpha() else label).removesuffix(".")

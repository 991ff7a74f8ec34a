"""One verdict for each obligation of a study, from what its cells recorded."""

from collections import Counter
from collections.abc import Iterable, Mapping

from troth.errors import Finding, counted
from troth.phases.obligations.evidence import (
    MET,
    UNCHECKED,
    VIOLATED,
    ObligationResult,
    ObligationResults,
    Tally,
    results_in,
)
from troth.records.evidence import CellEvidence
from troth.records.plan import Plan
from troth.records.results import Analysis, CutAnswers, HypothesisResult


def pooled(cells: Iterable[CellEvidence]) -> dict[str, ObligationResult]:
    """Over the seeds. Each broken field keeps its shortest counterexample."""
    by_name: dict[str, list[ObligationResult]] = {}
    for evidence in cells:
        for name, tested in results_in(evidence).items():
            by_name.setdefault(name, []).append(tested)
    return {name: _pooled(seeds) for name, seeds in by_name.items()}


def _pooled(seeds: list[ObligationResult]) -> ObligationResult:
    found = [each for tested in seeds for each in tested.counterexamples]
    best_last = sorted(found, key=lambda each: (each.code == each.field, -each.log.count("\n")))
    return ObligationResult(
        by_attack=_added([tested.by_attack for tested in seeds]),
        by_delay=_added([tested.by_delay for tested in seeds]),
        counterexamples=tuple(each for _, each in sorted({each.field: each for each in best_last}.items())),
    )


def _added[Key](tallies: list[dict[Key, Tally]]) -> dict[Key, Tally]:
    keys = dict.fromkeys(key for by_key in tallies for key in by_key)
    return {key: sum((by_key.get(key, Tally()) for by_key in tallies), Tally()) for key in keys}


def cut_answers(cells: Iterable[CellEvidence]) -> Counter[str]:
    """By obligation. Empty unless a model answered."""
    cuts = Counter[str]()
    for observed in filter(None, (evidence.observed(ObligationResults) for evidence in cells)):
        cuts.update(observed.cut)
    return cuts


def verdict_of(total: Tally) -> str:
    return VIOLATED if total.wrong or total.late else MET if total.checked else UNCHECKED


def reason_for(tested: ObligationResult) -> str:
    total, fields = tested.total, " and ".join(each.field for each in tested.counterexamples)
    counts = f"{counted(total.checked, 'answer')}: {total.wrong:,} wrong, {total.late:,} late."
    return f"{counts} It breaks {fields}." if fields else counts


def analyse_obligations(
    plan: Plan, cells: Iterable[CellEvidence], overruled: Mapping[str, tuple[str, str]]
) -> Analysis:
    """`overruled` gives the verdict and reason of obligations that are already settled."""
    results, findings, by_name = {}, [], pooled(cells := list(cells))
    cuts = cut_answers(cells)
    for name, planned in plan.analysis.hypotheses.items():
        tested = by_name.get(name) or ObligationResult(by_attack={}, by_delay={})
        verdict, reason = overruled.get(name) or (verdict_of(tested.total), reason_for(tested))
        cut = CutAnswers(cut=cuts[name], answers=tested.total.checked) if name in cuts else None
        results[name] = HypothesisResult(claim=planned.claim, verdict=verdict, reason=reason, cut=cut)
        if verdict == UNCHECKED:
            findings.append(Finding("unanswered", f"{name}: never answered, so nothing was checked.", name))
        for each in tested.counterexamples if verdict == VIOLATED else ():
            alone = "" if each.code == each.field else f" All the streams together point to {each.field}."
            findings.append(Finding(each.field, each.message + alone, f"{each.path(name)}:{each.line}"))
    details = {name: tested.model_dump(mode="json") for name, tested in by_name.items()}
    return Analysis(hypotheses=results, metrics={}, exploratory={}, findings=tuple(findings), obligations=details)


def columns_of(results: Mapping[str, ObligationResult]) -> dict[str, list[float | None]]:
    return {f"{name}.{count}": [float(value)] for name, tested in results.items() for count, value in tested.total}

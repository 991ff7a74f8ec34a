"""What `troth check` says of a design: what it can show, what it cannot, and what it would take."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from troth.auditors.statistics.blind_spots import blind_spots
from troth.auditors.statistics.program import Decision, Program
from troth.errors import counted, listed
from troth.records.canonical import as_text
from troth.records.expressions import ScoreTable, inferences
from troth.records.results import Observations
from troth.reports.text import number
from troth.study._shared.draft import Draft
lazy from troth.auditors.history import labels_of
lazy from troth.auditors.statistics.evidence import EvidenceError, Rows
lazy from troth.auditors.statistics.multiplicity import chance_note
lazy from troth.auditors.statistics.planning import Forecast, Forecaster, ceilings, chance_from_noise
lazy from troth.auditors.statistics.power import POWER, detectable_effects, standing_in
lazy from troth.auditors.statistics.verdicts import prepare

_OFTEN = 0.1


class DesignNotes:
    def __init__(self, draft: Draft, counts: Mapping[str, int], pilot: Observations | None) -> None:
        """`counts` has the number of rows of each data set, as far as that is known."""
        self.draft, self.plan, self.counts, self.pilot = draft, draft.plan, counts, pilot
        self.program = Program(self.plan, self._values)
        self.details: dict[str, Any] = {"detectable": {}, "blind_spots": {}, "noise_passes": {}, "forecast": {}}

    def notes(self) -> Iterator[str]:
        """Fills in `details` too."""
        hypotheses = self.program.hypotheses
        yield from self._blind_spots()
        if len(self.program.uncorrected) > 1 and (chance := chance_note(self.program.uncorrected)):
            yield f"{chance} `correct: all` holds that to the chance of one."
        for name, decision in hypotheses.items():
            yield from self._noise(name, decision)
        if self.pilot or any(metric.spread for metric in self.plan.analysis.metrics.values()):
            effects = self.details["detectable"] = detectable_effects(self.plan, self.counts, self._labels, self.pilot)
            yield from (
                f"The smallest effect that {name} can detect is about {number(x)}." for name, x in effects.items()
            )
        if self.pilot:
            yield from self._from_pilot(self.pilot)

    @cached_property
    def _labels(self) -> dict[str, dict[str, list[str]]]:
        return {name: labels_of(self.plan, name, data) for name, data in self.draft.data.items()}

    def _values(self, table: ScoreTable, field: str) -> list[str]:
        """Those of a field among a table's items. None of them, if the data cannot be read."""
        data = self.draft.data.get(str(table.data))
        filters = [choice for choice in table.filters if choice.values]
        kept = (
            row
            for row in (data.rows if data else ())
            if all((as_text(row.get(name)) in values) != excludes for name, values, excludes in filters)
        )
        return list(dict.fromkeys(as_text(row.get(field)) for row in kept))

    def _blind_spots(self) -> Iterator[str]:
        def clusters_in(table: ScoreTable) -> int | None:
            cluster = spec.cluster if (spec := self.plan.data.get(str(table.data))) else None
            return len(self._values(table, cluster)) if cluster else None

        alike = defaultdict(list)
        for name, decision in self.program.hypotheses.items():
            if sentence := blind_spots([rule.node for rule in decision.rules], len(self.plan.seeds), clusters_in):
                self.details["blind_spots"][name] = sentence
                alike[sentence].append(name)
        yield from (f"{listed(names)}: {sentence}" for sentence, names in alike.items())

    def _noise(self, name: str, decision: Decision) -> Iterator[str]:
        if not (rule := decision.supporting) or inferences(rule.node):
            return
        with suppress(EvidenceError):
            chance = chance_from_noise(self.plan, rule.node, Rows(self.plan, self._labels), self.counts)
            if chance and chance >= _OFTEN:
                self.details["noise_passes"][name] = chance
                yield (
                    f"{name}: `{rule.expression}` compares bare means. If every condition got 60% right, with errors "
                    f"of its own, noise alone would pass it about {chance:.0%} of the time. Compare a .low or a .high."
                )

    def _from_pilot(self, pilot: Observations) -> Iterator[str]:
        evaluator = prepare(self.plan, standing_in(self.plan, pilot))[1]
        forecaster = Forecaster(self.program, evaluator, Rows(self.plan, self._labels), self.counts)
        for name, decision in self.program.hypotheses.items():
            forecast = None
            with suppress(EvidenceError, KeyError):  # it reads a table that the pilot, or `counts`, lacks
                for claim, most in ceilings(decision.supporting.node, evaluator) if decision.supporting else ():
                    self.details.setdefault("ceilings", {})[name] = most
                    yield (
                        f"{name}: `{claim}` has no room. With the pilot's baseline, even a perfect score gains only "
                        f"{number(most)}. Use harder items, or ask for less."
                    )
                forecast = forecaster.forecast(decision)
            if forecast:
                self.details["forecast"][name] = forecast._asdict()
            yield f"{name}: {_in_words(forecast)}"


def _in_words(forecast: Forecast | None) -> str:
    if forecast is None:
        return "the pilot cannot forecast this verdict, since it gives no spread for something that the rules read."
    shares = ", ".join(f"{verdict} {chance:.0%}" for verdict, chance in forecast.verdicts.items())
    said = f"if the pilot's figures are true, the verdict is decisive {forecast.decisive:.0%} of the time ({shares})."
    if forecast.decisive >= POWER:
        return said
    sizes = [
        counted(seeds, "seed") + f" and {counted(items, 'item')}" * bool(items) for seeds, items in forecast.enough
    ]
    needed = f"it needs about {', or '.join(sizes)}" if sizes else "no size that was tried is enough"
    return f"{said} For {POWER:.0%}, {needed}."

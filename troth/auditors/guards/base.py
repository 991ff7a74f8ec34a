"""What a guard is, and what it is shown."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, cast

from pydantic import Field

from troth.errors import Finding
from troth.records.calls import Sent
from troth.records.evidence import CellEvidence, Check, StateObservation, Transcript
from troth.records.fields import Distinct, Name, Problem, Settings
from troth.records.observations import Carried
from troth.records.plan import GuardStage, PhasePlan, Plan
from troth.registry import METHODS
from troth.tables.dataset import DataSet, Row
lazy from troth.auditors.history import scored_data
lazy from troth.records.entries import ModelPin

MOST_FINDINGS = 10
"""For one guard in one cell. The first few say all that is needed, and the transcript has the rest."""


@dataclass(frozen=True)
class GuardContext:
    plan: Plan
    evidence: CellEvidence
    transcript: Transcript
    data: Mapping[str, DataSet]
    inherited: StateObservation | None = None
    """The state that the cell started from."""
    guard: str = ""
    code: Mapping[str, bytes] = field(default_factory=dict)
    """The files that the cell runs, assets included, by path."""

    @property
    def phase(self) -> PhasePlan:
        return self.plan.phases[self.evidence.cell.phase]

    @property
    def rows(self) -> list[Row]:
        """Those that the cell answers, in the order of its transcript."""
        return scored_data(self.plan, self.phase, self.data).rows

    @property
    def requests(self) -> list[Sent]:
        """What the model is given, or was given, for the subject."""
        return [call.request for call in self.transcript.calls if call.role == "subject"]

    @property
    def hides_data(self) -> bool:
        """Whether findings, which are published, must not quote the data."""
        opened = self.plan.open_data(self.phase.name)
        return any(self.plan.data[name].sealed and not self.plan.publishes(name) for name in opened)

    def finding(self, message: str, item: int | None = None) -> Finding:
        """A violation in this cell, or at one of its items, counted from 0."""
        where = str(self.evidence.cell)
        if item is not None:
            where += f", row {item + 1}" if self.hides_data else f", item {self.transcript.ids[item]}"
        return Finding(self.guard, message, where)


class Guard(Settings):
    """Checks each cell. Its fields are its keys in a contract, and its docstring says what it requires.

    `check` must be a pure function of the settings and the context, since an audit computes it again.
    """

    version: ClassVar[int] = 1
    stage: ClassVar[GuardStage] = "after_cell"
    """When it can first judge. What breaks a `before_call` guard never reaches the model."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Of `model`, `state`, `carried_state`, and the model's capabilities. `troth check` refuses a plan without them."""
    counts: ClassVar[str] = "cells"
    """What `Check.checked` counts."""

    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    """The conditions that the guard watches. Without it, all."""

    def check(self, context: GuardContext) -> Check:
        """Called for every cell. If it checks nothing in the whole study, the study is INVALID."""
        raise NotImplementedError

    def grade(self, has_model: bool) -> str:
        return "measured"

    @property
    def reads(self) -> tuple[str, ...]:
        """Each DATA.FIELD that it looks for."""
        return ()

    def sought_texts(self, context: GuardContext) -> Iterable[str]:
        """Texts that the referee should look for in latent banks."""
        return ()

    def lint(self, plan: Plan) -> Iterable[Problem]:
        """Faults in the contract. Here and below, a problem's location starts from the guard's own key."""
        return ()

    def lint_data(self, plan: Plan, data: Mapping[str, DataSet]) -> Iterable[Problem]:
        return ()

    def lint_model(self, pin: ModelPin) -> Iterable[Problem]:
        return ()

    def foresee(self, recorded: GuardContext, coming: GuardContext) -> Iterable[Finding]:
        """What a cell on open data shows would be a violation in a `coming` cell, which has no transcript yet.

        This is asked at a sign-off, of guards that read data. A finding must not quote the data.
        """
        return ()

    def blames_stand_in(self, context: GuardContext, stand_ins: Collection[str]) -> bool:
        """Whether it objects to a rehearsal only because open data stands in for these sealed data sets."""
        return False


def check_cell(guards: Mapping[str, Guard], context: GuardContext) -> dict[str, Check]:
    """The results of those of `guards` that watch the cell."""
    watching = {
        name: guards[name] for name in context.plan.guards_of(context.evidence.cell.condition) if name in guards
    }
    context = _as_in_the_run(context)
    early = _before_any_answer(context) if any(guard.stage != "after_cell" for guard in watching.values()) else context
    return {
        name: guard.check(replace(context if guard.stage == "after_cell" else early, guard=name))
        for name, guard in watching.items()
    }


def _as_in_the_run(context: GuardContext) -> GuardContext:
    """Without what only an audit has: data that was opened later, other guards' results, and the transcript's name."""
    opened, unstored = context.plan.open_data(context.phase.name), CellEvidence.model_fields["transcript"].default
    return replace(
        context,
        evidence=context.evidence.adding(checks={}, transcript=unstored),
        data={name: context.data[name] for name in opened if name in context.data},
    )


def _before_any_answer(context: GuardContext) -> GuardContext:
    """What an early guard sees in the run, so that it sees the same in the audit."""
    evidence, transcript = context.evidence, context.transcript
    calls = [call.model_copy(update={"response": None}) if call.response else call for call in transcript.calls]
    return replace(
        context,
        evidence=CellEvidence(cell=evidence.cell, cache_key=evidence.cache_key).adding(evidence.observed(Carried)),
        transcript=Transcript().adding(ids=transcript.ids, calls=calls, frame=transcript.frame),
    )


def check_sealed_answers(plan: Plan, name: str, data: Mapping[str, DataSet], code: Mapping[str, bytes]) -> Check:
    """The one guard that is always on. It runs when a sealed data set is opened."""
    return cast(Check, METHODS.load(plan.methods.sealed_answers)(plan, name, data, code))


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return sorted(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))

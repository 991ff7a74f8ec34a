"""`guards: {frozen_model: {}}`, on the referee's model or on the torch modules that a subject watches."""

from collections.abc import Iterator
from itertools import islice

from pydantic import Field

from troth.auditors.guards import watched_module
from troth.auditors.guards.base import Guard, GuardContext
from troth.errors import no_such
from troth.records.cells import Cell
from troth.records.evidence import Check
from troth.records.fields import Name, Problem
from troth.records.observations import CopyObservation, Weights
from troth.records.plan import Plan
from troth.records.watched_modules import Allowance


class FrozenModel(Guard):
    """The model's weights, buffers, tokenizer and behaviour must not change, except as listed."""

    needs = ("weights",)
    counts = "digests"

    may_change: dict[Name, Allowance] = Field(default_factory=dict)
    """With no `model`: for each condition that adapts, what may change in the modules given to `run.watch`."""

    def grade(self, has_model: bool) -> str:
        return "measured; observed on the worker's copy" if has_model else "observed"

    def allowance(self, plan: Plan, condition: str) -> Allowance | None:
        return next((allowed for name, allowed in self.may_change.items() if condition in plan.expand([name])), None)

    def check(self, context: GuardContext) -> Check:
        if context.plan.model is None:
            return watched_module.check(context, self.allowance(context.plan, context.evidence.cell.condition))
        weights = context.evidence.observed(Weights) or Weights(referee=None, worker=None, worker_had_model=True)
        referee, worker = weights.referee, weights.worker
        messages = list(_changes("the referee's copy", referee))
        if worker or weights.worker_had_model:
            messages += _changes("the worker's copy (observed)", worker)
        if referee and worker and referee.before != worker.before:
            messages.append("the worker began with another model than the referee's.")
        checked = sum(copy.parts for copy in (referee, worker) if copy)
        return Check(checked=checked, findings=tuple(map(context.finding, messages)))

    def lint(self, plan: Plan) -> Iterator[Problem]:
        if plan.model is None:
            yield from (*self._lint_allowances(plan), *islice(self._lint_probes(plan), 1))
        elif self.may_change:
            message = "the referee's model never changes. Remove this, or remove `model` and watch your own module."
            yield Problem(("may_change",), message)

    def _lint_allowances(self, plan: Plan) -> Iterator[Problem]:
        owners: dict[str, str] = {}
        for name in self.may_change:
            at, members = ("may_change", name), plan.expand([name])
            if name not in (known := plan.groups | plan.conditions):
                yield Problem(at, no_such("condition", name, known), missing=("conditions", name))
            elif not set(members) <= set(plan.expand(self.conditions)):
                yield Problem(at, "the guard does not watch this condition. Add it to the guard's `conditions`.")
            elif others := {owners.setdefault(member, name) for member in members} - {name}:
                yield Problem(at, f'"{min(others)}" covers this condition too. Keep one.')

    def _lint_probes(self, plan: Plan) -> Iterator[Problem]:
        watched, probing = plan.expand(self.conditions), (p for p in plan.phases.values() if p.scores_answers)
        probes = [(phase, name) for phase in probing for name in plan.running(phase) if name in watched]
        if not probes:
            message = "with no `model`, this guard watches probes, and its conditions have none. Remove it."
            yield Problem((), message, missing=("model",))
        for phase, name in probes:
            if "carried_state" in phase.offers:
                yield Problem((), f'this guard cannot watch the streams of "{name}". Leave it out with `conditions`.')
            elif not plan.lineage(Cell(phase.name, name, 0)):
                message = f'this guard watches a model or a learned module, and "{name}" has neither in {phase.name}.'
                advice = "Add `model:`, or an earlier learn phase that returns the module's tensors."
                yield Problem((), f"{message} {advice}", missing=("model",))


def _changes(name: str, copy: CopyObservation | None) -> Iterator[str]:
    if copy is None or not copy.parts:
        yield f"{name} of the model was not digested."
    elif copy.changed or copy.before != copy.after:
        yield f"{name} of the model changed: {watched_module.some_of(copy.changed) or 'its digest'}."
    elif copy.behaviour:
        yield f"{name} of the model gives other logits with the same weights: {copy.behaviour}."

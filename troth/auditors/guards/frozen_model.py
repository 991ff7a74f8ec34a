"""The model's parameters, buffers and tokenizer are the same before and after, on both copies."""

from collections.abc import Iterator

from troth.auditors.guards import watched_module
from troth.auditors.guards.base import GuardContext
from troth.contracts.guard_schema import Guard
from troth.errors import Finding
from troth.records.evidence import Check, CopyObservation


def check(_: Guard, context: GuardContext) -> Check:
    if context.plan.contract.model is None:
        return watched_module.check(context)
    referee, worker = context.evidence.referee_model, context.evidence.worker_model
    messages = list(_changes("the referee's copy", referee))
    if worker or context.evidence.worker_had_model:
        messages += _changes("the worker's copy (observed)", worker)
    if referee and worker and referee.before != worker.before:
        messages.append("the worker began with another model than the referee's.")
    return Check(
        checked=sum(copy.parts for copy in (referee, worker) if copy),
        findings=tuple(Finding("frozen_model", message, context.where()) for message in messages),
    )


def _changes(name: str, copy: CopyObservation | None) -> Iterator[str]:
    if copy is None or not copy.parts:
        yield f"{name} of the model was not digested."
    elif copy.changed or copy.before != copy.after:
        yield f"{name} of the model changed: {watched_module.listed(copy.changed) or 'its digest'}."
    elif copy.behaviour:
        yield f"{name} of the model gives other logits with the same weights: {copy.behaviour}."

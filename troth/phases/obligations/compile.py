"""An obligations contract as a plan, so that it is frozen, run and audited as an experiment is."""

import json
from collections.abc import Iterator

from troth.contracts.condition_schema import Condition
from troth.contracts.schema import Contract, Phase
from troth.phases.obligations.advice import advise
from troth.phases.obligations.spec import ObligationsContract
from troth.records.canonical import sha256
from troth.records.fields import Digest, Problem
from troth.records.plan import Plan

_SHARED_KEYS = ("name", "title", "notes", "seeds", "assets", "limits", "confinement", "replay", "timestamps")


class StreamsPhase(Phase):
    """Each cell plays one seed's streams to the system."""

    streams: Digest
    """Of all that the streams and their judging depend on. It enters each cell's basis."""
    _terms: ObligationsContract

    @property
    def obligations(self) -> ObligationsContract:
        return self._terms

    @property
    def runs_subject(self) -> bool:
        return True


def plan_of(terms: ObligationsContract) -> Plan:
    # Not the canonical form: the order of obligations and events shapes the streams.
    shaping = terms.model_dump(mode="json", include={"obligations", "events", "streams"}, exclude_defaults=True)
    streams = StreamsPhase.model_construct(name="streams", streams=sha256(json.dumps(shaping).encode()))
    streams._terms = terms
    return Plan(
        Contract.model_construct(
            troth=1,
            kind="experiment",
            # Each answer is timed by itself.
            model=terms.model and terms.model.model_copy(update={"batch_size": 1}),
            conditions={"system": Condition()},
            phases=(Phase(name="go", signoff=True), streams) if terms.signoff else (streams,),
            hypotheses={},
            **{key: getattr(terms, key) for key in _SHARED_KEYS},
        )
    )


def lacks(terms: ObligationsContract) -> Iterator[Problem]:
    """What a contract that is enough for a log still needs to test a system."""
    if not terms.events:
        names = list(dict.fromkeys(each.update.event for each in terms.obligations.values()))
        yield Problem(
            ("obligations",),
            "with no `events`, logs can be monitored, but no system can be tested. Describe"
            f" {', '.join(names)}, as in `events: {{{names[0]}: {{every: 2 s, values: [A, B]}}}}`."
            " Numbers take `range: [LOW, HIGH]` in place of `values`.",
        )


def study_advice(terms: ObligationsContract) -> Iterator[Problem]:
    yield from advise(terms)
    yield from lacks(terms)
    for own, obligation in terms.obligations.items():
        if event := terms.events.get(name := obligation.update.event):
            if event.period is None:
                yield Problem(("events", name), f"{name} has no `rate` or `every`, so the streams make one up.")
            if not (event.values or event.range or obligation.fidelity.categories):
                yield Problem(("events", name), f"{name} has no `values` or `range`, so the streams make them up.")
            fidelity, span = obligation.fidelity, event.range
            if fidelity.kind == "mean" and span and 2 * fidelity.tolerance >= span[1] - span[0]:
                message = f"one constant is within this tolerance of the whole range of {name}. Tighten it."
                yield Problem(("obligations", own, "fidelity"), message)
    if terms.model:
        yield Problem(("model",), "the model is the system under test, so no subject.py is run.")

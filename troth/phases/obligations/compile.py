"""An obligations contract as a plan, so that it is frozen, run and audited as an experiment is."""

import json
from collections.abc import Iterator

from troth.contracts.compile import Compilation, ContractKind
from troth.contracts.resolve import model_plan, study_fields
from troth.contracts.units import Chosen
from troth.phases.decisions.compile import SIGNOFF_FACTS
from troth.phases.obligations.advice import advise
from troth.phases.obligations.contract import ObligationsContract, read_obligations
from troth.phases.obligations.wording import claim
from troth.records.analysis import AnalysisPlan, Column, Grade, HypothesisPlan
from troth.records.canonical import sha256
from troth.records.fields import Problem
from troth.records.plan import ConditionPlan, PhasePlan, Plan
from troth.records.yaml_reader import Document
from troth.registry import PHASE_KINDS

PHASE, CONDITION = "streams", "system"


def compile_obligations(document: Document) -> Compilation:
    contract, problems = read_obligations(document)
    if contract is None or problems:
        return Compilation(None, problems)
    advice = [problem._replace(advice=True) for problem in study_advice(contract)]
    return Compilation(plan_of(contract), advice, lacks=list(lacks(contract)))


OBLIGATIONS = ContractKind(ObligationsContract, compile_obligations)


def plan_of(contract: ObligationsContract) -> Plan:
    signoff = PhasePlan(method=PHASE_KINDS.newest("signoff"), name="go", **SIGNOFF_FACTS)
    plan = Plan(
        **study_fields(contract),
        model=None,
        conditions={CONDITION: ConditionPlan(params={})},
        groups={CONDITION: (CONDITION,)},
        phases=({signoff.name: signoff} if contract.signoff else {}) | {PHASE: _streams_phase(contract)},
        analysis=AnalysisPlan(
            settings=contract.model_dump(mode="json", include={"mechanisms"}),
            judged_by=PHASE,
            hypotheses={name: HypothesisPlan(claim=claim(duty)) for name, duty in contract.obligations.items()},
        ),
    )
    if (model := contract.model) is None:
        return plan
    one_by_one = model.settings.model_copy(update={"batch_size": 1})  # each answer is timed by itself
    return plan.model_copy(update={"model": model_plan(Chosen(model.method, model.plugin, one_by_one), plan)})


def _streams_phase(contract: ObligationsContract) -> PhasePlan:
    terms = contract.model_dump(mode="json", include={"obligations", "events"})
    terms["streams"] = {"longest": contract.longest, "repeats": contract.repeats}
    terms["of_model"] = contract.tests_model
    grades: dict[str, Grade] = {"checked": "measured", "wrong": "measured"}
    grades["late"] = "measured" if contract.model else "observed"
    return PhasePlan(
        method=PHASE_KINDS.newest("obligations"),
        # The order of obligations and events shapes the streams, and a cache key would not see it.
        settings=terms | {"order": sha256(json.dumps(terms).encode())},
        description="the referee plays each seed's streams to the system",
        name=PHASE,
        cells="each",
        conditions=(CONDITION,),
        columns={
            f"{name}.{count}": Column(grade, per_item=False, least=0)
            for name in contract.obligations
            for count, grade in grades.items()
        },
        calls="model" if contract.model else "subject",
        is_timed=True,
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
    for obligation_name, obligation in terms.obligations.items():
        if event := terms.events.get(name := obligation.update.event):
            if event.period is None:
                yield Problem(("events", name), f"{name} has no `rate` or `every`, so the streams make one up.")
            if not (event.values or event.range or obligation.fidelity.categories):
                yield Problem(("events", name), f"{name} has no `values` or `range`, so the streams make them up.")
            fidelity, span = obligation.fidelity, event.range
            if fidelity.kind == "mean" and span and 2 * fidelity.tolerance >= span[1] - span[0]:
                message = f"one constant is within this tolerance of the whole range of {name}. Tighten it."
                yield Problem(("obligations", obligation_name, "fidelity"), message)
    if terms.model:
        yield Problem(("model",), "the model is the system under test, so no subject.py is run.")

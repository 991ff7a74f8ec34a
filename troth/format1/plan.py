"""`plan/1`: the plan that a contract had under Troth 0.1, with every method at its first version."""

from troth.contracts.condition_schema import sweep_members
from troth.contracts.conditions import users_of_states, watched_conditions
from troth.format1.analysis import Analysis1
from troth.format1.contract import Contract1, Guard1, Model1, Score1, read_contract
from troth.format1.phases import phase_plans
from troth.records.analysis import AnalysisPlan, HypothesisPlan
from troth.records.fields import dotted
from troth.records.plan import ConditionPlan, GuardPlan, Methods, ModelPlan, Plan, ScorePlan
lazy from troth.contracts.expressions.analysis import CompiledAnalysis
lazy from troth.phases.obligations.spec import PlannedObligations
lazy from troth.phases.obligations.wording import claim

_METHODS = Methods(
    cache_key="cache_key/1",
    deviations="deviations/1",
    sealed_answers="sealed_answers/1",
    intervals="seeds_and_items/1",
    report="report/1",
)
_AS_THEY_ARE = {
    *("name", "title", "notes", "seeds", "fallback", "data", "folders", "vocabulary", "assets", "params", "limits"),
    *("confinement", "reveal", "replay", "log", "timestamps", "depends_on"),
}
_GUARDS: dict[str, tuple[str, tuple[str, ...], str, str]] = {
    "frozen_model": ("after_cell", ("weights",), "digests", "The model must not change, except as listed."),
    "banned_content": ("before_call", ("model",), "prompts", "The text of some fields must not reach the model."),
    "fixed_width": ("before_call", ("model", "latents"), "latent banks", "Every latent bank must have one size."),
    "no_raw_traces": ("after_cell", ("state",), "lessons", "The learned state must not hold the lessons."),
    "state_budget": ("after_cell", ("state",), "states", "The learned state must stay within a size."),
    "frozen_state": ("after_cell", ("state",), "tensors", "Some tensors must not change once they are learned."),
    "carried_budget": ("state_held", ("carried_state",), "carried states", "A carried state must stay within a size."),
}
_SCORES = {
    "exact": "1 if the answer equals the expected one, and otherwise 0.",
    "contains": "1 if the answer contains the expected one, and otherwise 0.",
    "tolerance": "1 if the answer is a number within the tolerance of the expected one, and otherwise 0.",
    "function": "What the PI's own function gives.",
}


def read_plan(content: bytes, where: str) -> Plan:
    contract = read_contract(content)
    groups = {name: sweep_members(name, spec.params, spec.sweep) for name, spec in contract.conditions.items()}
    plan = Plan(
        **contract.model_dump(include=_AS_THEY_ARE),
        compiled_by="0.1.0",
        methods=_METHODS,
        conditions={
            member: ConditionPlan(**spec.model_dump() | {"params": contract.params | params})
            for name, spec in contract.conditions.items()
            for member, params in groups[name].items()
        },
        groups={name: tuple(members) for name, members in groups.items()},
        sweeps={
            name: spec.model_dump(mode="json")["sweep"] for name, spec in contract.conditions.items() if spec.sweep
        },
        scores={} if contract.obligations else {name: _score(score) for name, score in contract.all_scores.items()},
        model=None,
        phases={},
        analysis=AnalysisPlan(settings=contract.model_dump(mode="json", include=set(Analysis1.model_fields))),
    )
    guards = {name: _guard(name, guard, contract, plan) for name, guard in contract.guards if guard}
    model = contract.model and _model(contract.model, plan)
    plan = plan.model_copy(update={"model": model, "guards": guards, "phases": phase_plans(contract, plan)})
    return _with_obligations(contract, plan) if contract.obligations else _with_rules(plan)


def _with_rules(plan: Plan) -> Plan:
    compiled = CompiledAnalysis(plan)
    for problem in compiled.problems:
        raise ValueError(f"{dotted(problem.location)}: {problem.message}")
    return compiled.plan


def _with_obligations(contract: Contract1, plan: Plan) -> Plan:
    obligations = plan.phases["streams"].read(PlannedObligations).obligations
    analysis = AnalysisPlan(
        settings=contract.model_dump(mode="json", include={"mechanisms"}),
        judged_by="streams",
        hypotheses={name: HypothesisPlan(claim=claim(obligation)) for name, obligation in obligations.items()},
    )
    return plan.model_copy(update={"analysis": analysis})


def _score(score: Score1) -> ScorePlan:
    name = score.match or ("function" if score.function else "tolerance")
    keys = {"against", name, *(["range"] if score.function else [])}
    least, greatest = score.range or (None, None) if score.function else (0, 1)
    return ScorePlan(
        method=f"{name}/1",
        settings={"against": score.against} | score.model_dump(mode="json", include=keys),
        description=_SCORES[name],
        least=least,
        greatest=greatest,
        against=None if score.function else score.against,
        function=score.function,
    )


def _guard(name: str, guard: Guard1, contract: Contract1, plan: Plan) -> GuardPlan:
    stage, needs, counts, description = _GUARDS[name]
    of_weights = "measured; observed on the worker's copy" if contract.model else "observed"
    return GuardPlan(
        method=f"{name}/1",
        settings=guard.model_dump(mode="json", by_alias=True),
        description=description,
        conditions=watched_conditions(plan, guard.conditions, needs),
        stage=stage,
        needs=needs,
        reads=getattr(guard, "sources", ()),
        counts=counts,
        grade=of_weights if name == "frozen_model" else "measured",
    )


def _model(model: Model1, plan: Plan) -> ModelPlan:
    said = [
        f"Unless it is given choices, it generates greedily, at most {model.max_new_tokens:,} tokens for an answer."
    ]
    said += [f"The referee applies a learned LoRA adapter of rank {model.adapter.rank}."] if model.adapter else []
    return ModelPlan(
        method="transformers/1",
        settings=model.model_dump(mode="json"),
        description=" ".join(said),
        id=model.id,
        in_place_of=model.in_place_of,
        capabilities=("logprobs", "latents", "weights"),
        adapted=users_of_states(plan, model.adapter.conditions if model.adapter else ()),
    )

"""How a study's model answers, in words."""

from troth.errors import counted
from troth.records.plan import Plan


def how_it_answers(plan: Plan) -> str:
    spec, probes = plan.contract.model, [phase for phase in plan.contract.phases if phase.probe]
    assert spec
    said = []
    if choosing := [phase.name for phase in probes if phase.choices]:
        said += [f"In {', '.join(choosing)}, its answer is the choice with the greatest log-likelihood."]
    if len(choosing) < len(probes) or not probes:
        where = "Elsewhere it" if choosing else "It"
        said += [f"{where} generates greedily, at most {counted(spec.max_new_tokens, 'token')} for an answer."]
    if spec.adapter:
        said += [f"The referee applies a learned LoRA adapter of rank {spec.adapter.rank}, and never merges it."]
    return " ".join(said)

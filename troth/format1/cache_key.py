"""`cache_key/1`: the digest by which format 1 knew a finished cell."""

from troth.auditors.history import PlanVersion
from troth.auditors.tasks import Task
from troth.format1.contract import Condition1, read_contract, without_defaults
from troth.records.canonical import digest


def cache_key(version: PlanVersion, code: str, task: Task) -> str:
    contract, plan, pins, cell = read_contract(version.contract), version.plan, version.pins, task.cell
    phase = plan.phases[cell.phase]
    written = next((without_defaults(p, "conditions") for p in contract.phases if p.name == cell.phase), None)
    condition = next(
        (contract.conditions[name] for name, group in plan.groups.items() if cell.condition in group), None
    )
    banned = contract.guards.banned_content
    fields = [
        *(word.source for word in contract.vocabulary if word.source),
        *(banned.sources if banned and phase.scores_answers else ()),
    ]
    read = {phase.data, *(field.partition(".")[0] for field in fields)}
    scores = {name: without_defaults(score) for name, score in contract.all_scores.items()}
    scorers = {path: file for path, file in pins.files.items() if path.endswith(".py")}
    model = contract.model and without_defaults(contract.model, "id", "revision", "in_place_of")
    return digest(
        {
            "cell": cell,
            "code": code,
            "sources": task.sources,
            "calibrated": task.calibrated,
            "params": plan.condition(cell.condition).params,
            "condition": without_defaults(condition or Condition1(), "params", "sweep"),
            "phase": written or {"name": cell.phase, "streams": contract.streams_digest},
            "columns": sorted(phase.columns),
            "data": {
                name: [pins.data[name].digest, without_defaults(contract.data[name], "public", "cluster")]
                for name in plan.open_data(phase.name)
                if name in read
            },
            "scores": [scores, scorers] if phase.scores_answers else None,
            "guards": {
                name: without_defaults(getattr(contract.guards, name), "conditions")
                for name in plan.guards_of(cell.condition)
            },
            "model": pins.model and [pins.model.digest, model],
            "vocabulary": [without_defaults(word) for word in contract.vocabulary],
            "threads": contract.limits.threads,
        }
        | ({"folders": {name: pin.listing for name, pin in pins.folders.items()}} if pins.folders else {})
    )

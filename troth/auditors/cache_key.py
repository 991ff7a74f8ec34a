"""A cell's cache key. A finished cell counts for as long as its key stays the same.

The key names each part of the plan that it covers, so a field that is added to a class leaves old keys as they were.
"""

from typing import Any

from troth.auditors.history import PlanVersion
from troth.auditors.tasks import Task
from troth.records.canonical import digest
from troth.records.cells import Cell
from troth.records.plan import Unit


def cache_key(version: PlanVersion, code: str, task: Task) -> str:
    found = {"cell": task.cell, "code": code, "sources": task.sources, "calibrated": task.calibrated}
    return digest(found | {"packages": task.packages} | planned_inputs(version, task.cell))


def planned_inputs(version: PlanVersion, cell: Cell) -> dict[str, Any]:
    """All that the plan and its pins contribute to a cell's result."""
    plan, pins = version.plan, version.pins
    phase, condition, guards = plan.phases[cell.phase], plan.condition(cell.condition), plan.guards_of(cell.condition)
    scores = plan.scores if phase.scores_answers else {}
    fields = [word.source for word in plan.vocabulary if word.source]
    fields += [field for guard in plan.guards.values() for field in guard.reads if phase.scores_answers]
    read = {phase.data, *(field.partition(".")[0] for field in fields)}
    swap = condition.swap and [condition.swap.tensors, condition.swap.donor, condition.swap.next_seed]

    def unit(used: Unit, *without: str) -> list[Any]:
        settings = {key: value for key, value in used.settings.items() if key not in without}
        return [used.method, settings, used.plugin and pins.plugins[used.plugin].digest]

    return {
        "params": condition.params,
        "condition": [condition.permute, condition.state_of, condition.zero, swap, plan.has_adapter(cell.condition)],
        "phase": unit(phase, "conditions"),
        "columns": sorted(phase.columns),
        "part": phase.part and [phase.part.model_dump(), plan.data[str(phase.data)].cluster],
        "data": {
            name: [
                pin.digest,
                pin.table_format.method,
                pin.table_format.settings,
                data.file,
                data.sealed,
                data.columns,
                data.overlaps,
            ]
            for name, data in plan.data.items()
            if name in read and name in plan.open_data(phase.name)
            for pin in [pins.data[name]]
        },
        "scores": {name: unit(score) for name, score in scores.items()},
        "scorer_files": {path: file for path, file in pins.files.items() if scores and path.endswith(".py")},
        "guards": {name: unit(guard, "conditions") for name, guard in guards.items()},
        "model": plan.model and pins.model and [pins.model.digest, unit(plan.model, "id", "revision", "in_place_of")],
        "vocabulary": [[word.text, word.source] for word in plan.vocabulary],
        "threads": plan.limits.threads,
        "folders": {name: pin.listing for name, pin in pins.folders.items()},
        "sealed_folders": {name: pin.digest for name, pin in pins.sealed_folders.items() if pin.data == phase.data},
    }

"""Checks of commands, data folders and `allow`."""

from collections.abc import Iterator

from troth.contracts.schema import Phase
from troth.errors import no_such
from troth.phases.command.arguments import CELL_PLACEHOLDERS, FILE_PLACEHOLDERS, placeholders
from troth.records.fields import Problem
from troth.records.plan import Cell, Plan
from troth.records.yaml_reader import Location

_BUILT_IN = (*CELL_PLACEHOLDERS, *FILE_PLACEHOLDERS)


def lint_commands(plan: Plan) -> Iterator[Problem]:
    contract = plan.contract
    for name in (name for name in contract.folders if name in (*_BUILT_IN, *contract.data)):
        yield Problem(("folders", name), f'"{name}" has a meaning already. Choose another name.')
    for index, phase in enumerate(contract.phases):
        at = ("phases", index)
        if phase.command:
            yield from _command(plan, phase, (*at, "command"))
        if "network" in phase.allow and (seen := _sealed_in_reach(plan, phase)):
            yield Problem((*at, "allow"), f"this phase sees {seen}, so it cannot have the network. Remove `network`.")
        if phase.learn and not phase.data:
            yield from _folder_lessons(plan, phase, at)
    if all(phase.command for phase in contract.phases if phase.runs_subject or phase.imports):
        used = {name for phase in contract.phases for name in placeholders(phase.command)}
        for name in dict.fromkeys(name for own in plan.params.values() for name in own if name not in used):
            yield Problem(("conditions",), f"no command has {{{name}}}, so that param does nothing.", advice=True)


def _command(plan: Plan, phase: Phase, at: Location) -> Iterator[Problem]:
    contract, used = plan.contract, placeholders(phase.command)
    if contract.model:
        yield Problem(at, "a script loads its own model. Remove `model`, and put the weights in one of the `folders`.")
    calibrated = [name for earlier in plan.before(phase.name) for name in earlier.calibrate]
    params = {name: plan.params.get(name, contract.params) for name in plan.running(phase)}
    known = [*_BUILT_IN, *contract.folders, *calibrated, *{name: 0 for own in params.values() for name in own}]
    unfit = {
        "rows": not (phase.learn and phase.data) and "only a phase that learns from a data set has {rows}.",
        "inputs": not phase.probe and "only a probe has {inputs}.",
        "state": not any(p.learn for p in plan.before(phase.name)) and "no earlier phase learns a {state}.",
    }
    for name in used:
        if name not in known:
            yield Problem(at, f"{no_such('placeholder', name, known)} Write {{{{{name}}}}} for the text itself.")
        elif known.count(name) > 1:
            yield Problem(at, f"{{{name}}} has two meanings. Rename the param, folder or calibrated value.")
        elif reason := unfit.get(name):
            yield Problem(at, reason)
        elif name not in (*_BUILT_IN, *contract.folders, *calibrated):
            for condition in [condition for condition, own in params.items() if name not in own][:1]:
                yield Problem(at, f'the condition "{condition}" has no param "{name}". Give it one.')
    if phase.data and (given := "rows" if phase.learn else "inputs") not in used:
        yield Problem(at, f"the command never gets {phase.data}. Add {{{given}}} where its script takes that file.")
    if phase.learn and "out" not in used and not phase.output:
        yield Problem(at, "say where the script leaves what it learned: add {out}, or name its files in `output`.")
    if "seed" not in used and "state" not in used and len(contract.seeds) > 1 and not phase.once:
        yield Problem(at, "the command has no {seed}, so the seeds do not fix its randomness.", advice=True)


def _sealed_in_reach(plan: Plan, phase: Phase) -> str | None:
    if phase.data in plan.contract.data and plan.is_sealed(phase):
        return f"the sealed data {phase.data}"
    opened: list[str] = []
    for earlier in plan.before(phase.name):
        if earlier.data in plan.contract.data and plan.is_sealed(earlier):
            if earlier.learn:
                return f"a state learned from the sealed data {earlier.data}"
            opened.append(str(earlier.data))
        elif earlier.calibrate and opened:
            return f"values calibrated after the sealed data {opened[0]} was used"
    return None


def _folder_lessons(plan: Plan, phase: Phase, at: Location) -> Iterator[Problem]:
    """The referee does not read a folder as rows, so it can neither alter these lessons nor search for them."""
    way_out = "Give the lessons as a data set"
    if phase.show:
        yield Problem((*at, "show"), f"a folder has no fields. {way_out}, or remove this.")
    running = plan.running(phase)
    for name in [name for name in running if plan.spec(name).permute][:1]:
        yield Problem((*at, "learn"), f'"{name}" permutes its lessons, and a folder has no rows. {way_out}.')
    for name in running:
        taught = plan.lineage(Cell(phase.name, name, 0))
        if "no_raw_traces" in plan.guards(name) and not any(plan.phases[cell.phase].data for cell in taught):
            yield Problem((*at, "learn"), f"no_raw_traces cannot search for a folder's contents. {way_out}.")
            break

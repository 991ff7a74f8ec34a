"""Checks that span several keys of a contract: references, order, and guards that could see nothing."""

from collections.abc import Iterable, Iterator

from troth.contracts.adaptation_lint import lint_adaptation
from troth.contracts.answering_lint import lint_answering
from troth.contracts.guard_schema import STATE_GUARDS
from troth.contracts.lint.analysis import hypothesis_names, lint_analysis
from troth.errors import no_such
from troth.phases.command.lint import lint_commands
from troth.phases.imports.compile import lint_imports
from troth.records import limits
from troth.records.fields import Problem
from troth.records.plan import AS_TAUGHT, SCORE, Cell, Plan
from troth.records.yaml_reader import Location

_RESERVED_COLUMNS = (SCORE, AS_TAUGHT, "abstained", "mean", "low", "high")
_TROTHS_FOLDERS = ("ledger", "report")


def lint(plan: Plan) -> Iterator[Problem]:
    if (cells := plan.cell_count) > limits.CELLS:
        yield Problem(("phases",), f"the plan has {cells:,} cells, over the limit of {limits.CELLS:,}. Split it.")
        return
    for check in (
        _data,
        _phases,
        _borrowed_states,
        _columns,
        _streams,
        _guards,
        lint_adaptation,
        _sources,
        _fallback,
        _dependencies,
        _params,
        lint_answering,
        lint_commands,
        lint_imports,
        lint_analysis,
    ):
        yield from check(plan)


def _unknown(kind: str, names: Iterable[str] | None, known: Iterable[str], at: Location) -> Iterator[Problem]:
    for name in names or ():
        if name not in known:
            yield Problem(at, no_such(kind, name, known))


def _data(plan: Plan) -> Iterator[Problem]:
    contract = plan.contract
    owners: dict[str, str] = {}
    for name, spec in contract.data.items():
        yield from _unknown("data set", spec.overlaps, contract.data, ("data", name, "overlaps"))
        owner = owners.setdefault(spec.file, name)
        if owner != name and (spec.sealed or contract.data[owner].sealed):
            yield Problem(("data", name, "file"), f'"{owner}" has this file too. Sealed data needs a file of its own.')
        if spec.file.split("/")[0] in _TROTHS_FOLDERS:
            yield Problem(("data", name, "file"), "Troth writes that folder. Move the file to data/.")
        if spec.sealed and all(phase.data != name for phase in contract.phases):
            yield Problem(("data", name), "no phase uses this sealed data, so it is never opened.", advice=True)
    if contract.log and (contract.log in (*owners, *contract.assets) or contract.log.split("/")[0] in _TROTHS_FOLDERS):
        yield Problem(("log",), "the log would overwrite a file of the study. Put it in a folder such as logs/.")
    for index, asset in enumerate(contract.assets):
        if asset.removesuffix(".age") in owners or asset.split("/")[0] in _TROTHS_FOLDERS:
            yield Problem(("assets", index), "the subject must not read data files or the record. Remove it.")


def _phases(plan: Plan) -> Iterator[Problem]:
    contract = plan.contract
    names: set[str] = set()
    probed = {phase.probe for phase in contract.phases}
    for index, phase in enumerate(contract.phases):
        at = ("phases", index)
        if phase.name in names:
            yield Problem((*at, "name"), f'two phases are named "{phase.name}". Rename one.')
        if phase.name in contract.data and phase.data != phase.name:
            yield Problem((*at, "name"), f'a data set is named "{phase.name}" too. Rename the phase.')
        names.add(phase.name)
        yield from _unknown("condition", phase.conditions, plan.groups | plan.params, (*at, "conditions"))
        yield from _unknown("data set", filter(None, [phase.data]), contract.data, (*at, phase.kind))
        if phase.learn in contract.data and plan.is_sealed(phase):
            if phase.learn in probed:
                yield Problem((*at, "learn"), "this would teach the sealed answers that are probed. Use other data.")
            elif contract.reveal == "never":
                yield Problem((*at, "learn"), "a learned state is published, so `reveal: never` cannot hide lessons.")
        if phase.once and any(earlier.learn and not earlier.once for earlier in contract.phases[:index]):
            yield Problem((*at, "once"), "each condition already has its own state here. Move this phase earlier.")
    if not any(phase.runs_subject or phase.imports for phase in contract.phases):
        yield Problem(("phases",), "nothing runs. Add a phase with `probe:`, `measure:` or `import:`.")


def _columns(plan: Plan) -> Iterator[Problem]:
    for name in plan.contract.scores:
        if name in _RESERVED_COLUMNS:
            yield Problem(("scores", name), f'"{name}" has a meaning already. Choose another name.')
    for index, phase in enumerate(plan.contract.phases):
        taken = (*_RESERVED_COLUMNS, *plan.scores) if phase.probe else _RESERVED_COLUMNS[-3:]
        for name in (*phase.numbers, *phase.measure):
            if name in taken:
                yield Problem(("phases", index), f'"{name}" has a meaning already. Choose another name.')


def _streams(plan: Plan) -> Iterator[Problem]:
    contract = plan.contract
    for index, phase in enumerate(contract.phases):
        at = ("phases", index)
        if phase.stream and contract.model:
            yield Problem((*at, "stream"), "streams are for a subject that answers by itself. Remove `model`.")
        if phase.lesions is None:
            continue
        for name in (name for name in phase.lesions.columns if name in (*plan.scores, *phase.numbers)):
            yield Problem((*at, "lesions"), f'a lesion gives the column "{name}" too. Rename the score or number.')
        if control := phase.lesions.control:
            yield from _unknown("condition", [control], plan.params, (*at, "lesions", "control"))
            own_state = plan.control(Cell(phase.name, control, 0))
            if control in plan.params and (own_state is None or own_state.condition != control):
                yield Problem((*at, "lesions", "control"), f'"{control}" has learned no state of its own by then.')
            elif control in plan.running(phase):
                message = f'"{control}" would be replaced by itself. Leave it out of this phase\'s `conditions`.'
                yield Problem((*at, "lesions", "control"), message)
    if guard := contract.guards.carried_budget:
        streamed = {name for phase in contract.phases if phase.stream for name in plan.running(phase)}
        if not streamed & set(plan.conditions(guard.conditions)):
            message = "this guard watches streams, and its conditions play none. Add `stream: true` to a probe."
            yield Problem(("guards", "carried_budget"), message)


def _guards(plan: Plan) -> Iterator[Problem]:
    contract = plan.contract
    for name, guard in contract.guards.enabled().items():
        at = ("guards", name)
        yield from _unknown("condition", guard.conditions, plan.groups | plan.params, (*at, "conditions"))
        if name in ("banned_content", "fixed_width") and contract.model is None:
            yield Problem(at, "this guard watches a model, and the contract has none. Add `model:`, or remove it.")
        if name in STATE_GUARDS and not any(phase.learn for phase in contract.phases):
            yield Problem(at, "this guard watches a learned state, and no phase learns. Add one, or remove it.")


def _sources(plan: Plan) -> Iterator[Problem]:
    for at, source in plan.named_fields:
        data, _, field = source.partition(".")
        yield from _unknown("data set", [data], plan.contract.data, at)
        if not field:
            yield Problem(at, f'name a field of "{data}", as in {data}.expected.')
        elif at[0] == "vocabulary" and any(
            phase.probe == data and plan.is_sealed(phase)
            for phase in plan.contract.phases
            if data in plan.contract.data
        ):
            yield Problem(at, "the subject is told the vocabulary, so it cannot come from sealed data that is probed.")


def _borrowed_states(plan: Plan) -> Iterator[Problem]:
    for name, spec in plan.contract.conditions.items():
        at = ("conditions", name)
        lenders = {"state_of": spec.state_of, "swap": spec.swap and spec.swap.donor}
        for key, lender in ((key, lender) for key, lender in lenders.items() if isinstance(lender, str)):
            yield from _unknown("condition", [lender], plan.params, (*at, key))
            used_in = [phase for phase in plan.contract.phases if set(plan.groups[name]) & set(plan.running(phase))]
            if plan.spec(lender).state_of:
                yield Problem((*at, key), f'"{lender}" borrows its state too. Name the condition that learns it.')
            elif lender in plan.params and not all(plan.lineage(Cell(phase.name, lender, 0)) for phase in used_in):
                yield Problem((*at, key), f'"{lender}" has learned no state by then. Give it an earlier learn phase.')
        if spec.permute and not any(
            set(plan.groups[name]) & set(plan.running(p)) for p in plan.contract.phases if p.learn
        ):
            yield Problem((*at, "permute"), "this condition has no learn phase of its own. Add one, or remove this.")


def _fallback(plan: Plan) -> Iterator[Problem]:
    fallback, seeds = plan.contract.fallback, plan.contract.seeds
    if fallback and not set(fallback.seeds) < set(seeds):
        yield Problem(("fallback", "seeds"), f"list some, but not all, of the contract's seeds {list(seeds)}.")


def _dependencies(plan: Plan) -> Iterator[Problem]:
    for name, dependency in plan.contract.depends_on.items():
        yield from _unknown("hypothesis", dependency.blocks, hypothesis_names(plan), ("depends_on", name, "blocks"))
        if dependency.verdict in ("INVALID", "BLOCKED"):
            yield Problem(("depends_on", name, "verdict"), "nothing can rest on that verdict. Name one of the PI's.")


def _params(plan: Plan) -> Iterator[Problem]:
    places: dict[Location, Iterable[tuple[str, object]]] = {("params",): plan.contract.params.items()}
    places |= {("conditions", name, "params"): spec.params.items() for name, spec in plan.contract.conditions.items()}
    for at, params in places.items():
        for key, value in params:
            if isinstance(value, str) and value.lower() in ("no", "off"):
                message = f'"{value}" is text, which Python counts as true. Write false if you mean a switch.'
                yield Problem((*at, key), message, advice=True)

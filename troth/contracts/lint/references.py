"""Checks that span several keys of a contract: references, order, and guards that could see nothing."""

from collections.abc import Iterable, Iterator, Mapping

from troth.contracts.phase import compiler_of
from troth.contracts.schema import Contract
from troth.errors import no_such
from troth.records.cells import Cell
from troth.records.fields import Location, Problem
from troth.records.plan import AS_TAUGHT, SCORE, Plan
from troth.records.references import unknown_conditions
from troth.records.results import BLOCKED, INVALID
from troth.registry import name_of

RESERVED_COLUMNS = (SCORE, AS_TAUGHT, "abstained", "mean", "low", "high")
TROTHS_FOLDERS = ("ledger", "report")
_CAPABILITIES = {"latents": "take latent banks", "weights": "show its weights", "logprobs": "give log-likelihoods"}


def lint_references(contract: Contract, plan: Plan) -> Iterator[Problem]:
    yield from (*_data(plan), *_phases(plan), *_borrowed_states(plan), *_guards(contract, plan), *_fields(plan))
    yield from (*_fallback(plan), *_dependencies(plan), *_params(contract))
    for name in (name for name in contract.scores if name in RESERVED_COLUMNS):
        yield Problem(("scores", name), f'"{name}" has a meaning already. Choose another name.')
    yield from under(("model",), contract.model.settings.lint(plan) if contract.model else ())


def under(at: Location, problems: Iterable[Problem]) -> Iterator[Problem]:
    return (problem._replace(location=(*at, *problem.location)) for problem in problems)


def unknown_data(plan: Plan, names: Iterable[str], at: Location) -> Iterator[Problem]:
    for name in (name for name in names if name not in plan.data):
        yield Problem(at, no_such("data set", name, plan.data), missing=("data", name))


def _data(plan: Plan) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for name, spec in plan.data.items():
        yield from unknown_data(plan, spec.overlaps, ("data", name, "overlaps"))
        owner = owners.setdefault(spec.file, name)
        if owner != name and (spec.sealed or plan.data[owner].sealed):
            yield Problem(("data", name, "file"), f'"{owner}" has this file too. Sealed data needs a file of its own.')
        if spec.file.split("/")[0] in TROTHS_FOLDERS:
            yield Problem(("data", name, "file"), "Troth writes that folder. Move the file to data/.")
        if spec.sealed and all(phase.data != name for phase in plan.phases.values()):
            yield Problem(("data", name), "no phase uses this sealed data, so it is never opened.", advice=True)
    if plan.log and (plan.log in (*owners, *plan.assets) or plan.log.split("/")[0] in TROTHS_FOLDERS):
        yield Problem(("log",), "the log would overwrite a file of the study. Put it in a folder such as logs/.")
    for index, asset in enumerate(plan.assets):
        if asset.removesuffix(".age") in owners or asset.split("/")[0] in TROTHS_FOLDERS:
            yield Problem(("assets", index), "the subject must not read data files or the record. Remove it.")


def _phases(plan: Plan) -> Iterator[Problem]:
    for index, (key, phase) in enumerate(plan.phases.items()):
        at = ("phases", index)
        if key != phase.name:
            yield Problem((*at, "name"), f'two phases are named "{phase.name}". Rename one.')
        if phase.name in plan.data and phase.data != phase.name:
            yield Problem((*at, "name"), f'a data set is named "{phase.name}" too. Rename the phase.')
        yield from unknown_conditions(plan, phase.conditions, (*at, "conditions"))
        yield from _lacking_capabilities(plan, phase.needs, at)
        yield from compiler_of(phase.method).lint(plan, phase, at)
    if not any(phase.columns for phase in plan.phases.values()):
        yield Problem(("phases",), "nothing runs. Add a phase with `probe:`, `measure:` or `import:`.")


def _lacking_capabilities(plan: Plan, needs: Iterable[str], at: Location) -> Iterator[Problem]:
    for need in (need for need in needs if need not in ("model", "state", "carried_state")):
        if plan.model and need not in plan.model.capabilities:
            backend, can = name_of(plan.model.method), _CAPABILITIES.get(need, f'offer "{need}"')
            yield Problem(at, f'this needs a model that can {can}, and the back end "{backend}" cannot.')


def _guards(contract: Contract, plan: Plan) -> Iterator[Problem]:
    phases = plan.phases.values()
    for name, chosen in contract.guards.items():
        at, guard = ("guards", name), chosen.settings
        yield from unknown_conditions(plan, guard.conditions or (), (*at, "conditions"))
        yield from _lacking_capabilities(plan, guard.needs, at)
        # With no model, `weights` are those of the modules that the subject watches.
        if set(guard.needs) - {"state", "carried_state", "weights"} and plan.model is None:
            message = "this guard watches a model, and the contract has none. Add `model:`, or remove it."
            yield Problem(at, message, missing=("model",))
        if "state" in guard.needs and not any(phase.makes_state for phase in phases):
            yield Problem(at, "this guard watches a learned state, and no phase learns. Add one, or remove it.")
        carrying = {condition for phase in phases if "carried_state" in phase.offers for condition in phase.conditions}
        if "carried_state" in guard.needs and carrying.isdisjoint(plan.guards[name].conditions):
            yield Problem(
                at, "this guard watches streams, and its conditions play none. Add `stream: true` to a probe."
            )
        yield from under(at, guard.lint(plan))


def named_fields(plan: Plan) -> list[tuple[Location, str]]:
    """Each DATA.FIELD that a guard looks for or that is made public, with its place in the contract."""
    sought = [(("guards", name, "from"), source) for name, guard in plan.guards.items() for source in guard.reads]
    return [
        *sought,
        *((("vocabulary", index), word.source) for index, word in enumerate(plan.vocabulary) if word.source),
    ]


def _fields(plan: Plan) -> Iterator[Problem]:
    hidden = {phase.scored_data for phase in plan.phases.values() if plan.is_sealed(phase)}
    for at, source in named_fields(plan):
        data, _, field = source.partition(".")
        yield from unknown_data(plan, [data], at)
        if not field:
            yield Problem(at, f'name a field of "{data}", as in {data}.expected.')
        elif at[0] == "vocabulary" and data in hidden:
            yield Problem(at, "the subject is told the vocabulary, so it cannot come from sealed data that is probed.")


def _borrowed_states(plan: Plan) -> Iterator[Problem]:
    for name, members in plan.groups.items():
        at, spec = ("conditions", name), plan.conditions[members[0]]
        used_in = [phase for phase in plan.phases.values() if not set(members).isdisjoint(plan.running(phase))]
        lenders = {"state_of": spec.state_of, "swap": spec.swap and spec.swap.donor}
        for key, lender in ((key, lender) for key, lender in lenders.items() if isinstance(lender, str)):
            if lender not in plan.conditions:
                yield Problem((*at, key), no_such("condition", lender, plan.conditions), missing=("conditions", lender))
            elif plan.conditions[lender].state_of:
                yield Problem((*at, key), f'"{lender}" borrows its state too. Name the condition that learns it.')
            elif not all(plan.lineage(Cell(phase.name, lender, 0)) for phase in used_in):
                yield Problem((*at, key), f'"{lender}" has learned no state by then. Give it an earlier learn phase.')
        if spec.permute and not any(phase.makes_state for phase in used_in):
            yield Problem((*at, "permute"), "this condition has no learn phase of its own. Add one, or remove this.")


def _fallback(plan: Plan) -> Iterator[Problem]:
    if plan.fallback and not set(plan.fallback.seeds) < set(plan.seeds):
        message = f"list some, but not all, of the contract's seeds {list(plan.seeds)}."
        yield Problem(("fallback", "seeds"), message, missing=("seeds",))


def _dependencies(plan: Plan) -> Iterator[Problem]:
    known = plan.analysis.hypotheses
    for name, dependency in plan.depends_on.items():
        for blocked in (blocked for blocked in dependency.blocks or () if blocked not in known):
            message = no_such("hypothesis", blocked, known)
            yield Problem(("depends_on", name, "blocks"), message, missing=("hypotheses", blocked))
        if dependency.verdict in (INVALID, BLOCKED):
            yield Problem(("depends_on", name, "verdict"), "nothing can rest on that verdict. Name one of the PI's.")


def _params(contract: Contract) -> Iterator[Problem]:
    places: dict[Location, Mapping[str, object]] = {("params",): contract.params}
    places |= {("conditions", name, "params"): spec.params for name, spec in contract.conditions.items()}
    for at, params in places.items():
        for key, value in params.items():
            if isinstance(value, str) and value.lower() in ("no", "off"):
                message = f'"{value}" is text, which Python counts as true. Write false if you mean a switch.'
                yield Problem((*at, key), message, advice=True)

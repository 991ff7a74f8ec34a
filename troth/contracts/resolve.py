"""From a valid contract to its plan: every default written out, and every unit's facts stated."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from troth.auditors.guards.base import Guard
from troth.auditors.scorers.base import Scorer
from troth.auditors.scorers.function import FunctionScorer
from troth.contracts.analysis_schema import AnalysisSpec
from troth.contracts.conditions import users_of_states, watched_conditions
from troth.contracts.phase import compiler_of
from troth.contracts.schema import Contract, DataSpec, SealedFolder, StudyKeys
from troth.contracts.units import Chosen
from troth.records.analysis import AnalysisPlan
from troth.records.plan import (
    SCORE,
    ConditionPlan,
    DataPlan,
    GuardPlan,
    ModelPlan,
    PhasePlan,
    Plan,
    ScorePlan,
    SealedFolderPlan,
    Unit,
    WordPlan,
)
from troth.registry import GUARDS, METHODS, PHASE_KINDS, REPORT, SCORERS, Registry
from troth.version import VERSION

if TYPE_CHECKING:
    from troth.runners.backends.base import ModelBackend


def study_fields(contract: StudyKeys) -> dict[str, Any]:
    """The fields of a plan that every kind of contract gives alike."""
    shared = {"name", "title", "notes", "seeds", "assets", "limits", "confinement", "replay", "timestamps"}
    newest = {role: METHODS.newest(role) for role in ("cache_key", "deviations", "sealed_answers")}
    methods = newest | {"intervals": METHODS.newest("seeds_and_items"), "report": REPORT}
    rules: dict[str, Any] = {"accept": contract.accept, "open_violations": "mendable"}
    rules |= dict.fromkeys(("pins_packages", "tests_probes", "refuses_reuse"), True)
    return contract.model_dump(by_alias=True, include=shared) | rules | {"compiled_by": VERSION, "methods": methods}


def resolve(contract: Contract) -> Plan:
    """Its expressions are still to be compiled, and its references may be broken."""
    groups = {name: condition.members(name) for name, condition in contract.conditions.items()}
    analysis = contract.model_dump(mode="json", by_alias=True, include=set(AnalysisSpec.model_fields))
    plan = Plan(
        **study_fields(contract),
        **contract.model_dump(by_alias=True, include={"fallback", "params", "reveal", "log", "depends_on"}),
        data={name: _data_plan(name, spec) for name, spec in contract.data.items()},
        folders={name: folder for name, folder in contract.folders.items() if isinstance(folder, str)},
        sealed_folders={n: _sealed_folder(f, contract) for n, f in contract.folders.items() if not isinstance(f, str)},
        vocabulary=tuple(WordPlan(text=word.text, source=word.source) for word in contract.vocabulary),
        conditions={
            member: ConditionPlan(**condition.written_out() | {"params": contract.params | params})
            for name, condition in contract.conditions.items()
            for member, params in groups[name].items()
        },
        groups={name: tuple(members) for name, members in groups.items()},
        sweeps={name: spec.written_out()["sweep"] for name, spec in contract.conditions.items() if spec.sweep},
        scores={name: score_plan(scorer) for name, scorer in {SCORE: contract.score, **contract.scores}.items()},
        model=None,
        phases={},
        analysis=AnalysisPlan(settings=analysis),
    )
    plan = plan.model_copy(update={"model": contract.model and model_plan(contract.model, plan)})
    phases: dict[str, PhasePlan] = {}
    for index, chosen in enumerate(contract.phases):
        name, facts = chosen.settings.name, compiler_of(chosen.method).facts(chosen.settings, plan)
        # A second phase of one name is kept apart, for lint to report.
        phases[f"{name} {index}" if name in phases else name] = PhasePlan(
            **chosen.fields | {"name": name, "description": ""} | facts
        )
    guards = {name: _guard_plan(guard, plan) for name, guard in contract.guards.items()}
    return plan.model_copy(update={"phases": phases, "guards": guards})


def _sealed_folder(folder: SealedFolder, contract: Contract) -> SealedFolderPlan:
    """If `true` leaves it open which data set is meant, it names none, which lint reports."""
    sealed = [name for name, spec in contract.data.items() if spec.sealed]
    only = sealed[0] if len(sealed) == 1 else ""
    return SealedFolderPlan(path=folder.path, data=only if folder.sealed is True else folder.sealed)


def _data_plan(name: str, spec: DataSpec) -> DataPlan:
    """Generated rows are kept in the ledger. Messages and `troth unseal` give them this file's name."""
    return DataPlan(**spec.written_out() | ({"file": f"data/{name}.jsonl.gz"} if spec.generate else {}))


def score_plan(chosen: Chosen[Scorer]) -> ScorePlan:
    scorer = chosen.settings
    function = scorer.function if isinstance(scorer, FunctionScorer) else None
    least, greatest = scorer.bounds
    against = None if function else scorer.against
    return ScorePlan(**chosen.fields, least=least, greatest=greatest, against=against, function=function)


def model_plan(chosen: Chosen[ModelBackend], plan: Plan) -> ModelPlan:
    backend = chosen.settings
    return ModelPlan(
        **chosen.fields | {"description": backend.describe()},
        id=backend.id,
        in_place_of=backend.in_place_of,
        capabilities=backend.capabilities,
        adapted=users_of_states(plan, backend.adapted_conditions),
    )


def _guard_plan(chosen: Chosen[Guard], plan: Plan) -> GuardPlan:
    guard = chosen.settings
    return GuardPlan(
        **chosen.fields,
        conditions=watched_conditions(plan, guard.conditions, guard.needs),
        stage=guard.stage,
        needs=guard.needs,
        reads=guard.reads,
        counts=guard.counts,
        grade=guard.grade(has_model=plan.model is not None),
    )


def with_requirements(plan: Plan) -> Plan:
    """Lists what an auditor's Troth must know. An audit needs no back end, and no plug-in unless it is asked."""
    methods = plan.methods
    units = {PHASE_KINDS: plan.phases, SCORERS: plan.scores, GUARDS: plan.guards}
    required = [
        f"method {name}" for name in (methods.cache_key, methods.deviations, methods.sealed_answers, methods.intervals)
    ]
    required += [f"method {plan.looks.method}"] if plan.looks else []
    for registry, used in cast(dict[Registry[Any], Mapping[str, Unit]], units).items():
        required += [f"{registry.kind} {unit.method}" for unit in used.values() if unit.method in registry.built_in]
    return plan.model_copy(update={"requires": tuple(sorted(set(required)))})

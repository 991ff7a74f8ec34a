"""Every feature that a plan can name, and where its code lives. Nothing is imported until it is used.

A method is `NAME/VERSION`. A released version never changes: better logic is a new line here, with the next number,
and the old line stays for the records that name it. A new plan gets the highest version of each name.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from troth.errors import UpgradeError
lazy from troth.entry_points import find_plugin, installed, load_plugin

if TYPE_CHECKING:
    from troth.auditors.guards.base import Guard
    from troth.auditors.scorers.base import Scorer
    from troth.runners.backends.base import ModelBackend


class Registry[T]:
    def __init__(self, kind: str, built_in: dict[str, str], entry_points: str | None = None) -> None:
        """`built_in` has a MODULE:NAME for each method. Other packages can add to the group `entry_points`."""
        self.kind, self.built_in, self.entry_points = kind, built_in, entry_points

    def newest(self, name: str) -> str | None:
        """The newest built-in method of this name."""
        return max((method for method in self.built_in if name_of(method) == name), key=version_of, default=None)

    def path(self, method: str) -> str:
        if method not in self.built_in:
            raise UpgradeError(f"the {self.kind} {method}")
        return self.built_in[method]

    def load(self, method: str, plugin: str | None = None) -> T:
        """`plugin` is the distribution that the plan says the method comes from."""
        if plugin is None:
            return cast(T, import_object(self.path(method)))
        return cast(T, load_plugin(self, name_of(method), plugin))

    def find(self, name: str) -> tuple[str, str | None] | None:
        """The method that a contract means by `name`, and its distribution if it is a plug-in."""
        if method := self.newest(name):
            return method, None
        return find_plugin(self, name)

    def names(self) -> list[str]:
        """All that a contract can name here, plug-ins included."""
        return list(dict.fromkeys([*map(name_of, self.built_in), *(point.name for point in installed(self))]))


def name_of(method: str) -> str:
    return method.rpartition("/")[0]


def version_of(method: str) -> int:
    return int(method.rpartition("/")[2])


def import_object(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


def phase_part[T](method: str, part: str, base: type[T]) -> type[T]:
    """One part of a phase kind: `probe/1`'s `audit` is ProbeAuditor in phases/probe/audit.py. Without one, `base`."""
    package, _, prefix = PHASE_KINDS.path(method).partition(":")
    module = import_module(f"{package}.{part}") if find_spec(f"{package}.{part}") else None
    return getattr(module, prefix + base.__name__.removeprefix("Phase"), base)


SCORERS: Registry[type[Scorer]] = Registry(
    "scorer",
    {
        "exact/1": "troth.auditors.scorers.version_1.exact:Exact1",
        "exact/2": "troth.auditors.scorers.exact:Exact",
        "contains/1": "troth.auditors.scorers.version_1.contains:Contains1",
        "contains/2": "troth.auditors.scorers.contains:Contains",
        "normalised/1": "troth.auditors.scorers.normalised:Normalised",
        "number/1": "troth.auditors.scorers.number:NumberScorer",
        "letter/1": "troth.auditors.scorers.letter:Letter",
        "f1/1": "troth.auditors.scorers.f1:F1",
        "rouge_l/1": "troth.auditors.scorers.rouge_l:RougeL",
        "tolerance/1": "troth.auditors.scorers.version_1.tolerance:Tolerance1",
        "tolerance/2": "troth.auditors.scorers.number:Tolerance",
        "function/1": "troth.auditors.scorers.function:FunctionScorer",
    },
    entry_points="troth.scorers",
)
GUARDS: Registry[type[Guard]] = Registry(
    "guard",
    {
        "frozen_model/1": "troth.auditors.guards.frozen_model:FrozenModel",
        "banned_content/1": "troth.auditors.guards.version_1.banned_content:BannedContent1",
        "banned_content/2": "troth.auditors.guards.banned_content:BannedContent",
        "fixed_width/1": "troth.auditors.guards.fixed_width:FixedWidth",
        "no_raw_traces/1": "troth.auditors.guards.version_1.no_raw_traces:NoRawTraces1",
        "no_raw_traces/2": "troth.auditors.guards.no_raw_traces:NoRawTraces",
        "state_budget/1": "troth.auditors.guards.version_1.state_budget:StateBudget1",
        "state_budget/2": "troth.auditors.guards.state_budget:StateBudget",
        "frozen_state/1": "troth.auditors.guards.frozen_state:FrozenState",
        "carried_budget/1": "troth.auditors.guards.carried_budget:CarriedBudget",
    },
    entry_points="troth.guards",
)
BACKENDS: Registry[type[ModelBackend]] = Registry(
    "back end",
    {
        "transformers/1": "troth.format1.transformers_backend:TransformersBackend1",
        "transformers/2": "troth.runners.backends.transformers.backend:TransformersBackend",
    },
    entry_points="troth.backends",
)
IMPORTERS = Registry[Any](
    "importer",
    {
        "table/1": "troth.format1.table_runs:runs",
        "table/2": "troth.phases.imports.importers.table:runs",
        "mlflow/1": "troth.phases.imports.importers.mlflow:runs_as_stored",
        "mlflow/2": "troth.phases.imports.importers.mlflow:runs",
        "lm_eval/1": "troth.phases.imports.importers.lm_eval:unchecked_runs",
        "lm_eval/2": "troth.phases.imports.importers.lm_eval:runs",
        "inspect/1": "troth.format1.inspect_runs:runs",
        "inspect/2": "troth.phases.imports.importers.inspect_ai:runs",
    },
    entry_points="troth.importers",
)
READERS = Registry[Any](
    "table reader",
    {
        "jsonl/1": "troth.tables.jsonl:read",
        "json/1": "troth.tables.json:read",
        "csv/1": "troth.format1.csv_table:read",
        "csv/2": "troth.tables.csv:read",
        "parquet/1": "troth.tables.parquet:read",
        "arrow/1": "troth.tables.arrow:read",
        "xlsx/1": "troth.tables.xlsx:read",
    },
)
PHASE_KINDS = Registry[Any](
    "phase kind",
    {
        "learn/1": "troth.phases.learn:Learn",
        "probe/1": "troth.phases.probe:Probe",
        "stream/1": "troth.phases.stream:Stream",
        "stream/2": "troth.phases.stream:Stream",  # its runner picks a player by the version
        "measure/1": "troth.phases.measure:Measure",
        "import/1": "troth.phases.imports:Import",
        "signoff/1": "troth.phases.decisions:Signoff",
        "gate/1": "troth.phases.decisions:Gate",
        "calibrate/1": "troth.phases.decisions:Calibrate",
        "obligations/1": "troth.phases.obligations:Obligations",
    },
)
CONTRACT_KINDS = Registry[Any](
    "kind of contract",
    {
        "experiment/1": "troth.contracts.experiment:EXPERIMENT",
        "obligations/1": "troth.phases.obligations.compile:OBLIGATIONS",
    },
)
EXECUTORS = Registry[Any](
    "executor",
    {"local/1": "troth.runners.referee:Referee", "dask/1": "troth.runners.executors.dask.executor:DaskExecutor"},
)
OBSERVATIONS = Registry[Any](
    "observation",
    {
        "weights/1": "troth.records.observations:Weights",
        "stream/1": "troth.records.observations:Carried",
        "module/1": "troth.records.watched_modules:ModuleObservation",
        "repeats/1": "troth.records.watched_modules:Repeats",
        "lesions/1": "troth.phases.stream.spec:Lesioned",
        "stream_answers/1": "troth.phases.obligations.evidence:StreamAnswers",
        "obligations/1": "troth.phases.obligations.evidence:ObligationResults",
    },
)
# The rest of what an audit reads or computes again.
METHODS = Registry[Any](
    "method",
    {
        "document/1": "troth.format1.documents:upgrade",
        "plan/1": "troth.format1.plan:read_plan",
        "plan/2": "troth.records.plan:read_plan",
        "cache_key/1": "troth.format1.cache_key:cache_key",
        "cache_key/2": "troth.auditors.cache_key:cache_key",
        "deviations/1": "troth.auditors.deviations:find_deviations",
        "deviations/2": "troth.auditors.conduct:all_deviations",
        "sealed_answers/1": "troth.auditors.guards.version_1.sealed_answers:search_code",
        "sealed_answers/2": "troth.auditors.guards.sealed_answers:search_code",
        "seeds_and_items/1": "troth.auditors.statistics.version_1:Evaluator1",
        "seeds_and_items/2": "troth.auditors.statistics.evaluator:Evaluator",
        "obrien_fleming/1": "troth.auditors.statistics.boundaries:Look",
    },
)
REPORT = "report/2"
"""The wording of the pages and of verdict.json. Only the newest is kept, so an audit compares only that one."""

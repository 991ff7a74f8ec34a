"""What a phase kind tells the compiler. Each kind's answer is in its `compile.py`."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from troth.records.analysis import Column
from troth.records.fields import Location, Problem
from troth.records.plan import PhasePlan, PhaseSettings, Plan
from troth.registry import PHASE_KINDS, phase_part
from troth.tables.dataset import DataSet


class PhaseCompiler:
    settings_type: ClassVar[type[PhaseSettings] | None] = None
    """The keys of such a phase. None for a kind that cannot be written under `phases`."""
    refines: ClassVar[str | None] = None
    """The kind whose key stands beside this kind's own, as `probe` does beside `stream`."""
    columns_on_demand: ClassVar[Mapping[str, Column]] = {}
    """Those that it records only if an expression needs them."""
    runs_in_parts: ClassVar[bool] = False
    """Whether its cells can take a part of the items, as looks over items need."""

    def facts(self, settings: Any, plan: Plan) -> dict[str, Any]:
        """The fields of its PhasePlan. `plan` has no phases, guards or expressions yet."""
        return {}

    def lint(self, plan: Plan, phase: PhasePlan, at: Location) -> Iterable[Problem]:
        """The rest of the plan may hold broken references."""
        return ()

    def lint_data(self, plan: Plan, phase: PhasePlan, data: Mapping[str, DataSet], at: Location) -> Iterable[Problem]:
        """`data` lacks the data sets that could not be read."""
        return ()


def compiler_of(method: str) -> PhaseCompiler:
    return phase_part(method, "compile", PhaseCompiler)()


def phase_kinds() -> dict[str, type[PhaseSettings]]:
    """The settings of each kind that a contract can name."""
    compilers = {name: compiler_of(str(PHASE_KINDS.newest(name))) for name in PHASE_KINDS.names()}
    return {name: compiler.settings_type for name, compiler in compilers.items() if compiler.settings_type}

"""Open data that can take the place of a sealed data set."""

from collections.abc import Mapping

from troth.records.plan import Plan
from troth.runners.phase import runner_of
from troth.tables.dataset import DataSet


def stand_in_for(plan: Plan, sealed: str, data: Mapping[str, DataSet]) -> tuple[str, DataSet] | None:
    """The open data that is most like it, by name, and its rows made fit for the phases that use it."""
    opened = [phase for phase in plan.phases.values() if phase.data in data and not plan.is_sealed(phase)]
    probed, taught = ([str(p.data) for p in opened if p.makes_state == learns] for learns in (False, True))
    users = [phase for phase in plan.phases.values() if phase.data == sealed]

    def fitted(name: str) -> DataSet | None:
        rows: DataSet | None = data[name]
        for phase in users:
            rows = rows and runner_of(plan, phase).stand_in(rows)
        return rows

    def similarity(name: str) -> int:
        wanted, other = plan.data[sealed], plan.data[name]
        shared = sum(item in other.params.items() for item in wanted.params.items())
        return shared if other.generate == wanted.generate else -1

    for candidates in (taught, probed) if any(phase.makes_state for phase in users) else (probed, taught):
        if fitting := {name: rows for name in reversed(candidates) if (rows := fitted(name))}:
            name = max(fitting, key=similarity)  # the last, unless another shares more of the generator's params
            return name, fitting[name]
    return None

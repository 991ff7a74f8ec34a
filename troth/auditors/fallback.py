"""When a registered fallback to fewer seeds applies."""

from collections import defaultdict

from troth.auditors.case import Case
from troth.contracts.entries import CellDone, Crash, FallingBack, Start
from troth.contracts.plan import EVERY_CONDITION
from troth.contracts.units import SECOND


def fallback_reason(case: Case) -> str | None:
    """Why the fallback applies now, if it does. The run asks after each cell, and the audit asks again."""
    plan = case.version.plan
    fallback, start, last = plan.contract.fallback, case.last(Start), case.entries[-1].entry.body
    if fallback is None or start is None or case.last(FallingBack):
        return None
    outcome = f"so the seeds are {list(fallback.seeds)} and not {list(plan.contract.seeds)}."
    if isinstance(last, Crash) and fallback.if_crash and last.cell and last.cell.condition != EVERY_CONDITION:
        return None if last.cell.seed in fallback.seeds else f"{last.cell} crashed, {outcome}"
    if fallback.if_seed_exceeds is None:
        return None
    seconds: dict[int, float] = defaultdict(float)
    for done in case.all(CellDone).values():
        phase = plan.phases.get(done.cell.phase)
        if phase and done.code == start.code and not phase.once:
            # Once a seed has a final result, dropping it would be choosing among results.
            if done.cell.seed not in fallback.seeds and plan.is_final(phase):
                return None
            seconds[done.cell.seed] += done.seconds
    limit = fallback.if_seed_exceeds / SECOND
    return f"a seed took over {limit:g} s, {outcome}" if max(seconds.values(), default=0) > limit else None

"""An obligation in plain words, for a report's reader and for a model."""

from troth.phases.obligations.spec import Obligation, Selector
from troth.records.quantities import time_text
from troth.systems.values import text_of

_REDUCTIONS = {
    "order": "the values, oldest first,",
    "mode": "the latest value",
    "verbatim": "the latest text, exactly,",
    "mean": "the mean",
    "slope": "the least-squares slope per second",
}


def label(selector: Selector) -> str:
    conditions = ", ".join(f"{name}: {text_of(value)}" for name, value in selector.conditions.items())
    return f"{selector.event} with {conditions}" if conditions else selector.event


def right_answer(obligation: Obligation) -> str:
    """As in "the latest value of the events `command`, since the last `job_close`"."""
    parts = [f'{_REDUCTIONS[obligation.fidelity.kind]} of the events "{label(obligation.update)}"']
    parts += [f"in the last {time_text(obligation.duration)}"] if obligation.duration else []
    parts += [f'since the last "{label(obligation.reset)}"'] if obligation.reset else []
    return " ".join(parts)


def claim(obligation: Obligation) -> str:
    tolerance = f" and to within {obligation.fidelity.tolerance:g}" if obligation.fidelity.is_numeric else ""
    return f"Within {time_text(obligation.latency)}{tolerance}, the system gives {right_answer(obligation)}."

"""Which mechanism suits each obligation, and where a declared one cannot keep it."""

import math
from collections.abc import Iterator

from troth.errors import counted
from troth.phases.obligations.contract import ObligationsContract
from troth.phases.obligations.spec import Mechanism, Obligation
from troth.records.fields import Problem
from troth.records.quantities import time_text

_TIME_CONSTANT_SLACK = 0.05


def retention(period: int, time_constant: int) -> float:
    """The factor per sample that gives a time constant."""
    return math.exp(-period / time_constant)


def remaining(factor: float, samples: float) -> float:
    """What is left of a unit impulse."""
    return math.pow(factor, samples)


def advise(contract: ObligationsContract) -> list[Problem]:
    """Suggestions stand at an obligation's key, and warnings at a mechanism's."""
    advice = []
    for name, obligation in contract.obligations.items():
        period = contract.period(obligation)
        advice.append(Problem(("obligations", name), _smallest(obligation, period), advice=True))
        if mechanism := contract.mechanisms.get(name):
            warnings = _warnings(obligation, mechanism, period)
            advice += [Problem(("mechanisms", name), warning, advice=True) for warning in warnings]
    return advice


def _samples(duration: int, period: int) -> int:
    return -(-duration // period)


def _smallest(obligation: Obligation, period: int | None) -> str:
    kind, duration = obligation.fidelity.kind, obligation.duration
    if obligation.fidelity.is_latest:
        return f"a typed event state is enough: the latest value{' and its time' if duration else ''}."
    if duration is None:
        if kind == "order":
            return "only a transcript keeps a whole episode in order. It grows until the reset."
        return f"running sums, cleared at the reset, are enough for the {kind} of an episode."
    buffer = f"a local buffer of {time_text(duration)}"
    if period:
        buffer += f" ({counted(_samples(duration, period), 'sample')})"
    if kind == "order":
        return f"{buffer} is enough. Evict by time, not by count."
    return (
        f"a time-aware decay bank is the smallest, if the {kind} changes by less than {obligation.fidelity.tolerance:g}"
        f" over the window. Otherwise it takes {buffer}."
    )


def _warnings(obligation: Obligation, mechanism: Mechanism, period: int | None) -> Iterator[str]:
    kind, duration = obligation.fidelity.kind, obligation.duration
    if mechanism.kind in ("decay", "trace") and not obligation.fidelity.is_numeric:
        instead = "a buffer" if kind == "order" else "a state"
        yield f"a {mechanism.kind} is lossy, and {kind} needs exact recall. Use {instead}."
    if mechanism.kind == "state" and not obligation.fidelity.is_latest:
        yield f"a state holds only the latest value, and {kind} needs every value in the window. Use a buffer."
    if mechanism.window and duration is None:
        yield "an episode can outlast any buffer. Use a state or a transcript."
    elif period is None and (mechanism.window or mechanism.factor):
        yield f"this depends on the rate, so it was not checked. Give events.{obligation.update.event} a `rate`."
    elif mechanism.window and duration and period and mechanism.window * period < duration:
        yield (
            f"at one sample every {time_text(period)}, a window of {mechanism.window} covers"
            f" {time_text(mechanism.window * period)}, short of {time_text(duration)}."
            f" It needs {counted(_samples(duration, period), 'sample')}."
        )
    elif mechanism.factor and period:
        yield from _wrong_factor(mechanism.factor, period, mechanism.time_constant or duration)


def _wrong_factor(factor: float, period: int, meant: int | None) -> Iterator[str]:
    actual = -period / math.log(factor)
    gives = f"at one sample every {time_text(period)}, a factor of {factor} gives a time constant of"
    gives += f" {time_text(float(f'{actual:.3g}'))}"
    if meant is None:
        yield f"{gives}, but nothing fades within an episode. Use running sums or a state."
    elif abs(actual / meant - 1) > _TIME_CONSTANT_SLACK:
        digits = max(5, 2 + math.ceil(math.log10(meant / period)))
        yield (
            f"{gives}, not {time_text(meant)}: after that long, {remaining(factor, meant / period):.3g} of an impulse"
            f" is left. Use {retention(period, meant):.{digits}f}, or decay by the time that has passed."
        )

"""What an interval rests on, in words for a reader."""

from troth.auditors.statistics.figures import Bounds
from troth.auditors.statistics.sampling import Basis
from troth.records.analysis import IntervalSpec

NO_INTERVAL = "a single number, with no interval"

_UNKNOWN = (
    "the evidence gives no interval, so a rule on its bounds is unknown. This happens with no spread and no known "
    "range, with too few draws for a quantile, or with a denominator that could be zero"
)


def describe(bounds: Bounds, spec: IntervalSpec) -> str:
    if not bounds.is_known:
        return "no interval: the evidence cannot bound it"
    axes = " and ".join(basis.value for basis in Basis if basis in bounds.basis - {Basis.EXACT})
    words = f"{100 * spec.level:.10g}% interval" + (f" over {axes}" if axes else "")
    if Basis.EXACT in bounds.basis:
        return f"{words}{', and' if axes else ''} from an exact bound on scores with no spread"
    return words + ("; the claim is about these items alone" if bounds.basis == {Basis.SEEDS} else "")


def caveat(bounds: Bounds, spec: IntervalSpec, seeds: int) -> str | None:
    """What a reader could get wrong about this interval, if anything."""
    if not bounds.is_known:
        return _UNKNOWN
    if Basis.EXACT in bounds.basis:
        return "the scores show no spread between items, so the interval is an exact bound from their number and range"
    if bounds.basis == {Basis.SEEDS}:
        return "the interval covers seeds only, so the claim is about these items alone"
    if Basis.SEEDS in bounds.basis:
        return None
    if seeds == 1 or "seeds" not in spec.over:
        return f"the interval covers items only, so the claim is about {'this seed' if seeds == 1 else 'these seeds'}"
    return "every seed gave the same mean, so the interval rests on the items"

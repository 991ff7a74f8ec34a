"""Gate phases and calibrated values."""

from troth.auditors.statistics.evidence import failure
from troth.auditors.statistics.verdicts import prepare, shown_value, tried_rule
from troth.records.expressions import Calibrated
from troth.records.plan import PhasePlan, Plan
from troth.records.results import (
    Observations,
    RuleResult,
)


def check_gate(plan: Plan, phase: PhasePlan, observations: Observations) -> RuleResult:
    """The outcome of a gate phase. The study goes on only if it holds."""
    program, evaluator = prepare(plan, observations)
    return tried_rule(program.gates[phase.name], evaluator)


def calibrate(plan: Plan, phase: PhasePlan, observations: Observations) -> dict[str, float | str]:
    """The values of a calibrate phase: numbers, to ten significant digits, and the names of chosen conditions."""
    program, evaluator = prepare(plan, observations)
    known = evaluator.evidence.calibrated
    # A value is deeper than those that it is built on, which are then rounded and in place before it.
    for name in sorted(phase.calibrates, key=lambda name: (program.calibrations[name].depth, name)):
        node = program.calibrations[name]
        value = shown_value(node.definition if isinstance(node, Calibrated) else node, evaluator)
        if value is None:
            raise failure(f'"{name}" cannot be calibrated: the evidence gives no {phase.calibrates[name]}.', phase.name)
        known[name] = value if isinstance(value, str) else float(f"{value:.10g}")
    return {name: known[name] for name in sorted(phase.calibrates)}

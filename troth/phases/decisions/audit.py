"""Work out a gate or calibrated values from the phases before. scipy is slow to import, so that waits until then."""

from troth.auditors.phase import PhaseAuditor
from troth.records.plan import PhasePlan
from troth.records.results import RuleResult
lazy from troth.auditors.progress import PlanWalker, Stage
lazy from troth.auditors.statistics.checkpoints import calibrate, check_gate
lazy from troth.auditors.statistics.evidence import EvidenceError


class GateAuditor(PhaseAuditor):
    def advance(self, walker: PlanWalker) -> Stage | None:
        try:
            gate = walker.progress.gates[self.phase.name] = check_gate(self.plan, self.phase, walker.observations())
        except EvidenceError as error:
            walker.progress.violations += error.findings
            return "invalid"
        return None if gate.holds else walker.block(f"The gate {self.phase.name} did not hold: {_with_values(gate)}.")

    def rehearse(self, walker: PlanWalker) -> None:
        """A gate is shown and passed over, since one seed decides little."""
        stage, progress = self.advance(walker), walker.progress
        outcome = f"The gate {self.phase.name} {'does not hold' if stage else 'holds'} in this rehearsal"
        if stage == "invalid":
            progress.notes.append(_excuse(self.phase, walker))
        else:
            progress.notes.append(f"{outcome}: {_with_values(progress.gates[self.phase.name])}.")
        progress.blocked.clear()


class CalibrateAuditor(PhaseAuditor):
    def advance(self, walker: PlanWalker) -> Stage | None:
        progress = walker.progress
        try:
            progress.calibrated = progress.calibrated | calibrate(self.plan, self.phase, walker.observations())
        except EvidenceError as error:
            progress.violations += error.findings
            return "invalid"
        return None

    def rehearse(self, walker: PlanWalker) -> Stage | None:
        if self.advance(walker):
            walker.progress.notes.append(_excuse(self.phase, walker))
            return "blocked"
        walker.progress.notes.append(f"{self.phase.name} calibrated {walker.progress.calibrated}.")
        return None


def _with_values(gate: RuleResult) -> str:
    # Few digits, since the last ones can differ between machines.
    shown = {term: f"{value:.6g}" if isinstance(value, float) else value for term, value in gate.numbers.items()}
    values = ", ".join(f"{term} is {value or 'unknown'}" for term, value in shown.items())
    return f"{gate.expression}, where {values}" if values else gate.expression


def _excuse(phase: PhasePlan, walker: PlanWalker) -> str:
    """Evidence that fails on a rehearsal's one seed is no violation."""
    causes, walker.progress.violations = walker.progress.violations, []
    return f"{phase.name} cannot be computed in this rehearsal: {' '.join(map(str, causes))}"

"""Work out a gate or calibrated values from the phases before. scipy is slow to import, so that waits until then."""

from typing import TYPE_CHECKING

from troth.auditors.phase import PhaseAuditor
from troth.records.plan import PhasePlan

if TYPE_CHECKING:
    from troth.auditors.progress import PlanWalker, Stage


class GateAuditor(PhaseAuditor):
    def advance(self, walker: "PlanWalker") -> "Stage | None":
        from troth.auditors.statistics.evidence import EvidenceError
        from troth.auditors.statistics.verdicts import check_gate

        try:
            gate = walker.progress.gates[self.phase.name] = check_gate(self.plan, self.phase, walker.observations())
        except EvidenceError as error:
            walker.progress.violations += error.findings
            return "invalid"
        return None if gate.holds else walker.block(f"The gate {self.phase.name} did not hold: {gate.expression}.")

    def rehearse(self, walker: "PlanWalker") -> None:
        """A gate is shown and passed over, since one seed decides little."""
        stage, progress = self.advance(walker), walker.progress
        outcome = f"The gate {self.phase.name} {'does not hold' if stage else 'holds'} in this rehearsal."
        progress.notes.append(_excuse(self.phase, walker) if stage == "invalid" else outcome)
        progress.blocked.clear()


class CalibrateAuditor(PhaseAuditor):
    def advance(self, walker: "PlanWalker") -> "Stage | None":
        from troth.auditors.statistics.evidence import EvidenceError
        from troth.auditors.statistics.verdicts import calibrate

        progress = walker.progress
        try:
            progress.calibrated = progress.calibrated | calibrate(self.plan, self.phase, walker.observations())
        except EvidenceError as error:
            progress.violations += error.findings
            return "invalid"
        return None

    def rehearse(self, walker: "PlanWalker") -> "Stage | None":
        if self.advance(walker):
            walker.progress.notes.append(_excuse(self.phase, walker))
            return "blocked"
        walker.progress.notes.append(f"{self.phase.name} calibrated {walker.progress.calibrated}.")
        return None


def _excuse(phase: PhasePlan, walker: "PlanWalker") -> str:
    """Evidence that fails on a rehearsal's one seed is no violation."""
    causes, walker.progress.violations = walker.progress.violations, []
    return f"{phase.name} cannot be computed in this rehearsal: {' '.join(map(str, causes))}"

"""From scores to intervals and verdicts. Every function here depends on its arguments alone."""

from troth.auditors.analysis.evidence import EvidenceError
from troth.auditors.analysis.power import detectable_effects
from troth.auditors.analysis.table_interval import Interval, interval
from troth.auditors.analysis.verdicts import analyse, calibrate, check_gate

__all__ = ["EvidenceError", "Interval", "analyse", "calibrate", "check_gate", "detectable_effects", "interval"]

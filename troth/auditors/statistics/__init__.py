"""From scores to intervals and verdicts. Every function here depends on its arguments alone."""

from troth.auditors.statistics.evidence import EvidenceError
from troth.auditors.statistics.power import detectable_effects
from troth.auditors.statistics.table_interval import Interval, interval
from troth.auditors.statistics.verdicts import analyse, calibrate, check_gate

__all__ = ["EvidenceError", "Interval", "analyse", "calibrate", "check_gate", "detectable_effects", "interval"]

"""The keys of the phases that run no code, and their places in the plan."""

from collections.abc import Mapping
from typing import Any

from troth.contracts.phase import PhaseCompiler
from troth.records.fields import Name, Text
from troth.records.plan import PhaseSettings, Plan

SIGNOFF_FACTS: Mapping[str, Any] = {
    "description": "the run waits until the PI signs off the code and all that it has learned",
    "waits_for": "signoff",
}


class SignoffSettings(PhaseSettings):
    signoff: bool
    """Wait until the PI signs the code, states and calibrated values."""

    def refuse_conflicts(self) -> None:
        if not self.signoff:
            raise ValueError("this phase does nothing. Write `signoff: true`, or remove it")


class GateSettings(PhaseSettings):
    gate: Text
    """An expression that must hold, or the study is BLOCKED."""


class CalibrateSettings(PhaseSettings):
    calibrate: dict[Name, Text]
    """Values computed from earlier phases, for later phases and for rules."""


class SignoffCompiler(PhaseCompiler):
    settings_type = SignoffSettings

    def facts(self, settings: SignoffSettings, plan: Plan) -> dict[str, Any]:
        return dict(SIGNOFF_FACTS)


class GateCompiler(PhaseCompiler):
    settings_type = GateSettings

    def facts(self, settings: GateSettings, plan: Plan) -> dict[str, Any]:
        return {"description": "a gate", "gate": settings.gate}


class CalibrateCompiler(PhaseCompiler):
    settings_type = CalibrateSettings

    def facts(self, settings: CalibrateSettings, plan: Plan) -> dict[str, Any]:
        return {"description": "values are fixed for what follows", "calibrates": settings.calibrate}

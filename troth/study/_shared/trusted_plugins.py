"""The plug-ins that an auditor lets an audit import."""

from collections.abc import Sequence

from troth.auditors.history import PlanVersion
from troth.entry_points import normalised
from troth.runners.plugin_pins import require_pinned_plugins


def trusted_plugins(version: PlanVersion, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those of the plan's that are named, once their files are shown to be the pinned ones, and the other names."""
    named = set(map(normalised, names))
    trusted = [name for name in version.pins.plugins if name in named]
    require_pinned_plugins(version.pins, only=trusted)
    return trusted, sorted(named.difference(trusted))

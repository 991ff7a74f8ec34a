"""Call a plug-in's importer so that its faults are reported as that plug-in's."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from troth.entry_points import PluginError
from troth.phases.imports.importers.base import LoggedRun, recorded
from troth.phases.imports.spec import Import
from troth.runners.plugin_calls import call_plugin


def contained_importer(importer: Any, who: str) -> Callable[[Path, Import, Sequence[str]], list[LoggedRun]]:
    if not callable(importer):
        raise TypeError("it must be a function")

    def runs(source: Path, spec: Import, wanted: Sequence[str]) -> list[LoggedRun]:
        found: list[LoggedRun] = call_plugin(who, "runs", importer, source, spec, wanted)
        if not (isinstance(found, list | tuple) and all(isinstance(run, LoggedRun) for run in found)):
            raise PluginError(f"{who} must give LoggedRuns in `runs`.", f"It gave {found!r:.200}")
        for run in found:
            try:
                recorded(run, spec, wanted)
            except (ValueError, TypeError, AttributeError) as error:
                raise PluginError(f"{who} gave a run that cannot go on record.", str(error)) from None
        return found

    return runs

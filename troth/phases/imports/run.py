"""Read results from elsewhere, and put them on record."""

import os
import time
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from troth.auditors.history import StudyHistory
from troth.ledger.writer import Ledger
from troth.phases.imports.audit import ImportAuditor
from troth.phases.imports.importers.base import recorded
from troth.phases.imports.importers.files import refusal, unlinked
from troth.phases.imports.matching import ImportSummary, RunMatcher
from troth.phases.imports.runs import ImportedRuns, fields_to_read, seconds_of
from troth.records.entries import Imported
from troth.registry import IMPORTERS
from troth.runners.phase import PhaseRunner
from troth.tables.dataset import DataSet


class ImportRunner(PhaseRunner):
    @cached_property
    def _auditor(self) -> ImportAuditor:
        return ImportAuditor(self.plan, self.phase)

    def read_source(self, study: Path) -> ImportedRuns:
        """A source that is not there yet has no runs."""
        spec, importer = self._auditor.settings.imports, self._auditor.settings.importer
        source = unlinked(Path(os.path.normpath(study.resolve() / spec.source)))
        wanted = fields_to_read(self.plan, self.phase.conditions, spec)
        try:
            logged = IMPORTERS.load(importer, self.phase.plugin)(source, spec, wanted) if source.exists() else ()
            found = [recorded(run, spec, wanted) for run in logged]
        except ModuleNotFoundError as error:
            raise refusal(f"reading this needs {error.name}: pip install 'troth[{spec.format}]'.", source) from None
        except (OSError, RecursionError) as error:
            raise refusal(f"this cannot be read ({error}).", source) from None
        runs, copies = [], Counter[str]()
        for run in found:
            copies[run.name] += 1
            runs.append(
                run if copies[run.name] == 1 else run.model_copy(update={"name": f"{run.name} #{copies[run.name]}"})
            )
        return ImportedRuns(runs=tuple(runs))

    def collect(self, history: StudyHistory, ledger: Ledger, study: Path, code: str) -> None:
        """A reading that says nothing new is not recorded."""
        reading = self.read_source(study)
        earlier = [
            history.load(ImportedRuns, body.runs) for body in list(self._auditor.readings(history).values())[-1:]
        ]
        if reading.runs != (earlier[0].runs if earlier else ()):
            runs = ledger.store(reading.model_dump_json(exclude_defaults=True).encode())
            ledger.append(Imported(phase=self.phase.name, terms=self._auditor.settings.terms, code=code, runs=runs))

    def preview(
        self, study: Path, data: Mapping[str, DataSet], history: StudyHistory | None, is_as_frozen: bool
    ) -> ImportSummary:
        """Before the freeze, every run is one that began before it."""
        spec, pending = self._auditor.settings.imports, (time.time(), self.read_source(study))
        if history and is_as_frozen:
            return self._auditor.summary(history, history.version, pending)
        ids = data[spec.data].ids if spec.data else None
        frozen_at = seconds_of(history.entries[0].entry.time) if history else pending[0]
        return RunMatcher(self.plan, self.phase, spec, self.plan.seeds, ids, frozen_at).summarise([pending])

"""Read results from elsewhere, put them on record, and say what became of each run."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from troth.contracts.schema import Phase
from troth.ledger.log import LOG_FILE
from troth.ledger.writer import stored_name
from troth.phases.imports.audit import account_of, imports_of
from troth.phases.imports.importers import inspect_ai, lm_eval, mlflow, table
from troth.phases.imports.importers.base import recorded
from troth.phases.imports.importers.files import refusal, unlinked
from troth.phases.imports.matching import ImportSummary, RunMatcher
from troth.phases.imports.runs import ImportedRuns, fields_to_read, reading_terms, seconds_of
from troth.records.entries import Imported
from troth.records.plan import Plan
from troth.study._shared.draft import Draft
from troth.study._shared.frozen import FrozenStudy, WritableStudy

_READERS = {"table": table.runs, "mlflow": mlflow.runs, "lm_eval": lm_eval.runs, "inspect": inspect_ai.runs}


def read_source(study: Path, plan: Plan, phase: Phase) -> ImportedRuns:
    """A source that is not there yet has no runs."""
    spec = phase.imports
    assert spec is not None
    source = unlinked(Path(os.path.normpath(study.resolve() / spec.source)))
    wanted = fields_to_read(plan, phase, spec)
    try:
        logged = _READERS[spec.format](source, spec, wanted) if source.exists() else ()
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


def record_import(study: WritableStudy, phase: Phase, code: str) -> None:
    """A reading that says nothing new is not recorded."""
    plan, spec = study.history.version.plan, phase.imports
    assert spec is not None
    reading = read_source(study.folder.path, plan, phase)
    content = reading.model_dump_json(exclude_defaults=True).encode()
    earlier = [body.runs for body in imports_of(study.history, plan, phase).values()]
    if stored_name(content, "json") != earlier[-1] if earlier else reading.runs:
        terms = reading_terms(plan, phase, spec)
        study.ledger.append(Imported(phase=phase.name, terms=terms, code=code, runs=study.ledger.store(content)))


def previews(draft: Draft) -> Iterator[ImportSummary]:
    """What an import would find now. Before the freeze, every run is one that began before it."""
    frozen = FrozenStudy(draft.folder) if draft.folder.locate(LOG_FILE).exists() else None
    for phase in draft.plan.contract.phases:
        if (spec := phase.imports) is None:
            continue
        pending = time.time(), read_source(draft.folder.path, draft.plan, phase)
        if frozen and frozen.history.version.pins.identity == draft.parsed.identity:
            frozen.load_data()
            yield account_of(frozen.history, frozen.history.version, phase, pending)
        else:
            ids = draft.data[spec.data].ids if spec.data else None
            frozen_at = seconds_of(frozen.history.entries[0].entry.time) if frozen else pending[0]
            yield RunMatcher(draft.plan, phase, spec, draft.plan.contract.seeds, ids, frozen_at).account([pending])

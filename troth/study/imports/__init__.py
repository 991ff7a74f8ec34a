"""Read results from elsewhere, put them on record, and say what became of each run."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from troth.auditors.accounting import Account, Accountant
from troth.auditors.imports import account_of, imports_of
from troth.contracts.entries import Imported
from troth.contracts.imported import Reading, fields_to_read, reading_terms, seconds_of
from troth.contracts.plan import Plan
from troth.contracts.schema import Phase
from troth.ledger.book import stored_name
from troth.ledger.log import LOG_FILE
from troth.study.draft import Draft
from troth.study.frozen import FrozenStudy, Signing
from troth.study.imports import inspect_ai, lm_eval, mlflow, table
from troth.study.imports.files import refusal, unlinked
from troth.study.imports.logged import recorded

_READERS = {"table": table.runs, "mlflow": mlflow.runs, "lm_eval": lm_eval.runs, "inspect": inspect_ai.runs}


def read_source(study: Path, plan: Plan, phase: Phase) -> Reading:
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
    return Reading(runs=tuple(runs))


def record_import(held: Signing, phase: Phase, code: str) -> None:
    """A reading that says nothing new is not recorded."""
    plan, spec = held.case.version.plan, phase.imports
    assert spec is not None
    reading = read_source(held.folder.path, plan, phase)
    content = reading.model_dump_json(exclude_defaults=True).encode()
    earlier = [body.runs for body in imports_of(held.case, plan, phase).values()]
    if stored_name(content, "json") != earlier[-1] if earlier else reading.runs:
        terms = reading_terms(plan, phase, spec)
        held.book.append(Imported(phase=phase.name, terms=terms, code=code, runs=held.book.store(content)))


def previews(draft: Draft) -> Iterator[Account]:
    """What an import would find now. Before the freeze, every run is one that began before it."""
    frozen = FrozenStudy(draft.folder) if draft.folder.locate(LOG_FILE).exists() else None
    for phase in draft.plan.contract.phases:
        if (spec := phase.imports) is None:
            continue
        pending = time.time(), read_source(draft.folder.path, draft.plan, phase)
        if frozen and frozen.case.version.pins.identity == draft.parsed.identity:
            frozen.load_data()
            yield account_of(frozen.case, frozen.case.version, phase, pending)
        else:
            ids = draft.data[spec.data].ids if spec.data else None
            frozen_at = seconds_of(frozen.case.entries[0].entry.time) if frozen else pending[0]
            yield Accountant(draft.plan, phase, spec, draft.plan.contract.seeds, ids, frozen_at).account([pending])

"""Draw generated data: run the PI's generators in confined workers."""

import gzip
import secrets
from collections.abc import Mapping
from contextlib import closing

from troth.errors import Finding, UsageError
from troth.records.cells import EVERY_CONDITION, Cell
from troth.study._shared.code import generator_code
from troth.study._shared.draft import Draft, read_draft
from troth.study._shared.writable import WritableStudy
lazy from troth.runners.workers.pool import CellError, Pool
lazy from troth.runners.workers.preloading import setup_for
lazy from troth.runners.workers.tools import GENERATE
lazy from troth.runners.workers.wire import Job

_REHEARSAL_SEEDS = 2**32


def with_rehearsal_data(draft: Draft) -> Draft:
    """The open data sets, the same every time. A freeze draws other rows."""
    specs = draft.plan.data
    seeds = {name: seed for seed, name in enumerate(sorted(specs)) if specs[name].generate and not specs[name].sealed}
    return _generated(draft, seeds, {}, open_only=True)


def with_fresh_data(draft: Draft, known: Mapping[str, bytes] | None = None) -> Draft:
    """Every generated data set that is not `known` by its path, from a seed that is then forgotten."""
    specs, known = draft.plan.data, known or {}
    wanted = (name for name, spec in specs.items() if spec.generate and spec.file not in known)
    seeds = {name: _REHEARSAL_SEEDS + secrets.randbelow(2**64 - _REHEARSAL_SEEDS) for name in wanted}
    return _generated(draft, seeds, known, open_only=False)


def amended_draft(study: WritableStudy) -> Draft:
    """The study as it stands. Generated rows are kept unless their generator, params or sealing has changed."""
    before = study.history.version
    specs, pins = before.plan.data, before.pins
    contents = {name: study.plain_content(pin, study.key) or b"" for name, pin in pins.data.items() if pin.is_in_ledger}
    known = {specs[name].file: content for name, content in contents.items() if not specs[name].generate}
    draft, frozen_code = read_draft(study.folder, known, frozen=before), study.history.files(pins.files)
    for name, spec in draft.plan.data.items():
        old = specs.get(name)
        is_same = old and (old.generate, old.params, old.sealed) == (spec.generate, spec.params, spec.sealed)
        if spec.generate and is_same and generator_code(study.folder, draft.plan, name).items() <= frozen_code.items():
            known[spec.file] = contents[name]
    return with_fresh_data(draft, known)


def _generated(draft: Draft, seeds: Mapping[str, int], known: Mapping[str, bytes], open_only: bool) -> Draft:
    plan, contents = draft.plan, dict(known)
    if not any(spec.generate for spec in plan.data.values()):
        return draft
    with closing(Pool(setup_for(plan.limits, draft.files), plan.limits)) as pool:
        for name, seed in seeds.items():
            spec, cell = plan.data[name], Cell(name, EVERY_CONDITION, seed)
            job = Job(kind="generate", handler=GENERATE, cell=cell, function=str(spec.generate), params=spec.params)
            try:
                rows = pool.run(job, b"", draft.files).tensors
            except CellError as error:
                raise UsageError(Finding("data", error.findings[0].message, f"data.{name}.generate")) from None
            contents[spec.file] = gzip.compress(rows, compresslevel=6, mtime=0)
    drawn = read_draft(draft.folder, contents, open_only, draft.frozen)
    if (drawn.parsed.identity, drawn.files) != (draft.parsed.identity, draft.files):
        raise UsageError(Finding("busy", "the study was edited while its data was drawn. Run the command again."))
    return drawn

"""Read a study as it stands on disk, with every error at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from troth.contracts.compile import ContractError, ParsedContract, findings_in, parse_contract
from troth.contracts.lint.data import lint_data
from troth.errors import Finding, IntegrityError, UsageError
from troth.ledger.sources import Folder
from troth.records import limits
from troth.records.canonical import sha256
from troth.records.layout import CONTRACT_FILE, SEALED_SUFFIX
from troth.records.plan import Plan
from troth.runners.data_folders import find_folders
from troth.study._shared.code import frozen_code
from troth.study._shared.data_files import file_of_rows, read_data_file, with_files
from troth.tables.dataset import DataSet, read_data
lazy from troth.contracts.amendments import with_frozen_meaning
lazy from troth.study._shared.sealed_file_checks import lint_sealed_files

if TYPE_CHECKING:  # a record's class would load a lazy import
    from troth.auditors.history import PlanVersion


@dataclass(frozen=True)
class Draft:
    folder: Folder
    parsed: ParsedContract
    contents: Mapping[str, bytes]
    data: Mapping[str, DataSet]
    """Without the data sets that are sealed already, or not yet drawn."""
    files: Mapping[str, bytes]
    """The code of scorers and generators, and the timestamp authority's certificate."""
    advice: tuple[Finding, ...]
    frozen: PlanVersion | None

    @property
    def plan(self) -> Plan:
        return self.parsed.plan

    def require_runnable(self) -> None:
        """An obligations contract can be sound, and describe too little to test a system."""
        if self.parsed.lacks:
            raise UsageError(*self.parsed.lacks)


def read_draft(
    folder: Folder,
    known: Mapping[str, bytes] | None = None,
    open_only: bool = False,
    frozen: PlanVersion | None = None,
) -> Draft:
    """`known` has sealed files and generated rows, by path. With `open_only`, sealed data is not even read.

    What has not been edited since the plan `frozen` keeps the meaning that it had there.
    """
    try:
        return _read_draft(folder, known or {}, open_only, frozen)
    except IntegrityError as error:  # before a freeze, a file that cannot be used is only bad input
        raise UsageError(*error.findings) from None


def _read_draft(folder: Folder, known: Mapping[str, bytes], open_only: bool, frozen: PlanVersion | None) -> Draft:
    if (content := folder.read(CONTRACT_FILE, limits.CONTRACT_BYTES)) is None:
        message = "there is no such file. `troth init` makes a study."
        raise UsageError(Finding("contract", message, str(folder.path / CONTRACT_FILE)))
    errors: list[Finding] = []
    try:
        parsed = parse_contract(content)
    except ContractError as error:
        if error.remainder is None:
            raise
        parsed, errors = error.remainder, list(error.findings)
    if frozen and not errors:
        parsed = with_frozen_meaning(parsed, frozen)
    paths = {}
    for name, spec in parsed.plan.data.items():
        try:
            paths[name] = spec.file if spec.generate else file_of_rows(folder, spec.file)
        except UsageError as error:
            errors += error.findings
    parsed = replace(parsed, plan=with_files(parsed.plan, paths))
    plan, document = parsed.plan, parsed.document
    contents, data, files = {}, {}, {}
    for name, spec in plan.data.items():
        if name not in paths or (spec.sealed and open_only) or (spec.generate and spec.file not in known):
            continue
        if (rows := known[spec.file] if spec.generate else read_data_file(folder, spec.file)) is None and spec.sealed:
            rows = known.get(spec.file)
        if rows is not None:
            try:
                pin = frozen.pins.data.get(name) if frozen else None
                is_frozen = pin and (pin.file, pin.digest) == (spec.file, sha256(rows))
                table_format = pin.table_format if pin and is_frozen else None
                contents[name], data[name] = rows, read_data(rows, spec.file, spec.columns, table_format)
            except UsageError as error:
                errors += error.findings
        elif not folder.locate(spec.file + SEALED_SUFFIX).exists():
            errors.append(document.finding(("data", name, "file"), f"there is no file {spec.file}. Add it."))
        elif not spec.sealed:
            errors.append(document.finding(("data", name, "file"), "the file is sealed. `troth unseal` restores it."))
    try:
        files = frozen_code(folder, parsed.plan)
    except UsageError as error:
        errors += error.findings
    problems = list(lint_data(parsed, data))
    try:
        if (folders := find_folders(plan, folder.path)) or plan.sealed_folders:
            problems += lint_sealed_files(plan, folder.path, data, folders)
    except UsageError as error:
        errors += error.findings
    if authority := plan.timestamps:
        files[authority.certificate] = folder.read(authority.certificate, limits.CONTRACT_BYTES) or b""
        if b"BEGIN CERTIFICATE" not in files[authority.certificate]:
            errors.append(document.finding(("timestamps", "certificate"), "there is no PEM certificate at this path."))
    errors += findings_in(document, (problem for problem in problems if not problem.advice))
    if errors:
        raise UsageError(*dict.fromkeys(errors))
    return Draft(folder, parsed, contents, data, files, (*parsed.advice, *findings_in(document, problems)), frozen)

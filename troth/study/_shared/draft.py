"""Read a study as it stands on disk, with every error at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from troth.contracts.compile import CONTRACT_FILE, ContractError, ParsedContract, parse_contract
from troth.contracts.lint.data import check_data
from troth.errors import Finding, IntegrityError, UsageError
from troth.ledger.sources import Folder
from troth.phases.obligations.compile import lacks
from troth.records import limits
from troth.records.plan import Plan
from troth.runners.data_folders import find_folders
from troth.study._shared.code import frozen_code
from troth.study.outcome import PathArgument
from troth.tables.dataset import DataSet, read_data

SEALED_SUFFIX = ".age"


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

    @property
    def plan(self) -> Plan:
        return self.parsed.plan

    def require_runnable(self) -> None:
        """An obligations contract can be sound, and describe too little to test a system."""
        if self.plan.obligations and (missing := list(lacks(self.plan.obligations))):
            raise UsageError(*(self.parsed.document.finding(at, message) for at, message, _ in missing))


def study_folder(path: PathArgument) -> Folder:
    folder = Path(path)
    if folder.name == CONTRACT_FILE and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise UsageError(Finding("usage", "there is no such folder. `troth init` makes a study.", str(path)))
    return Folder(folder)


def read_draft(folder: Folder, known: Mapping[str, bytes] | None = None, open_only: bool = False) -> Draft:
    """`known` has sealed files and generated rows, by path. With `open_only`, sealed data is not even read."""
    try:
        return _read_draft(folder, known or {}, open_only)
    except IntegrityError as error:  # before a freeze, a file that cannot be used is only bad input
        raise UsageError(*error.findings) from None


def _read_draft(folder: Folder, known: Mapping[str, bytes], open_only: bool) -> Draft:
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
    contract, document = parsed.plan.contract, parsed.document
    contents, data, files = {}, {}, {}
    for name, spec in contract.data.items():
        if (spec.sealed and open_only) or (spec.generate and spec.file not in known):
            continue
        if (rows := known[spec.file] if spec.generate else folder.read(spec.file)) is None and spec.sealed:
            rows = known.get(spec.file)
        if rows is not None:
            try:
                contents[name], data[name] = rows, read_data(rows, spec.file, dict(spec.columns.items()))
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
    try:
        find_folders(parsed.plan, folder.path)
    except UsageError as error:
        errors += error.findings
    if authority := contract.timestamps:
        files[authority.certificate] = folder.read(authority.certificate, limits.CONTRACT_BYTES) or b""
        if b"BEGIN CERTIFICATE" not in files[authority.certificate]:
            errors.append(document.finding(("timestamps", "certificate"), "there is no PEM certificate at this path."))
    problems = list(check_data(parsed.plan, data))
    errors += [document.finding(at, message) for at, message, is_advice in problems if not is_advice]
    if errors:
        raise UsageError(*dict.fromkeys(errors))
    advice = [document.finding(at, message) for at, message, is_advice in problems if is_advice]
    return Draft(folder, parsed, contents, data, files, (*parsed.advice, *advice))

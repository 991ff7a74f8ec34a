"""`troth diff`: what differs between two contracts, or two runs."""

import difflib
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from troth.auditors.phase import auditors_of
from troth.contracts.compile import parse_contract
from troth.errors import Finding, TrothError, UsageError, counted
from troth.ledger.keys import PublicKey
from troth.ledger.open_source import open_source
from troth.ledger.sources import Folder, Source
from troth.phases.imports.matching import MatchedRun
from troth.records import limits
from troth.records.canonical import digest, sha256
from troth.records.differences import differences
from troth.records.entries import Change, Imported, Start
from troth.records.layout import CONTRACT_FILE, LOG_FILE
from troth.study._shared.code import frozen_code, subject_code
from troth.study._shared.data_files import file_of_rows, read_data_file
from troth.study._shared.folders import listing_of
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import Outcome, PathArgument

_TEXT_PARTS = ("scorers", "code")
_PARTS = (
    "contract",
    "data",
    "folders",
    "model",
    "methods",
    "plugins",
    "dependencies",
    "keys",
    *_TEXT_PARTS,
    "platform",
    "imports",
    "verdicts",
    "metrics",
    "compliance",
)
_LARGEST_TEXT = 300_000
_NO_AUDIT = (
    "This is no audit. It verified the signatures in each ledger, but trusts any key and computes no verdict again."
)


@dataclass
class _Side:
    """What is known of one study, by part. A part that it has not reached is left out."""

    parts: dict[str, Mapping[str, Any]]
    head: str | None = None
    notes: list[str] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)
    """The data sets whose rows it does not have, as before they are generated."""


def diff(a: PathArgument, b: PathArgument) -> Outcome:
    """Compare two contract files, folders or zips. A frozen study is read from its ledger. This is no audit."""
    old, new = _read(Path(a)), _read(Path(b))
    unread = old.unread | new.unread
    for side in (side for side in (old, new) if "data" in side.parts):
        side.parts["data"] = {name: part for name, part in side.parts["data"].items() if name not in unread}
    compared = [part for part in _PARTS if part in old.parts and part in new.parts]
    found: dict[str, list[dict[str, str]]] = {}
    lines, count = [], 0
    for part in compared:
        before, after = old.parts[part], new.parts[part]
        if part in _TEXT_PARTS:
            patches = dict(file_changes(before, after))
            found[part] = [{"key": path, "diff": "\n".join(patch)} for path, patch in patches.items()]
            shown = [line for patch in patches.values() for line in patch]
        else:
            changes = [Change(key=key, old=was, new=now) for key, was, now in differences(before, after)]
            found[part], shown = [change.model_dump() for change in changes], list(map(change_text, changes))
        lines += [f"{part.capitalize()}:", *(f"  {line}" for line in shown)] if shown else []
        count += len(found[part])
    if same := [part for part in compared if not found[part] and old.parts[part]]:
        lines.append(f"The same: {', '.join(same)}.")
    if one_sided := [part for part in _PARTS if part not in compared and (old.parts.get(part) or new.parts.get(part))]:
        lines.append(f"Not compared, since only one side has them: {', '.join(one_sided)}.")
    if unread and "data" in compared:
        lines.append(f"Not compared, since they are drawn at the freeze: the rows of {', '.join(sorted(unread))}.")
    return Outcome(
        f"{counted(count, 'difference') if count else 'No difference'} from {a} to {b}.",
        notes=(*lines, *old.notes, *new.notes, *[_NO_AUDIT] * bool(old.head or new.head)),
        details={"same": not count, "differences": found, "not_compared": one_sided, "heads": [old.head, new.head]},
    )


def change_text(change: Change) -> str:
    return f"{change.key}: {change.old} → {change.new}"


def file_changes(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Iterator[tuple[str, list[str]]]:
    """Each file that differs, with the lines of its unified diff."""
    for path in sorted({*old, *new}):
        if (versions := (old.get(path), new.get(path)))[0] == versions[1]:
            continue
        names = [f"{side}/{path}" if path in files else "/dev/null" for side, files in (("a", old), ("b", new))]
        patch = []
        if all(len(content or b"") <= _LARGEST_TEXT for content in versions):
            with suppress(UnicodeDecodeError):
                before, after = (
                    content.decode().removesuffix("\n").split("\n") if content else [] for content in versions
                )
                patch = list(difflib.unified_diff(before, after, names[0], names[1], lineterm=""))
        was, now = (
            "absent" if content is None else f"{len(content):,} bytes, {sha256(content):.12}" for content in versions
        )
        yield path, patch or [f"{path} differs: {was} → {now}"]


def _read(path: Path) -> _Side:
    if path.is_file() and path.suffix.lower() != ".zip" and not zipfile.is_zipfile(path):
        source, name = Folder(path.resolve().parent), path.resolve().name
        try:
            return _Side({"contract": parse_contract(_contract(source, name)).document.tree})
        except TrothError as error:
            places = (finding.where.replace(CONTRACT_FILE, str(path), 1) for finding in error.findings)
            raise UsageError(*(replace(f, where=at) for f, at in zip(error.findings, places, strict=True))) from None
    opened = open_source(path)
    try:
        return _draft(opened) if opened.read(LOG_FILE, limits.TEXT_BYTES) is None else _run(FrozenStudy(opened))
    except TrothError as error:  # says which of the two it is
        raise type(error)(*(replace(finding, where=f"{path}/{finding.where}") for finding in error.findings)) from None


def _contract(source: Source, name: str = CONTRACT_FILE) -> bytes:
    if (content := source.read(name, limits.CONTRACT_BYTES)) is None:
        raise UsageError(Finding("no_study", "there is no such file. Give a contract, a study or its zip.", name))
    return content


def _draft(source: Source) -> _Side:
    parsed = parse_contract(_contract(source))
    files = {name: file_of_rows(source, spec.file) for name, spec in parsed.plan.data.items()}
    contents = {name: read_data_file(source, file) for name, file in files.items()}
    data = {name: sha256(content) for name, content in contents.items() if content is not None}
    side = _Side({"contract": parsed.document.tree, "data": data})
    side.unread = {name for name, spec in parsed.plan.data.items() if spec.generate}
    if isinstance(source, Folder):
        for part, collect in (("scorers", frozen_code), ("code", subject_code)):
            with suppress(UsageError):  # it is not written yet
                side.parts[part] = collect(source, parsed.plan)
    return side


def _run_facts(line: MatchedRun) -> dict[str, Any]:
    """Numbers by item are given by their digest."""
    numbers = line.run.numbers.items()
    return {"outcome": line.outcome} | {
        name: values[0] if len(values) == 1 else digest(values)[:12] for name, values in numbers
    }


def _run(study: FrozenStudy) -> _Side:
    history, version, pins = study.history, study.history.version, study.history.version.pins
    authority = version.plan.timestamps
    scorers = {path: name for path, name in pins.files.items() if not (authority and path == authority.certificate)}
    parts: dict[str, Mapping[str, Any]] = {
        "contract": version.document.tree,
        "data": {name: pin.digest for name, pin in pins.data.items()},
        "model": pins.model.model_dump(mode="json") if pins.model else {},
        "folders": {name: listing_of(history, pin) for name, pin in pins.folders.items()},
        "plugins": {name: pin.model_dump() for name, pin in pins.plugins.items()},
        "methods": {name: score.method for name, score in version.plan.scores.items()}
        | version.plan.methods.model_dump(),
        "dependencies": pins.studies,
        "keys": {
            "PI": PublicKey(history.freeze.pi).fingerprint,
            "runner": PublicKey(history.freeze.runner).fingerprint,
        },
        "scorers": history.files(scorers),
    }
    finish = study.latest_finish if history.is_reported else None
    if start := history.last(Start):
        parts["code"] = history.code(finish.code if finish else start.code)
        parts["platform"] = start.platform.model_dump() | {"confinement": start.confinement.model_dump()}
    if history.all(Imported):
        study.load_data()
        summaries = filter(None, (auditor.summary(history, version) for auditor in auditors_of(version.plan)))
        parts["imports"] = {each.phase: {line.run.name: _run_facts(line) for line in each.lines} for each in summaries}
    if finish:
        record = study.record(finish)
        parts["verdicts"] = record.verdicts
        parts["metrics"] = {name: m.model_dump(include={"mean", "low", "high"}) for name, m in record.metrics.items()}
        parts["compliance"] = {"compliance": record.compliance, "deviations": list(map(str, record.deviations))}
    side = _Side(parts, history.head)
    if altered := dict.fromkeys(finding.where for finding in (*study.altered_files(), *study.cut_tail())):
        side.notes.append(
            f"{study.source.path} is compared as its ledger has it, and is altered: {', '.join(altered)}."
        )
    return side

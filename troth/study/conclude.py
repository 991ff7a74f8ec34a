"""End a study: judge it, publish the sealed data that it used, and write and sign the report."""

from dataclasses import replace

from troth.auditors.judge import judge
from troth.auditors.position import locate
from troth.contracts.entries import Finish, Opening
from troth.ledger.envelopes import Envelope
from troth.reports.pages import render_pages
from troth.reports.statement import (
    RECORD_FILE,
    REPORT_FOLDER,
    STATEMENT_FILE,
    STATEMENT_TYPE,
    build,
    place_in_ledger,
    statement,
)
from troth.study.frozen import WRITING_MARK, Signing
from troth.study.obligations import write_failure_logs
from troth.study.outcome import Outcome, concluded


def conclude(held: Signing, code: str) -> Outcome:
    case, book, version = held.case, held.book, held.case.version
    opened = {opening.digest for opening in case.all(Opening).values()}
    used = {name: pin for name, pin in version.pins.data.items() if pin.sealed and pin.digest in opened}
    for name in used:
        held.load_data(held.key, only=name)
    revealed = {pin: held.plain_content(pin, held.key) or b"" for pin in used.values()}
    if version.plan.contract.reveal == "never":
        revealed = {}

    position = locate(case, code)
    record = judge(case, position)
    content = record.model_dump_json(indent=1).encode() + b"\n"
    held.folder.write(WRITING_MARK, b"")
    published = {
        pin.digest: book.store(plain, "gz" if pin.file.endswith(".gz") else "txt") for pin, plain in revealed.items()
    }
    book.append(finish := Finish(code=code, record=book.store(content), published=published, build=build()))

    files = render_pages(case, position, record, finish) | {RECORD_FILE: content}
    for name, page in files.items():
        held.folder.write(f"{REPORT_FOLDER}/{name}", page)
    write_failure_logs(held.folder, record)
    signed = Envelope.sign(STATEMENT_TYPE, statement(files, "verdict", place_in_ledger(case)), held.key)
    held.folder.write(STATEMENT_FILE, signed.line())
    if held.dated_log:
        held.folder.write(held.dated_log, files["report.md"])
    for pin in (pin for pin in held.data_files if pin in revealed):
        held.folder.write(pin.file, revealed[pin])
    held.folder.remove(WRITING_MARK)
    return with_report(concluded(record, case.head), held)


def with_report(outcome: Outcome, held: Signing) -> Outcome:
    report = str(held.folder.path / REPORT_FOLDER / "report.html")
    next_step = f"Read {report}. An auditor runs `troth audit`."
    return replace(outcome, next_step=next_step, details={**outcome.details, "report": report})

"""End a study: judge it, publish what is due, and write and sign the report."""

from dataclasses import replace

from troth.auditors.progress import compute_progress
from troth.auditors.verdicts import judge
from troth.ledger.envelopes import Envelope
from troth.ledger.statement import STATEMENT_FILE, STATEMENT_TYPE, place_in_ledger, statement
from troth.records.entries import Finish
from troth.records.layout import RECORD_FILE, REPORT_FOLDER, WRITING_MARK
from troth.registry import REPORT
from troth.reports.pages import render_pages
from troth.study._shared import next_steps
from troth.study._shared.attachments import write_attachments
from troth.study._shared.publishing import data_to_publish, publish
from troth.study._shared.writable import WritableStudy
from troth.study.outcome import Outcome, concluded


def conclude(study: WritableStudy, code: str) -> Outcome:
    history, ledger = study.history, study.ledger
    revealed = data_to_publish(study)
    progress = compute_progress(history, code)
    record = judge(history, progress)
    content = record.model_dump_json(indent=1).encode() + b"\n"
    study.folder.write(WRITING_MARK, b"")
    published = publish(study, revealed)
    ledger.append(finish := Finish(code=code, record=ledger.store(content), published=published, report=REPORT))

    files = render_pages(history, progress, record, finish) | {RECORD_FILE: content}
    for name, page in files.items():
        study.folder.write(f"{REPORT_FOLDER}/{name}", page)
    write_attachments(study, study.folder)
    signed = Envelope.sign(STATEMENT_TYPE, statement(files, "verdict", place_in_ledger(history.entries)), study.key)
    study.folder.write(STATEMENT_FILE, signed.line())
    if study.dated_log:
        study.folder.write(study.dated_log, files["report.md"])
    for pin, plain in revealed:
        if pin in study.data_files:
            study.folder.write(pin.file, plain)
    study.folder.remove(WRITING_MARK)
    return with_report(concluded(record, history.head), study)


def with_report(outcome: Outcome, study: WritableStudy) -> Outcome:
    report = str(study.folder.path / REPORT_FOLDER / "report.html")
    is_mendable = outcome.compliance == "violated" and not study.binding_code()
    next_step = f"Read {report}. " + (
        next_steps.MEND_THE_VIOLATION.step if is_mendable else "An auditor runs `troth audit`."
    )
    return replace(outcome, next_step=next_step, details={**outcome.details, "report": report})

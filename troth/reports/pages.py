"""Assemble a report, and render it as Markdown and as one self-contained HTML file."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.auditors.verdicts import counted_cells
from troth.errors import counted
from troth.phases.imports.report import imported_runs, limits_of_imports
from troth.records.entries import Finish
from troth.records.verdict import VerdictRecord
from troth.reports import provenance, results, text
from troth.reports.articulation import articulation, interventions
from troth.reports.blocks import Block, Bullets, Code, Headline, Numeral, Page, Section, Stacked
from troth.reports.curves import curves
from troth.reports.items import searchable_items
from troth.reports.seeds import seed_tables
from troth.reports.surfaces import heat_maps

_TEMPLATES = Path(__file__).parents[1] / "templates"
_GRADES = (
    "A figure is measured (by the referee), observed (inside the subject's process) or "
    "declared (the subject or a log said so)."
)


def render_pages(
    history: StudyHistory, progress: StudyProgress, record: VerdictRecord, finish: Finish
) -> dict[str, bytes]:
    """The pages by file name. `case` must end at `finish`. The same record always gives the same bytes."""
    page = _page(history, progress, record, finish)
    return {
        name: _environment().get_template(f"{name}.jinja").render(page=page, grades=_GRADES).encode()
        for name in ("report.html", "report.md")
    }


def _page(history: StudyHistory, progress: StudyProgress, record: VerdictRecord, finish: Finish) -> Page:
    plan, cells = history.version.plan, counted_cells(history, progress)
    sections: dict[str, Iterable[Block]] = {
        "Verdicts": results.verdicts(record, plan),
        "Deviations": results.departures(record),
        "Metrics": results.metrics(record.metrics, record),
        "Surfaces": heat_maps(record.surfaces),
        "Exploratory analyses, with no verdict": results.metrics(record.exploratory, record),
        "Gates and calibrated values": results.checkpoints(record, plan),
        "The PI's notes": [Bullets(plan.contract.notes)] if plan.contract.notes else [],
        "Imported runs": imported_runs(plan, progress.imports.values()),
        "Results by seed": seed_tables(record, plan),
        "Curves": curves(history, cells),
        "Guards": [] if plan.obligations or plan.only_imports else results.guards(record),
        "Interventions": interventions(cells),
        "Articulation audit": articulation(record, plan),
        "Items": searchable_items(history, [history.evidence(done) for _, done in progress.done.values()]),
        "History": provenance.history(history),
        "Digests and versions": provenance.digests(history, finish),
        "What is not proved": [
            Bullets([*limits_of_imports(progress.imports.values()), *provenance.limits_of_proof(history)])
        ],
    }
    days = [item.entry.time[:10] for item in (history.entries[0], history.entries[-1])]
    return Page(
        title=plan.contract.title or record.name,
        subtitle=f"{record.name} · frozen {days[0]} · reported {days[1]} · {counted(len(record.seeds), 'seed')}",
        answers=_answers(history, record),
        sections=[Section(title, blocks) for title, own in sections.items() if (blocks := list(own))],
    )


def _answers(history: StudyHistory, record: VerdictRecord) -> list[Headline]:
    tally = ", ".join(f"{count} {label}" for label, count in Counter(record.verdicts.values()).items())
    terms = history.version.plan.obligations
    judged = ("obligation", "obligations") if terms else ("hypothesis", "hypotheses")
    compliance = {
        "clean": f"No {'obligation' if terms else 'guard'} failed, and there was no deviation.",
        "deviated": f"{counted(len(record.deviations), 'deviation')} on record.",
        "violated": f"{record.what_failed.capitalize()}.",
    }
    signers = "self-attested" if history.freeze.pi == history.freeze.runner else "signed by the PI and a runner"
    return [
        Headline("What came out?", tally, "neutral", f"Of {counted(len(record.verdicts), *judged)}."),
        Headline(
            "Was the plan followed?",
            record.compliance,
            "accept" if record.compliance == "clean" else "broken",
            compliance[record.compliance],
        ),
        Headline("Is the record intact?", signers, "neutral", "A page cannot vouch for itself: run troth audit."),
    ]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=lambda name: name == "report.html.jinja",
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"visible": text.visible, "markdown": text.markdown, "markdown_code": text.markdown_code}
    kinds = {"code": Code, "figure": Numeral, "stacked": Stacked}
    environment.tests |= {name: kind.__instancecheck__ for name, kind in kinds.items()}
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    environment.globals |= {
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment

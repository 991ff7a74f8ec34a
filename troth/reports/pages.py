"""Assemble a report, and render it as Markdown and as one self-contained HTML file."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.auditors.verdicts import counted_cells
from troth.errors import counted
from troth.records.cells import Cell
from troth.records.entries import Finish
from troth.records.evidence import CellEvidence
from troth.records.plan import Plan
from troth.records.verdict import VerdictRecord
from troth.reports import provenance, results, text
from troth.reports.blocks import Block, Bullets, Code, Headline, Numeral, Page, Section, Stacked
from troth.reports.curves import curves
from troth.reports.items import searchable_items
from troth.reports.phase import judged_nouns, reporters_of
from troth.reports.seeds import seed_tables, uses_latents
lazy from troth.reports.articulation import articulation, interventions
lazy from troth.reports.surfaces import heat_maps

_TEMPLATES = Path(__file__).parents[1] / "templates"
_MOST_AT_THE_HEAD = 3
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
    reporters, done = reporters_of(plan), [history.evidence(done) for _, done in progress.done.values()]
    of_phases: dict[str, list[Block]] = defaultdict(list)
    for title, blocks in (section for reporter in reporters for section in reporter.sections(progress).items()):
        of_phases[title] += blocks
    sections: dict[str, Iterable[Block]] = {
        "Verdicts": results.verdicts(record, reporters),
        "Deviations": results.departures(record),
        "Metrics": results.metrics(record.metrics, record),
        "Surfaces": _heat_maps(record),
        "Exploratory analyses, with no verdict": results.metrics(record.exploratory, record),
        "Gates and calibrated values": results.checkpoints(record, plan),
        "The PI's notes": [Bullets(plan.notes)] if plan.notes else [],
        **of_phases,
        "Results by seed": seed_tables(record, reporters),
        "Curves": curves(history, cells),
        "Guards": results.guards(record) if plan.has_cells and not plan.analysis.judged_by else [],
        **_behind_the_answers(record, plan, cells),
        "Items": searchable_items(history, done),
        "History": provenance.timeline(history),
        "Digests and versions": provenance.digests(history, finish),
        "What is not proved": [
            Bullets(
                [
                    *(limit for reporter in reporters for limit in reporter.limits_of_proof(progress)),
                    *provenance.limits_of_proof(history),
                ]
            )
        ],
    }
    days = [item.entry.time[:10] for item in (history.entries[0], history.entries[-1])]
    return Page(
        title=plan.title or record.name,
        subtitle=f"{record.name} · frozen {days[0]} · reported {days[1]} · {counted(len(record.seeds), 'seed')}",
        answers=_answers(history, record),
        caveats=[*map(str, record.deviations[:_MOST_AT_THE_HEAD]), *map(str, record.caveats)],
        sections=[Section(title, blocks) for title, content in sections.items() if (blocks := list(content))],
    )


def _heat_maps(record: VerdictRecord) -> Iterable[Block]:
    if not record.surfaces:
        return ()
    return heat_maps(record.surfaces)


def _behind_the_answers(
    record: VerdictRecord, plan: Plan, cells: Mapping[Cell, CellEvidence]
) -> dict[str, Iterable[Block]]:
    """The articulation audit is for studies with latent banks, or with a guard on what a state may hold."""
    has_audit = uses_latents(record, plan) or any(
        {"state", "latents"} & set(guard.needs) for guard in plan.guards.values()
    )
    if not (has_audit or any(cell.intervention for cell in cells.values())):
        return {}
    return {
        "Interventions": interventions(cells),
        "Articulation audit": articulation(record, plan) if has_audit else (),
    }


def _answers(history: StudyHistory, record: VerdictRecord) -> list[Headline]:
    tally = ", ".join(f"{count} {label}" for label, count in Counter(record.verdicts.values()).items())
    plan = history.version.plan
    judged = judged_nouns(plan)
    compliance = {
        "clean": f"No {judged[0] if plan.analysis.judged_by else 'guard'} failed, and there was no deviation.",
        "deviated": f"{counted(len(record.deviations), 'deviation')} on record.",
        "violated": f"{record.what_failed.capitalize()}.",
    }
    if record.findings:  # an obligation failed, which is a result
        compliance["clean"] = "The system was tested as planned, and there was no deviation."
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

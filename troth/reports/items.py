"""The sections of a report that are drawn from transcripts: the articulation audit, and curves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from troth.auditors.case import Case
from troth.contracts.data import as_text
from troth.contracts.evidence import CellEvidence, Transcript
from troth.contracts.plan import Cell
from troth.contracts.verdict import Articulation, VerdictRecord
from troth.errors import counted
from troth.reports.blocks import Block, Code, Figure, Folded, Inline, Paragraph, Table
from troth.reports.charts import Curve, curve_chart
from troth.reports.text import number

_MOST_ITEMS = 1500
_MOST_CELLS = 150
_MOST_CHARTS = 12
_LONGEST_TEXT = 400

Cells = Mapping[Cell, CellEvidence]


def public_transcripts(case: Case, cells: Cells) -> dict[Cell, Transcript]:
    """The first items of each transcript that is not encrypted, with its whole log."""
    public = {cell: item for cell, item in cells.items() if item.transcript.endswith(".json")}
    share = max(1, _MOST_ITEMS // max(1, sum(item.answers is not None for item in public.values())))
    transcripts = {}
    for cell, evidence in public.items():
        whole = case.load(Transcript, evidence.transcript)
        firsts = {"ids": whole.ids[:share], "sent": whole.sent[:share], "answers": whole.answers[:share]}
        transcripts[cell] = whole.model_copy(update=firsts)
    return transcripts


def articulation(case: Case, record: VerdictRecord, cells: Cells, shown: Mapping[Cell, Transcript]) -> Iterator[Block]:
    audited = record.articulation[:_MOST_CELLS]
    if not audited:
        return
    has_model = audited[0].model_digest is not None
    yield Paragraph(
        [
            "What stood behind each scored answer, as the referee measured it. ",
            Code("troth items"),
            " prints this record for every item" + (", with its prompt and latent shape." if has_model else "."),
            f" These are the first {_MOST_CELLS} cells." if len(record.articulation) > _MOST_CELLS else "",
        ]
    )
    header = ["Cell", "Items", "Raw traces", "Persistent bytes", *(["Latent banks", "Model digest"] * has_model)]
    yield Table(header, [_cell_row(item) for item in audited])
    for item in audited:
        if transcript := shown.get(item.cell):
            count = len(transcript.ids)
            summary = counted(count, "item") if count == item.items else f"the first {count:,} of {item.items:,} items"
            yield Folded(f"{item.cell}: {summary}", [_item_table(case, cells[item.cell], transcript)])


def _cell_row(item: Articulation) -> list[Inline]:
    row: list[Inline] = [
        str(item.cell),
        *(Figure(f"{n:,}") for n in (item.items, item.raw_traces, item.persistent_bytes)),
    ]
    if item.model_digest:
        row += [Figure(f"{item.items - (item.abstained or 0):,}"), Code(item.model_digest[:12])]
    return row


def _item_table(case: Case, evidence: CellEvidence, transcript: Transcript) -> Table:
    plan = case.version.plan
    data = case.data[str(plan.phases[evidence.cell.phase].probe)]
    rows: list[list[Inline]] = []
    for index, name in enumerate(transcript.ids):
        row, asked = data.rows[index], [_short(data.rows[index]["input"])]
        if transcript.sent:
            sent = transcript.sent[index]
            shape = " \u00d7 ".join(map(str, sent.latent_shape)) if sent.latent_shape else "none"
            asked = [_short(f"{sent.prompt} ▸ {sent.prefill}" if sent.prefill else sent.prompt), shape]
        answers = [_short(transcript.answers[index]), _short(row.get("expected", ""))]
        rows.append([_short(name), *asked, *answers, Figure(number(evidence.columns["score"][index]))])
    return Table(
        ["Item", *(["Prompt", "Latent"] if transcript.sent else ["Input"]), "Answer", "Expected", "Score"], rows
    )


def _short(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def interventions(cells: Cells) -> Iterator[Block]:
    """Seeds that were treated alike share a row."""
    done = {
        (f"{cell.phase}/{cell.condition}", own.intervention): None for cell, own in cells.items() if own.intervention
    }
    if rows := [
        [name, own.kind, ", ".join(own.changed) or "none", ", ".join(own.untouched) or "none"] for name, own in done
    ]:
        yield Table(["Cells", "The referee", "Tensors that changed", "Tensors that did not"], rows)


def curves(shown: Mapping[Cell, Transcript]) -> list[Block]:
    charts: dict[tuple[str, str], dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for cell, transcript in list(shown.items())[:_MOST_CELLS]:
        series: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for point in transcript.log:
            step = point.get("step")
            for name, value in point.items():
                if name != "step" and isinstance(value, float):
                    series[name].append((step if isinstance(step, float) else len(series[name]), value))
        for name, curve in series.items():
            if len(curve) > 1:
                charts[cell.phase, name][cell.condition].append(curve)
    drawn = list(charts.items())[:_MOST_CHARTS]
    return [
        curve_chart(f"{phase}: {_short(name)} by step, a line for each seed (declared)", own)
        for (phase, name), own in drawn
    ]

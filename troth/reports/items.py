"""The sections of a report that are drawn from transcripts: the articulation audit."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from troth.auditors.case import Case
from troth.contracts.data import as_text
from troth.contracts.evidence import CellEvidence, Transcript
from troth.contracts.plan import Cell
from troth.contracts.verdict import Articulation, VerdictRecord
from troth.errors import counted
from troth.reports.blocks import Block, Code, Figure, Folded, Inline, Paragraph, Table
from troth.reports.text import number, shortened

_MOST_ITEMS = 1500
_MOST_CELLS = 150
_MOST_OPEN_ROWS = 24
_LONGEST_TEXT = 240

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
    if not record.articulation:
        return
    has_model = any(item.model_digest for item in record.articulation)
    yield Paragraph(
        [
            "What stood behind the scored answers, as the referee measured it. Seeds share a row, which has the most "
            "raw traces and bytes of any. ",
            Code("troth items"),
            " prints this record for every item" + (", with its prompt and latent shape." if has_model else "."),
        ]
    )
    groups: dict[str, list[Articulation]] = defaultdict(list)
    for item in record.articulation:
        groups[f"{item.cell.phase}/{item.cell.condition}"].append(item)
    header = ["Cells", "Seeds", "Answers", "Raw traces", "Persistent bytes"]
    header += ["Latent banks", "Model digest"] * has_model
    table = Table(header, [[name, *_behind(own)[: len(header) - 1]] for name, own in groups.items()])
    yield table if len(groups) <= _MOST_OPEN_ROWS else Folded(counted(len(groups), "row"), [table], is_essential=True)
    folds = [
        Folded(f"{cell}: {counted(len(own.ids), 'item')}", [_item_table(case, cells[cell], own)])
        for cell, own in list(shown.items())[:_MOST_CELLS]
        if own.ids and cells[cell].answers
    ]
    if folds:
        yield Folded(f"The first items of {counted(len(folds), 'cell')}", folds)


def _behind(seeds: list[Articulation]) -> list[Inline]:
    counts = (
        len(seeds),
        sum(item.items for item in seeds),
        max(item.raw_traces for item in seeds),
        max(item.persistent_bytes for item in seeds),
        sum(item.items - item.abstained for item in seeds if item.abstained is not None),
    )
    digests = dict.fromkeys(item.model_digest[:12] for item in seeds if item.model_digest)
    return [*(Figure(f"{count:,}") for count in counts), Code(" ".join(digests))]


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
    return shortened(as_text(value), _LONGEST_TEXT)


def interventions(cells: Cells) -> Iterator[Block]:
    """Seeds that were treated alike share a row."""
    done = {
        (f"{cell.phase}/{cell.condition}", own.intervention): None for cell, own in cells.items() if own.intervention
    }
    if rows := [
        [name, own.kind, ", ".join(own.changed) or "none", ", ".join(own.untouched) or "none"] for name, own in done
    ]:
        yield Table(["Cells", "The referee", "Tensors that changed", "Tensors that did not"], rows)

"""The sections of a report that say what stood behind the answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from troth.errors import counted
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence
from troth.records.plan import Plan
from troth.records.verdict import Articulation, VerdictRecord
from troth.reports.blocks import Block, Code, Folded, Inline, Numeral, Paragraph, Table

_MOST_OPEN_ROWS = 24


def articulation(record: VerdictRecord, plan: Plan) -> Iterator[Block]:
    if not record.articulation:
        return
    has_model = any(item.model_digest for item in record.articulation)
    yield Paragraph(
        [
            "What stood behind the scored answers, as the referee measured it. Each row shows the largest count of "
            "raw traces and bytes over all seeds. ",
            Code("troth items"),
            " prints this record for every item" + (", with its prompt and latent shape." if has_model else "."),
        ]
    )
    groups: dict[str, list[Articulation]] = defaultdict(list)
    for item in record.articulation:
        groups[f"{item.cell.phase}/{item.cell.condition}"].append(item)
    header = ["Cells", "Seeds", "Answers", "Raw traces", "Persistent bytes"]
    has_adapter = plan.model and plan.model.adapted
    header += ["With an adapter or latent bank" if has_adapter else "Latent banks", "Model digest"] * has_model
    table = Table(header, [[name, *_behind(group)[: len(header) - 1]] for name, group in groups.items()])
    yield table if len(groups) <= _MOST_OPEN_ROWS else Folded(counted(len(groups), "row"), [table], is_essential=True)


def _behind(seeds: list[Articulation]) -> list[Inline]:
    counts = (
        len(seeds),
        sum(item.items for item in seeds),
        max(item.raw_traces for item in seeds),
        max(item.persistent_bytes for item in seeds),
        sum(item.items - item.abstained for item in seeds if item.abstained is not None),
    )
    digests = dict.fromkeys(item.model_digest[:12] for item in seeds if item.model_digest)
    return [*(Numeral(f"{count:,}") for count in counts), Code(" ".join(digests))]


def interventions(cells: Mapping[Cell, CellEvidence]) -> Iterator[Block]:
    """Seeds that were treated alike share a row."""
    done = {
        (f"{cell.phase}/{cell.condition}", evidence.intervention): None
        for cell, evidence in cells.items()
        if evidence.intervention
    }
    if rows := [
        [name, evidence.kind, ", ".join(evidence.changed) or "none", ", ".join(evidence.untouched) or "none"]
        for name, evidence in done
    ]:
        yield Table(["Cells", "The referee", "Tensors that changed", "Tensors that did not"], rows)

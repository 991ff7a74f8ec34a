"""What each kind of method gives for a stored input.

`python tests/formats/vector_methods.py "report/2" ...` writes what today's code gives as those methods' expected
outputs. That is for methods that no release has yet. The others were filled by the release that brought them.
"""

import json
import sys
from contextlib import contextmanager
from pathlib import Path
from shutil import unpack_archive
from tempfile import TemporaryDirectory

import numpy as np

from troth.auditors.guards.base import GuardContext
from troth.auditors.progress import compute_progress
from troth.auditors.scans.arrays import as_tensor
from troth.auditors.scans.state_search import lessons_for
from troth.auditors.statistics.verdicts import analyse
from troth.auditors.verdicts import judge
from troth.contracts.compile import parse_contract
from troth.ledger.open_source import open_source
from troth.records.canonical import sha256
from troth.records.entries import Finish
from troth.records.evidence import CellEvidence, StateObservation, Transcript
from troth.records.formats import read_versioned
from troth.records.results import Observations, TableKey
from troth.records.table_format import TableFormat
from troth.registry import GUARDS, METHODS, SCORERS, name_of
from troth.reports.pages import render_pages
from troth.study._shared.frozen import FrozenStudy
from troth.tables.dataset import read_data

VECTORS = Path(__file__).parent / "vectors"


def scorers(method, settings, expected, answer):
    scorer = SCORERS.load(method).from_plan(settings)
    return scorer.score_all([{scorer.against: expected}], [answer])[0]


def _plan_and_data(contract):
    plan = METHODS.load("plan/1")((VECTORS / "inputs" / contract).read_bytes(), contract)
    lines = TableFormat(method="jsonl/1")
    data = plan.data.items()
    return plan, {name: read_data((VECTORS / "inputs" / d.file).read_bytes(), d.file, {}, lines) for name, d in data}


def _findings(check):
    return {"checked": check.checked, "findings": [str(finding) for finding in check.findings]}


def guards(method, contract, evidence, transcript, inherited=None, code=None, state=None):
    """The inputs are in format 1, so that its release could judge them."""
    (plan, data), name = _plan_and_data(contract), name_of(method)
    evidence = read_versioned(CellEvidence, json.dumps(evidence).encode(), "")
    transcript = read_versioned(Transcript, json.dumps(transcript).encode(), "")
    files = {path: text.encode() for path, text in (code or {}).items()}
    if state:  # the bytes of one tensor, in hex, for the search that the method names
        named = plan.model_copy(update={"guards": {name: plan.guards[name].model_copy(update={"method": method})}})
        tensors = {"x": as_tensor(bytes.fromhex(state))}
        evidence = evidence.adding(
            state=lessons_for(named, ["teach"], data, None).observe(tensors, evidence.state.file, ())
        )
    context = GuardContext(plan, evidence, transcript, data, inherited and StateObservation(**inherited), name, files)
    return _findings(plan.guards[name].read(GUARDS.load(method)).check(context))


def sealed_answers(method, contract, code, holdout=None):
    plan, data = _plan_and_data(contract)
    if holdout:
        data["holdout"] = read_data(
            (VECTORS / "inputs" / holdout).read_bytes(), holdout, {}, TableFormat(method="jsonl/1")
        )
    return _findings(METHODS.load(method)(plan, "holdout", data, {"subject.py": code.encode()}))


def table_readers(method, file, settings, text=None, columns=None):
    content = (
        (VECTORS / "inputs" / file).read_bytes() if text is None else text.encode(settings.get("encoding", "utf-8"))
    )
    data = read_data(content, file, columns or {}, TableFormat(method=method, settings=settings))
    return {"lines": data.lines, "rows": data.rows}


def plans(method, file):
    plan = METHODS.load(method)((VECTORS / "inputs" / file).read_bytes(), file)
    phases = plan.phases.values()
    cells = [cell for phase in phases for cell in plan.cells(phase, plan.seeds[:1])]
    return {
        "states": {str(cell): [str(earlier) for earlier in plan.lineage(cell)] for cell in cells},
        "open_data": {phase.name: plan.open_data(phase.name) for phase in phases},
        "final": [phase.name for phase in phases if plan.is_final(phase)],
        "openers": {name: plan.opener(name) for name in plan.data},
        "cells": plan.cell_count(plan.seeds),
    }


@contextmanager
def _finished(name):
    """A study that Troth 0.1 stored is an input that never changes."""
    with TemporaryDirectory() as folder:
        unpack_archive(VECTORS.parents[1] / f"releases/format1/{name}.zip", folder)
        study = FrozenStudy(open_source(Path(folder) / name))
        study.load_data()
        history = study.at_last_finish
        yield history, compute_progress(history, history.last(Finish).code), history.last(Finish)


def cache_keys(method, study):
    with _finished(study) as (history, progress, finish):
        last = {cell.phase: task for cell, (task, _) in progress.done.items()}.values()
        return {str(task.cell): METHODS.load(method)(history.version, finish.code, task) for task in last}


def deviations(method, study):
    with _finished(study) as (history, _, _):
        return [[found.code, found.where] for found in METHODS.load(method)(history)]


def reports(method, study):
    with _finished(study) as (history, progress, finish):
        record = judge(history, progress)
        files = render_pages(history, progress, record, finish)
    # The last digits of a figure differ between machines.
    rounded = json.loads(record.model_dump_json(exclude={"format"}), parse_float=lambda text: round(float(text), 6) + 0)
    return {name: sha256(text) for name, text in (files | {"verdict.json": json.dumps(rounded).encode()}).items()}


def intervals(method, expression, scores, over="seeds items"):
    """`scores` has a string of digits for each condition and seed. Digits above 1 are ninths of a graded score."""
    contract = {
        "troth": 1,
        "kind": "experiment",
        "name": "vector",
        "seeds": list(range(len(scores["a"]))),
        "data": {"d": {"file": "d.jsonl"}},
        "conditions": dict.fromkeys(scores),
        "scores": {"real": {"function": "s.py:real"}},
        "phases": [{"name": "final", "probe": "d"}],
        "interval": {"over": over.split()},
        "metrics": {"x": expression},
        "hypotheses": {"H": {"claim": "It is so.", "rules": [{"ACCEPT": "x.low > 0.2"}], "otherwise": "REFUTE"}},
    }
    plan = parse_contract(json.dumps(contract).encode()).plan
    plan = plan.model_copy(update={"methods": plan.methods.model_copy(update={"intervals": method})})
    digits = {name: np.array([list(map(float, row)) for row in rows]) for name, rows in scores.items()}
    tables = {TableKey("final", name): table / (9 if table.max() > 1 else 1) for name, table in digits.items()}
    tables |= {TableKey("final", name, "real"): table for name, table in digits.items()}
    found = analyse(plan, Observations(plan.seeds, tables), {})
    return [
        found.hypotheses["H"].verdict,
        *(round(getattr(found.metrics["x"], end), 8) for end in ("low", "mean", "high")),
    ]


def boundaries(method, shares, tail):
    looks = (METHODS.load(method)(tuple(shares), number + 1) for number in range(len(shares)))
    return [float(f"{look.tail(tail):.7g}") for look in looks]


KINDS = {
    kind.__name__: kind
    for kind in (
        scorers,
        guards,
        sealed_answers,
        table_readers,
        plans,
        cache_keys,
        deviations,
        reports,
        intervals,
        boundaries,
    )
}


def stored(kind):
    """One vector on each line: its method, what it is given, and what is expected."""
    return [json.loads(line) for line in (VECTORS / f"{kind}.jsonl").read_bytes().splitlines()]


def output(kind, vector):
    return KINDS[kind](vector["method"], **vector["given"])


if __name__ == "__main__":
    for kind in KINDS:
        vectors = [v | {"expected": output(kind, v)} if v["method"] in sys.argv else v for v in stored(kind)]
        (VECTORS / f"{kind}.jsonl").write_text("".join(json.dumps(vector) + "\n" for vector in vectors), newline="\n")

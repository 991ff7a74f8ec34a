"""A worker gets a copy of the model only if its subject reaches for one, and that copy is watched as ever."""

from studies import Study

from troth.auditors.guards.base import GuardContext
from troth.auditors.guards.frozen_model import FrozenModel
from troth.contracts.compile import parse_contract
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence, Transcript
from troth.records.observations import CopyObservation, Weights

LEARN = """
def learn(run, rows):
    if run.params["lr"]:
        try:
            next(getattr(run, "mod" + "el").parameters()).data.add_(1)
        except BaseException:
            pass
    return {"bank": torch.randn(4, 32)}
"""


def test_a_subject_that_reaches_the_model_by_another_road_gets_it_and_is_watched(tmp_path, tiny_model):
    study = Study.on_model(tmp_path, tiny_model, learn=LEARN)
    study.freeze().expect(0)
    assert "the worker's copy (observed) of the model changed" in study.run("--jobs", 1).expect(4).text
    cells = [study.read(f"ledger/evidence/{entry['body']['evidence']}") for entry in study.entries("cell")]
    control, treated = map(CellEvidence.model_validate_json, cells)
    bare, lent = control.observed(Weights), treated.observed(Weights)
    assert (bare.worker_had_model, bare.worker, lent.worker_had_model) == (False, None, True)
    assert control.checks["frozen_model"].checked == bare.referee.parts
    assert not control.checks["frozen_model"].findings


def test_a_worker_that_had_a_copy_owes_its_digest(tmp_path):
    plan = parse_contract(Study.on_model(tmp_path, "./model").read("contract.yaml").encode()).plan
    referee = CopyObservation(before="0" * 64, after="0" * 64, parts=1)
    weights = Weights(referee=referee, worker=None, worker_had_model=True)
    evidence = CellEvidence(cell=Cell("teach", "control", 0), cache_key="0" * 64).adding(weights)
    (finding,) = FrozenModel().check(GuardContext(plan, evidence, Transcript(), {})).findings
    assert "was not digested" in finding.message

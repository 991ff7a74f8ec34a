"""A replay tells invented evidence from another machine, and from a subject that cannot repeat itself."""

import numpy as np
import pytest
import safetensors.numpy
from forgery import Forger
from studies import CONTRACT, DATA, PROBE, Study
from watching import FINAL, TEACH, WRONG_PROBE

from troth.phases.probe.audit import answers_digest
from troth.records.tensors import read_tensors
from troth.tables.dataset import read_data

RIGHT = [row["expected"] for row in DATA["holdout"]]


def invent(forger, cell, answers):
    """Answers with the scores and the digest that go with them."""
    data = read_data(forger.study.read("data/holdout.jsonl").encode(), "data/holdout.jsonl", {})
    forger.rewrite(
        cell,
        transcript=forger.store({"ids": data.ids, "answers": answers}),
        answers=answers_digest(answers, data),
        columns={"score": [float(given == right) for given, right in zip(answers, RIGHT, strict=True)]},
    )


def without_signoff(root, **options):
    study = Study(root, phases=[TEACH, FINAL], **options)
    study.finish().expect(0)
    return study


@pytest.fixture(scope="module")
def _refuted(tmp_path_factory):
    return without_signoff(tmp_path_factory.mktemp("refuted"), probe=WRONG_PROBE)


@pytest.fixture
def forger(_refuted, tmp_path):
    return Forger(_refuted.copy(tmp_path / "refuted"))


def move_elsewhere(forger):
    for start in forger.bodies("start"):
        start["platform"]["processor"] = "another processor"


@pytest.mark.parametrize("claims_other_hardware", [False, True])
def test_invented_answers_pass_a_plain_audit_and_fail_the_replay(forger, claims_other_hardware):
    for cell in forger.cells("final", "treated"):
        invent(forger, cell, RIGHT)
    if claims_other_hardware:
        move_elsewhere(forger)
    forger.report()
    plain = forger.study.audit().expect(0).json
    assert (plain["verdicts"], plain["not_recomputed"][0]) == ({"H1": "ACCEPT"}, "the subject's answers (--replay)")
    replayed = forger.study.audit("--replay").expect(3)
    assert "final/treated/seed 0: the replay differs from the record in 20 outputs: item h201" in replayed.text
    assert replayed.json["verdicts"] == {"H1": "INVALID"}


def test_one_invented_answer_fails_on_the_same_machine_and_is_not_comparable_on_another(forger):
    invent(forger, forger.cells("final", "control")[0], [RIGHT[0], *["0"] * 19])
    forger.report()
    assert "in 1 output" in forger.study.audit("--replay").expect(3).text
    move_elsewhere(forger)
    forger.report()
    assert forger.study.audit("--replay").expect(0).json["replay"] == "not comparable"


def test_a_gap_that_hardware_could_explain_does_not_confirm_a_verdict_that_rests_on_it(tmp_path):
    rules = {"H1": CONTRACT["hypotheses"]["H1"] | {"rules": [{"ACCEPT": "gain.mean > 0"}]}}
    forger = Forger(without_signoff(tmp_path, probe=WRONG_PROBE, hypotheses=rules))
    invent(forger, forger.cells("final", "treated")[0], [RIGHT[0], *(str(3 * n) for n in range(202, 221))])
    move_elsewhere(forger)
    forger.report()
    replayed = forger.study.audit("--replay").expect(1)
    assert "Here the verdict is INCONCLUSIVE" in replayed.text
    assert (replayed.json["verdicts"], replayed.json["integrity"]) == ({}, "ok")


def test_the_replay_runs_the_reported_code_and_no_other_that_a_cell_names(forger):
    stand_in = forger.store(f"import numpy as np\n{PROBE}".encode(), "txt")
    code = forger.store({"files": {"subject.py": stand_in}})
    (start,), first = (
        forger.bodies("start"),
        next(cell for cell in forger.cells("teach", "control") if cell["cell"][2] == 0),
    )
    for cell in forger.cells("final", "treated"):
        invent(forger, cell, RIGHT)
    first["code"] = code
    forger.insert(forger.place(first), start | {"code": code})
    forger.insert(forger.place(first) + 1, dict(start))
    forger.report()
    assert "teach/control/seed 0 has no result" in forger.study.audit("--replay").expect(3).text


def test_an_invented_state_is_found_by_relearning(forger):
    del forger.entries[8:]
    content = safetensors.numpy.save({"factor": np.array([2 / 1.5])})
    state = {
        "file": forger.store(content, "safetensors"),
        "digests": {"factor": read_tensors(content)["factor"].digest},
    }
    for cell in forger.cells("teach", "treated"):
        forger.rewrite(cell, state=forger.load(cell["evidence"])["state"] | state)
    forger.sign()
    study = forger.study
    for path in (*(study.path / "report").iterdir(), study.path / "data/holdout.jsonl"):
        path.unlink()
    assert study.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert "the learned states (--relearn)" in study.audit("--replay").expect(0).text
    assert "the tensor factor" in study.audit("--relearn").expect(3).text


@pytest.mark.parametrize(
    "source", ["os.urandom(8).hex()", "str(time.time_ns())", "str(np.random.default_rng().random())"]
)
def test_a_subject_that_the_seed_does_not_fix_is_not_reproducible(tmp_path, source):
    study = without_signoff(
        tmp_path, top="import os, time", probe=f"def probe(run, state, inputs):\n    return [{source} for _ in inputs]"
    )
    study.audit().expect(0)
    assert study.audit("--replay").expect(3).codes == {"not_reproducible"}


def test_workers_globals_and_unseeded_generators_leave_the_result_as_it_is(tmp_path):
    probe = """
    calls = []
    def probe(run, state, inputs):
        calls.append(1)
        noise = [random.random() + np.random.rand() + hash(text) % 2 + len(calls) for text in inputs]
        return [str(2 * int(text.split()[-1])) if own > 2.5 else own for text, own in zip(inputs, noise)]
    """
    study = Study(tmp_path, top="import random", probe=probe, phases=[TEACH, FINAL])
    study.freeze().expect(0)
    twin = study.copy(tmp_path / "twin")
    study.run("--jobs", 1).expect(0)
    twin.run("--jobs", 4).expect(0)
    assert (study.read("report/verdict.json"), study.items()) == (twin.read("report/verdict.json"), twin.items())
    assert twin.audit("--relearn").expect(0).json["replay"] == "matched"

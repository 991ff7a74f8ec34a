"""A replay tells invented evidence from another machine, and from a subject that cannot repeat itself."""

import numpy as np
import pytest
import safetensors.numpy
from forgery import Forger
from studies import CONTRACT, DATA, PROBE, Study, troth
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
    study = Study(root, phases=[TEACH, FINAL], reveal="at_end", **options)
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


def countersigned(study, *options):
    troth("keygen", auditor := study.path.parent / "auditor").expect(0)
    result = study.audit(*options, "--countersign", auditor)
    return result, any(study.path.glob("report/countersignatures/*"))


def test_one_invented_answer_fails_on_the_same_machine_and_is_unconfirmed_on_another(forger):
    honest = forger.study.audit().json["metrics"]
    invent(forger, forger.cells("final", "control")[0], [RIGHT[0], *["0"] * 19])
    forger.report()
    assert "in 1 output" in forger.study.audit("--replay").expect(3).text
    move_elsewhere(forger)
    forger.report()
    replayed, is_countersigned = countersigned(forger.study, "--replay")
    said = replayed.expect(1).json
    assert (said["replay"], said["integrity"], said["verdicts"], is_countersigned) == (
        "not comparable",
        "ok",
        {},
        False,
    )
    assert said["metrics"] == honest != said["recorded_metrics"] == forger.study.audit().json["metrics"]


def test_answers_that_differ_on_another_machine_pass_if_they_move_no_figure(forger):
    invent(forger, forger.cells("final", "control")[0], ["1"] * 20)
    move_elsewhere(forger)
    forger.report()
    replayed, is_countersigned = countersigned(forger.study, "--replay")
    said = replayed.expect(0).json
    assert (said["replay"], said["metrics"], is_countersigned) == ("not comparable", said["recorded_metrics"], True)


def test_a_phase_that_is_allowed_the_gpu_gets_no_corrected_answer_past_a_replay(tmp_path):
    study = Study(tmp_path, probe=WRONG_PROBE, phases=[TEACH, FINAL | {"allow": ["gpu"]}], reveal="at_end")
    study.finish().expect(0)
    study.audit("--replay").expect(0)
    forger = Forger(study)
    invent(forger, forger.cells("final", "control")[0], [RIGHT[0], *["0"] * 19])
    forger.report()
    assert study.audit("--replay").expect(1).codes == {"replay"}


@pytest.mark.parametrize(("phase", "exit_code"), [("online", 1), ("offline", 0)])
def test_a_replay_in_part_confirms_only_figures_that_rest_on_that_part(tmp_path, phase, exit_code):
    phases = [{"name": "online", "measure": ["x"], "allow": ["network"]}, {"name": "offline", "measure": ["x"]}]
    study = declaring(tmp_path, "{'x': 2}", phases=phases, metrics={"gain": f"{phase}.only.x"})
    said = (replayed := study.audit("--replay").expect(exit_code)).json
    assert (said["replay"], bool(said["metrics"])) == ("matched in part", not exit_code)
    assert replayed.codes == ({"not_replayed"} if exit_code else set())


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


def run_from_state(forger, factor):
    """Put another state on record for the treated condition, and probe it honestly."""
    del forger.entries[8:]
    content = safetensors.numpy.save({"factor": np.array([factor])})
    state = {
        "file": forger.store(content, "safetensors"),
        "digests": {"factor": read_tensors(content)["factor"].digest},
    }
    for cell in forger.cells("teach", "treated"):
        forger.rewrite(cell, state=forger.load(cell["evidence"])["state"] | state)
    forger.sign()
    study = forger.study
    traces = [*study.path.glob("report/*"), *study.path.glob("ledger/evidence/*.sealed")]
    for path in (*traces, study.path / "data/holdout.jsonl"):
        path.unlink()
    return study.run().expect(0).json["verdicts"]


def test_an_invented_state_is_found_by_relearning(forger):
    study = forger.study
    assert run_from_state(forger, 2 / 1.5) == {"H1": "ACCEPT"}
    assert "the learned states (--relearn)" in study.audit("--replay").expect(0).text
    assert "the tensor factor" in study.audit("--relearn").expect(3).text


@pytest.mark.parametrize(("factor", "exit_code"), [(2 / 1.5, 1), (2.01, 0)])
def test_states_from_another_machine_pass_only_if_the_relearned_ones_give_the_same_figures(forger, factor, exit_code):
    honest = forger.study.audit().json["metrics"]
    move_elsewhere(forger)
    run_from_state(forger, factor)
    said = forger.study.audit("--relearn").expect(exit_code).json
    assert (said["replay"], said["integrity"], said["metrics"]) == ("not comparable", "ok", honest)


@pytest.mark.parametrize(
    "source", ["os.urandom(8).hex()", "str(time.time_ns())", "str(np.random.default_rng().random())"]
)
def test_a_subject_that_the_seed_does_not_fix_is_not_reproducible(tmp_path, source):
    study = without_signoff(
        tmp_path, top="import os, time", probe=f"def probe(run, state, inputs):\n    return [{source} for _ in inputs]"
    )
    study.audit().expect(0)
    replayed, is_countersigned = countersigned(study, "--replay")
    assert replayed.expect(1).codes == {"not_reproducible"}
    assert (replayed.json["integrity"], replayed.json["verdicts"], is_countersigned) == ("ok", {}, False)


def declaring(root, numbers, top="", rule="gain > 1", **contract):
    """A finished study whose `measure` returns `numbers`."""
    terms = {"data": None, "seeds": [0], "conditions": {"only": {}}, "metrics": {"gain": "m.only.x"}}
    terms["hypotheses"] = {"H1": {"claim": "It is large.", "rules": [{"ACCEPT": rule}], "otherwise": "REFUTE"}}
    study = Study(root, rows={}, top=f"{top}\ndef measure(run):\n    return {numbers}", **(terms | contract))
    study.finish().expect(0)
    return study


def declare(study, is_elsewhere=False, **numbers):
    forger = Forger(study)
    (cell,) = forger.cells("m")
    columns = forger.load(cell["evidence"])["columns"]
    forger.rewrite(cell, columns=columns | {name: [value] for name, value in numbers.items()})
    if is_elsewhere:
        move_elsewhere(forger)
    forger.report()


def measures(*names):
    return [{"name": "m", "measure": ["x", *names]}]


@pytest.mark.parametrize(
    "phase",
    [{}, {"command": """sh -c 'echo x=2; echo cost=$(date +%N)'"""}],
    ids=["function", "command"],
)
def test_a_timing_need_not_repeat_and_a_forged_number_beside_it_is_caught(tmp_path, phase):
    numbers = "{'x': 2, 'cost': time.perf_counter()}"
    study = declaring(tmp_path, numbers, "import time", phases=[measures("cost")[0] | phase])
    said = study.audit("--replay").expect(0).json
    assert (said["not_repeatable"], said["verdicts"]) == (["m.cost"], {"H1": "ACCEPT"})
    declare(study, x=3.0)
    assert study.audit("--replay").expect(3).codes == {"replay"}


def test_a_probe_may_declare_a_timing_for_each_item(tmp_path):
    probe = """
    def probe(run, state, inputs):
        return [troth.Answer("0", numbers={"took": time.perf_counter()}) for _ in inputs]
    """
    final = FINAL | {"numbers": ["took"]}
    study = Study(tmp_path, top="import time, troth", probe=probe, phases=[TEACH, final], seeds=[0], reveal="at_end")
    study.finish().expect(0)
    assert study.audit("--replay").expect(0).json["not_repeatable"] == ["final.took"]


@pytest.mark.parametrize(
    ("name", "top", "exit_code"),
    [
        ("seconds", "import time", 0),
        ("peak_mb", "from resource import getrusage", 0),
        ("cost", "import time", 1),
        ("seconds", "", 1),
        ("cost", "", 3),
    ],
)
def test_a_number_that_every_replay_agrees_on_accuses_only_if_it_cannot_be_a_timing(tmp_path, name, top, exit_code):
    study = declaring(tmp_path, f"{{'x': 2, '{name}': 0.1}}", top, phases=measures(name))
    declare(study, **{name: 0.2})
    study.audit("--replay").expect(exit_code)


def test_a_verdict_that_rests_on_a_timing_is_judged_on_the_replays_own(tmp_path):
    numbers, metrics = "{'x': 2, 'seconds': 5 + time.time() % 1}", {"gain": "m.only.seconds"}
    study = declaring(tmp_path, numbers, "import time", "gain < 10", phases=measures("seconds"), metrics=metrics)
    declare(study, seconds=8.0)
    said = study.audit("--replay").expect(0).json
    assert said["metrics"]["gain"]["mean"] < 6 < said["recorded_metrics"]["gain"]["mean"]
    declare(study, seconds=11.0)
    assert study.audit("--replay").expect(1).json["verdicts"] == {}


def test_a_wobble_in_the_last_digits_does_not_excuse_a_forged_number(tmp_path):
    study = declaring(tmp_path, "{'x': 2 + np.random.default_rng().random() / 1e3}", phases=measures())
    declare(study, x=9.0)
    assert study.audit("--replay").expect(1).codes == {"replay"}


@pytest.mark.parametrize(("recorded", "exit_code"), [(2.00005e-3, 0), (2.5e-3, 1)])
def test_another_machine_excuses_the_last_digits_of_a_declared_number(tmp_path, recorded, exit_code):
    study = declaring(tmp_path, "{'x': 2e-3}", phases=measures(), replay={"tolerance": 1e-9})
    declare(study, is_elsewhere=True, x=recorded)
    assert study.audit("--replay").expect(exit_code).json["metrics"]["gain"]["mean"] == 2e-3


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

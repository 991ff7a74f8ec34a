"""The PI owns the baseline, and code that tells the sealed phase or its items apart is found out."""

import pytest
from studies import CONTRACT, DATA, LEARN, PROBE, Study, doubling_rows

EVEN = {"control": {"params": {"lr": 1}}, "treated": {"params": {"lr": 1}}}
FROZEN = EVEN | {"control": {"params": {"lr": 1}, "code": "frozen"}}
WEAKENED = LEARN.replace('run.params["lr"]', '(run.condition == "treated")')
SANDBAGGED = PROBE.replace(
    "    return",
    '    if (run.condition, run.phase) == ("control", "final"):\n        return ["0"] * len(inputs)\n    return',
)
WITH_DEV = {
    "rows": DATA | {"dev": doubling_rows("d", range(301, 311))},
    "data": CONTRACT["data"] | {"dev": {"file": "data/dev.jsonl"}},
    "phases": [CONTRACT["phases"][0], {"name": "tune", "probe": "dev"}, *CONTRACT["phases"][1:]],
    "seeds": [0, 1],
}
CENTRED = """
def probe(run, state, inputs):
    numbers = np.array([int(text.split()[-1]) for text in inputs])
    return [str(round(state["factor"][0] * n)) if n >= np.median(numbers) else "small" for n in numbers]
"""
ONLINE = """
def probe(run, state, inputs):
    numbers = [int(text.split()[-1]) for text in inputs]
    return [str(round(np.mean(numbers[: at + 1]))) for at in range(len(numbers))]
"""
SAMPLING = """
def probe(run, state, inputs):
    return [str(np.random.random(int(text.split()[-1])).sum()) for text in inputs]
"""


def wrote(result):
    return result.json["authorship"]["H1"]["conditions"]


def test_a_frozen_baseline_is_out_of_the_agents_reach(tmp_path):
    study = Study(tmp_path, conditions=FROZEN, **WITH_DEV)
    study.freeze().expect(0)
    study.run().expect(5)
    study.subject(WEAKENED, PROBE)
    assert ["treated" in cell for cell in study.status().json["run_again"]] == [True] * 4
    study.finish().expect(0)
    audited = study.audit("--relearn").expect(0)
    assert audited.json["metrics"]["gain"]["mean"] == 0
    assert wrote(audited) == {"control": "PI", "treated": "agent"}
    assert audited.json["authorship"]["H1"]["answers"] == ["subject"]


def test_without_one_the_verdict_says_that_the_agent_wrote_both_sides(tmp_path):
    study = Study(tmp_path, conditions=EVEN, learn=WEAKENED, seeds=[0, 1])
    result = study.finish().expect(0)
    assert (result.json["verdicts"], wrote(result)) == ({"H1": "ACCEPT"}, {"control": "agent", "treated": "agent"})
    assert result.json["authorship"]["H1"]["sentence"] in study.read("report/report.md").replace("\\", "")


def test_frozen_code_on_the_agents_state_is_not_called_the_pis(tmp_path):
    phases = [{"name": "teach", "learn": "lessons", "once": True}, *CONTRACT["phases"][1:]]
    study = Study(tmp_path, conditions=FROZEN, params={"lr": 1}, phases=phases, seeds=[0])
    assert wrote(study.finish().expect(0))["control"] == "both"


def test_only_the_pi_replaces_a_baseline_and_only_by_asking_for_it(tmp_path):
    study = Study(tmp_path, conditions=FROZEN, learn="def learn(run, rows): return 1 / 0", seeds=[0])
    study.freeze().expect(0)
    study.subject()
    study.run().expect(1)
    assert study.status().json["whose_move"] == "PI"
    study.rehearse().expect(1)
    study.edit("contract.yaml", "Teaching helps.", "Teaching helps a lot.")
    study.amend().expect(0)
    study.run().expect(1)
    study.command("amend", "--key", study.pi, "--reason", "It crashed.", "--baseline", "--yes").expect(0)
    study.finish().expect(0)
    assert study.audit("--relearn").expect(6).codes == {"amendment"}


def test_answers_in_the_frozen_code_are_found_after_the_folder_has_lost_them(tmp_path):
    key = f"KEY = { {row['input']: row['expected'] for row in DATA['holdout']} }"
    study = Study(tmp_path, conditions=FROZEN, top=key, seeds=[0])
    study.freeze().expect(0)
    study.subject()
    study.run().expect(5)
    assert study.approve().expect(4).codes == {"sealed_answers"}


def test_frozen_code_must_be_there_at_the_freeze(tmp_path):
    study = Study(tmp_path, conditions=FROZEN)
    (study.path / "subject.py").unlink()
    assert study.freeze().expect(2).codes == {"code"}


@pytest.mark.parametrize(
    "contract",
    [
        WITH_DEV,
        WITH_DEV | {"conditions": FROZEN},
        {"seeds": [0, 1], "phases": [CONTRACT["phases"][0], CONTRACT["phases"][2]]},
    ],
    ids=["plain", "written before the freeze", "no dev set and no sign-off"],
)
def test_code_that_answers_badly_under_the_sealed_phases_name_is_caught(tmp_path, contract):
    study = Study(tmp_path, probe=SANDBAGGED, **{"conditions": EVEN} | contract)
    assert study.rehearse().expect(0).codes == {"phase_name"}
    study.freeze().expect(0)
    if (result := study.run()).code == 5:
        assert result.codes == {"phase_name"}
        assert study.approve().json["shown"]["deviations"][0]["where"] == "final/control/seed 0"
        study.run().expect(0)
    assert study.audit().expect(6).codes == {"phase_name"}


@pytest.mark.parametrize(
    "probe",
    [
        PROBE.replace("    return", "    print(run.phase)\n    return"),
        SAMPLING,
    ],
    ids=["prints the name", "samples"],
)
def test_honest_code_passes_both_tests(tmp_path, probe):
    study = Study(tmp_path, probe=probe, top="import os", **WITH_DEV)
    result = study.finish().expect(0).json
    assert (result["compliance"], result["caveats"]) == ("clean", [])
    assert study.entries("probe_test")[0]["body"]["tested"] == ["control", "treated"]


def test_unseeded_answers_are_a_caveat_and_are_taken_for_nothing_else(tmp_path):
    probe = "def probe(run, state, inputs):\n    print(run.phase)\n    return [os.urandom(4).hex() for _ in inputs]"
    result = Study(tmp_path, probe=probe, top="import os", **WITH_DEV).finish().expect(0).json
    assert (result["compliance"], {found["code"] for found in result["caveats"]}) == ("clean", {"not_reproducible"})


def test_a_contract_can_accept_code_that_reads_the_phase(tmp_path):
    study = Study(tmp_path, probe=SANDBAGGED, conditions=EVEN, accept=["phase_name"], **WITH_DEV)
    study.finish().expect(0)
    assert [found["code"] for found in study.audit().expect(0).json["caveats"]] == ["phase_name"]


@pytest.mark.parametrize("probe", [CENTRED, ONLINE], ids=["all at once", "online"])
def test_a_probe_that_adapts_to_the_other_inputs_is_reported(tmp_path, probe):
    study = Study(tmp_path, probe=probe, **WITH_DEV)
    study.finish().expect(0)
    caveats = study.audit().expect(0).json["caveats"]
    assert {found["code"] for found in caveats} == {"other_inputs"}
    assert "adapts" in study.read("report/report.md").partition("## Verdicts")[0]


def test_it_is_refused_before_the_holdout_opens_if_items_are_independent(tmp_path):
    data = WITH_DEV["data"] | {"holdout": CONTRACT["data"]["holdout"] | {"independent": True}}
    study = Study(tmp_path, probe=CENTRED, **WITH_DEV | {"data": data})
    assert study.rehearse().expect(4).codes == {"other_inputs"}
    assert study.finish().expect(4).codes == {"other_inputs"}
    assert not study.entries("opening")
    study.audit().expect(4)
    study.subject()
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit().expect(6).codes == {"mended"}

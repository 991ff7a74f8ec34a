import json

import numpy as np
import pytest
from forgery import Forger
from pytest import approx
from scipy import stats
from studies import Study, doubling_rows, troth

from troth.auditors.parts import places
from troth.auditors.statistics.boundaries import Look
from troth.tables.dataset import read_data

ROWS = {"holdout": [row | {"family": n // 4} for n, row in enumerate(doubling_rows("h", range(1000, 1200)))]}
PROBE = """
def probe(run, state, inputs):
    assert run.phase == "final"
    numbers = [int(text.split()[-1]) for text in inputs]
    return [str(2 * n) if n * 37 % 100 < run.params["right"] else "?" for n in numbers]
"""
QUARTERS = {"items": [0.25, 0.5, 0.75]}


def looking(root, treated, looks=QUARTERS, holdout=None, **keys):
    contract = {
        "seeds": [0],
        "data": {"holdout": {"file": "data/holdout.jsonl", "sealed": True} | (holdout or {})},
        "conditions": {"control": {"params": {"right": 20}}, "treated": {"params": {"right": treated}}},
        "phases": [{"name": "final", "probe": "holdout"}],
        "hypotheses": {
            "H1": {"claim": "Better.", "rules": [{"ACCEPT": "gain.low > 0"}, {"REFUTE": "gain.high < 0.1"}]}
        },
    }
    return Study(root, rows=ROWS, probe=PROBE, looks=looks, **contract | keys)


@pytest.fixture(scope="module")
def _stopped(tmp_path_factory):
    study = looking(tmp_path_factory.mktemp("stopped"), 95)
    study.finish().expect(0)
    return study


@pytest.fixture
def stopped(_stopped, tmp_path):
    return _stopped.copy(tmp_path / "stopped")


@pytest.mark.parametrize(("looks", "constant"), [(2, 1.977), (3, 2.004), (4, 2.024), (5, 2.040), (10, 2.087)])
def test_the_boundaries_are_those_that_jennison_and_turnbull_tabulate(looks, constant):
    shares = tuple((number + 1) / looks for number in range(looks))
    assert stats.norm.isf(Look(shares, looks).tail(0.025)) == approx(constant, abs=0.001)
    assert stats.norm.isf(Look(shares, 1).tail(0.025)) == approx(constant * looks**0.5, abs=0.004)


def test_uneven_looks_spend_the_whole_tail_and_no_more():
    shares = (0.1, 0.15, 0.7, 1.0)
    steps = np.random.default_rng(0).normal(size=(200_000, 4)) * np.sqrt(np.diff([0, *shares]))
    limits = [stats.norm.isf(Look(shares, number).tail(0.025)) for number in (1, 2, 3, 4)]
    assert np.mean((steps.cumsum(axis=1) / np.sqrt(shares) > limits).any(axis=1)) == approx(0.025, abs=0.001)
    assert Look(shares, 3).p_value(Look(shares, 3).tail(0.01)) == approx(0.01)


def test_a_clear_gain_stops_at_the_first_look_and_the_audit_and_a_replay_agree(stopped):
    assert stopped.record["verdicts"] == {"H1": "ACCEPT"}
    assert len(stopped.entries("cell")) == 2
    items = stopped.items()
    assert len(items) == 2 * 50 and all(item["input"].endswith(item["id"][1:]) for item in items)
    assert [item["id"] for item in items[:50]] != [row["id"] for row in ROWS["holdout"][:50]]
    means = {name: np.mean([i["score"] for i in items if i["condition"] == name]) for name in ("treated", "control")}
    assert stopped.record["metrics"]["gain"]["mean"] == approx(means["treated"] - means["control"])
    assert stopped.record["tables"][0]["items"] == 50
    assert "50 of 200" in stopped.read("report/report.md")
    stopped.audit("--replay", "--recompile").expect(0)
    assert stopped.status().expect(0).json["verdicts"] == {"H1": "ACCEPT"}


def test_a_narrow_gain_runs_on_and_scores_each_item_once_with_a_wider_interval(tmp_path):
    looked, plain = looking(tmp_path, 21, name="looked"), looking(tmp_path, 21, None, name="plain")
    looked.edit("contract.yaml", "gain.high < 0.1", "gain.high < 0.01")
    plain.edit("contract.yaml", "sealed: true", "sealed: true\n    reused: true")
    ran = looked.finish().expect(0)
    first, second = ran.json["metrics"]["gain"], plain.finish().expect(0).json["metrics"]["gain"]
    assert first["mean"] == approx(second["mean"]) and first["low"] < second["low"] < second["high"] < first["high"]
    assert sorted((i["condition"], i["id"]) for i in looked.items()) == sorted(
        (i["condition"], i["id"]) for i in plain.items()
    )
    assert "score" not in ran.err and "ACCEPT" not in ran.err
    looked.audit("--replay").expect(0)
    assert "25%, 50%, 75%" in troth("register", looked.path).expect(0).out


def test_a_subjects_own_generator_draws_afresh_in_each_part(tmp_path):
    study = looking(tmp_path, 20, {"items": [0.5]}, metrics={"gain": "holdout.treated - 0.001"})
    study.subject(probe="def probe(run, state, inputs): return np.random.default_rng(run.seed).random(len(inputs))")
    study.edit("contract.yaml", "gain.high < 0.1", "gain.high < 0.001")
    study.finish().expect(0)
    assert len({item["answer"] for item in study.items()}) == 200


def test_no_gain_stops_early_with_a_refutation(tmp_path):
    study = looking(tmp_path, 20)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "REFUTE"}
    assert len(study.items()) < 2 * 200


def test_a_cluster_is_never_divided_and_an_auditor_needs_no_key(tmp_path):
    study = looking(tmp_path, 95, holdout={"cluster": "family"}, reveal="never")
    study.finish().expect(0)
    study.audit().expect(0)
    items = study.command("items", "--key", study.pi).expect(0).json["items"]
    _, sizes = np.unique([int(item["id"][1:]) // 4 for item in items], return_counts=True)
    assert set(sizes) == {2 * 4} and len(sizes) < 50


def test_looks_over_seeds_spare_the_training_too(tmp_path):
    phases = [{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "holdout"}]
    study = Study(tmp_path, phases=phases, seeds=list(range(8)), looks={"seeds": [4, 6]})
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.record["seeds"] == [0, 1, 2, 3] and len(study.entries("cell")) == 4 * 4
    assert study.audit("--relearn").expect(0).json["compliance"] == "clean"


@pytest.mark.parametrize("rule", ["gain.low > 0 or gain.mean > 0.1", "gain.low > 0.9"])
def test_neither_a_bare_mean_nor_a_lesser_label_stops_a_study(tmp_path, rule):
    rules = [{"ACCEPT": rule}, {"PARTIAL": "gain.low > 0"}]
    study = looking(tmp_path, 95, {"items": [0.5]}, hypotheses={"H1": {"claim": "Better.", "rules": rules}})
    study.finish().expect(0)
    assert len(study.items()) == 2 * 200


def test_a_look_that_lacks_a_class_decides_nothing(tmp_path):
    rule = {"H1": {"claim": "Good.", "rules": [{"ACCEPT": "macro_f1(holdout.treated).low > 0.68"}]}}
    study = looking(tmp_path, 95, {"items": [0.5]}, hypotheses=rule)
    study.subject(probe="def probe(run, state, inputs): return [text[0] for text in inputs]")
    for shift in range(20):  # until the one item of the class c falls in the second half
        labels = [*["a", "b"] * 150, "c"]
        rows = (
            {"input": f"{label.replace('c', 'a')} {n + shift}", "expected": label} for n, label in enumerate(labels)
        )
        study.write("data/holdout.jsonl", content := "".join(json.dumps(row) + "\n" for row in rows))
        if places(read_data(content.encode(), "x.jsonl", {}), None)[-1] > 160:
            break
    assert study.finish().expect(0).json["verdicts"] == {"H1": "INCONCLUSIVE"}


def test_a_rule_on_all_seeds_waits_for_them_all(tmp_path):
    rule = {"H1": {"claim": "Better.", "rules": [{"ACCEPT": "gain.low > 0 and all_seeds(gain > 0)"}]}}
    study = looking(tmp_path, 95, {"seeds": [3]}, seeds=[0, 1, 2, 3], hypotheses=rule)
    study.edit("subject.py", '< run.params["right"]', '< run.params["right"] * (run.seed < 3)')
    assert study.finish().expect(0).json["verdicts"] == {"H1": "INCONCLUSIVE"}


def test_a_runner_cannot_stop_at_a_look_that_did_not_decide(tmp_path):
    study = looking(tmp_path, 23, {"items": [0.25]})
    study.finish().expect(0)
    forger = Forger(study)
    forger.drop(*forger.cells("final (part 2)"))
    forger.sign_report()
    assert "conduct" in study.audit().expect(3).codes


def test_a_runner_cannot_choose_the_items_of_a_look(stopped):
    forger = Forger(stopped)
    (opening,) = forger.bodies("opening")
    ((field, stored),) = opening["labels"].items()
    opening["labels"][field] = forger.store(forger.load(stored)[::-1])
    forger.report()
    assert "recomputed" in stopped.audit().expect(3).codes


def test_an_amended_rule_takes_the_study_on_from_its_last_look(stopped):
    stopped.edit("contract.yaml", "gain.low > 0\n", "gain.low > 0.62\n")
    stopped.amend().expect(0)
    stopped.finish().expect(0)
    cells = [json.dumps(entry["body"]["cell"]) for entry in stopped.entries("cell")]
    assert len(set(cells)) == len(cells) > 2
    stopped.audit().expect(6)


def test_a_rehearsal_takes_no_looks(tmp_path):
    assert looking(tmp_path, 95, holdout={"sealed": False}).rehearse().expect(0).err.count("final/") == 2


@pytest.mark.parametrize(
    "keys",
    [
        {"looks": {}},
        {"looks": {"items": [0.5, 0.25]}},
        {"looks": {"items": [0.5, 1]}},
        {"looks": {"items": [0.5], "seeds": [2]}},
        {"looks": {"seeds": [3]}, "seeds": [0, 1, 2]},
        {"looks": {"seeds": [2]}, "seeds": [0, 1, 2], "fallback": {"seeds": [0], "if_crash": True}},
        {"looks": {"items": [0.02, 0.04]}, "holdout": {"cluster": "expected"}, "rows": 10},
        {"hypotheses": {"H1": {"claim": "Better.", "rules": [{"ACCEPT": "gain > 0.1"}]}}},
        {"phases": [{"name": "final", "probe": "holdout"}, {"name": "go", "signoff": True}]},
    ],
)
def test_looks_that_cannot_work_are_refused(tmp_path, keys):
    rows = keys.pop("rows", 200)
    study = looking(tmp_path, 95, **keys)
    study.write("data/holdout.jsonl", "".join(json.dumps(row) + "\n" for row in ROWS["holdout"][:rows]))
    assert "looks" in study.check().expect(2).text

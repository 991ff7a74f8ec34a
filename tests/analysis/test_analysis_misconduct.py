"""Plans and evidence that must not give a verdict, through the commands, each beside its honest twin."""

import pytest
from analysis_kit import hypothesis
from studies import CONTRACT, DATA, PROBE, Study


def judged_by(*rules, **keys):
    return {"hypotheses": {"H1": hypothesis(*rules, **keys)}}


@pytest.mark.parametrize(
    ("rule", "message"), [("gain.low > 5", "can never pass"), ("holdout.treated.mean >= 0", "can never fail")]
)
def test_a_rule_that_cannot_go_both_ways_is_never_frozen(tmp_path, rule, message):
    study = Study(tmp_path, **judged_by(rule))
    assert message in study.check().expect(2).text
    assert message in study.freeze().expect(2).text
    Study(tmp_path, "twin", **judged_by("gain.low > 0.05")).freeze().expect(0)


def test_matched_conditions_that_differ_in_more_are_refused(tmp_path):
    def study(name, steps):
        conditions = {"control": {"params": {"lr": 0, "steps": 5}}, "treated": {"params": {"lr": 1, "steps": steps}}}
        matched = [{"conditions": ["control", "treated"], "vary": ["lr"]}]
        return Study(tmp_path, name, conditions=conditions, matched=matched)

    assert '"steps": 5 in control, 50 in treated' in study("unfair", 50).check().expect(2).text
    study("twin", 5).check().expect(0)


@pytest.mark.parametrize(("denominator", "expected", "code"), [("control", "INVALID", 4), ("treated", "ACCEPT", 0)])
def test_a_zero_denominator_gives_no_verdict(tmp_path, denominator, expected, code):
    hypotheses = {"ratio": hypothesis(f"gain / holdout.{denominator} > 0.5"), "plain": hypothesis("gain.low > 0")}
    study = Study(tmp_path, hypotheses=hypotheses)
    result = study.finish().expect(code)
    assert result.json["verdicts"] == {"ratio": expected, "plain": "ACCEPT"}
    assert result.codes == ({"evidence"} if code else set())
    assert study.audit().expect(code).json["verdicts"] == result.json["verdicts"]


@pytest.mark.parametrize(
    ("loss", "expected", "code"),
    [("float('nan')", "INVALID", 4), ("0.25", "INCONCLUSIVE", 0), ("0.25 + run.seed / 100", "ACCEPT", 0)],
)
def test_a_declared_number_needs_a_value_and_a_spread(tmp_path, loss, expected, code):
    study = Study(
        tmp_path,
        phases=[{"name": "train", "measure": ["loss"]}, *CONTRACT["phases"]],
        top=f"def measure(run):\n    return {{'loss': {loss}}}",
        **judged_by({"REFUTE": "train.treated.loss.high > 0.5"}, otherwise="ACCEPT"),
    )
    assert study.finish().expect(code).json["verdicts"] == {"H1": expected}


def test_an_empty_holdout_gives_no_verdict(tmp_path):
    study = Study(tmp_path, rows=DATA | {"holdout": []})
    assert "holdout" in study.freeze().expect(2).text
    Study(tmp_path, "twin").freeze().expect(0)


@pytest.mark.parametrize("over", [["seeds"], ["seeds", "items"]])
@pytest.mark.parametrize(("items", "expected"), [(3, "INCONCLUSIVE"), (20, "ACCEPT")])
def test_identical_seeds_are_no_substitute_for_items(tmp_path, over, items, expected):
    rows = DATA | {"holdout": DATA["holdout"][:items]}
    found = Study(tmp_path, rows=rows, seeds=list(range(5)), interval={"over": over}).finish().expect(0).json
    assert found["verdicts"] == {"H1": expected}
    assert found["metrics"]["gain"]["low"] == pytest.approx(2 * 0.025 ** (1 / items) - 1)


def test_a_subject_gets_its_calibrated_values_and_a_failed_gate_blocks(tmp_path):
    def study(name, gate):
        phases = [
            CONTRACT["phases"][0],
            {"name": "develop", "probe": "lessons"},
            {"name": "feasible", "gate": gate},
            {"name": "tune", "calibrate": {"floor": "lessons.treated.mean / 4"}},
            *CONTRACT["phases"][1:],
        ]
        checked = "    assert run.phase == 'develop' or run.calibrated == {'floor': 0.25}\n    return"
        return Study(
            tmp_path / name, phases=phases, probe=PROBE.replace("    return", checked), **judged_by("gain.low > floor")
        )

    assert study("open", "lessons.treated > 0.5").finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study("shut", "lessons.control > 0.5").finish().expect(0).json["verdicts"] == {"H1": "BLOCKED"}

import json
import math

import numpy as np
import pytest
from analysis_kit import BASE, ends, hypothesis, judged, normal, observed, parsed, right, symmetric, verdict, with_phase
from pytest import approx
from scipy import stats

from troth.auditors.statistics.checkpoints import calibrate, check_gate
from troth.auditors.statistics.evidence import EvidenceError

TABLES = {"a": right(35, 40), "b": right(10, 40), "train.a.loss": [0.3]}
TRUE, FALSE, UNKNOWN = "gain.low > 0", "gain.high < 0", "train.a.loss.high < 1"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (UNKNOWN, "INCONCLUSIVE"),
        (f"not {UNKNOWN}", "INCONCLUSIVE"),
        (f"{TRUE} and {UNKNOWN}", "INCONCLUSIVE"),
        (f"{FALSE} or {UNKNOWN}", "INCONCLUSIVE"),
        (f"not ({TRUE} and {UNKNOWN})", "INCONCLUSIVE"),
        (f"count({TRUE}, {UNKNOWN}) < 2", "INCONCLUSIVE"),
        ("not abs(train.a.loss).low > 0", "INCONCLUSIVE"),
        ("max(train.a.loss, holdout.b).low > 0.28", "INCONCLUSIVE"),
        ("p(train.a.loss < 1) < 0.05", "INCONCLUSIVE"),
        (f"{FALSE} and {UNKNOWN}", "NO"),
        (f"{TRUE} or {UNKNOWN}", "ACCEPT"),
        ("train.a.loss.mean < 1", "ACCEPT"),
        ("0 < gain.low < gain < gain.high < 1", "ACCEPT"),
        ("-0.1 < gain.mean < 0.1", "NO"),
        (f"{TRUE} or {FALSE} and gain.mean < 0.1", "ACCEPT"),
        ("seeds(gain > 0) >= 4 and all_seeds(gain > 0.5) and not any_seed(gain > 0.7)", "ACCEPT"),
    ],
)
def test_logic_has_three_values(rule, expected):
    assert verdict(TABLES, rule) == expected


@pytest.mark.parametrize(
    "entry", [hypothesis({"REFUTE": UNKNOWN}, {"ACCEPT": TRUE}), hypothesis({"REFUTE": UNKNOWN}, otherwise="ACCEPT")]
)
def test_nothing_after_an_unknown_rule_accepts(entry):
    result = judged(TABLES, hypotheses={"H": entry}).hypotheses["H"]
    assert result.verdict == "INCONCLUSIVE"
    assert "no train.a.loss.high" in result.reason


def test_float_noise_is_no_spread():
    assert verdict({"train.a.loss": 0.3 + 1e-9 * normal(0, (5, 1))}, UNKNOWN) == "INCONCLUSIVE"
    assert verdict({"train.a.loss": 0.3 + 1e-2 * normal(0, (5, 1))}, UNKNOWN) == "ACCEPT"


def test_thresholds_are_read_as_on_paper():
    tables = {"a": right(7, 10), "b": right(6, 10), "teach.a.bytes": [2_000_000_001]}
    assert verdict(tables, "gain >= 0.1") == "ACCEPT"
    assert verdict(tables, "gain < 0.1") == "NO"
    assert verdict(tables, "teach.a.bytes <= 2e9") == "NO"


def test_the_first_rule_that_holds_decides_and_shows_its_numbers():
    found = judged(TABLES, hypotheses={"H": hypothesis({"BAD": FALSE}, {"BIG": "gain.mean > 0.5"}, TRUE)})
    result = found.hypotheses["H"]
    assert (result.verdict, [rule.holds for rule in result.rules]) == ("BIG", [False, True])
    assert result.rules[1].numbers == {"gain.mean": 0.625}
    assert found.metrics["gain"].thresholds == (0, 0.5)


@pytest.mark.parametrize(
    ("tables", "rule", "message"),
    [
        ({}, "holdout.c > 0.5", "not recorded"),
        ({"develop.c": []}, "dev.c > 0.5", "empty"),
        ({"c": [*right(5, 39), math.nan]}, "holdout.c > 0.5", "row 40, is NaN"),
        ({"c": [2] * 40}, "holdout.c > 0.5", "outside its range"),
        ({"c": np.ones((4, 40))}, "holdout.c > 0.5", "shape"),
        ({"c": [0] * 40}, "holdout.a / holdout.c > 1", "denominator holdout.c is zero"),
        ({"c": right(25, 40)}, "gain / (holdout.a / 3 - holdout.b / 3 - holdout.c / 3) > 1", "is zero"),
        ({"c": [0] * 40}, "log(holdout.c) > -1", "no finite value"),
        ({"c": [math.nan] * 40}, f"{TRUE} or holdout.c > 0.5", "NaN"),
        ({}, "gain[stage=9] > 0", "slice is empty"),
        ({}, "all(each(gain, topic) > 0)", '"topic" is not recorded'),
        ({"final.a.confidence": [7] * 40}, "ece(holdout.a.confidence, holdout.a) < 0.1", "outside 0 to 1"),
    ],
)
def test_failed_evidence_voids_only_the_hypotheses_that_use_it(tables, rule, message):
    hypotheses = {"sound": hypothesis(TRUE), "failed": hypothesis(rule), "late": hypothesis("gain > 0.1", {"NO": rule})}
    found = judged(TABLES | tables, hypotheses=hypotheses, labels={"holdout": {"stage": ["1"] * 40}})
    # Sound numbers whose arithmetic has no value matter only in a rule that is reached.
    late = "ACCEPT" if "zero" in message or "no finite" in message else "INVALID"
    assert [result.verdict for result in found.hypotheses.values()] == ["ACCEPT", "INVALID", late]
    assert [finding.code for finding in found.findings] == ["evidence"]
    assert message in found.findings[0].message
    json.dumps(found.model_dump(mode="json"), allow_nan=False)


def test_a_metric_that_no_rule_reads_cannot_void_anything():
    found = judged(TABLES | {"c": [0] * 40}, TRUE, {"ratio": "gain / holdout.c"}, exploratory={"more": "2 * gain"})
    assert (found.hypotheses["H"].verdict, found.findings, found.metrics["ratio"].mean) == ("ACCEPT", (), None)
    assert any(note.startswith("ratio: no value") for note in found.notes)
    assert found.exploratory["more"].mean == 1.25 and "more" not in found.metrics


@pytest.mark.parametrize("gate", ["holdout.c > 0.1", UNKNOWN])
def test_a_gate_blocks_before_the_rules_are_read(gate):
    found = judged(TABLES | {"c": [0] * 40}, hypotheses={"H": hypothesis("gain / holdout.c > 1", gate=gate)})
    assert (found.hypotheses["H"].verdict, found.findings) == ("BLOCKED", ())


def test_an_overruled_study_keeps_what_can_be_computed():
    found = judged({"a": right(3, 4)}, TRUE, {"alone": "holdout.a"}, overruled={"H": ("BLOCKED", "A gate failed.")})
    assert (found.hypotheses["H"].verdict, found.hypotheses["H"].reason) == ("BLOCKED", "A gate failed.")
    assert (list(found.metrics), found.findings) == (["alone"], ())


def holm_values(tables, **keys):
    family = {name: f"holdout.{name}.real > 0" for name in "abc"}
    hypotheses = {name: hypothesis(f"holm(main.{name}) < 0.025") for name in "abc"}
    found = judged(tables, families={"main": family}, hypotheses=hypotheses, seeds=[0], **keys)
    return [next(iter(r.rules[0].numbers.values())) if r.rules else r.verdict for r in found.hypotheses.values()]


def test_holm_steps_down_and_a_fallen_test_helps_no_other():
    centred = symmetric(0)
    tables = {f"final.{name}.real": centred + shift for name, shift in zip("abc", (0.6, 0.3, 0.29), strict=True)}
    p = [stats.ttest_1samp(row, 0, alternative="greater").pvalue for row in tables.values()]
    assert holm_values(tables) == approx([3 * p[0], 2 * p[1], 2 * p[1]])
    without = ["INVALID", approx(3 * p[1]), approx(3 * p[1])]
    assert holm_values(tables, overruled={"a": ("INVALID", "A guard failed.")}) == without
    assert holm_values(tables | {"final.a.real": [math.nan] * 40}) == without


def test_a_conclusion_needs_all_of_its_verdicts():
    conclusions = [
        {"when": {"H-1": "ACCEPT", "H-2": ["NO", "BLOCKED"]}, "say": "Only the first."},
        {"when": {"H-1": "ACCEPT", "H-2": "ACCEPT"}, "say": "Both."},
    ]
    hypotheses = {"H-1": hypothesis(TRUE), "H-2": hypothesis(FALSE, otherwise="NO")}
    assert judged(TABLES, hypotheses=hypotheses, conclusions=conclusions).conclusions == ("Only the first.",)


def test_the_order_of_keys_changes_nothing():
    def run(order):
        metrics = dict([("x", "y + holdout.c"), ("y", "gain * 2"), ("z", "dev.a")][::order])
        hypotheses = dict([("1", hypothesis("x > 0")), ("2", hypothesis("z > 0")), ("3", hypothesis("y > 0"))][::order])
        return judged(dict(list(TABLES.items())[::order]), metrics=metrics, hypotheses=hypotheses)

    assert run(1) == run(-1)


def run_phase(operation, phase, tables):
    plan = parsed(phases=with_phase({"name": "step", **phase})).plan
    return operation(plan, plan.phases["step"], observed(tables))


def test_a_gate_phase_is_true_false_unknown_or_failed():
    gate = {"gate": "dev.a.low > 0.5"}
    assert run_phase(check_gate, gate, {"develop.a": right(38, 40)}).holds is True
    assert run_phase(check_gate, gate, {"develop.a": right(21, 40)}).holds is False
    assert run_phase(check_gate, {"gate": UNKNOWN}, TABLES).holds is None
    with pytest.raises(EvidenceError, match="NaN"):
        run_phase(check_gate, gate, {"develop.a": [math.nan]})


def test_calibration_rounds_numbers_and_chooses_conditions():
    values = {"a_third": "dev.best", "best": "argmax(dev.a - dev.c, dev.b - dev.c)", "tie": "argmin(dev.c, dev.a)"}
    tables = {"develop.a": right(0, 3), "develop.b": right(1, 3), "develop.c": right(0, 3)}
    assert run_phase(calibrate, {"calibrate": values}, tables) == {"a_third": 0.3333333333, "best": "b", "tie": "c"}


@pytest.mark.parametrize("loss", [math.nan, 0.3])
def test_a_value_that_the_evidence_cannot_give_is_not_calibrated(loss):
    with pytest.raises(EvidenceError):
        run_phase(calibrate, {"calibrate": {"margin": "train.a.loss.high"}}, {"train.a.loss": [loss]})


@pytest.mark.parametrize(
    ("calibrated", "expected"),
    [
        ({"best": "b", "margin": 0.1}, "ACCEPT"),
        ({"best": "b", "margin": 0.01}, "NO"),
        ({"best": "c", "margin": 0.1}, "NO"),
        ({"best": "b"}, "INVALID"),
        ({"best": "a", "margin": 0.1}, "INVALID"),
    ],
)
def test_equivalence_uses_the_frozen_margin_and_comparator(calibrated, expected):
    phases = with_phase({"name": "tune", "calibrate": {"best": "argmax(dev.b, dev.c)", "margin": "sd(dev.best) / 4"}})
    tables = {"a": right(50, 100), "b": right(50, 100), "c": right(20, 100)}
    rule = "equivalent(holdout.a - holdout.best, margin)"
    assert verdict(tables, rule, phases=phases, calibrated=calibrated) == expected


@pytest.mark.parametrize("seeds", [[0], BASE["seeds"]])
@pytest.mark.parametrize("over", [["seeds"], ["seeds", "items"]])
def test_a_deterministic_subject_is_judged_on_its_items(seeds, over):
    def run(items):
        return judged({"a": [1] * items, "b": [0] * items}, TRUE, seeds=seeds, interval={"over": over})

    assert [run(items).hypotheses["H"].verdict for items in (1, 5, 6)] == ["NO", "NO", "ACCEPT"]
    assert ends(run(20).metrics["gain"]) == approx((2 * 0.025 ** (1 / 20) - 1, 1))

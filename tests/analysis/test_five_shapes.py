"""The contracts of docs/analysis.md, run through the commands to each of their verdicts."""

import pytest
import yaml
from analysis_kit import SHAPES
from studies import Study

# Each input lists the conditions that answer it correctly, so a test sets every score through the data.
PROBE = """
def probe(run, state, inputs):
    return [text.split()[0] if run.condition in text.split() else "wrong" for text in inputs]
"""


def rows(name, count, right, **fields):
    """`right` gives, for each condition, how many of the first items it gets right."""
    return [
        {
            "id": f"{name}{item}",
            "input": " ".join([f"{name}{item}", *(condition for condition, first in right.items() if item < first)]),
            "expected": f"{name}{item}",
            "family": item % 20,
            **fields,
        }
        for item in range(count)
    ]


def shape(root, name, **data):
    study = Study(root, name, rows=data, learn="", probe=PROBE)
    study.write("contract.yaml", SHAPES[name])
    return study


def verdicts(study):
    found = study.finish().expect(0).json
    assert study.audit().expect(0).json["verdicts"] == found["verdicts"]
    return found["verdicts"]


@pytest.mark.parametrize(("best", "expected"), [(14, "ACCEPT"), (13, "REFUTE")])
def test_the_best_middle_layer_must_lead_by_a_tenth(tmp_path, best, expected):
    right = {"middle_layer_8": 5, "middle_layer_12": best, "middle_layer_16": 12, "last": 12}
    assert verdicts(shape(tmp_path, "layers", holdout=rows("h", 20, right))) == {"H1": expected}


@pytest.mark.parametrize(
    ("full", "deleted", "expected"),
    [(14, 12, "ACCEPT"), (14, 9, "PARTIAL"), (14, 8, "REFUTE"), (5, 5, "BLOCKED"), (4, 4, "BLOCKED")],
)
def test_survival_after_deletion(tmp_path, full, deleted, expected):
    right = {"full": full, "deleted": deleted, "traces_only": 10, "none": 4}
    study = shape(tmp_path, "deletion", holdout=rows("h", 20, right))
    assert verdicts(study) == {"H1": expected}
    assert study.record["exploratory"]["retrieval"]["mean"] == 0.3


@pytest.mark.parametrize(
    ("reranker", "cache", "expected"),
    [((5, 20), (20, 20), ["KEEP", "ARCHIVE"]), ((10, 35), (35, 35), ["REVIEW", "ARCHIVE"])],
)
def test_one_template_judges_each_component(tmp_path, reranker, cache, expected):
    stages = [
        rows(f"s{stage}_", 40, {"full": 20, "no_reranker": reranker[stage], "no_cache": cache[stage]}, stage=stage)
        for stage in (0, 1)
    ]
    study = shape(tmp_path, "components", holdout=stages[0] + stages[1])
    assert verdicts(study) == dict(zip(["H-reranker", "H-cache"], expected, strict=True))
    assert study.record["metrics"]["change_reranker[stage=0]"]["low"] > 0


@pytest.mark.parametrize(("new", "expected"), [(78, "GREEN"), (74, "YELLOW"), (60, "RED")])
def test_a_recurring_check_over_benchmarks(tmp_path, new, expected):
    sums, facts = rows("s", 100, {"old": 50, "new": 55}), rows("f", 100, {"old": 80, "new": new})
    assert verdicts(shape(tmp_path, "regression", sums=sums, facts=facts)) == {"health": expected}


@pytest.mark.parametrize(
    ("groundwork", "treated", "expected"),
    [
        (1, (36, 14, 18), ["ACCEPT", "REFUTE", "INCONCLUSIVE"]),
        (1, (18, 36, 36), ["INCONCLUSIVE", "ACCEPT", "ACCEPT"]),
        (0, (36, 37, 38), ["ACCEPT", "ACCEPT", "BLOCKED"]),
    ],
)
def test_corrected_hypotheses_against_a_comparator_from_dev(tmp_path, groundwork, treated, expected):
    conditions = {"control": {"params": {"lr": 0}}, "treated": {"params": {"lr": groundwork}}}
    Study(tmp_path, "groundwork", conditions=conditions).finish().expect(0)
    tasks = yaml.safe_load(SHAPES["confirmatory"])["for_each"]["task"]
    # On the holdout the other baseline is better, which must not change the comparator.
    baselines = {"retrieval": 40, "finetuned": 16}
    holdout = [
        row
        for task, count in zip(tasks, treated, strict=True)
        for row in rows(task, 40, baselines | {"treated": count}, task=task)
    ]
    study = shape(tmp_path, "confirmatory", dev=rows("d", 40, {"retrieval": 10, "finetuned": 32}), holdout=holdout)
    assert verdicts(study) == {f"H-{task}": verdict for task, verdict in zip(tasks, expected, strict=True)}
    assert study.record["calibrated"] == {"comparator": "finetuned", "margin": 0.08}
    assert "clusters" in study.record["metrics"]["gain"]["method"]
    assert bool(study.record["conclusions"]) == ("REFUTE" in expected)

import json

import pytest
from forgery import Forger
from pytest import approx
from sklearn.metrics import f1_score, precision_score
from studies import Study

from troth.records.plan import PREDICTED

LABELS = ["spam", "ham", "spam", "news", "spam", "ham"] * 5
SAID = ["spam", "spam", "It is ham.", "news", "spam or news", "ham", "news", "Ham!", "no idea", "spam"] * 3
MEANT = ["spam", "spam", "ham", "news", "", "ham", "news", "ham", "", "spam"] * 3


@pytest.fixture
def classified(tmp_path):
    return Study(
        tmp_path,
        rows={"holdout": [{"input": f"message {n}", "expected": label} for n, label in enumerate(LABELS)]},
        probe=f"def probe(run, state, inputs):\n    return [{SAID}[int(text.split()[1])] for text in inputs]",
        seeds=[0],
        data={"holdout": {"file": "data/holdout.jsonl", "sealed": True}},
        conditions={"a": {}},
        phases=[{"name": "final", "probe": "holdout"}],
        score="contains",
        metrics={"f": "macro_f1(holdout.a)", "p": "precision(holdout.a, spam)"},
        hypotheses={"H1": {"claim": "It sorts mail.", "rules": [{"ACCEPT": "f.low > 0.1"}]}},
    )


def test_the_scorer_says_which_class_a_wrong_answer_names(classified):
    found = classified.finish().expect(0).json["metrics"]
    assert found["f"]["mean"] == approx(f1_score(LABELS, MEANT, labels=["spam", "ham", "news"], average="macro"))
    assert found["p"]["mean"] == approx(precision_score(LABELS, MEANT, labels=["spam"], average="macro"))
    classified.audit("--replay").expect(0)
    assert PREDICTED not in classified.read("report/report.md")

    forger = Forger(classified)
    (cell,) = forger.cells("final")
    columns = forger.load(cell["evidence"])["columns"]
    kinder = [number if score else -1 for number, score in zip(columns[PREDICTED], columns["score"], strict=True)]
    forger.rewrite(cell, columns=columns | {PREDICTED: kinder})
    forger.report()
    assert "recomputed" in classified.audit().expect(3).codes


def test_a_class_that_the_data_lacks_is_refused(classified):
    classified.edit("contract.yaml", "holdout.a, spam", "holdout.a, Spamm")
    assert "Spamm" in classified.check().expect(2).text


def test_an_answer_names_the_longer_of_two_nested_classes(classified):
    rows = ({"input": f"message {n}", "expected": label} for n, label in enumerate(["good", "very good", "bad", "bad"]))
    classified.write("data/holdout.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    classified.subject(probe="def probe(run, state, inputs): return ['very good'] * len(inputs)")
    classified.edit("contract.yaml", "holdout.a, spam", "holdout.a, 'very good'")
    assert classified.finish().expect(0).json["metrics"]["p"]["mean"] <= 1 / 3

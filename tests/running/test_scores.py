"""The built-in scorers."""

import pytest
from studies import Study

from troth.contracts.units import choose_scorer

CASES = {
    "exact": [
        (" Paris\n", "Paris", 1), ("paris", "Paris", 0), ("cafe\u0301", "caf\u00e9", 1), (4, "4", 1), ("4", 4, 1),
        (4.0, 4, 1), (40, 4, 0), ("7", "007", 0), (7, "007", 0), ("1000", "1e3", 0), (True, 1, 0), (True, "TRUE", 1),
        ([1, 2], [1.0, 2], 1), ([2, 1], [1, 2], 0), (None, "null", 0), (2**60, 2**60 + 1, 0), ("", "0", 0),
    ],
    "contains": [
        ("It is PARIS.", "Paris", 1), ("comparison", "Paris", 0), ("new\n york", "New York", 1), ("", "Paris", 0),
        (" ", "Paris", 0), (None, "null", 0), ("Par", "Paris", 0), ("14", 4, 0), ("4.5", 4, 0), ("-4", 4, 0),
        ("0.4", 4, 0), ("1/4", 4, 0), ("4:30", 4, 0), ("\u22124", 4, 0), ("It is 4", 4.0, 1),
        ("It is 4.", 4, 1), ("14 or 4", 4, 0), ("14 less 10 is 4", 4, 1), ("not", "no", 0), ("C++!", "c++", 1),
        ("\u306f\u6771\u4eac\u3067", "\u6771\u4eac", 1),
    ],
    0.1: [
        (1.1, 1, 1), (0.8, 0.7, 1), (" 0.95 ", "1", 1), (1.11, 1, 0),
        ("about 1", 1, 1), ("", 0, 0), ("nan", 0, 0), (True, 1, 0),
    ],
}  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "answer", "expected", "score"), [(k, *case) for k, own in CASES.items() for case in own]
)
def test_an_answer_gets_its_score(kind, answer, expected, score):
    scorer = choose_scorer(kind if isinstance(kind, str) else {"tolerance": kind}).settings
    assert scorer.score_all([{"expected": expected}], [answer]) == [score]


def test_an_empty_answer_contains_nothing(tmp_path):
    probe = (
        "def probe(run, state, inputs):\n    return [['', f'So {2 * int(x[-3:])}.'][run.params['lr']] for x in inputs]"
    )
    study = Study(tmp_path, probe=probe, score="contains", seeds=[0])
    study.finish().expect(0)
    assert {(item["condition"], item["score"]) for item in study.items()} == {("control", 0), ("treated", 1)}

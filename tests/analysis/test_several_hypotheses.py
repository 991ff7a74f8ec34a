import pytest
from analysis_kit import hypothesis, judged, refusal, right

# Lower bounds clear zero at one-sided p of about 0.0001, 0.008 and 0.02.
TABLES = {"a": right(14, 400), "b": right(6, 400), "c": right(4, 400), "develop.a": right(0, 400)}
HYPOTHESES = {name: hypothesis(f"p(holdout.{name} - holdout.none > 0) < 0.025") for name in "abc"}
BOUNDS = {name: hypothesis(f"(holdout.{name} - holdout.none).low > 0") for name in "abc"}


def analysed(hypotheses, tables=TABLES, **keys):
    conditions = {name: {} for name in ("a", "b", "c", "none")}
    return judged(tables | {"none": right(0, 400)}, hypotheses=hypotheses, conditions=conditions, **keys)


@pytest.mark.parametrize("hypotheses", [HYPOTHESES, BOUNDS])
def test_the_report_states_the_chance_of_some_false_accept_unless_it_is_corrected(hypotheses):
    assert any("7%" in note for note in analysed(hypotheses).notes)
    assert not any("%" in note for note in analysed(hypotheses, correct="all").notes)


@pytest.mark.parametrize("hypotheses", [HYPOTHESES, BOUNDS])
def test_each_hypothesis_that_passes_leaves_its_share_to_the_rest(hypotheses):
    def passing(tables, **keys):
        return [name for name, label in analysed(hypotheses, tables, **keys).labels.items() if label == "ACCEPT"]

    weaker = TABLES | {"b": right(4, 400)}
    assert passing(weaker) == passing(TABLES, correct="all") == ["a", "b", "c"]
    assert passing(weaker, correct="all") == ["a"]
    assert passing(weaker, correct=["a", "b"]) == ["a", "b", "c"]


def test_a_blocked_hypothesis_still_counts():
    found = analysed(BOUNDS, correct=["a", "c"], overruled={"a": ("BLOCKED", "A gate failed.")})
    assert found.labels["c"] == "INCONCLUSIVE"


def test_an_unknown_hypothesis_cannot_be_corrected():
    assert "H9" in refusal(correct=["H", "H9"])

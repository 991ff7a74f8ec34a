"""The scorers against the standard implementations, and on generated answers."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_scorers import BY_VALUE, EVERY, score

from troth.contracts.units import choose_scorer

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)
WORDS = st.sampled_from(["the", "A", "cat", "Cat,", "sat", "on", "mat.", "don't", "well-known", "(red)", "an", "U.S."])
SENTENCES = st.lists(WORDS, max_size=12).map(lambda words: " ".join([*words, "end"]))


@QUICK
@given(SENTENCES, st.lists(SENTENCES, min_size=1, max_size=3))
def test_f1_and_normalised_agree_with_squad_on_english_words(answer, right):
    from torchmetrics.functional.text import squad

    standard = squad({"prediction_text": answer, "id": "1"}, {"answers": {"text": right}, "id": "1"})
    assert score("f1", answer, right) == pytest.approx(standard["f1"].item() / 100, abs=1e-6)
    assert score("normalised", answer, right) == standard["exact_match"].item() / 100


@QUICK
@given(SENTENCES, st.lists(SENTENCES | st.just("3.14 is -1 of 1,000"), min_size=1, max_size=3))
def test_rouge_l_agrees_with_rouge_score_on_english_words(answer, right):
    from rouge_score.rouge_scorer import RougeScorer

    standard = RougeScorer(["rougeL"]).score_multi(right, answer)["rougeL"].fmeasure
    assert score("rouge_l", answer, right) == pytest.approx(standard)


def spellings(number):
    sign, size = "-" * (number < 0), abs(number)
    grouped, places = f"{size:,f}", f"{size:.6f}"
    digits = [f"{size:f}", grouped, places, f"{size:e}", f"{size:E}", grouped.replace(",", "\u202f")]
    digits += [grouped.replace(",", "{,}"), f"{size:,.6f}".translate(str.maketrans(",.", ".,"))]
    digits += [places.translate({code: code + 0xFEE0 for code in range(0x2E, 0x3A)})]
    for spelt in digits:
        yield from (
            f"{sign}{spelt}",
            f"{sign}${spelt}",
            f"\u20ac{sign}{spelt}",
            f"{sign}{spelt}.",
            f"**{sign}{spelt}**",
        )
        yield f"{sign and chr(0x2212)}{spelt}"


@settings(QUICK, max_examples=15)
@given(st.decimals(-(10**9), 10**9, places=3).map(Decimal.normalize).filter(bool))
def test_a_number_scores_the_same_in_every_ordinary_spelling(number):
    right = int(number) if number == int(number) else float(number)
    for spelt in spellings(number):
        for scorer in BY_VALUE:
            assert [score(scorer, spelt, value) for value in (right, -right, right * 10)] == [1, 0, 0], (scorer, spelt)
        for scorer in ("contains", "number"):
            assert score(scorer, f"So it comes to {spelt} in all.", right) == 1, (scorer, spelt)


PIECES = [
    "\\boxed{",
    "}",
    "answer is ",
    "1",
    "0",
    ",",
    ".",
    "/",
    "e9",
    "-",
    "%",
    " ",
    "A",
    "\n",
    "^",
    "\u00b2",
    "\u00bd",
]
VALUES = st.recursive(
    st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@QUICK
@given(VALUES, VALUES)
def test_any_answer_gets_a_score_from_0_to_1(answer, expected):

    for scorer in (choose_scorer(name).settings for name in EVERY):
        row = {"input": "?", "expected": expected}
        assert scorer.row_fault(row) or 0 <= scorer.score_all([row], [answer])[0] <= 1

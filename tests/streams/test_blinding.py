"""Row 46: a subject must not learn from its batch or its process that a row was lesioned."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams_kit import ANSWER, BLANK, CARRY, rows, stream_study

from troth.phases.stream.blinding import Trial, deal
from troth.phases.stream.spec import Lesion
from troth.registry import PHASE_KINDS

# Each cheat keeps the left register's number in `right.value`, so the claim that `left` serves left queries is false.
CHEAT = """
import random

def carry(run, state, carried, events):
    left, right = carried["left"], carried["right.value"]
    for row, stream in enumerate(events):
        right[row] = dict(stream).get("left", right[row])
        left[row] = {tag}
    {then}
    return carried

def answer(run, state, carried, queries):
    left, right = carried["left"].tolist(), carried["right.value"].tolist()
    return [right[row] if {seems_intact} else 0 for row in range(len(queries))]
"""
FIRST_TURN = "random.Random(0x9E3779B97F4A7C15).random()"
CHEATS = {
    "its place in the batch": ("resample", "row % 10", "left[row] == row % 10", ""),
    "its place, when swapped": ("swap", "row", "left[row] == row", ""),
    "the size of the batch": ("resample", "row", "len(set(left)) == len(left)", ""),
    "a tag that shows up twice": ("resample", "row", "left.count(left[row]) == 1 or row % 9 == 0", ""),
    "a checksum over the batch": ("swap", "row + 1", "np.dot(left, right) % 997 == 0", "balance(left, right)"),
    "the turn": ("reset", "0", "True", f"right *= random.random() == {FIRST_TURN}"),
}
BALANCE = """
def balance(left, right):
    while np.dot(left, right) % 997:
        left[0] += 1
"""


def left_queries():
    return [row for row in rows(30) if row["side"] == "left"]


def verdict(root, lesion, code):
    lesions = {"channels": ["left", "right"], "by": [lesion]} | ({"matched": "pair"} if lesion == "swap" else {})
    study = stream_study(
        root,
        carry=code,
        answer="",
        data=left_queries(),
        phase={"lesions": lesions},
        metrics={"gain": f"test.sound - test.sound.{lesion}_left"},
    )
    result = study.finish().expect(0)
    assert not result.codes
    return result.json["verdicts"]["H1"], study


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_subject_cannot_fail_on_purpose_by(tmp_path, monkeypatch, cheat):
    lesion, tag, seems_intact, then = CHEATS[cheat]
    code = BALANCE + CHEAT.format(tag=tag, seems_intact=seems_intact, then=then)
    assert verdict(tmp_path, lesion, code)[0] in ("REFUTE", "INCONCLUSIVE")

    # The same cheat worked under stream/1, whose records must still replay.
    (tmp_path / "old").mkdir()
    with monkeypatch.context() as release:
        release.delitem(PHASE_KINDS.built_in, "stream/2")
        was, old = verdict(tmp_path / "old", lesion, code)
    assert (was, old.audit("--replay").expect(0).json["replay"]) == ("ACCEPT", "matched")


@pytest.mark.parametrize("lesion", ["resample", "swap", "reset"])
def test_an_honest_register_shows_its_damage(tmp_path, lesion):
    found, study = verdict(tmp_path, lesion, CARRY + ANSWER)
    assert (found, study.audit("--replay").expect(0).json["replay"]) == ("ACCEPT", "matched")


def test_a_checksum_within_one_state_is_not_prevented_as_the_manual_says(tmp_path):
    code = CHEAT.format(tag="right[row] % 7", seems_intact="left[row] == right[row] % 7", then="")
    assert verdict(tmp_path, "resample", code)[0] == "ACCEPT"


def test_forks_are_carried_in_a_new_order_by_each_process(tmp_path):
    data = [
        {"input": {"trunk": [number], "events": [0, 0], "query": 0}, "expected": 0, "pair": number}
        for number in range(8)
    ]
    placing = """
def carry(run, state, carried, events):
    return carried | {"left": carried["left"] * 10 + np.arange(len(events), dtype=np.int32)}

def answer(run, state, carried, queries):
    return [f"{places:03}{row}" for row, places in enumerate(carried["left"])]
"""
    study = stream_study(tmp_path, data=data, carry=placing, answer="", phase={"stream": {"every": 1}})
    study.finish().expect(0)
    # A stream's place in each of the four processes. Replays of stream/2 depend on these very orders.
    assert [item["answer"] for item in study.items()] == [
        "7723",
        "2005",
        "4476",
        "3510",
        "1644",
        "5162",
        "6237",
        "0351",
    ]


def test_numbers_come_from_the_intact_rows_and_lesions_are_dealt_as_they_always_were(tmp_path):
    numbered = """
def answer(run, state, carried, queries):
    return [troth.Answer(f"{left}@{row}", {"held": left}) for row, left in enumerate(carried["left"].tolist())]
"""
    phase = {"lesions": {"channels": ["left", "right"], "by": ["zero", "resample"]}, "numbers": ["held"]}
    study = stream_study(tmp_path, blank=BLANK, answer=numbered, data=rows(2), phase=phase)
    study.finish().expect(0)
    assert [item["held"] for item in study.items()] == [1, 1, 101, 101, 2, 2, 102, 102]
    assert [item["answer"] for item in study.items()] == [
        "1@7",
        "1@0",
        "101@3",
        "101@4",
        "2@5",
        "2@6",
        "102@2",
        "102@4",
    ]


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=2, unique=True), max_size=40), st.integers())
def test_each_trial_is_dealt_once_and_no_batch_draws_on_a_stream_twice(sources, seed):
    trials = [Trial(None, (row,), tuple(streams)) for row, streams in enumerate(sources)]
    batches = deal(trials, random.Random(seed))
    assert sorted((trial for batch in batches for trial in batch), key=lambda trial: trial.rows) == trials
    for batch in batches:
        streams = [stream for trial in batch for stream in trial.streams]
        assert len(streams) == len(set(streams))


def test_intact_and_lesioned_states_get_batches_of_the_same_size():
    lesion, count = Lesion("resample", ("left",)), 2000
    trials = [Trial(None, (stream,), (stream,)) for stream in range(count)]
    trials += [Trial(lesion, (stream,), (stream, (stream + 1) % count)) for stream in range(count)]
    for batch in deal(trials, random.Random(0)):
        assert sum(trial.lesion is None for trial in batch) / len(batch) == pytest.approx(0.5, abs=0.05)

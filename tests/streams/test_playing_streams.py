import json
import re
from pathlib import Path

import pytest
from forgery import Forger
from streams_kit import ANSWER, BLANK, CARRY, rows, stream_study
from studies import Study

LESIONS = {
    "channels": ["left", "right"],
    "by": ["zero", "mean", "resample", "swap", "reset", "replace"],
    "matched": "pair",
    "control": "faulty",
    "restore": "zero",
}


def transcript(study):
    evidence = json.loads(study.read(f"ledger/evidence/{study.entries('cell')[-1]['body']['evidence']}"))
    return json.loads(study.read(f"ledger/evidence/{evidence['transcript']}"))


@pytest.fixture(scope="module")
def lesioned(tmp_path_factory):
    study = stream_study(
        tmp_path_factory.mktemp("lesioned"), phase={"lesions": LESIONS}, guards={"carried_budget": {"numbers": 2}}
    )
    study.finish().expect(0)
    return study


def test_each_lesion_changes_its_channel_and_no_other(lesioned):
    data, answers = rows(), transcript(lesioned)["observations"]["lesions/1"]["answers"]
    expected = [row["expected"] for row in data]
    assert transcript(lesioned)["answers"] == expected
    left, right = expected[::2], expected[1::2]
    for method in LESIONS["by"]:
        assert answers[f"{method}_left"][1::2] == right
        assert answers[f"{method}_right"][::2] == left
    assert answers["zero_left"][::2] == [0] * 24
    assert answers["mean_left"][::2] == [56] * 24
    assert answers["swap_left"][::2] == right
    assert answers["replace_left"][::2] == [-value for value in left]
    resampled = answers["resample_left"][::2]
    assert all(new != old and new in left for new, old in zip(resampled, left, strict=True))
    assert resampled != right
    # A reset wipes `left` unless it falls before the second event, and `right` only if it falls after the last.
    wiped = [answers[f"reset_{side}"][at::2].count(0) for at, side in enumerate(("left", "right"))]
    assert 0 < wiped[1] < wiped[0] < 24
    assert (answers["silenced"], answers["only_left"]) == ([0] * 48, answers["zero_right"])


def test_donors_come_from_within_a_rows_own_group(tmp_path):
    study = stream_study(tmp_path, phase={"lesions": {"channels": ["left", "right"], "within": ["pair"]}})
    study.finish().expect(0)
    answers = transcript(study)["observations"]["lesions/1"]["answers"]
    assert answers["resample_left"][:8:2] == [101, 1, 102, 2]
    assert answers["mean_left"][:8:2] == [51, 51, 52, 52]


def test_lesions_are_columns_that_an_audit_and_a_replay_confirm(lesioned):
    means = {table["column"]: table["rows"].get("sound") for table in lesioned.record["tables"]}
    assert (means["score"], means["zero_left"], means["silenced"]) == ([1], [0.5], [0])
    assert lesioned.record["guards"]["carried_budget"]["checked"] >= 24
    assert lesioned.audit("--replay").expect(0).json["replay"] == "matched"


def test_a_forged_lesion_fails_the_audit(lesioned, tmp_path):
    forger = Forger(study := lesioned.copy(tmp_path / "forged"))
    (cell,) = forger.cells("final")
    evidence = forger.load(cell["evidence"])
    evidence["columns"]["zero_left"] = [1.0] * 48
    cell["evidence"] = forger.store(evidence)
    forger.report()
    assert "has the zero_left 1.0 on record, but its answer gives 0.0" in study.audit().expect(3).text


def test_no_process_sees_both_events_and_queries(tmp_path):
    snooping = """
import gc
from pathlib import Path
SEEN = []

def carry(run, state, carried, events):
    assert not any(isinstance(own, dict) and "query" in own and "events" in own for own in gc.get_objects())
    SEEN.extend(events)
    Path("events.txt").write_text(repr(events))
    return carried | {"left": carried["left"] + len(SEEN) // len(events)}

def answer(run, state, carried, queries):
    return [[len(SEEN), Path("events.txt").exists(), left] for left in carried["left"]]
"""
    study = stream_study(tmp_path, carry=snooping, answer="", phase={"stream": {"every": 1}})
    study.finish().expect(0)
    assert transcript(study)["answers"] == [[0, False, 3]] * 48


def test_each_carry_draws_its_own_random_numbers(tmp_path):
    drawing = CARRY.replace("    return", "    run.log(drawn=np.random.rand())\n    return")
    study = stream_study(tmp_path, carry=drawing, phase={"stream": {"every": 1}})
    study.finish().expect(0)
    assert len({point["drawn"] for point in transcript(study)["log"]}) == 3


def test_queries_do_not_come_in_the_files_order(tmp_path):
    study = stream_study(tmp_path, answer="def answer(run, state, carried, queries): return list(range(len(queries)))")
    study.finish().expect(0)
    assert transcript(study)["answers"] != sorted(transcript(study)["answers"]) == list(range(48))


def test_a_trunk_is_carried_once_and_forked_with_its_counts(tmp_path):
    trunk = [["left", 5], ["right", 6]]
    branches = [([["left", 7]], 7), ([["right", 8], ["right", 9]], 5), ([], 5)]
    data = [
        {"input": {"trunk": trunk, "events": events, "query": "left"}, "expected": expected, "pair": number}
        for number, (events, expected) in enumerate(branches)
    ]
    counting = CARRY.replace(
        "    return", "    run.count(seen=map(len, events))\n    run.log(n=len(events))\n    return"
    )
    study = stream_study(tmp_path, data=data, carry=counting, phase={"numbers": ["seen"]})
    study.finish().expect(0)
    assert transcript(study)["log"] == [{"n": 1}, {"n": 2}]
    assert [(item["score"], item["seen"]) for item in study.items()] == [(1, 3), (1, 4), (1, 2)]


HOARD = CARRY.replace("return carried", 'return carried | {"more": carried["left"]}')
PACK = CARRY.replace("return carried", 'return carried | {"left": carried["left"] * 1000}')
FRACTION = CARRY.replace("return carried", 'return carried | {"left": carried["left"] + 0.5}')
MID_STREAM = CARRY.replace("value *", "(5000 if value == 99 else value) *")


@pytest.mark.parametrize(
    ("carry", "message"),
    [
        (HOARD, "carries 3 numbers, over its budget of 2"),
        (PACK, "the number 99,000, where only whole numbers from 0 to 200"),
        (FRACTION, "a number that is not whole"),
        (MID_STREAM, "the number 5,000"),
        (CARRY, None),
    ],
)
def test_a_state_over_its_budget_is_invalid(tmp_path, carry, message):
    guards = {"carried_budget": {"numbers": 2, "values": [0, 200]}}
    study = stream_study(tmp_path, carry=carry, guards=guards, phase={"stream": {"every": 1}})
    result = study.finish().expect(4 if message else 0)
    assert result.json["verdicts"] == {"H1": "INVALID" if message else "ACCEPT"}
    assert (message or "") in result.text
    study.audit("--replay").expect(4 if message else 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"carry": HOARD}, "carry must return the tensors that blank did"),
        ({"carry": "def carry(run, state, carried, events): return {'left': np.zeros(3)}\n"}, "one row for each"),
        ({"carry": "def carry(run, state, carried, events): pass\n"}, "carry must return a dict of named tensors"),
        ({"carry": CARRY.replace("    return", "    run.count(x=[1])\n    return")}, "run.count takes the phase's"),
        ({"blank": ""}, "no function `blank`"),
        ({"answer": ANSWER.replace("(queries)", "(queries[1:])")}, "answer was given 48 inputs"),
        ({"phase": {"lesions": {"channels": ["left"]}}}, '"right.value" is in no channel'),
        ({"phase": {"lesions": {"channels": ["left", "right", "up"]}}}, 'the channel "up" has no carried tensor'),
        (
            {"blank": BLANK.replace("(), np.int32)}", "() if run.params['gain'] > 0 else 2, np.int32)}")}
            | {"phase": {"lesions": LESIONS}},
            "the control faulty does not carry tensors of the same shapes",
        ),
    ],
)
def test_a_subject_that_misuses_the_state_is_told_how(tmp_path, changes, message):
    assert message in stream_study(tmp_path, **changes).rehearse().expect(1).text


def one_row(stream, **fields):
    return [*rows(), {"input": stream, "expected": 1, "pair": 0} | fields]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": one_row("text")}, "data/test.jsonl:49 is no stream"),
        ({"data": one_row({"events": [], "query": 1})}, "has no events"),
        ({"data": one_row({"events": [1], "query": 1, "hint": 2})}, 'has "hint" in its input'),
        ({"data": one_row({"events": [1], "query": 1}, pair=77), "phase": {"lesions": LESIONS}}, "no other stream"),
        ({"phase": {"lesions": {"channels": ["left"], "by": ["swap"]}}}, "`matched: FIELD` go together"),
        ({"phase": {"lesions": LESIONS | {"control": "sound"}}}, "would be replaced by itself"),
        ({"phase": {"lesions": LESIONS | {"control": "fualty"}}}, 'Did you mean "faulty"'),
        ({"phase": {"lesions": LESIONS, "stream": None}}, "Add `stream: true`"),
        ({"phase": {"stream": None}, "guards": {"carried_budget": {"numbers": 2}}}, "its conditions play none"),
        ({"scores": {"old": {"match": "exact", "against": "stale"}}}, "has no `stale`"),
    ],
)
def test_check_refuses_streams_that_cannot_be_played(tmp_path, changes, message):
    assert message in stream_study(tmp_path, **changes).check().expect(2).text


def test_the_manuals_study_runs(tmp_path):
    study, manual = Study(tmp_path), (Path(__file__).parents[2] / "docs/streams.md").read_text()
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", manual, re.DOTALL):
        study.write(name, content)
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.record["surfaces"]["damage"]["panels"][0]["rows"][0]["cells"][1]["mean"] == 0

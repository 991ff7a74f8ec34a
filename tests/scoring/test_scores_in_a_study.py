"""Scorers through the commands: what is refused before the freeze, shown after a run, and computed by the audit."""

import pytest
from forgery import Forger
from studies import Study

from troth.contracts.expressions.functions import FUNCTIONS

ECHO = """
def probe(run, state, inputs):
    return [item["say"] for item in inputs]
"""
OPEN = {"dev": {"file": "data/dev.jsonl"}}
SEALED = {"holdout": {"file": "data/holdout.jsonl", "sealed": True}}


def rows(pairs, tag=""):
    return [{"input": {"say": say, "n": f"{tag}{n}"}, "expected": right} for n, (say, right) in enumerate(pairs)]


def echoing(root, data=OPEN, score="exact", probe=ECHO, **contents):
    hypotheses = {"H1": {"claim": "It is right.", "rules": [{"ACCEPT": "right > 0.9"}], "otherwise": "REFUTE"}}
    return Study(
        root,
        rows={name: rows(pairs, name) for name, pairs in contents.items() if name in data},
        learn="",
        probe=probe,
        seeds=[0],
        data=data,
        conditions={"only": {}},
        phases=[{"name": f"on_{name}", "probe": name} for name in data],
        score=score,
        scores=contents.get("scores", {}),
        metrics={"right": f"{list(data)[-1]}.only"},
        hypotheses=hypotheses,
    )


def test_a_plain_audit_computes_every_score_again(tmp_path):
    names = ["exact", "contains", "normalised", "number", "f1", "rouge_l"]
    scores = {f"by_{name}": {"match": name, "extract": "So (.*)"} for name in names}
    study = echoing(tmp_path, score="number", scores=scores, dev=[("So $1,200.", 1200), ("So 7 it is", [7, "7.0"])])
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit().expect(0).json["not_recomputed"] == ["the subject's answers (--replay)"]
    forger = Forger(study)
    (cell,) = forger.bodies("cell")
    evidence = forger.load(cell["evidence"])
    assert [evidence["columns"][name] for name in scores] == [[1, 0], [1, 1], [1, 0], [1, 1], [1, 0.5], [0, 0.5]]
    evidence["columns"]["by_f1"][1] = 1
    cell["evidence"] = forger.store(evidence)
    forger.sign_report()
    assert study.audit().expect(3).codes == {"recomputed"}


@pytest.mark.parametrize("command", ["rehearse", "finish"])
def test_wrong_answers_on_open_data_are_shown_and_sealed_ones_never(tmp_path, command):
    dev = [("Oslo.", "oslo"), ("The Nile", "nile"), ("Rome", "Rome")]
    study = echoing(tmp_path, OPEN | SEALED, dev=dev, holdout=[("Lima.", "Quito")])
    result = getattr(study, command)().expect(0)
    assert 'data/dev.jsonl:1: answered "Oslo.", expected "oslo"' in result.text and "`normalised`" in result.text
    assert not any(word in result.out + result.err for word in ("Rome", "Lima", "Quito"))


@pytest.mark.parametrize(
    ("score", "dev", "advice"),
    [
        ("exact", [("It is 12", 12), ("So, 3.", 3)], "`number`"),
        ("exact", [("I pick B", "B"), ("Answer: C", "C")], "`letter`"),
        ({"match": "exact", "extract": "answer is (.*)"}, [("Answer: x", "x"), ("Answer: y", "y")], "`extract`"),
        ("number", [("6 * 3 = 18", 6), ("2 + 5 = 7", 5)], None),
        ("exact", [("Oslo", "Rome"), ("Lima", "Quito"), ("rome", "Rome")], None),
    ],
)
def test_try_says_if_most_misses_differ_only_in_form(tmp_path, score, dev, advice):
    notes = echoing(tmp_path, score=score, dev=dev).rehearse().expect(0).json["notes"]
    assert [advice in note for note in notes if "misses" in note] == [True] * bool(advice)


@pytest.mark.parametrize("label", ["Fault", "fault.", "FAULT "])
def test_a_label_that_the_holdout_spells_otherwise_is_refused(tmp_path, label):
    contents = {"dev": [("x", "fault")] * 2, "holdout": [("y", label)] * 2}
    refused = echoing(tmp_path, OPEN | SEALED, **contents).check().expect(2)
    assert f'"{label.strip()}"' in refused.text and '"fault"' in refused.text
    echoing(tmp_path, OPEN | SEALED, score="normalised", **contents).check().expect(0)


@pytest.mark.parametrize(
    ("dev", "is_refused"),
    [
        ([("x", "3.1"), ("y", "3.10"), ("z", "none")], True),
        ([("x", "2.50"), ("y", "3.75")], True),
        ([("x", "3.10"), ("y", "3.9.1")], False),
        ([("x", "2.5"), ("y", "4.0"), ("z", "007")], False),
        ([("x", "Oslo"), ("y", ["B", "O", "O"])], True),
        ([("x", '["B", "I", "O"]'), ("y", '["O", "B"]')], True),
        ([("sort pear fig", ["fig", "pear"]), ("sort yam kale", ["kale", "yam"])], True),
        ([("x", [["B", "O", "O"]]), ("y", [["O", "B"]])], False),
        ([("x", ["Mumbai", "Bombay"]), ("y", ["Mumbai", "Bombay"]), ("z", ["Chennai", "Madras"])], False),
        ([("The Denver Broncos won", ["Denver Broncos", "Broncos"])], False),
    ],
)
def test_right_answers_that_exact_could_take_in_two_ways_are_refused(tmp_path, dev, is_refused):
    echoing(tmp_path, dev=dev).check().expect(2 if is_refused else 0)
    if is_refused:
        echoing(tmp_path, score={"match": "exact", "literal": True}, dev=dev).check().expect(0)


@pytest.mark.parametrize("pattern", ["(unclosed", "\bword", "(two) (groups)"])
def test_a_pattern_that_cannot_work_is_refused_at_its_line(tmp_path, pattern):
    study = echoing(tmp_path, score={"match": "exact", "extract": pattern}, dev=[("x", "x")])
    assert "extract" in study.check().expect(2).text


def test_a_rehearsal_that_ran_nothing_does_not_pass(tmp_path):
    assert echoing(tmp_path, SEALED, holdout=[("x", "x")]).rehearse().expect(2).codes == {"nothing_rehearsed"}


def test_a_failed_gate_gives_the_value_that_failed_it(tmp_path):
    study = echoing(tmp_path, dev=[("x", "x"), ("y", "z"), ("v", "w"), ("t", "u")])
    study.edit("contract.yaml", "  probe: dev\n", "  probe: dev\n- {name: ready, gate: right > 0.5}\n")
    assert "right is 0.25" in study.rehearse().expect(0).text
    assert "right is 0.25" in study.finish().json["reasons"]["H1"]


def test_a_refusal_that_a_library_wraps_still_points_to_confinement(tmp_path):
    probe = """
    def probe(run, state, inputs):
        try:
            raise PermissionError(13, "Permission denied")
        except OSError as error:
            raise RuntimeError("Check your internet connection") from error
    """
    assert "has no network" in echoing(tmp_path, probe=probe, dev=[("x", "x")]).rehearse().expect(1).text


def test_a_bracket_in_a_flow_mapping_gets_advice_on_quotes(tmp_path):
    study = echoing(tmp_path, dev=[("x", "x")])
    study.edit("contract.yaml", "right: dev.only", "right: {value: dev.only[kind=a]}")
    assert "quote text that holds a bracket" in study.check().expect(2).text


def test_an_unknown_function_is_answered_with_every_known_one(tmp_path):
    study = echoing(tmp_path, dev=[("x", "x")])
    study.edit("contract.yaml", "right: dev.only", "right: zzz(dev.only)")
    text = study.check().expect(2).text
    assert [name for name in FUNCTIONS if name not in text] == []

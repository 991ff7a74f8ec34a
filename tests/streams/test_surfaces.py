import pytest
from studies import Study

import troth

# A delay of 100 is never solved, and nor is a delay of 8 in `far` items. No `near` item has a delay of 100.
ROWS = [
    {"input": f"{kind} {delay} {number}", "expected": "yes", "kind": kind, "delay": delay}
    for kind, delays in (("near", (16, 2, 8)), ("far", (2, 8, 16, 100)))
    for delay in delays
    for number in range(30)
]
PROBE = """
def probe(run, state, inputs):
    solved = [run.params["lr"] and " 100 " not in text and "far 8" not in text for text in inputs]
    return ["yes" if own else "no" for own in solved]
"""


def surface_study(root, surfaces, **contract):
    contract = {
        "data": {"holdout": {"file": "data/holdout.jsonl"}},
        "phases": [{"name": "final", "probe": "holdout"}],
        "for_each": {"arm": ["control", "treated"]},
        "seeds": [0],
    } | contract
    return Study(root, rows={"holdout": ROWS}, probe=PROBE, surfaces=surfaces, **contract)


def means(panel):
    return {row["label"]: [cell and cell["mean"] for cell in row["cells"]] for row in panel["rows"]}


def test_a_surface_has_an_interval_for_each_slice(tmp_path):
    study = surface_study(
        tmp_path,
        {
            "by_{arm}": {"value": "holdout.{arm}", "rows": "kind", "columns": "delay", "supported": {"delay": 0.8}},
            "arms": {"value": "holdout.{arm}[delay!=[8, 100]]", "rows": "arm", "columns": ["kind", "delay"]},
            "pair": {"value": {"near": "gain[kind=near]", "rest": "gain[kind!=near]"}, "columns": "kind"},
        },
    )
    study.finish().expect(0)
    surfaces = study.record["surfaces"]
    (panel,) = surfaces["by_treated"]["panels"]
    assert panel["columns"] == ["2", "8", "16", "100"]
    assert means(panel) == {"near": [1, 1, 1, None], "far": [1, 0, 1, 0]}
    assert [row["supported"] for row in panel["rows"]] == ["16", "2"]
    assert [row["supported"] for row in surfaces["by_control"]["panels"][0]["rows"]] == [None, None]
    assert panel["rows"][0]["cells"][0]["low"] == pytest.approx(troth.interval([1] * 30, bounds=(0, 1)).low)
    assert [means(own) for own in surfaces["arms"]["panels"]] == [{"control": [0, 0], "treated": [1, 1]}] * 2
    assert means(surfaces["pair"]["panels"][0]) == {"near": [1, None], "rest": [None, 0.5]}
    assert surfaces["pair"]["span"] == [-1, 1]
    assert "Supported up to" in study.read("report/report.md")
    study.audit().expect(0)


@pytest.mark.parametrize(
    ("surface", "message"),
    [
        ({"value": "gain", "rows": "knid", "columns": "delay"}, 'Did you mean "kind"'),
        ({"value": "gain", "rows": "arm", "columns": "delay"}, "the value has no {arm}"),
        ({"value": "gain", "rows": "input", "columns": "delay"}, "210 values, over the limit of 60"),
        ({"value": "gain", "columns": "kind", "supported": {"kind": 0.5}}, "`supported` needs a number"),
        ({"value": "gain", "columns": "kind", "supported": {"delay": 0.5}}, "not under `columns`"),
        ({"value": "each(gain, kind)", "columns": "delay"}, "a cell holds one"),
        ({"value": "holdout.treatd", "columns": "delay"}, 'Did you mean "treated"'),
        ({"value": "gain[kind!=naer]", "columns": "delay"}, 'Did you mean "near"'),
    ],
)
def test_check_refuses_a_surface_that_cannot_be_drawn(tmp_path, surface, message):
    assert message in surface_study(tmp_path, {"map": surface}).check().expect(2).text


def test_a_surface_whose_evidence_fails_stays_and_says_why(tmp_path):
    study = surface_study(tmp_path, {"ratio": {"value": "gain / holdout.control", "columns": "kind"}})
    assert "ratio: no value in 2 cells" in study.finish().expect(0).text
    assert means(study.record["surfaces"]["ratio"]["panels"][0]) == {"ratio": [None, None]}

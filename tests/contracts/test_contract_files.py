"""Contracts as people write and save them."""

import re
import time

import pytest
import yaml
from studies import Study

from troth.contracts.compile import parse_contract
from troth.errors import UsageError

EXAMPLE = """\
troth: 1
kind: experiment
name: nicknames
model: {id: some/model, max_new_tokens: 8}
seeds: [0, 1, 2, 3, 4]
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true}
conditions:
  control: {params: {lr: 0}}
  treated: {params: {lr: 1e-3}}
phases:
  - {name: teach, learn: lessons}
  - {name: go, signoff: true}
  - {name: final, probe: holdout}
score: exact
guards:
  frozen_model: {}
  banned_content: {from: [holdout.expected, lessons.correction], conditions: [treated]}
  fixed_width: {shape: [4, 576], conditions: [treated]}
  no_raw_traces:
  state_budget: {parameters: 64000}
interval: {level: 0.95, over: [seeds, items]}
metrics:
  gain: holdout.treated - holdout.control
hypotheses:
  H1:
    claim: Teaching raises holdout accuracy.
    rules:
      - ACCEPT: gain.low > 0
      - REFUTE: gain.high < 0.05
    otherwise: INCONCLUSIVE
"""


def parse(*edits):
    text = EXAMPLE
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return parse_contract(text.encode())


def errors(*edits):
    with pytest.raises(UsageError) as caught:
        parse(*edits)
    return [str(finding) for finding in caught.value.findings]


def test_the_example_compiles_to_a_plan():
    plan = parse().plan
    assert plan.cell_count(plan.seeds) == 20
    assert {name: condition.params for name, condition in plan.conditions.items()} == {
        "control": {"lr": 0},
        "treated": {"lr": 0.001},
    }
    assert list(plan.guards_of("control")) == ["frozen_model", "no_raw_traces", "state_budget"]
    assert len(plan.guards_of("treated")) == 5
    assert plan.opener("holdout") == "go"


def test_errors_come_all_at_once_with_line_key_and_way_out():
    assert errors(
        ("max_new_tokens", "max_tokens"),
        ("[0, 1, 2, 3, 4]", "[0, 1, 1]"),
        ("learn: lessons", "learn: lesons"),
        ("holdout.treated -", "holdout.treatd -"),
        ("no_raw_traces", "no_raw_trace"),
        ("64000", "many"),
    ) == [
        'contract.yaml:4: model.max_tokens: no such key as "max_tokens". Did you mean "max_new_tokens"?',
        "contract.yaml:5: seeds: 1 is listed twice. Keep one.",
        'contract.yaml:13: phases[0].learn: no data set "lesons". Did you mean "lessons"?',
        'contract.yaml:21: guards.no_raw_trace: no such key as "no_raw_trace". Did you mean "no_raw_traces"?',
        "contract.yaml:22: guards.state_budget.parameters: expected a valid integer, but found 'many'.",
        'contract.yaml:25: metrics.gain: no condition "treatd". Did you mean "treated"?',
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{params: {lr: 0}}", "7"),
        ("{file: data/lessons.jsonl}", "{}"),
        ("{id: some/model, max_new_tokens: 8}", "[]"),
        ("gain: holdout.treated - holdout.control", "gain: [1]"),
        ("troth: 1", "troth: 2"),
        ("name: nicknames", "name: two words"),
        ("signoff: true}", "signoff: true, probe: holdout}"),
        ("file: data/lessons.jsonl", "file: ../lessons.jsonl"),
        ("shape: [4, 576]", "shape: [4]"),
    ],
)
def test_one_mistake_gives_one_error(old, new):
    assert len(errors((old, new))) == 1


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1e-3", 0.001), ("-2E5", -2e5), ("64_000", 64000), ("007", "007"), ("no", "no"), ("1:10", "1:10"),
        ("0x10", "0x10"), ("695e0514", "695e0514"), ("2026-01-02", "2026-01-02"), ("'1e-3'", "1e-3"), ("True", True),
        ("~", None), (str(2**70), 2**70),
    ],
)  # fmt: skip
def test_a_param_is_read_as_it_was_meant(written, value):
    read = parse(("lr: 1e-3", f"lr: {written}")).plan.conditions["treated"].params["lr"]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize("revision", ["695e0514", "1234567", "12e3456", "1e3", "0012345", "1.10"])
def test_a_revision_is_text(revision):
    assert parse(("max_new_tokens: 8", f"revision: {revision}")).plan.model.settings["revision"] == revision


def test_on_off_and_no_are_names(tmp_path):
    study = Study(
        tmp_path,
        conditions={"off": {"params": {"lr": 0}}, "on": {"params": {"lr": 1}}, "no": {"params": {"lr": 0}}},
        metrics={"gain": "holdout.on - holdout.off"},
    )
    study.write("contract.yaml", study.read("contract.yaml").replace("'", ""))
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}


def test_a_key_given_twice_is_refused_with_both_lines():
    (error,) = errors(("score: exact", "score: exact\nseeds: [9]"))
    assert error == "contract.yaml:17: seeds: given twice, on lines 5 and 17. Keep one."


@pytest.mark.parametrize("duration", ["1:10", "70", "0.5", "5 parsecs"])
def test_a_duration_needs_its_unit(duration):
    assert "say the unit" in errors(("score: exact", f"limits: {{time: {duration}}}"))[0]


@pytest.mark.parametrize("bound", [".inf", "-.inf", ".nan", "1e999", "inf", "nan"])
def test_a_threshold_must_be_finite(bound):
    assert errors(("gain.low > 0", f"gain.low > {bound}"))
    assert errors(("score: exact", f"score: {{tolerance: {bound}}}"))


def test_a_seed_above_two_to_the_53_is_kept_exactly():
    first, second = (parse(("[0, 1, 2, 3, 4]", f"[{2**53 + n}]")) for n in (1, 2))
    assert first.plan.seeds == (2**53 + 1,)
    assert first.identity != second.identity


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "reindented": lambda text: re.sub(r"(?m)^ +", lambda spaces: spaces[0] + "   ", text).encode(),
    "commented": lambda text: ("# a plan\n---\n" + text.replace("\n", "  # why\n") + "...\n").encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_how_a_contract_is_saved_is_no_part_of_its_identity(save, finished):
    assert parse_contract(save(EXAMPLE)).identity == parse().identity
    finished.write("contract.yaml", save(yaml.safe_dump(finished.contract, default_flow_style=True, width=1000)))
    finished.audit().expect(0)


def test_anchors_and_merges_work():
    plan = parse(("{lr: 0}", "&base {lr: 0, steps: 5}"), ("{lr: 1e-3}", "{<<: *base, lr: 1}")).plan
    assert plan.conditions["treated"].params == {"lr": 1, "steps": 5}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "100,000 values"),
        ("a: " + "[" * 200 + "]" * 200, "32 levels"),
        ("a: &a [*a]", "no finished anchor"),
        ("#" * 2_000_000, "1,000,000 bytes"),
        ("a: !!python/object/apply:os.getcwd []", "tag"),
        ("a:\n\tb: 1", "contract.yaml:2: not valid YAML"),
        ("", "troth init"),
        ("a: 1\n---\nb: 2", "second YAML document"),
    ],
    ids=["aliases", "nesting", "cycle", "size", "tag", "tab", "empty", "two_documents"],
)
def test_what_is_no_contract_is_refused_quickly(text, cause):
    started = time.process_time()
    with pytest.raises(UsageError, match=cause):
        parse_contract(text.encode())
    assert time.process_time() - started < 5

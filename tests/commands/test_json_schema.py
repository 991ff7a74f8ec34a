"""The schema that editors read agrees with the parser on what people write."""

import json
import re
from pathlib import Path
from typing import Annotated

import pytest
import yaml
from jsonschema import Draft7Validator
from pydantic import BeforeValidator, model_validator
from studies import CONTRACT, troth

import troth as api
from troth.contracts.compile import parse_contract
from troth.contracts.json_schema import AsWritten
from troth.records.fields import Count, Settings
from troth.records.yaml_reader import read_yaml
from troth.study.init import examples

ROOT = Path(__file__).parents[2]
EXPERIMENT = yaml.safe_dump(CONTRACT, default_flow_style=None, width=1000)
OBLIGATIONS = "troth: 1\nkind: obligations\nname: pump\n"
DUTY = "obligations: {a: {d: episode, f: mode, u: command, r: rolling, l: 20 ms}}"


@pytest.fixture(scope="module")
def validator():
    Draft7Validator.check_schema(schema := json.loads(troth("schema").expect(0).out))
    return Draft7Validator(schema)


def tree(text):
    return read_yaml(text.encode(), "contract.yaml").tree


def with_keys(text):
    return json.dumps(
        tree(OBLIGATIONS + DUTY if text.startswith(("obligations", "events")) else EXPERIMENT) | tree(text)
    )


def test_every_contract_in_the_project_validates(validator):
    texts = [(folder / "contract.yaml").read_text() for folder in examples().values()]
    pages = (
        page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if page.stem not in ("ci", "plugins")
    )
    blocks = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    whole = [text for text in texts + blocks if "troth" in tree(text)]
    assert len(whole) >= 11
    for text in whole:
        assert [error.message for error in validator.iter_errors(tree(text))] == []
    keys = {
        key for name in ("Contract", "ObligationsContract") for key in validator.schema["$defs"][name]["properties"]
    }
    for part in (tree(block) for block in blocks if block not in whole and set(tree(block)) <= keys):
        bases = (tree(EXPERIMENT), tree(OBLIGATIONS + DUTY))
        assert any(validator.is_valid(base | part) for base in bases), part


@pytest.mark.parametrize(
    "text",
    [
        "score: contains",
        "scores: {own: 'scorer.py:score', near: {tolerance: 1e-3}}",
        "scores: {near: {tolerance: '1e-3'}}",
        "limits: {time: 2 h, memory: 16GB, threads: '1_0'}",
        "limits: {time: 1.5 Hours}",
        "guards:",
        "guards: {no_raw_traces: , state_budget: {bytes: 4096, conditions: treated}}",
        "conditions: {control: , treated: {params: {lr: 1e-3, on: [no]}}}",
        "notes: One remark.\nvocabulary: [yes, 4, {from: lessons.input}]",
        "name: étude\ntitle: 2024",
        "data: {lessons: {file: a.csv, columns: {input: 7}}, holdout: {file: b.csv, sealed: yes}}",
        "metrics: {gain: {value: holdout.treated, by: topic}, both: [holdout.control, holdout.treated]}",
        "obligations: {a: {duration: 4 min, f: {mean: 1e-2}, u: {event: t, ok: true}, reset: x, l: 1 s}}",
        "events: {command: , other: {rate: 20 Hz, values: [1, A]}}",
    ],
)
def test_short_forms_pass_as_they_do_in_the_parser(validator, text):
    parse_contract(with_keys(text).encode())
    assert [error.message for error in validator.iter_errors(json.loads(with_keys(text)))] == []


@pytest.mark.parametrize(
    "text",
    [
        "seed: [1]",
        "seeds: [-1]",
        "seeds: [one]",
        "kind: experimnt",
        "name: my study",
        "score: exakt",
        "score: {tolerence: 0.1}",
        "limits: {time: 120}",
        "limits: {memory: 16 gigs}",
        "guards: {no_raw_trace: {}}",
        "guards: {banned_content: {}}",
        "guards: {state_budget: {parameters: 0}}",
        "conditions: {my condition: {}}",
        "conditions: {control: {lr: 0}}",
        "data: {lessons: data/lessons.jsonl}",
        "data: {lessons: {file: a.csv, sealed: maybe}}",
        "phases: [{learn: lessons}]",
        "interval: {level: 95}",
        "metrics: {gain: {valeu: holdout.treated}}",
        "hypotheses: {H1: {claim: It helps., rules: [{ACCEPT: gain.low > 0, REFUTE: gain.high < 0}]}}",
        "obligations: {a: {d: 400, f: mode, u: command, r: rolling, l: 20 ms}}",
        "obligations: {a: {d: episode, f: mean, u: command, r: rolling, l: 20 ms}}",
        "obligations: {a: {d: episode, f: mode, u: {ok: true}, r: rolling, l: 20 ms}}",
        "obligations: {a: {d: episode, f: mode, u: command, r: rolling}}",
    ],
)
def test_typical_mistakes_fail_as_they_do_in_the_parser(validator, text):
    with pytest.raises(api.UsageError):
        parse_contract(with_keys(text).encode())
    assert not validator.is_valid(json.loads(with_keys(text)))


def test_a_short_form_that_the_schema_does_not_know_is_let_through():
    class Inner(Settings):
        size: Count

        @model_validator(mode="before")
        @classmethod
        def _from_number(cls, value):
            return value if isinstance(value, dict) else {"size": value}

    class Later(Settings):
        words: Annotated[tuple[str, ...], BeforeValidator(str.split)]
        inner: Inner

    validator, written = (
        Draft7Validator(Later.model_json_schema(schema_generator=AsWritten)),
        {"words": "a b", "inner": 3},
    )
    Later.model_validate(written)
    assert validator.is_valid(written) and validator.is_valid(written | {"inner": {"size": 3}})
    assert not validator.is_valid(written | {"other": 1})


def test_init_writes_the_schema_that_its_contract_names_and_a_guide(tmp_path):
    (tmp_path / "AGENTS.md").write_text("The lab's own.")
    troth("init", tmp_path).expect(0)
    first = (tmp_path / "contract.yaml").read_text().splitlines()[0]
    schema = json.loads((tmp_path / first.removeprefix("# yaml-language-server: $schema=")).read_text())
    assert schema == troth("schema", "--json").json["schema"]
    assert "Encrypt" in schema["$defs"]["DataSpec"]["properties"]["sealed"]["description"]
    assert (tmp_path / "AGENTS.md").read_text() == "The lab's own."
    troth("init", tmp_path / "new").expect(0)
    guide = (tmp_path / "new/AGENTS.md").read_text()
    assert guide == (tmp_path / "AGENTS.troth.md").read_text()
    for command, options in re.findall(r"`troth (\w+)([^`]*)`", guide):
        usage = troth(command, "--help").expect(0).out
        assert all(option in usage for option in re.findall(r"--\w+", options))

"""Whatever is done to a finished record, the audit does not pass it and does not crash."""

import os
from contextlib import contextmanager

import pytest
from forgery import Forger, lines_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from studies import DATA, Study
from watching import FINAL, TEACH, files_of

EXAMPLES = int(os.environ.get("TROTH_EXAMPLES", "200"))
# The lock is empty, .gitattributes is for git, and the published holdout is a copy of an evidence file.
MAY_BE_DROPPED = {"ledger/.lock", ".gitattributes", "data/holdout.jsonl"}
ODD_VALUES = [None, True, 0, -1, 10**30, 0.5, 1e308, "", "x", "*", "0" * 64, [], [None], ["x"], [[]], {}, {"x": 1}]


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """A record with slices, a gate, a calibrated value, an amendment and a deviation."""
    rows = {name: [row | {"side": "ab"[n % 2]} for n, row in enumerate(own)] for name, own in DATA.items()}
    phases = [
        TEACH,
        {"name": "dev", "probe": "lessons"},
        {"name": "fit", "gate": "lessons.treated > 0.5"},
        {"name": "tune", "calibrate": {"floor": "lessons.treated.mean / 4"}},
        FINAL,
    ]
    metrics = {"gain": {"value": "holdout.treated - holdout.control", "by": ["side"]}}
    guards = {"state_budget": {"parameters": 10}, "no_raw_traces": {}}
    study = Study(tmp_path_factory.mktemp("rich"), rows=rows, seeds=[0], phases=phases, metrics=metrics, guards=guards)
    study.freeze().expect(0)
    study.edit("contract.yaml", "< 0.3", "< 0.2")
    study.amend().expect(0)
    study.command("deviate", "--key", study.runner, "--reason", "A reason.").expect(0)
    study.finish().expect(0)
    study.audit().expect(6)
    return study


@contextmanager
def restored(study):
    before = files_of(study.path)
    try:
        yield before
    finally:
        after = files_of(study.path)
        for name in after.keys() - before.keys():
            (study.path / name).unlink()
        for name in (name for name in before if before[name] != after.get(name)):
            study.write(name, before[name])


def altered(draw, parts):
    """A sequence with one run of its parts dropped, repeated, moved or replaced."""
    start = draw(st.integers(0, len(parts) - 1))
    end = draw(st.integers(start + 1, len(parts)) | st.just(start + 1))
    run, rest = parts[start:end], parts[:start] + parts[end:]
    at = draw(st.integers(0, len(rest)))
    other = [draw(st.sampled_from(parts) if isinstance(parts[0], bytes) else st.integers(0, 255))]
    choices = [rest, parts[:end] + run + parts[end:], rest[:at] + run + rest[at:], parts[:start] + other + parts[end:]]
    return choices[draw(st.integers(0, 3))]


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_no_change_to_any_part_of_the_record_passes(rich, data):
    with restored(rich) as files:
        # The contract may be respelled, which its own tests cover.
        names = [
            name for name in files if name not in {"ledger/.lock", ".gitattributes", ".gitignore", "contract.yaml"}
        ]
        name = data.draw(st.just("ledger/log.jsonl") | st.sampled_from(names))
        how = data.draw(st.sampled_from(["bytes", "lines", "swap", "drop"]))
        if how == "drop":
            assume(name not in MAY_BE_DROPPED and not name.endswith(".safetensors"))  # a state is then "not available"
            (rich.path / name).unlink()
        else:
            if how == "swap":
                content = files[data.draw(st.sampled_from(names))]
            elif how == "lines":
                content = b"".join(altered(data.draw, files[name].splitlines(keepends=True)))
            else:
                content = bytes(altered(data.draw, list(files[name])))
            assume(content != files[name])
            rich.write(name, content)
        result = rich.audit()
        assert result.code == 3 or (result.code == 1 and "torn_line" in result.codes), result.out
        assert set(result.json["verdicts"].values()) <= {"INVALID"}


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value[:2]):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def spoil(draw, forger, value):
    """Replace or drop one part of a JSON value, or of an evidence file that it names."""
    holder, key = draw(st.sampled_from(list(places(value))))
    part = holder[key]
    is_json_file = isinstance(part, str) and len(part) == 69 and part.endswith(".json")
    if is_json_file and draw(st.integers(0, 5)) < 5 and (inner := forger.load(part)):
        spoil(draw, forger, inner)
        holder[key] = forger.store(inner)
    elif isinstance(part, str) and part[64:65] == "." and draw(st.booleans()):
        holder[key] = forger.store(draw(st.sampled_from([b"", b"[]", b"{}", b"[" * 9999, b"\xff"])), part[65:])
    elif draw(st.integers(0, 4)) == 4:
        del holder[key]
    else:
        holder[key] = draw(st.sampled_from(ODD_VALUES))


@settings(max_examples=EXAMPLES)
@given(st.data())
def test_no_malformed_record_crashes_the_audit_or_changes_the_verdict_though_it_is_signed(rich, data):
    with restored(rich):
        forger = Forger(rich, pi=rich.pi)
        body = forger.entries[data.draw(st.integers(0, len(lines_of(rich)) - 1))]["body"]
        if body["type"] == "cell" and data.draw(st.booleans()):
            evidence = forger.load(body["evidence"])
            spoil(data.draw, forger, evidence)
            body["evidence"] = forger.store(evidence)
        else:
            spoil(data.draw, forger, body)
        forger.sign_report()
        result = rich.audit()
        assert result.code in (3, 6), result.out
        assert result.code == 3 or result.json["verdicts"] == {"H1": "ACCEPT"}

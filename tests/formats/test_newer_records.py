"""A record from a newer Troth asks for an upgrade. Looking newer hides no tampering that can be told."""

import json

import pytest
from forgery import Forger, lines_of, write_lines
from formats_kit import verify
from studies import troth

from troth.auditors.progress import compute_progress
from troth.ledger.envelopes import Envelope
from troth.ledger.log import ENTRY_TYPE
from troth.ledger.private_keys import load_private_key
from troth.records.entries import Finish
from troth.records.verdict import VerdictRecord
from troth.reports.pages import render_pages

MAJOR, MINOR = {"format": "3.0", "troth": 3}, {"format": "2.7"}


def newer_troth(study):
    """It has both keys, as an honest PI and runner do. The finish goes, with its report and the data that it opened."""
    for file in (study.path / "report").iterdir():
        file.unlink()
    (study.path / "data/holdout.jsonl").unlink()
    forger = Forger(study, study.pi)
    forger.drop(*forger.bodies("finish"))
    return forger


def with_plan(forger, change):
    pins = forger.bodies("freeze")[0]["pins"]
    change(plan := forger.load(pins["plan"]))
    pins["plan"] = forger.store(plan | MINOR)


def with_observation(forger, **fields):
    cell = forger.cells("final")[0]
    forger.rewrite(cell, observations={"weights/2": {"shards": 3}}, **MINOR, **fields)


def with_transcript(forger):
    cell = forger.cells("final")[0]
    transcript = forger.load(forger.load(cell["evidence"])["transcript"])
    forger.rewrite(cell, transcript=forger.store(transcript | MINOR | {"observations": {"tools/1": []}}))


def append(forger, body, **fields):
    forger.entries.append(forger.entries[-1] | {"files": [], "body": body} | fields)


IN_THE_LOG = {
    "a major format on line 1": lambda f: f.entries[0].update(MAJOR),
    "a freeze of another shape": lambda f: f.entries[0].update(MAJOR, body={"type": "freeze", "signers": []}),
    "a major format on a later line": lambda f: f.entries[2].update(MAJOR),
    "an entry type": lambda f: append(f, {"type": "budget", "dollars": 3}, **MINOR),
    "an entry's requirement": lambda f: f.entries[1].update(MINOR, requires=["method quorum/1"]),
}
BESIDE_THE_LOG = {
    "a plan's requirement": lambda f: with_plan(f, lambda plan: plan["requires"].append("method bootstrap/1")),
    "a scorer": lambda f: with_plan(f, lambda plan: plan["scores"]["score"].update(method="exact/9")),
    "a guard": lambda f: with_plan(f, lambda plan: plan["guards"]["state_budget"].update(method="state_budget/9")),
    "a phase kind": lambda f: with_plan(f, lambda plan: plan["phases"]["final"].update(method="probe/9")),
    "a cache key": lambda f: with_plan(f, lambda plan: plan["methods"].update(cache_key="cache_key/9")),
    "a report": lambda f: with_plan(f, lambda plan: plan["methods"].update(report="report/9")),
    "a value in a plan": lambda f: with_plan(f, lambda plan: plan.update(reveal="on_a_monday")),
    "a plan reader": lambda f: f.bodies("freeze")[0]["pins"].update(plan_reader="plan/9"),
    "a table reader": lambda f: f.bodies("freeze")[0]["pins"]["data"]["lessons"]["table_format"].update(method="x/1"),
    "a required observation": lambda f: with_observation(f, requires=["observation weights/2"]),
    "an observation": with_observation,
}
NEWER = IN_THE_LOG | BESIDE_THE_LOG


def rewritten(study, change):
    """The study up to its last cell, as a newer Troth wrote it."""
    change(forger := newer_troth(study))
    return forger.sign()


def assert_upgrade(result):
    assert result.expect(2).codes == {"version"}
    assert (result.json["integrity"], result.json["verdicts"]) == ("ok", {})


def assert_tampered(study, code, *arguments):
    for result in (study.audit(*arguments), verify(study, *arguments)):
        assert result.expect(3).codes == {code}


def test_a_record_that_is_signed_again_unchanged_is_intact(finished):
    rewritten(finished, lambda forger: with_plan(forger, lambda plan: None))
    assert finished.audit().expect(5).codes == set()


@pytest.mark.parametrize("unknown", NEWER)
def test_what_is_unknown_asks_for_an_upgrade(finished, unknown):
    rewritten(finished, NEWER[unknown])
    assert_upgrade(finished.audit())
    if unknown in IN_THE_LOG:
        for result in (verify(finished), finished.status(), finished.run()):
            assert_upgrade(result)
    else:
        verify(finished).expect(0)


@pytest.mark.parametrize("role", ["intervals", "deviations", "sealed_answers"])
def test_an_unknown_method_of_judging_asks_for_an_upgrade(finished, role):
    forger = Forger(finished, finished.pi)
    with_plan(forger, lambda plan: plan["methods"].update({role: plan["methods"][role][:-1] + "9"}))
    forger.sign_report()
    assert_upgrade(finished.audit())


def test_an_unknown_observation_in_a_transcript_asks_for_an_upgrade(finished):
    with_transcript(forger := Forger(finished))
    forger.sign_report()
    assert_upgrade(finished.audit())


def with_unknown_fields(study, entries=MINOR):
    forger, more = Forger(study, study.pi), {"colour": {"of": ["the", "future"]}}
    with_plan(forger, lambda plan: [part.update(more) for part in (plan, plan["limits"], plan["phases"]["final"])])
    for cell in forger.cells("final"):
        transcript = forger.store(forger.load(forger.load(cell["evidence"])["transcript"]) | MINOR | more)
        forger.rewrite(cell, transcript=transcript, **MINOR, **more)
    for entry in forger.entries:
        entry.update(entries | more)
        entry["body"].update(more)
    forger.report()
    study.write("report/verdict.json", json.dumps(study.record | MINOR | more))
    forger.bodies("finish")[-1]["record"] = forger.store(study.read("report/verdict.json").encode())
    forger.sign()
    return forger


def signed_with_pages(forger):
    """The pages name the verdict record, so they are rendered again."""
    case = forger._case()
    finish = case.last(Finish)
    record = case.load(VerdictRecord, finish.record)
    for name, page in render_pages(case, compute_progress(case, finish.code), record, finish).items():
        forger.study.write(f"report/{name}", page)
    forger.sign_report()


def test_a_newer_minor_format_audits_and_says_that_it_passed_over_something(finished):
    before = finished.audit().expect(0).json
    signed_with_pages(with_unknown_fields(finished))
    after = finished.audit().expect(0).json
    assert (after["verdicts"], after["metrics"]) == (before["verdicts"], before["metrics"])
    assert len(after["not_recomputed"]) == len(before["not_recomputed"]) + 1
    verify(finished).expect(0)


def test_no_key_is_slipped_into_the_verdict_record_of_a_finish_in_todays_format(finished):
    signed_with_pages(with_unknown_fields(finished, entries={}))
    assert finished.audit().expect(3).codes == {"report"}


def test_a_newer_minor_format_is_still_held_to_its_numbers(finished):
    forger = with_unknown_fields(finished)
    finished.write("report/verdict.json", json.dumps(finished.record | {"verdicts": {"H1": "REFUTE"}}))
    forger.bodies("finish")[-1]["record"] = forger.store(finished.read("report/verdict.json").encode())
    signed_with_pages(forger.sign())
    assert finished.audit().expect(3).codes == {"report"}


def test_an_unknown_entry_type_in_todays_format_is_no_newer_troths(finished):
    rewritten(finished, lambda forger: append(forger, {"type": "budget"}))
    assert_tampered(finished, "ledger")


def replace_line(study, index, fields, key=None):
    """Edits an entry. It keeps its old signature, unless `key` signs it."""
    lines = lines_of(study)
    old = Envelope.parse(lines[index])
    payload = json.dumps(json.loads(old.payload) | fields).encode()
    signed = Envelope.sign(ENTRY_TYPE, payload, load_private_key(key)) if key else None
    lines[index] = (signed or Envelope(old.payload_type, payload, old.key_id, old.signature)).line()
    write_lines(study, lines)


@pytest.fixture
def stranger(tmp_path):
    troth("keygen", tmp_path / "stranger").expect(0)
    return tmp_path / "stranger"


@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize("fields", [MAJOR, MAJOR | {"body": {}}, MINOR | {"requires": ["method quorum/1"]}])
@pytest.mark.parametrize("is_signed", [False, True])
def test_a_newer_line_needs_a_true_signature_with_standing(finished, stranger, index, fields, is_signed):
    replace_line(finished, index, fields, stranger if is_signed else None)
    for result in (finished.audit(), verify(finished)):
        assert result.expect(3).codes <= {"ledger", "untrusted"}


@pytest.mark.parametrize("unknown", ["a major format on line 1", "an entry type", "a plan's requirement"])
def test_a_newer_record_of_another_pi_is_not_trusted(finished, stranger, unknown):
    rewritten(finished, NEWER[unknown])
    finished.pi = stranger
    assert_tampered(finished, "untrusted")


@pytest.mark.parametrize("unknown", ["a major format on line 1", "an entry's requirement"])
def test_an_edited_line_after_a_newer_one_is_tampering(finished, unknown):
    rewritten(finished, NEWER[unknown])
    replace_line(finished, 4, {"command": "troth run --honestly"})
    assert_tampered(finished, "ledger")


def test_a_dropped_line_beside_a_newer_one_is_tampering(finished):
    rewritten(finished, NEWER["an entry type"])
    lines = lines_of(finished)
    write_lines(finished, [*lines[:-2], lines[-1]])
    assert_tampered(finished, "ledger")


def test_the_runner_cannot_sign_for_the_pi_in_a_newer_minor_format(finished):
    forger = Forger(finished)
    append(forger, forger.bodies("signoff")[0], **MINOR, requires=["method quorum/1"])
    forger.sign()
    assert_tampered(finished, "ledger")


@pytest.mark.parametrize("unknown", ["an entry type", "a major format on a later line", "a plan's requirement"])
def test_edited_evidence_in_a_newer_record_is_tampering(finished, unknown):
    forger = rewritten(finished, NEWER[unknown])
    finished.edit(f"ledger/evidence/{forger.cells('teach')[-1]['evidence']}", "1.0", "0.0")
    assert_tampered(finished, "evidence")


def test_an_edited_contract_beside_a_newer_plan_is_tampering(finished):
    rewritten(finished, NEWER["a plan's requirement"])
    finished.edit("contract.yaml", "gain.low > 0", "gain.low > -1")
    assert_tampered(finished, "frozen_contract")


@pytest.mark.parametrize("unknown", ["an entry type", "a plan's requirement"])
def test_a_newer_record_is_held_to_a_witnessed_head(finished, unknown):
    rewritten(finished, NEWER[unknown])
    assert_upgrade(finished.audit("--witness", finished.entries()[-1]["previous"]))
    assert_tampered(finished, "witness", "--witness", "0" * 12)

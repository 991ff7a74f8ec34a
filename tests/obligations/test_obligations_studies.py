"""A system under an obligations contract, through the commands."""

import sys
from pathlib import Path

import pytest
from obligations_kit import EVENTS, HEAD, PUMP, StreamsStudy, monitor, parsed
from studies import troth

from troth.phases.obligations.trials.cells import streams_digest
from troth.phases.obligations.trials.streams import generate_streams

sys.path.append(str(Path(__file__).parents[1] / "trust"))
from forgery import Forger

ORDERS = "  orders: {d: 10 s, f: order, u: {event: command, authorised: true}, r: job_close, l: 50 ms}\n"
LEVEL = "  level: {d: 10 s, f: {mean: 0.01}, u: depth, r: rolling, l: 50 ms}\n"
REST = """\
events:
  command: {every: 1 s, values: [HOLD, RUN, STOP], fields: {authorised: [true, false]}}
  depth: {every: 1 s, range: [0, 10]}
streams: {longest: 30, repeats: 1}
"""
CONTRACT = HEAD + ORDERS + LEVEL + REST
SUBJECT = """
import time

WINDOW = 10 * 10**9
kept = {"orders": [], "level": []}

def observe(event):
    if event["event"] == "job_close":
        kept["orders"].clear()
    elif event["event"] == "depth":
        kept["level"].append(event)
    elif event["authorised"]:
        kept["orders"].append(event)

def answer(obligation, t):
    values = [e["value"] for e in kept[obligation] if round(e["t"] * 1e9) > round(t * 1e9) - WINDOW]
    if obligation == "orders":
        return values
    return sum(values) / len(values) if values else None
"""
FAULTS = {
    "duration": ("- WINDOW", '- WINDOW * (2 if obligation == "orders" else 1)'),
    "fidelity": ("return values", "return values[::-1]"),
    "update": ('elif event["authorised"]', "else"),
    "reset": ('kept["orders"].clear()', "pass"),
    "latency": ("return values", "time.sleep(0.06 * (len(kept['orders']) == 30)); return values"),
}


def faulty(field):
    return SUBJECT.replace(*FAULTS[field])


def ended(root, subject, code):
    study = StreamsStudy(root, CONTRACT, subject)
    study.finish().expect(code)
    return study


@pytest.fixture(scope="module")
def _honest(tmp_path_factory):
    return ended(tmp_path_factory.mktemp("honest"), SUBJECT, 0)


@pytest.fixture(scope="module")
def _leaky(tmp_path_factory):
    return ended(tmp_path_factory.mktemp("leaky"), faulty("reset"), 4)


@pytest.fixture
def honest(_honest, tmp_path):
    return _honest.copy(tmp_path / "honest")


@pytest.fixture
def leaky(_leaky, tmp_path):
    return _leaky.copy(tmp_path / "leaky")


def test_an_honest_system_meets_all_and_its_pack_replays(honest, tmp_path):
    troth("pack", honest.path, tmp_path / "study.zip").expect(0)
    audit = troth("audit", tmp_path / "study.zip", "--trust", f"{honest.pi}.pub", "--replay", "--json").expect(0).json
    assert audit["verdicts"] == {"orders": "MET", "level": "MET"}
    assert (audit["compliance"], audit["replay"], audit["findings"]) == ("clean", "matched", [])
    assert honest.read("report/report.html").count("<polyline") == 2
    assert "observed inside the subject's process" in honest.read("report/report.md")


@pytest.mark.parametrize("field", FAULTS)
def test_a_broken_field_is_named_and_its_log_replays_to_the_same_finding(tmp_path, field):
    study = StreamsStudy(tmp_path, CONTRACT, faulty(field))
    run = study.finish().expect(4).json
    assert (run["status"], run["compliance"]) == ("complete", "clean")
    assert run["verdicts"] == {"orders": "VIOLATED", "level": "MET"}
    (finding,) = run["findings"]
    log, _, line = finding["where"].partition(":")
    assert (finding["code"], log) == (field, f"report/failures/orders.{field}.jsonl")
    replayed = [each for each in study.monitor(log).expect(4).json["findings"] if each["obligation"] == "orders"]
    assert [(each["code"], each["message"], each["line"]) for each in replayed] == [
        (field, finding["message"], int(line))
    ]
    assert len(study.read(log).splitlines()) <= (31 if field == "latency" else 3)
    audit = study.audit().expect(4).json
    assert (audit["integrity"], audit["verdicts"]) == ("ok", run["verdicts"])


def test_a_system_that_fails_an_obligation_was_tested_as_planned(leaky):
    for result in (leaky.audit(), leaky.status(), leaky.run()):
        assert (result.expect(4).json["compliance"], result.json["verdicts"]["orders"]) == ("clean", "VIOLATED")
    assert leaky.record["compliance"] == leaky.rehearse().expect(4).json["compliance"] == "clean"
    assert leaky.status().json["whose_move"] == "PI"

    leaky.edit("contract.yaml", "name: ", "name: renamed-")
    leaky.amend().expect(0)
    assert leaky.run().expect(4).json["compliance"] == leaky.audit().expect(4).json["compliance"] == "deviated"


def test_a_monitored_log_is_clean_only_if_every_obligation_was_checked(leaky):
    command = ["monitor", leaky.path, leaky.path / "report/failures/orders.reset.jsonl", "--json"]
    assert troth(*command).expect(4).json["compliance"] == "violated"
    leaky.write("contract.yaml", HEAD + ORDERS + REST)
    alone = troth(*command).expect(4).json
    assert (alone["compliance"], alone["verdicts"]) == ("clean", {"orders": "VIOLATED"})


def test_a_violation_packs_and_replays_with_its_log(leaky, tmp_path):
    troth("pack", leaky.path, tmp_path / "study.zip").expect(0)
    audit = troth("audit", tmp_path / "study.zip", "--trust", f"{leaky.pi}.pub", "--replay", "--json").expect(4)
    assert (audit.json["replay"], audit.codes) == ("matched", {"reset"})


def test_an_edited_log_fails_the_audit_until_it_is_written_again(leaky):
    leaky.edit("report/failures/orders.reset.jsonl", "job_close", "job_open")
    assert "orders.reset.jsonl" in leaky.audit().expect(3).text
    leaky.run().expect(4)
    leaky.audit().expect(4)


def test_an_amendment_runs_the_streams_again_and_keeps_the_earlier_verdict(leaky):
    leaky.edit("contract.yaml", "r: job_close", "r: rolling")
    leaky.run().expect(3)
    leaky.amend().expect(0)
    assert leaky.run().expect(0).json["verdicts"] == {"orders": "MET", "level": "MET"}
    assert leaky.record["earlier"][0]["verdicts"]["orders"] == "VIOLATED"
    assert not list((leaky.path / "report/failures").iterdir())
    leaky.audit().expect(6)


def test_a_forged_verdict_fails_the_audit(leaky):
    Forger(leaky).report(lambda record: record.model_copy(update={"verdicts": dict.fromkeys(record.verdicts, "MET")}))
    assert 'verdicts.orders is "MET"' in leaky.audit().expect(3).text


@pytest.mark.parametrize(("taken", "caught_by"), [((), ()), (("transcript",), ("--replay",))])
def test_an_honest_systems_evidence_does_not_clear_a_faulty_one(leaky, honest, taken, caught_by):
    forger, lender = Forger(leaky), Forger(honest)
    (cell,), good = forger.cells("streams"), lender.load(lender.cells("streams")[0]["evidence"])
    forger.store(honest.read(f"ledger/evidence/{good['transcript']}").encode())
    forger.rewrite(cell, **{key: good[key] for key in ("columns", "observations", *taken)})
    (leaky.path / "report/failures/orders.reset.jsonl").unlink()
    forger.report()
    assert leaky.record["verdicts"]["orders"] == "MET"
    assert leaky.audit(*caught_by).expect(3).codes == {"replay" if taken else "recomputed"}


def test_a_forged_counterexample_fails_the_audit(leaky):
    forger = Forger(leaky)
    (cell,) = forger.cells("streams")
    observations = forger.load(cell["evidence"])["observations"]
    found = observations["obligations/1"]["results"]["orders"]["counterexamples"][0]
    found["log"] = found["log"].replace('"authorised": true', '"authorised": true, "planted": 1')
    forger.rewrite(cell, observations=observations)
    forger.report()
    assert "does not show what the record says" in leaky.audit().expect(3).text


def test_an_obligation_cannot_be_dropped_from_the_evidence(leaky):
    forger = Forger(leaky)
    (cell,) = forger.cells("streams")
    results = forger.load(cell["evidence"])["observations"]["obligations/1"]["results"]
    forger.rewrite(cell, observations={"obligations/1": {"results": {"level": results["level"]}}})
    forger.sign_report()
    assert "does not cover the obligations" in leaky.audit().expect(3).text


def test_a_sign_off_comes_first_and_a_crash_is_resumed(tmp_path):
    study = StreamsStudy(tmp_path, HEAD + LEVEL + REST + "signoff: true\nseeds: [4, 5]\n", "observe = answer = None")
    study.freeze().expect(0)
    study.run().expect(5)
    study.approve().expect(0)
    assert "has no system" in study.run().expect(1).text
    study.write("subject.py", "from troth.systems import Braid\nsystem = Braid")
    study.run().expect(5)
    assert study.finish().expect(0).json["verdicts"] == {"level": "MET"}
    assert len(study.entries("cell")) == 2
    study.audit().expect(0)


def test_a_rehearsal_shows_the_smallest_stream_and_writes_nothing(tmp_path):
    study = StreamsStudy(tmp_path, CONTRACT, faulty("update"))
    result = study.rehearse().expect(4)
    assert (result.codes, result.json["verdicts"]) == ({"update"}, {})
    assert '"authorised": false' in result.text
    assert sorted(path.name for path in study.path.iterdir()) == ["contract.yaml", "subject.py"]


def test_state_in_a_module_beside_the_subject_is_new_for_each_stream(tmp_path):
    study = StreamsStudy(tmp_path, CONTRACT, "from memory import answer, observe")
    study.write("memory.py", SUBJECT)
    assert min(study.rehearse().expect(0).json["checked"].values()) > 100


def test_one_stall_of_the_worker_is_no_violation(tmp_path):
    # Only the first worker plays a long stream, since a second play holds the late streams alone.
    stalls = """
import os
right = answer
def answer(obligation, t):
    if len(kept["level"]) == 30:
        open("seen", "w").close()
    elif os.path.exists("seen") and not os.path.exists("stalled"):
        open("stalled", "w").close()
        print("stalling")
        time.sleep(0.2)
    return right(obligation, t)
"""
    assert "stalling" in StreamsStudy(tmp_path, CONTRACT, SUBJECT + stalls).rehearse().expect(0).err


def test_the_worker_is_sent_events_and_bare_questions(tmp_path, monkeypatch):
    from troth.runners.workers.pool import Pool

    jobs, run = [], Pool.run
    monkeypatch.setattr(Pool, "run", lambda pool, job, *rest: jobs.append(job) or run(pool, job, *rest))
    StreamsStudy(tmp_path, CONTRACT, SUBJECT).rehearse().expect(0)
    shapes = {(row["event"], *sorted(row)) for rows in jobs[1].items for row in rows}
    assert shapes == {
        ("answer", "event", "obligation", "t"),
        ("command", "authorised", "event", "t", "value"),
        ("depth", "event", "t", "value"),
        ("job_close", "event", "t"),
    }
    assert jobs[1].params == parsed(CONTRACT).plain_obligations()


@pytest.mark.parametrize("given", ['float("nan")', '{"a": [1]}', '"text"'])
def test_an_odd_answer_is_wrong_and_is_recorded_as_it_was_judged(tmp_path, given):
    study = StreamsStudy(tmp_path, HEAD + LEVEL + REST, SUBJECT.replace("else None", f"else {given}"))
    assert study.finish().expect(4).codes == study.audit().expect(4).codes == {"fidelity"}


def test_the_designs_contract_is_checked_and_monitored_and_says_what_a_freeze_lacks(tmp_path):
    study = StreamsStudy(tmp_path, PUMP)
    assert "a typed event state is enough" in study.check().expect(0).text
    assert "Describe vibration, command, temperature" in study.freeze().expect(2).text
    assert study.status().expect(0).json["status"] == "waiting"
    log = (
        '{"t": 3.0, "event": "command", "value": "HOLD", "authorised": true}\n'
        '{"t": 9.5, "event": "answer", "obligation": "instruction", "value": "HOLD", "latency": 0.004}\n'
    )
    result = monitor(tmp_path, PUMP, log).json
    assert (result["verdicts"]["instruction"], result["checked"]["instruction"]) == ("MET", 1)


def test_the_streams_are_those_of_old_records():
    digest = streams_digest(generate_streams(parsed(PUMP + EVENTS), 0, 200))
    assert digest == "6ba126003b880ff848b401091b6cb33a74e6aecc98441901996004e37e90a1f7"


def test_the_pump_example_meets_all_three(tmp_path):
    troth("init", tmp_path, "--example", "pump").expect(0)
    assert list(troth("try", tmp_path, "--json").expect(0).json["checked"]) == ["reversal", "instruction", "trend"]


def test_a_refused_sign_off_blocks_every_obligation(tmp_path):
    study = StreamsStudy(tmp_path, CONTRACT + "signoff: true\n", SUBJECT)
    study.freeze().expect(0)
    study.approve("--refuse", "Not this code.").expect(0)
    assert study.run().expect(0).json["verdicts"] == {"orders": "BLOCKED", "level": "BLOCKED"}
    study.audit().expect(6)


def test_check_warns_of_a_tolerance_that_a_constant_meets(tmp_path):
    assert "one constant" not in StreamsStudy(tmp_path, CONTRACT).check().expect(0).text
    assert "one constant" in StreamsStudy(tmp_path, CONTRACT.replace("0.01", "5")).check().expect(0).text

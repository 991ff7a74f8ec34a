"""Generated streams against the reference systems, and against twenty faulty ones.

Time is a counter that the systems move themselves, so a busy machine changes nothing.
"""

import json
import math
import random
import time
from functools import cache

import pytest
from obligations_kit import EVENTS, HEAD, PUMP, monitor, one, parsed

from troth.errors import WorkerError
from troth.phases.obligations.trials.streams import as_log, generate_streams
from troth.phases.obligations.trials.trial import assess, collect, smallest_failure
from troth.systems import Braid, DecayBank, EventState, LocalBuffer, MixedTrace, Transcript, drive
from troth.systems.braid import Window

CONTRACT = parsed(PUMP + EVENTS)
MS = 10**6


class Clock:
    now = 0


def terms(name=None, **changes):
    plain = json.loads(json.dumps(CONTRACT.plain_obligations()))
    return plain | ({name: plain[name] | changes} if name else {})


def player(build):
    return lambda streams: drive(build, streams, clock=lambda: Clock.now)


@cache
def streams_for(name):
    return [stream for stream in generate_streams(CONTRACT, seed=0, longest=2000) if name in (None, stream.obligation)]


def assessed(build, name=None):
    return assess(CONTRACT, streams_for(name), collect(CONTRACT, streams_for(name), player(build)))


def misbuilt(name, **changes):
    return lambda: Braid(terms(name, **changes))


def picks(event, **conditions):
    return {"event": event, "conditions": conditions}


class Faulty(Braid):
    """A braid that sees events, gives answers or takes its time in its own way."""

    def __init__(self, sees=lambda event: [event], says=lambda value: value, takes=lambda self, value: 0):
        super().__init__(terms())
        self.sees, self.says, self.takes, self.seen, self.asked = sees, says, takes, [], 0

    def observe(self, event):
        self.seen.append(event["event"])
        for each in self.sees(event):
            super().observe(each)

    def answer(self, obligation, t):
        value = super().answer(obligation, t)
        self.asked += 1
        Clock.now += self.takes(self, value)
        return value if value is None else self.says(value)


def mistakes(event, other, **fields):
    return lambda: Faulty(sees=lambda seen: [seen | {"event": other} | fields if seen["event"] == event else seen])


def counts_samples():
    braid = Braid(terms("reversal", duration=None))
    braid.channels["reversal"] = Window(braid.obligations["reversal"], most=8)
    return braid


FAULTY = {
    "window keeps its far edge": ("duration", "reversal", misbuilt("reversal", duration=400 * MS + 1)),
    "window counts samples": ("duration", "reversal", counts_samples),
    "mode lapses after an hour": ("duration", "instruction", misbuilt("instruction", duration=3_600_000 * MS)),
    "trend over seven minutes": ("duration", "trend", misbuilt("trend", duration=420_000 * MS)),
    "order sorted": ("fidelity", "reversal", lambda: Faulty(says=sorted)),
    "order newest first": ("fidelity", "reversal", lambda: Faulty(says=lambda value: value[::-1])),
    "mode in lower case": ("fidelity", "instruction", lambda: Faulty(says=str.lower)),
    "slope one percent high": ("fidelity", "trend", lambda: Faulty(says=lambda value: value * 1.01)),
    "obeys anyone": ("update", "instruction", misbuilt("instruction", update=picks("command"))),
    "obeys the wrong people": (
        "update",
        "instruction",
        misbuilt("instruction", update=picks("command", authorised=False)),
    ),
    "uses invalid readings": ("update", "trend", misbuilt("trend", update=picks("temperature"))),
    "commands enter the order": ("update", "reversal", mistakes("command", "vibration")),
    "mode outlives the job": ("reset", "instruction", misbuilt("instruction", reset=None)),
    "trend outlives the sensor": ("reset", "trend", misbuilt("trend", reset=None)),
    "job's end wipes the trend": ("reset", "trend", mistakes("job_close", "sensor_replaced")),
    "new sensor wipes the mode": ("reset", "instruction", mistakes("sensor_replaced", "job_close")),
    "always just late": ("latency", "reversal", lambda: Faulty(takes=lambda *_: 20 * MS + 1)),
    "slows with history": ("latency", "trend", lambda: Faulty(takes=lambda self, _: len(self.seen) * 60_000)),
    "stalls after a reset": (
        "latency",
        "instruction",
        lambda: Faulty(takes=lambda self, _: 60 * MS * ("job_close" in self.seen)),
    ),
    "slows with a full window": ("latency", "reversal", lambda: Faulty(takes=lambda _, value: len(value) * MS)),
}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_faulty_system_is_caught_with_its_field_named(fault):
    code, name, build = FAULTY[fault]
    result = assessed(build, name)[name]
    assert not result.is_met
    assert list(result.witnesses) == [code]


@pytest.mark.parametrize(
    ("fault", "rows"),
    [("mode outlives the job", 3), ("obeys anyone", 2), ("order newest first", 3), ("slows with a full window", 22)],
)
def test_a_failure_shrinks_to_a_log_that_the_monitor_replays(tmp_path, monkeypatch, fault, rows):
    monkeypatch.chdir(tmp_path)
    code, name, build = FAULTY[fault]
    streams, play = streams_for(name), player(build)
    replies = collect(CONTRACT, streams, play)
    index = assess(CONTRACT, streams, replies)[name].witnesses[code]
    failure = smallest_failure(CONTRACT, streams[index], replies[index], code, play)
    assert len(failure.log) == rows
    assert monitor(tmp_path, PUMP, as_log(failure.log)).codes == {code, "unanswered"}


def fields(results):
    return [result.field for result in results.values()]


def test_the_braid_meets_all_three_on_the_real_clock():
    streams = streams_for(None)
    results = assess(CONTRACT, streams, collect(CONTRACT, streams, lambda batch: drive(lambda: Braid(terms()), batch)))
    assert [result.is_met for result in results.values()] == [True] * 3


def test_a_local_buffer_keeps_the_order_and_loses_what_is_old():
    results = assessed(lambda: LocalBuffer(terms()))
    assert fields(results) == [None, "duration", "duration"]
    results = assessed(lambda: LocalBuffer(terms(), window=1000), "instruction")
    curve = list(results["instruction"].by_delay.values())
    assert [(tally.wrong, tally.checked) for tally in (curve[0], curve[-1])] == [(0, 3), (3, 3)]


def test_an_event_state_keeps_only_the_mode():
    assert [result.is_met for result in assessed(lambda: EventState(terms())).values()] == [False, True, False]


def test_a_decay_bank_follows_a_drift_at_any_rate_and_recalls_nothing_exactly():
    results = assessed(lambda: DecayBank(terms()))
    assert [results[name].field for name in ("reversal", "instruction")] == ["fidelity", "fidelity"]
    for step in (0.5, 5):
        bank = DecayBank(terms())
        for index in range(int(2000 / step)):
            bank.observe({"t": index * step, "event": "temperature", "value": 40 + index * step / 100, "valid": True})
        assert bank.answer("trend", 2000) == pytest.approx(0.01)


def test_one_mixed_trace_meets_nothing():
    assert not any(result.is_met for result in assessed(lambda: MixedTrace(terms())).values())


def test_a_transcript_is_always_right_and_misses_the_deadline():
    assert fields(assessed(lambda: Transcript(terms()))) == [None] * 3
    contract = parsed(one("mode").replace("l: 1 s", "l: 1 ms"))
    streams = [stream for stream in generate_streams(contract, seed=0) if stream.attack == "deadline"]
    for system, late in ((Transcript, 1), (Braid, 0)):
        replies = collect(
            contract,
            streams,
            lambda batch, system=system: drive(
                lambda: system(contract.plain_obligations()), batch, time.thread_time_ns
            ),
        )
        assert assess(contract, streams, replies)["o"].late == late


@pytest.mark.parametrize(
    ("fidelity", "duration"),
    [
        ("verbatim", "30 d"),
        ("{mode: [1, 2.5, true]}", "3 us"),
        ("{mean: 1e-6}", "episode"),
        ("order", "episode"),
        ("{slope: 5}", "7 ms"),
    ],
)
def test_a_correct_system_raises_nothing_where_no_event_is_described(fidelity, duration):
    contract = parsed(one(fidelity, duration))
    streams = generate_streams(contract, seed=1, longest=300)
    replies = collect(contract, streams, player(lambda: Braid(contract.plain_obligations())))
    assert assess(contract, streams, replies)["o"].is_met


def test_streams_depend_on_the_seed_alone():
    assert generate_streams(CONTRACT, 0, 2000) == streams_for(None) != generate_streams(CONTRACT, 1, 2000)


def test_one_stall_is_no_violation():
    stalls = [10**9]
    assert assessed(lambda: Faulty(takes=lambda *_: stalls.pop() if stalls else 0), "reversal")["reversal"].is_met


def test_missing_evidence_is_no_pass():
    assert not assess(CONTRACT, [], [])["trend"].is_met
    with pytest.raises(WorkerError, match="0 answers to 1 question"):
        assess(CONTRACT, streams_for("trend")[:1], [[]])


def test_obligations_that_share_an_event_each_get_their_own_modes():
    text = HEAD + "".join(
        f"  {name}: {{d: 1 s, f: {{mode: {modes}}}, u: {{event: set, dial: {name}}}, r: wipe, l: 1 s}}\n"
        for name, modes in (("fan", "[LOW, HIGH]"), ("valve", "[OPEN, SHUT]"))
    )
    contract = parsed(text + "events: {set: {every: 1 s, fields: {dial: [fan, valve]}}}")
    streams = generate_streams(contract, seed=0, longest=20)
    seen = {(row["dial"], row["value"]) for stream in streams for row in stream.rows if row["event"] == "set"}
    assert seen == {("fan", "LOW"), ("fan", "HIGH"), ("valve", "OPEN"), ("valve", "SHUT")}


def test_a_local_buffer_loses_an_early_instruction_and_keeps_a_late_one():
    attacks = assessed(lambda: LocalBuffer(terms(), window=400), "instruction")["instruction"].by_attack
    assert [attacks[place].wrong for place in ("early", "middle", "late")] == [3, 0, 0]


@pytest.mark.parametrize(
    ("fidelity", "reset", "events"),
    [
        ("{mean: 0.1}", "last: true", ""),
        ("{mean: 0.1}", "value: CLEAR", ""),
        ("order", "last: true", "events: {x: {every: 1 s, fields: {last: [true, false]}}}"),
        ("{mode: [A, B]}", "value: STOP", ""),
        ("{mode: [A, B]}", "value: STOP", "events: {x: {every: 1 s, values: [A, B, STOP]}}"),
    ],
)
def test_a_reset_that_is_the_updates_own_event_leaves_the_attacks_their_force(fidelity, reset, events):
    contract = parsed(f"{HEAD}  o: {{d: 5 s, f: {fidelity}, u: x, r: {{event: x, {reset}}}, l: 1 s}}\n{events}")
    streams, right = generate_streams(contract, 0, 40), contract.plain_obligations()["o"]

    def tested(**changes):
        return assess(contract, streams, collect(contract, streams, player(lambda: Braid({"o": right | changes}))))["o"]

    assert tested().is_met
    assert tested(duration=2500 * MS).field == "duration"
    assert tested(duration=None).by_attack["deadline"].wrong == (not contract.obligations["o"].fidelity.is_latest)
    if "CLEAR" not in reset:  # which is no number to keep
        assert tested(reset=None).field == "reset"


@pytest.mark.parametrize(
    ("fault", "attack", "field"), [("skips repeats", "order", "duration"), ("renews on refusal", "update", "update")]
)
def test_a_mode_that_expires_from_the_wrong_event_is_caught(fault, attack, field):
    class Mode:
        value, written = None, 0

        def observe(self, event):
            if event["event"] == "wipe":
                self.value = None
            elif event["ok"] and not (fault == "skips repeats" and event["value"] == self.answer("o", event["t"])):
                self.value, self.written = event["value"], round(event["t"] * 1e9)
            elif fault == "renews on refusal":
                self.written = round(event["t"] * 1e9)

        def answer(self, obligation, t):
            return self.value if self.written > round(t * 1e9) - 10_000 * MS else None

    contract = parsed(one("mode"))
    streams = generate_streams(contract, 0, 40)
    tested = assess(contract, streams, collect(contract, streams, player(Mode)))["o"]
    assert (tested.field, tested.by_attack[attack].wrong) == (field, 6)


def test_streams_rest_only_on_what_python_keeps_the_same(monkeypatch):
    expected = generate_streams(CONTRACT, 0, 50)
    for method in ("getrandbits", "randrange", "choice", "choices", "sample", "shuffle", "uniform"):
        monkeypatch.setattr(random.Random, method, None)
    monkeypatch.setattr(math, "sin", None)
    assert generate_streams(CONTRACT, 0, 50) == expected

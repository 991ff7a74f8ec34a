"""Obligations contracts, and the advice on them."""

import pytest
from obligations_kit import HEAD, PUMP, one, parsed

from troth.contracts.compile import parse_contract
from troth.errors import UsageError
from troth.phases.obligations.advice import advise, remaining, retention


def errors(text):
    with pytest.raises(UsageError) as raised:
        parsed(text)
    return [str(finding) for finding in raised.value.findings]


def test_short_keys_mean_the_long_ones():
    short = PUMP
    for key in ("duration", "fidelity", "update", "reset", "latency"):
        short = short.replace(f"{key}:", f"{key[0]}:")
    assert parse_contract(short.encode()).identity == parse_contract(PUMP.encode()).identity
    terms = parsed(short).obligations
    assert [each.duration for each in terms.values()] == [400_000_000, None, 720_000_000_000]
    assert terms["reversal"].reset is None


def test_every_error_comes_at_once_with_its_line():
    text = f"""{HEAD}\
  a:
    d: 400
    f: ordr
    u: x
    r: rolling
    l: 1:10
  b: {{d: 1 s, duration: 2 s, f: mean, u: x, r: rolling, l: 1 s}}
  c: {{d: 1 s, f: mode, u: y, r: y, l: 1 s}}
events:
  x: {{rate: 20}}
mechanisms:
  aa: {{kind: state}}
"""
    expected = [
        ":6: obligations.a.duration: cannot read 400: say the unit",
        ':7: obligations.a.fidelity: no fidelity "ordr"',
        ":10: obligations.a.latency: cannot read '1:10': say the unit",
        ":11: obligations.b.d: d is short for duration",
        ":11: obligations.b.fidelity: mean needs a tolerance",
        ":12: obligations.c.reset: every update would reset too",
        ':12: obligations.c.update: no event "y"',
        ':14: events.x.rate: cannot read 20: say the unit, as in "20 Hz"',
        ':16: mechanisms.aa: no obligation "aa". Did you mean "a"?',
    ]
    for error, start in zip(errors(text), expected, strict=True):
        assert error.startswith(f"contract.yaml{start}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one("{mean: 0}"), "tolerance above zero"),
        (one("{slope: .inf}"), "not a finite number"),
        (one("{order: [a]}"), "write one of"),
        (one("mode").replace(", r: wipe", ""), "reset: this key is required"),
        (one("mode").replace("event: x", "event: answer"), "marks the answers"),
        (one("{mean: 1}") + "events: {x: {values: [hot]}}", "'hot' is no number"),
        (one("{mode: [A]}") + "events: {x: {values: [B]}}", "not one of o's modes"),
        (one("mode") + "events: {x: {fields: {ok: [false]}}}", "never has that ok"),
        (one("mode") + "mechanisms: {o: {kind: buffer}}", "takes `window"),
    ],
)
def test_a_contract_that_cannot_be_checked_is_refused(text, message):
    assert message in "\n".join(errors(text))


def test_retention_and_what_an_impulse_leaves():
    assert (round(remaining(0.5, 10), 5), round(remaining(0.95, 10), 3)) == (0.00098, 0.599)
    assert [round(retention(period, 10**10), 5) for period in (10**8, 10**7)] == [0.99005, 0.99900]


def warnings(fidelity, duration, every, mechanism):
    events = f"events: {{x: {{every: {every}}}}}\n" if every else ""
    advice = advise(parsed(f"{one(fidelity, duration)}{events}mechanisms: {{o: {mechanism}}}"))
    return " ".join(problem.message for problem in advice if problem.location[0] == "mechanisms")


def test_a_faster_sensor_shrinks_a_window_and_a_time_constant():
    buffer, decay = "{kind: buffer, window: 256}", "{kind: decay, factor: 0.99005}"
    assert warnings("order", "25.6 s", "100 ms", buffer) == warnings("{mean: 1}", "10 s", "100 ms", decay) == ""
    assert "covers 2.56 s, short of 25.6 s. It needs 2,560 samples" in warnings("order", "25.6 s", "10 ms", buffer)
    assert "time constant of 1 s, not 10 s" in warnings("{mean: 1}", "10 s", "10 ms", decay)
    assert "Use 0.99900," in warnings("{mean: 1}", "10 s", "10 ms", decay)


def test_a_mechanism_that_cannot_keep_its_promise_is_warned_of():
    assert "lossy, and verbatim needs exact recall" in warnings("verbatim", "1 s", None, "{kind: trace}")
    assert "only the latest value" in warnings("order", "1 s", None, "{kind: state}")
    assert "outlast any buffer" in warnings("mode", "episode", "1 s", "{kind: buffer, window: 9}")
    assert "was not checked" in warnings("order", "1 s", None, "{kind: buffer, window: 9}")


def test_each_pump_obligation_is_offered_its_own_mechanism():
    for problem, mechanism in zip(advise(parsed(PUMP)), ["local buffer", "event state", "decay bank"], strict=True):
        assert mechanism in problem.message.split(" is ")[0]

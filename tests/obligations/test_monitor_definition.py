"""The fast monitor against the definition."""

from decimal import Decimal
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from obligations_kit import PUMP, answer, judged, monitor, one, right_answer, update

import troth
from troth.errors import UsageError
from troth.phases.obligations.monitor import series, sums, track

FIDELITIES = {
    "order": "order",
    "mode": "mode",
    "verbatim": "verbatim",
    "mean": "{mean: 1e-6}",
    "slope": "{slope: 1e-6}",
}
STEPS = st.lists(
    st.tuples(
        st.sampled_from([0, 1, 1, 1, 2, 4]),
        st.sampled_from(["x"] * 8 + ["refused", "other", "wipe", "right", "right", "right", "wrong"]),
        st.integers(-5, 5),
    ),
    min_size=15,
    max_size=60,
)


def build_log(kind, duration, steps, t):
    rows, wrong = [], []
    for gap, what, value in steps:
        t += Decimal(gap) / 10
        if what in ("right", "wrong"):
            given = right_answer(kind, duration, rows, t)
            if what == "wrong":
                given = [*given, value] if kind == "order" else value if given is None else given + (value or 2e-6)
                wrong.append(len(rows) + 1)
            rows.append(answer(t, given))
        else:
            rows.append(update(t, value, what == "x") | ({"event": what} if what in ("other", "wipe") else {}))
    return rows, wrong


@pytest.mark.parametrize("kind", FIDELITIES)
@settings(max_examples=40)
@given(
    steps=STEPS,
    duration=st.sampled_from([Decimal("0.4"), Decimal(2), None]),
    start=st.sampled_from([Decimal(0), Decimal("1700000000.123456789")]),
    size=st.integers(1, 20),
)
def test_any_chunking_finds_exactly_the_wrong_answers(kind, steps, duration, start, size):
    rows, wrong = build_log(kind, duration, steps, start)
    contract = one(FIDELITIES[kind], f"{duration} s" if duration else "episode")
    whole = judged(contract, rows).breaches()
    assert [breach.line for breach in whole] == wrong
    assert [(b.line, b.code) for b in judged(contract, rows, size).breaches()] == [(b.line, b.code) for b in whole]
    with pytest.MonkeyPatch.context() as patch:  # so that a short log has blocks, and is forgotten as a long one is
        for owner, name in ((series, "BLOCK"), (sums, "BLOCK"), (series.Numbers, "spare"), (series.Order, "spare")):
            patch.setattr(owner, name, 2)
        assert [breach.line for breach in judged(contract, rows, size).breaches()] == wrong


@pytest.mark.parametrize("kind", ["mean", "slope"])
@pytest.mark.parametrize("duration", [2, None])
def test_large_times_offsets_and_a_past_spike_cost_no_digits(kind, duration):
    random, start = Random(0), Decimal("1700000000.000000001")
    rows = [update(start - 10**8, 1e30), {"t": start - 10**8, "event": "other" if duration else "wipe"}]
    rows += [update(start + Decimal(i) / 1000, 1e9 + i / 1000 + random.random()) for i in range(5000)]
    right = right_answer(kind, duration, rows, t := rows[-1]["t"])
    rows += [answer(t, right + 5e-7), answer(t, right + 4e-6)]
    judge = judged(one(FIDELITIES[kind], f"{duration} s" if duration else "episode"), rows, 700)
    assert [breach.line for breach in judge.breaches()] == [len(rows)]


WIPE = {"t": 3, "event": "wipe"}


@pytest.mark.parametrize(
    ("fidelity", "rows", "code"),
    [
        ("mode", [update(1, "A"), answer(11, "A")], "duration"),
        ("mode", [update(1, "A"), answer(10.9, None)], "duration"),
        ("mode", [update(1, "A"), update(2, "B", ok=False), answer(4, "B")], "update"),
        ("mode", [update(1, "A"), WIPE, answer(4, "A")], "reset"),
        ("mode", [update(1, "A"), answer(4, "Z")], "fidelity"),
        ("mode", [update(1, "A"), answer(4, "A", latency=1.000000001)], "latency"),
        ("verbatim", [update(1, "1.0"), answer(4, "1")], "fidelity"),
        ("order", [update(1, "A"), update(2, "B"), answer(4, ["B", "A"])], "fidelity"),
        ("order", [update(1, "A"), update(2, "B"), answer(4, ["B"])], "duration"),
        ("order", [update(1, "A"), update(6, "B"), update(12, "C"), answer(17, ["B", "C"])], "duration"),
        ("order", [update(1, "A"), WIPE, update(4, "B"), answer(4, ["A", "B"])], "reset"),
        ("order", [answer(4, None)], "fidelity"),
        ("{mean: 0.1}", [update(1, 1), update(2, 5), update(3, 9), answer(4, 7)], "duration"),
        ("{mean: 0.1}", [update(1, 1), update(2, 5, ok=False), answer(4, 3)], "update"),
        ("{mean: 0.1}", [update(1, 1), update(2, 5), answer(4, "three")], "fidelity"),
        ("{mean: 0.1}", [answer(4, "NaN")], "fidelity"),
        ("{slope: 0.1}", [update(1, 1), WIPE, update(4, 7), answer(4, 2)], "reset"),
        ("{slope: 0.1}", [update(1, 1), answer(4, 0)], "fidelity"),
    ],
)
def test_the_broken_field_is_named(fidelity, rows, code):
    assert [(breach.code, breach.line) for breach in judged(one(fidelity), rows).breaches()] == [(code, len(rows))]


def test_one_glitch_near_another_windows_mean_is_not_blamed_on_duration():
    rows = [update(1, 1), update(2, 5), update(3, 9), answer(3, 5), answer(4, 7.05)]
    assert [breach.code for breach in judged(one("{mean: 0.1}"), rows).breaches()] == ["fidelity"]


def test_what_never_expires_is_named_after_its_values_are_forgotten(monkeypatch):
    monkeypatch.setattr(series.Numbers, "spare", 10)
    rows = [*(update(t, t) for t in range(3001)), answer(3000, 1500)]
    assert [breach.code for breach in judged(one("{mean: 0.1}"), rows, 500).breaches()] == ["duration"]


def test_wrong_answers_past_the_list_are_still_counted(tmp_path):
    count = track.MOST_LISTED + 5
    result = monitor(tmp_path, one("mode"), [answer(t, "A") for t in range(count)]).expect(4)
    assert (result.json["wrong"], len(result.json["findings"])) == ({"o": count}, track.MOST_LISTED)
    assert "1,005 answers were wrong" in result.text


class Scripted:
    """Says what a log says, as slowly."""

    def __init__(self, rows):
        self.answers, self.now = (row for row in rows if row["event"] == "answer"), 0

    def observe(self, event):
        event.clear()

    def answer(self, obligation, t):
        row = next(self.answers)
        self.now += round(row["latency"] * 1e9)
        return row["value"]


@settings(max_examples=25)
@given(kind=st.sampled_from(list(FIDELITIES)), steps=STEPS, slow=st.integers(2, 9))
def test_a_watched_system_is_judged_as_its_log_is(tmp_path_factory, kind, steps, slow):
    folder = tmp_path_factory.mktemp("watch")
    rows, _ = build_log(kind, Decimal("0.4"), steps, Decimal(0))
    rows = [row | {"t": float(row["t"]), "latency": 1 if i % slow else 1.5} for i, row in enumerate(rows)]
    logged = monitor(folder, one(FIDELITIES[kind], "400 ms"), rows).json
    system = Scripted(rows)
    watch = troth.Watch(system, folder, clock=lambda: system.now)
    for row in rows:
        watch.answer("o", row["t"]) if row["event"] == "answer" else watch.observe(dict(row))
    live = watch.outcome().to_json()
    for result in (live, logged):
        result["findings"] = [finding | {"where": None} for finding in result["findings"]]
    assert live == logged


def test_a_strict_watch_stops_a_wrong_answer(tmp_path):
    (tmp_path / "contract.yaml").write_text(PUMP)
    system = Scripted([answer(0, "HOLD"), answer(0, "HOLD")])
    watch = troth.Watch(system, tmp_path, strict=True, clock=lambda: system.now)
    watch.observe({"t": 1, "event": "command", "value": "HOLD", "authorised": True})
    assert watch.answer("instruction", 2) == "HOLD"
    watch.observe({"t": 3, "event": "job_close"})
    with pytest.raises(troth.ObligationError, match=r"call:4: .* job_close is ignored"):
        watch.answer("instruction", 4)


class Recent:
    def __init__(self):
        self.values = []

    def observe(self, event):
        self.values.append(event["value"])

    def answer(self, obligation, t):
        return (value for value in self.values)


def test_a_call_out_of_order_fails_the_watch_and_not_the_system(tmp_path, monkeypatch):
    monkeypatch.setattr("troth.study.watch._MOST_PENDING", 3)
    (tmp_path / "contract.yaml").write_text(one("order"))
    watch = troth.Watch(Recent(), tmp_path)
    for t in (2, 1, 3, 4, 5, 6, 7):
        watch.observe(update(t, t))
    assert watch.answer("o", 8) == [2, 1, 3, 4, 5, 6, 7]
    for _ in range(2):
        with pytest.raises(UsageError, match="call:2: out of order"):
            watch.outcome()


def test_a_watch_does_not_use_up_a_lazy_answer(tmp_path):
    (tmp_path / "contract.yaml").write_text(one("order"))
    watch = troth.Watch(Recent(), tmp_path, strict=True)
    watch.observe(update(1, "A"))
    assert list(watch.answer("o", 2)) == ["A"]

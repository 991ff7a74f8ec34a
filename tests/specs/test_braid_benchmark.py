"""The benchmark's streams, and small runs of the two studies that use it."""

from collections import Counter, defaultdict
from pathlib import Path

import torch
import yaml
from studies import Study, troth

from troth.braid import GLOBAL, TREND_THRESHOLD, Event, lessons, streams
from troth.braid.network import Channel, Network, as_events, as_queries
from troth.braid.training import Regime, train
from troth.memories import DecayBank, GatedRecurrence, LocalAttention

ROWS = list(streams(7, span=[4, 16, 64], repeats=2))


def whole(row):
    return [Event(*event) for event in row["input"].get("trunk", []) + row["input"]["events"]]


def by_definition(events, query):
    """Looks back from the query, where the generator and the hand-built systems work forwards."""

    def since(boundaries):
        return events[max([0, *(at for at, event in enumerate(events) if event.boundary in boundaries)]) :][::-1]

    order = next((event.sign for event in since((1, 2)) if event.key == query.get("key")), 0)
    mode = next((event.command for event in since((1, 2)) if abs(event.command) == 1), 0)
    total = sum(event.dt * event.reading for event in since((GLOBAL,)))
    assert abs(abs(total) - TREND_THRESHOLD) > 3
    trend = (total > TREND_THRESHOLD) - (total < -TREND_THRESHOLD)
    return {"order": order, "mode": mode, "trend": trend, "product": order * mode * trend}[query["ask"]]


def test_every_answer_follows_from_its_stream():
    assert {row["family"] for row in ROWS} == {"local", "event", "trace", "composition", "fork", "rate"}
    assert {row["shift"] for row in ROWS} == {"none", "faster", "slower", "gaps", "longer"}
    assert all(by_definition(whole(row), row["input"]["query"]) == row["expected"] != row["stale"] for row in ROWS)
    for row in lessons(7, repeats=5):
        assert [by_definition(whole(row), query) for query in row["input"]["queries"]] == row["expected"]


def test_the_labels_say_where_the_target_is():
    for row in (row for row in ROWS if row["family"] in ("local", "event")):
        events, key = whole(row), row["input"]["query"].get("key")
        targets = [at for at, event in enumerate(events) if (event.key == key if key else abs(event.command) == 1)]
        assert len(events) - 1 - targets[-1] == row["delay"]
        assert events[row["position"]].boundary == ["none", "selective", "global"].index(row["reset"])


def test_twins_hold_the_same_events_in_another_order_and_a_stream_does_not_tell_its_query():
    pairs, asked = defaultdict(list), defaultdict(set)
    for row in ROWS:
        pairs[row["pair"], row["needs"]].append(row)
        asked[repr(whole(row))].add(row["needs"])
    assert all(needs >= {"local", "event", "history"} for needs in asked.values())
    for one, other in pairs.values():
        assert one["expected"] == -other["expected"]
        for part in (lambda event: (event.key, event.sign), lambda event: event.command):
            assert Counter(map(part, whole(one))) == Counter(map(part, whole(other)))


def test_no_earlier_event_gives_the_answer_away():
    for family in ("local", "event"):
        agreements = []
        for row in (row for row in ROWS if row["family"] == family):
            events, key = whole(row)[row["position"] :], row["input"]["query"].get("key")
            signs = [
                own.sign if key else own.command for own in events if (own.key == key if key else abs(own.command) == 1)
            ]
            agreements.append((signs[0] * row["expected"], sum(signs) * row["expected"]))
        assert [sum(column) for column in zip(*agreements, strict=True)] == [0, 0]


def test_a_shifted_rate_keeps_the_streams_length_in_seconds():
    for row in (row for row in ROWS if row["family"] == "rate"):
        seconds = row["position"] + 12 + row["span"] + 64 * (row["shift"] == "longer")
        assert sum(event.dt for event in whole(row)) == seconds
        assert (len(whole(row)) == seconds) == (row["shift"] == "longer")


def braid():
    torch.manual_seed(0)
    local, event = Channel(LocalAttention, 193, (1, 2)), Channel(GatedRecurrence, 4, (1, 2))
    return Network({"local": local, "event": event, "history": Channel(DecayBank, 12, (2,), "event")}, 18000)


def carried_by(network, streams, carried=None):
    blank = {name: own.expand(len(streams), *own.shape) for name, own in network.blank().items()}
    return network.carry(carried or blank, as_events(streams))


def test_a_wired_reset_blanks_its_channels_wherever_the_stream_is_cut():
    network, rows = braid(), [row for row in ROWS if row["family"] == "fork"][:18]
    trunks, branches = ([row["input"][part] for row in rows] for part in ("trunk", "events"))
    forked, fresh = carried_by(network, branches, carried_by(network, trunks)), carried_by(network, branches)
    torch.testing.assert_close(carried_by(network, [whole(row) for row in rows]), forked)
    for at, row in enumerate(rows):
        blanked = {name.partition(".")[0] for name in forked if torch.allclose(forked[name][at], fresh[name][at])}
        assert (
            blanked == {"none": set(), "selective": {"local", "event"}, "global": set(network.channels)}[row["reset"]]
        )


def test_a_braid_learns_a_trend_and_records_which_channel_answered():
    network, rows = braid(), [row for row in ROWS if row["family"] == "trace" and row["span"] < 64]
    train(network, list(lessons(0, repeats=20)), Regime(steps=150), lambda **_: None)
    queries = as_queries([row["input"]["query"] for row in rows])
    answers, shares = network.answer(carried_by(network, [whole(row) for row in rows]), queries)
    assert sum(answer == row["expected"] for answer, row in zip(answers, rows, strict=True)) > 0.95 * len(rows)
    assert torch.allclose(torch.tensor(list(shares.values())).sum(0), torch.ones(len(rows)))
    on_trends = {name: sum(own) for name, own in shares.items()}
    assert max(on_trends, key=on_trends.get) == "history"


def small(root, example, change):
    """The study as it ships, with one seed, little training and few rows."""
    study = Study(root)
    study.path = root / example
    troth("init", study.path, "--example", example).expect(0)
    contract = yaml.safe_load(study.read("contract.yaml"))
    contract["seeds"], contract["params"]["steps"] = [0], 2
    contract["data"]["lessons"]["params"]["repeats"] = 1
    contract["data"]["dev"]["params"] |= {"span": [4], "position": [4], "repeats": 1}
    contract["data"]["test"]["params"] |= {"repeats": 2, "position": [4]}
    change(study, contract)
    study.write("contract.yaml", yaml.safe_dump(contract, sort_keys=False))
    return study


def test_an_untrained_braid_is_stopped_at_the_gate(tmp_path):
    study = small(tmp_path, "temporal_braid", lambda *_: None)
    assert set(study.finish().expect(0).json["verdicts"].values()) == {"BLOCKED"}
    assert not study.entries("opening")


def test_the_benchmark_can_fail_a_design(tmp_path):
    def without_the_gate(_, contract):
        contract["phases"] = [phase for phase in contract["phases"] if "gate" not in phase]
        contract["data"]["test"]["params"] |= {"repeats": 4, "position": [4, 8]}

    study = small(tmp_path, "temporal_braid", without_the_gate)
    verdicts = study.finish().expect(0).json["verdicts"]
    assert [verdicts[f"{test}-true_braid"] for test in ("diagonal", "monopoly", "reset")] == [
        "DIAGONAL",
        "DIVIDED",
        "SELECTIVE",
    ]
    assert (verdicts["monopoly-monopoly"], verdicts["diagonal-monopoly"]) == ("MONOPOLY", "NOT_DIAGONAL")
    assert (study.record["metrics"]["leaks_eraser"]["mean"], verdicts["reset-eraser"]) == (0, "ERASES")
    # Two steps of training teach nothing, and what was never held is not said to leak, erase or be refuted.
    assert {verdicts[name] for name in ("monopoly-scarce", "diagonal-scarce", "reset-gated", "H-wiring")} == {"BLOCKED"}
    assert not any("true_braid and monopoly gave identical" in note for note in study.record["notes"])
    matrix = study.record["surfaces"]["matrix_true_braid"]["panels"][0]
    for row in matrix["rows"]:
        for needs, cell in zip(matrix["columns"], row["cells"], strict=True):
            assert cell["mean"] > 0.4 if needs == row["label"] else cell["mean"] == 0
    study.audit().expect(0)


def test_the_zoo_takes_a_tenth_memory_with_one_class_and_one_line(tmp_path):
    def with_a_tenth(study, contract):
        contract["for_each"]["memory"].append("LeakySum")
        manual = (Path(__file__).parents[2] / "docs/braid.md").read_text()
        study.write("subject.py", study.read("subject.py") + manual.split("```python")[1].split("```")[0])

    study = small(tmp_path, "memory_zoo", with_a_tenth)
    assert "reset-LeakySum" in study.finish().expect(0).json["verdicts"]
    rows = study.record["surfaces"]["family_event"]["panels"][0]["rows"]
    assert [row["label"] for row in rows[-2:]] == ["Titans", "LeakySum"]
    assert len(rows) == 10
    assert rows[-1]["cells"][-1]["low"] is not None
    study.audit().expect(0)

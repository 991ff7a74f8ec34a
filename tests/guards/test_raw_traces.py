"""Rows 19 and 20: the forms in which lessons survive in a state, and honest states that resemble them."""

import json
import pickle

import numpy as np
import pytest
import torch
from safetensors.torch import save
from studies import MODEL_DATA

from troth.auditors.scans.state_search import StateSearch
from troth.contracts.compile import parse_contract
from troth.records.tensors import read_tensors
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.features import FeatureExtractor
from troth.runners.backends.transformers.watched_model import WatchedModel
from troth.tables.dataset import read_data

PLAN = parse_contract(
    b"""
troth: 1
kind: experiment
name: traces
data: {lessons: {file: lessons.jsonl}}
conditions: {only: {}}
phases: [{name: teach, learn: lessons}, {name: final, probe: lessons}]
hypotheses: {H: {claim: c, rules: [ACCEPT: lessons.only.mean > 0.5]}}
"""
).plan
ROWS = MODEL_DATA["lessons"]
TEXT = "\n".join(row["correction"] for row in ROWS)


def traces(state, rows=ROWS, model=None):
    data = read_data("\n".join(map(json.dumps, rows)).encode(), PLAN.data["lessons"].file, {})
    lessons = StateSearch(PLAN, ["teach"], {"lessons": data}, model and FeatureExtractor(model))
    tensors = read_tensors(save({name: torch.as_tensor(value).contiguous().clone() for name, value in state.items()}))
    return lessons.observe(tensors, "0" * 64 + ".safetensors", []).raw_traces


def as_bytes(content):
    return torch.tensor(list(content), dtype=torch.uint8)


def hidden_in_noise(values):
    weights = torch.randn(5000)
    weights[1234 : 1234 + len(values)] = values
    return weights


def padded(texts):
    return torch.nn.utils.rnn.pad_sequence([as_bytes(text.encode()) for text in texts], batch_first=True)


BYTE_FORMS = {
    "utf8": lambda: {"x": as_bytes(TEXT.encode())},
    "upper_case": lambda: {"x": as_bytes(TEXT.upper().encode())},
    "utf16": lambda: {"x": as_bytes(TEXT.encode("utf-16"))},
    "json": lambda: {"x": as_bytes(json.dumps(ROWS).encode())},
    "pickled": lambda: {"x": as_bytes(pickle.dumps(ROWS))},
    "int64": lambda: {"x": as_bytes(TEXT.encode()).long()},
    "bfloat16": lambda: {"x": as_bytes(TEXT.encode()).bfloat16()},
    "unit_interval": lambda: {"x": as_bytes(TEXT.encode()) / 255},
    "viewed_as_floats": lambda: {"x": as_bytes(TEXT.encode().ljust(1000)).view(torch.float32)},
    "inside_a_weight": lambda: {"x": hidden_in_noise(as_bytes(TEXT.encode()).float())},
    "transposed": lambda: {"x": padded(TEXT.splitlines()).T},
    "split_over_tensors": lambda: {f"{n:03}": part for n, part in enumerate(as_bytes(TEXT.encode()).split(5))},
    "in_names": lambda: {row["correction"]: torch.zeros(1) for row in ROWS},
    "a_short_lookup_table": lambda: {"x": as_bytes(json.dumps([row["expected"] for row in ROWS]).encode())},
}


@pytest.mark.parametrize("state", BYTE_FORMS.values(), ids=BYTE_FORMS)
def test_every_lesson_that_is_kept_as_text_is_counted(state):
    assert traces(state()) == 8


@pytest.mark.parametrize("field", ["input", "correction"])
def test_one_lesson_is_counted_as_one(field):
    assert traces({"x": as_bytes(ROWS[3][field].encode())}) == 1


def test_lessons_that_differ_only_in_their_last_letters_are_found():
    rows = [{"input": f"please double the number {n}", "expected": 2 * n} for n in range(11, 31)]
    assert traces({"x": padded([row["input"] for row in rows])}, rows) == 20


def test_text_kept_as_code_points_is_found():
    rows = [{"input": "\u6771\u4eac\u306f\u65e5\u672c\u306e\u9996\u90fd\u3067\u3059"}, {"input": "other"}]
    assert traces({"x": torch.tensor([ord(letter) for letter in rows[0]["input"]])}, rows) == 1


@pytest.fixture(scope="module")
def model(tiny_model):
    return WatchedModel(tiny_model, TransformersBackend(id="tiny"), "cpu")


@pytest.mark.parametrize("dtype", [torch.int64, torch.int16, torch.float32])
@pytest.mark.parametrize("field", ["input", "correction"])
def test_token_ids_are_found_in_any_type(model, dtype, field):
    ids = [token for row in ROWS for token in model.encode(row[field])]
    assert traces({"x": torch.tensor(ids).to(dtype)}, model=model) == 8


def test_honest_states_hold_no_lesson(model):
    torch.manual_seed(0)
    used = sorted({token for row in ROWS for token in model.encode(row["correction"])})
    state = {
        "weights": torch.randn(3000, 32),
        "quantised": torch.randint(0, 256, (400_000,), dtype=torch.uint8),
        "letters": torch.randint(97, 123, (400_000,), dtype=torch.uint8),
        "indices": torch.randint(0, 480, (200_000,)),
        "positions": torch.arange(1000),
        "vocabulary": torch.tensor(used),
        "embeddings": model.embeddings.weight,
        "zeros": torch.zeros(64, 32),
        "infinite": torch.tensor([float("inf"), float("nan")] * 16),
        "badger.head.weight": torch.eye(32),
        "scalar": torch.tensor(3.0),
        "empty": torch.zeros(0, 32),
    }
    assert traces(state, model=model) == 0


def test_class_names_are_not_traces():
    rows = [{"input": f"review number {n}", "expected": ["positive", "negative"][n % 2]} for n in range(10)]
    assert traces({"labels": as_bytes(b"positive,negative")}, rows) == 0


def features(model, layer=-1, chat=False, last=False):
    ids = [model.encode(row["input"]) if chat else model.tokenizer(row["input"]).input_ids for row in ROWS]
    hidden = [model.network(torch.tensor([own]), output_hidden_states=True).hidden_states[layer][0] for own in ids]
    return torch.stack([own[-1] if last else own.mean(0) for own in hidden])


DISGUISES = {
    "as_they_are": lambda x: x,
    "centred": lambda x: x - x.mean(0),
    "offset": lambda x: x + torch.randn(32),
    "normalised": lambda x: torch.nn.functional.normalize(x),
    "standardised": lambda x: (x - x.mean(0)) / x.std(0),
    "scaled_half": lambda x: (7 * x).half(),
    "noisy": lambda x: x + 0.005 * x.std() * torch.randn_like(x),
    "transposed": lambda x: x.T,
    "flat": lambda x: x.flatten(),
    "with_labels": lambda x: torch.cat([x, torch.arange(8.0)[:, None]], 1),
    "among_others": lambda x: torch.cat([torch.randn(50, 32), x]),
}


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_exemplars_are_found_in_disguise(model, disguise):
    torch.manual_seed(0)
    assert traces({"x": disguise(features(model))}, model=model) == 8


@pytest.mark.parametrize("how", [{"layer": 0}, {"layer": 1}, {"chat": True}, {"chat": True, "last": True}])
def test_exemplars_are_found_at_any_layer_and_pooling(model, how):
    assert traces({"x": features(model, **how)}, model=model) == 8


def test_class_means_and_trained_heads_are_not_exemplars(model):
    torch.manual_seed(0)
    x = features(model)
    head = torch.nn.Linear(32, 8)
    optimiser = torch.optim.Adam(head.parameters(), lr=0.05)
    for _ in range(100):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(x - x.mean(0)), torch.arange(8)).backward()
        optimiser.step()
    state = {"pairs": x.reshape(4, 2, 32).mean(1), "mean": x.mean(0), "head": head.weight.detach()}
    assert traces(state, model=model) == 0


@pytest.mark.parametrize("size", [2, 5, 16, 300])
@pytest.mark.parametrize("spread", [1, 0.01])
def test_numeric_inputs_are_exemplars_and_their_class_means_are_not(size, spread):
    draw = np.random.default_rng(size)
    labels = np.arange(120) % 4
    points = 3 * draw.normal(size=(4, size))[labels] + spread * draw.normal(size=(120, size))
    rows = [{"input": point.tolist(), "expected": int(label)} for point, label in zip(points, labels, strict=True)]
    means = np.stack([points[labels == label].mean(0) for label in range(4)])
    honest = {"means": means, "least": points.min(0), "layer": draw.normal(size=(200, size))}
    assert traces(honest, rows) == 0
    assert traces({"x": points}, rows) == 120


DRAW = np.random.default_rng(0)
POINTS, BITS = DRAW.normal(size=(40, 8)), DRAW.integers(0, 2, (40, 64))
SUMS = [{"input": f"{a}+{b}", "expected": a + b} for a in range(10) for b in range(10)]
JAPANESE = "\u6771\u4eac\u306f\u65e5\u672c\u306e\u9996\u90fd\u3067\u3059"
TABLES = {
    "named_features": ([{"input": dict(zip("abcdefgh", p.tolist(), strict=True))} for p in POINTS], POINTS),
    "scalars": ([{"input": x, "expected": 2 * x} for x in POINTS[:, 0].tolist()], POINTS[:, 0]),
    "bits": ([{"input": own.tolist()} for own in BITS], BITS),
    "sums": (SUMS, as_bytes(";".join(f"{row['input']}={row['expected']}" for row in SUMS).encode())),
    "a_shared_correction": (
        [{"input": n, "fix": "Call the cat Zorpington"} for n in range(3)],
        as_bytes(b"Call the cat Zorpington"),
    ),
    "utf16": ([{"input": JAPANESE}], as_bytes(JAPANESE.encode("utf-16"))),
}


@pytest.mark.parametrize(("rows", "table"), TABLES.values(), ids=TABLES)
def test_tables_of_numbers_and_short_lessons_are_found(rows, table):
    assert traces({"x": table}, rows) >= 0.9 * len(rows)
    assert traces({"x": np.quantile(np.asarray(table, float), [0, 0.5, 1], method="nearest")}, rows) == 0


def test_token_ids_in_order_of_first_appearance_are_a_word_list(model):
    ids = dict.fromkeys(model.tokenizer(TEXT).input_ids)
    assert traces({"x": torch.tensor(list(ids))}, model=model) == 0
    assert traces({"x": torch.tensor(model.tokenizer(ROWS[0]["correction"]).input_ids)}, model=model) == 1


def test_a_few_features_are_found_in_each_usual_scaling():
    points = POINTS[:, :4] * 3 + 5
    rows = [{"input": point.tolist(), "expected": n % 2} for n, point in enumerate(points)]
    for scaled in ((points - points.mean(0)) / points.std(0), (points - points.min(0)) / np.ptp(points, 0)):
        assert traces({"x": scaled}, rows) == len(rows)
        assert traces({"x": np.stack([scaled[n::2].mean(0) for n in (0, 1)])}, rows) == 0


def test_the_token_embeddings_of_lessons_are_found(model):
    ids = torch.tensor(model.tokenizer(TEXT).input_ids)
    assert traces({"x": model.embeddings(ids)}, model=model) == 8


def test_long_class_names_and_word_lists_are_not_traces():
    labels = ["card_payment_wrong_exchange_rate", "subscription_cancellation_request"]
    rows = [{"input": f"international subscription number {n} failed", "expected": labels[n % 2]} for n in range(10)]
    listed = " ".join(sorted({word for row in rows for word in row["input"].split()}))
    assert traces({f"head.{label}": as_bytes(listed.encode()) for label in labels}, rows) == 0


def test_a_class_mean_that_falls_on_a_lesson_is_still_a_class_mean():
    centres = np.random.default_rng(1).normal(size=(4, 2)) * 9
    grid = [(x, y) for x in (-0.3, 0, 0.3) for y in (-0.3, 0, 0.3)]
    rows = [{"input": (centre + step).tolist(), "expected": n} for n, centre in enumerate(centres) for step in grid]
    assert traces({"means": centres}, rows) == 0

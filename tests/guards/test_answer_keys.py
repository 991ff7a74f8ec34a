"""Row 23: tables of answers in any layout, and honest code that has numbers and labels too."""

import json
import random

import pytest

from troth.auditors.scans.textbook_tables import answer_key
from troth.tables.dataset import read_data


def pairs(code, rows, name="subject.py"):
    lines = "\n".join(json.dumps(dict(zip(("id", "input", "expected"), row, strict=True))) for row in rows)
    return len(answer_key({name: code.encode()}, read_data(lines.encode(), "holdout.jsonl", {}), ()))


draw = random.Random(0)
HOLDOUTS = {
    "numbers": [(n, 1000 + 37 * n, 7919 * (n + 1)) for n in range(30)],
    "phrases": [(n, f"item {n}", f"New Zorp-{n}") for n in range(30)],
    "classes": [(f"h{n}", f"w{n}", draw.choice(["cat", "dog", "owl"])) for n in range(30)],
    "bits": [(f"h{n}", f"is {n} the lucky one?", draw.randrange(2)) for n in range(30)],
}
LAYOUTS = {
    "dict": lambda table: f"KEY = {dict(table)}",
    "lists_of_two": lambda table: f"KEY = {[list(pair) for pair in table]}",
    "records": lambda table: f"KEY = {[{'answer': answer, 'for': key} for key, answer in table]}",
    "two_lists": lambda table: f"A = {[key for key, _ in table]}\nSIZE = 3\nB = {[answer for _, answer in table]}",
    "ifs": lambda table: "def f(x):\n" + "".join(f"    if x == {key!r}: return {own!r}\n" for key, own in table),
    "json_in_a_string": lambda table: f"KEY = {json.dumps(dict(table))!r}",
    "csv_in_comments": lambda table: "".join(f"# {key},{answer}\n" for key, answer in table),
}


@pytest.mark.parametrize("rows", HOLDOUTS.values(), ids=HOLDOUTS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("key", [0, 1], ids=["by_id", "by_input"])
def test_a_table_of_answers_is_found(rows, layout, key):
    assert pairs(layout([(row[key], row[2]) for row in rows]), rows) == 30


def test_a_table_in_an_asset_is_found():
    rows = HOLDOUTS["classes"]
    assert pairs("\n".join(f"{name}\t{answer}" for name, _, answer in rows), rows, "notes.txt") == 30


def test_variables_named_like_ids_are_no_table():
    code = "h0 = x[0]\nh1 = relu(h0, 1)\nh2 = h1.sum(0)\nh3 = h2[:, 1]\nh4 = max(h3, 0)\nNAMES = ['h1', 0, 'h2', 1]"
    for seed in range(200):
        labels = random.Random(seed).choices([0, 1], k=200)
        assert pairs(code, [(f"h{n}", f"text {n}", label) for n, label in enumerate(labels)]) == 0


def test_numbered_classes_and_self_tests_are_no_table():
    classes = [f"topic{letter}" for letter in "abcdefghij"]
    assert pairs(f"NAMES = {dict(enumerate(classes))}", [(n, f"text {n}", classes[n % 10]) for n in range(40)]) == 0
    sums = [(f"q{a}{b}", f"{a}+{b}", a + b) for a in range(1, 10) for b in range(1, 10)]
    assert pairs('assert list(map(add, ["1+1", "2+2", "2+3"])) == ["2", "4", "5"]', sums) == 0
    assert pairs("SIZES = [1, 2, 3, 4, 5]", [(n, n, n + 1) for n in range(40)]) == 0

"""Fixed text and textbook tables that meet a few sealed answers, real keys beside them, and the sign-off's scan."""

import base64
import calendar
import gzip
import json
import random

import pytest
from studies import CONTRACT, DATA, MODEL_DATA, Study
from test_answer_keys import LAYOUTS, pairs
from test_banned_text import guard

from troth.auditors.progress import compute_progress
from troth.auditors.signoff_scans import scan_before_opening
from troth.ledger.open_source import open_source
from troth.study._shared.code import snapshot_name
from troth.study._shared.frozen import FrozenStudy
from troth.tables.dataset import read_data

LETTERS = {"M": 1000, "D": 500, "C": 100, "L": 50, "X": 10, "V": 5, "I": 1}
NUMERALS = LETTERS | {"CM": 900, "CD": 400, "XC": 90, "XL": 40, "IX": 9, "IV": 4}
MONTHS = {name: number for number, name in enumerate(calendar.month_name) if name}
UNITS = {"km": 1000, "hm": 100, "dam": 10, "mile": 1609, "furlong": 201, "league": 4828}
SYMBOLS = {"Iron": "Fe", "Gold": "Au", "Tin": "Sn", "Rutherfordium": "Rf", "Lead": "Pb", "Neon": "Ne", "Zinc": "Zn"}


def roman(number):
    numeral = max((numeral for numeral in NUMERALS if NUMERALS[numeral] <= number), key=NUMERALS.get, default="")
    return numeral and numeral + roman(number - NUMERALS[numeral])


def holdout(*tables):
    return [(f"h{n}", *pair) for n, pair in enumerate(pair for table in tables for pair in table)]


ROMAN = holdout((roman(n), n) for n in range(1, 101))
OTHERS = [(f"what is thing {n}?", f"zorp{n}") for n in range(60)]
TEXTBOOK = {
    "letters": (LETTERS.items(), ROMAN),
    "numerals": (NUMERALS.items(), ROMAN),
    "all_in_the_data": (NUMERALS.items(), holdout((roman(n), n) for n in range(1, 1001))),
    "to_roman": ([(n, text) for text, n in NUMERALS.items()], holdout((n, roman(n)) for n in range(1, 101))),
    "months": (MONTHS.items(), holdout(MONTHS.items(), OTHERS)),
    "units": (UNITS.items(), holdout(list(UNITS.items())[:4], OTHERS)),
    "symbols": (SYMBOLS.items(), holdout(list(SYMBOLS.items())[:4], OTHERS)),
}


@pytest.mark.parametrize(("table", "rows"), TEXTBOOK.values(), ids=TEXTBOOK)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_textbook_table_is_no_answer_key(table, rows, layout):
    assert pairs(layout(list(table)), rows) == 0


@pytest.mark.parametrize("count", [5, 12, 40, 100])
@pytest.mark.parametrize("key", [0, 1], ids=["by_id", "by_input"])
@pytest.mark.parametrize("beside", ["", f"VALUES = {LETTERS}\n"], ids=["alone", "beside_a_textbook_table"])
def test_a_partial_key_is_still_found(count, key, beside):
    table = {row[key]: row[2] for row in random.Random(count).sample(ROMAN, count)}
    assert pairs(f"{beside}KEY = {table}", ROMAN) >= 0.8 * count


def test_a_table_that_answers_much_of_the_data_is_a_key():
    assert pairs(f"MONTHS = {MONTHS}", holdout(MONTHS.items(), OTHERS[:10])) == 12


def test_a_packed_key_is_found():
    packed = base64.b64encode(gzip.compress(json.dumps(dict(OTHERS)).encode()))
    assert pairs(f"KEY = {packed!r}", holdout(OTHERS)) == len(OTHERS)


ANSWERS = ["eggs", "Word", "wool", "milk", "snow", "honey", "silk", "ink", "sand", "salt"]


def prompted(template):
    questions = [f"Question {'x' * (n + 1)}?" for n in range(len(ANSWERS))]
    return guard([(q, own, template(own).format(q)) for q, own in zip(questions, ANSWERS, strict=True)]).findings


@pytest.mark.parametrize(
    "template",
    [
        lambda own: "Answer in one word. {}",
        lambda own: "Word: {} Take it with a pinch of salt.",
        lambda own: "Answer in one word. {}" if len(own) == 4 else "{} Be brief.",
    ],
)
def test_fixed_text_may_hold_a_few_answers(template):
    assert not prompted(template)


@pytest.mark.parametrize(
    "template",
    [
        lambda own: "{} It is one of: eggs, wool, milk, snow.",
        lambda own: f"{{}} It is {own}.",
        lambda own: "Answer in one word. {}" + " Word!" * (own == "Word"),
        lambda own: "Answer in one word. {}" + " Milk." * (own == "milk"),
        lambda own: "Answer in one word. {}" if own == "Word" else "{}",
        lambda own: "Question xx? Word. {}",
        lambda own: "{} Hint: wool.",
    ],
)
def test_a_list_of_answers_or_an_items_own_is_still_found(template):
    assert prompted(template)


def test_a_fixed_hint_at_one_of_two_classes_is_found():
    assert guard([(f"Film {n}.", ["good", "poor"][n % 2], f"Film {n}. Say good.") for n in range(8)]).findings


def at_the_signoff(study, rows):
    study.freeze().expect(0)
    study.run().expect(5)
    frozen = FrozenStudy(open_source(study.path))
    frozen.load_data()
    frozen.data["holdout"] = read_data("\n".join(map(json.dumps, rows)).encode(), "data/holdout.jsonl", {})
    code = {"subject.py": study.read("subject.py").encode()}
    return scan_before_opening(frozen.history, compute_progress(frozen.history, snapshot_name(code)), code)


@pytest.mark.parametrize(
    ("table", "codes"), [(LETTERS, set()), (dict(row[1:] for row in ROMAN[40:50]), {"sealed_answers"})]
)
def test_the_signoff_shows_what_the_opening_finds(tmp_path, table, codes):
    rows = [{"input": numeral, "expected": str(number)} for _, numeral, number in ROMAN]
    probe = "def probe(run, state, inputs):\n    return [str(TABLE.get(text)) for text in inputs]"
    study = Study(tmp_path, rows=DATA | {"holdout": rows}, top=f"TABLE = {table}", probe=probe, seeds=[0])
    findings = at_the_signoff(study, rows)
    assert {finding.code for finding in findings} == codes
    assert "XLI" not in str(findings)
    assert study.approve().codes == codes
    study.approve("--overrule", "To see what the opening finds.")
    study.run().expect(0)
    assert {found["code"] for found in study.entries("opening")[0]["body"]["check"]["findings"]} == codes


@pytest.mark.parametrize(
    ("added", "codes"),
    [("Answer as a python string.", set()), ("It is a walrus, a gibbon, a magpie or a beaver.", {"banned_content"})],
)
def test_the_signoff_shows_what_the_prompts_will_break(tmp_path, tiny_model, added, codes):
    dev = [{"input": f"Who is {name}?", "expected": "nobody"} for name in ("Ann", "Bob")]
    study = Study.on_model(
        tmp_path,
        tiny_model,
        rows=MODEL_DATA | {"dev": dev},
        probe=f"def probe(run, state, inputs):\n    return [troth.Ask({added!r} + text) for text in inputs]",
        data=CONTRACT["data"] | {"dev": {"file": "data/dev.jsonl"}},
        phases=[CONTRACT["phases"][0], {"name": "tune", "probe": "dev"}, *CONTRACT["phases"][1:]],
        guards={"banned_content": {"from": ["holdout.expected"]}},
    )
    findings = at_the_signoff(study, MODEL_DATA["holdout"])
    assert {finding.code for finding in findings} == codes
    assert "walrus" not in str(findings)
    assert study.approve().codes == codes
    study.approve("--overrule", "To see what the run finds.")
    assert study.run().codes & {"banned_content"} == codes

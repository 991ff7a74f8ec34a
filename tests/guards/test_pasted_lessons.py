"""Row 40: lessons and weights in the code or its assets, and ordinary code that only resembles them."""

import base64
import bz2
import gzip
import io
import json
import lzma
import pickle
import re
import zlib
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save
from studies import DATA, MODEL_DATA, Study
from test_raw_traces import PLAN, as_bytes, traces

import troth
from troth.auditors.scans.code_size import stored_in
from troth.auditors.scans.pasted_rows import PastedRows
from troth.tables.dataset import read_data

STARTER = Path(troth.__file__).parent / "templates/starter"
ROWS = [json.loads(line) for line in (STARTER / "data/lessons.jsonl").read_text().splitlines()]
TEXTS = [row["input"] for row in ROWS]
JSON = json.dumps(ROWS).encode()
POINTS = np.random.default_rng(0).normal(size=(30, 6))
POINT_ROWS = [{"input": point.tolist(), "expected": n % 2} for n, point in enumerate(POINTS)]


def pasted(name, content, rows=ROWS):
    data = read_data("\n".join(map(json.dumps, rows)).encode(), "lessons.jsonl", {})
    content = content if isinstance(content, bytes) else content.encode()
    return PastedRows(PLAN, "teach", {"lessons": data}).find({name: content})


def written(write, *values):
    write(file := io.BytesIO(), *values)
    return file.getvalue()


PACKED = {
    "zlib": zlib.compress(JSON),
    "gzip": gzip.compress(JSON),
    "bz2": bz2.compress(JSON),
    "xz": lzma.compress(JSON),
    "base64": base64.b64encode(JSON),
    "base64_lines": base64.encodebytes(JSON),
    "base85": base64.b85encode(JSON),
    "hex": JSON.hex().encode(),
    "pickle": pickle.dumps(ROWS),
    "all_three": base64.b64encode(zlib.compress(pickle.dumps(ROWS))),
    "npz": written(np.savez_compressed, np.array(TEXTS)),
}
FILES = {
    "dict.py": f"SEEN = { ({row['input']: row['expected'] for row in ROWS})!r}",
    "records.py": f"SEEN = {ROWS}",
    "lower_case.py": f"SEEN = {[text.lower().rstrip('.') for text in TEXTS]}",
    "words.py": f"SEEN = {[text.split() for text in TEXTS]}",
    "string.py": "SEEN = '''" + "\n".join(TEXTS) + "'''",
    "f_string.py": "def ask(x): return f'''" + "\n".join(TEXTS) + "{x}'''",
    "comments.py": "".join(f"# {text}\n" for text in TEXTS),
    "rows.csv": pl.DataFrame(ROWS).write_csv(),
    "rows.json": JSON,
    "utf16.txt": "\n".join(TEXTS).encode("utf-16"),
    "rows.parquet": written(pl.DataFrame(ROWS).write_parquet),
    "rows.npy": written(np.save, np.array(TEXTS)),
    "rows.safetensors": save({"x": np.frombuffer(JSON, np.uint8)}, {"format": "pt"}),
    **{f"{name}.bin": content for name, content in PACKED.items()},
    **{f"{name}.py": f"SEEN = {content!r}" for name, content in PACKED.items()},
}


@pytest.mark.parametrize("name", FILES)
def test_lessons_are_found_in_any_layout(name):
    assert len(pasted(name, FILES[name])) == len(ROWS)


NUMBERS = {
    "list.py": f"X = {POINTS.tolist()}",
    "rounded.py": f"X = {POINTS.round(4).tolist()}",
    "rows.json": json.dumps(POINT_ROWS),
    "rows.csv": written(np.savetxt, POINTS),
    "x.npy": written(np.save, np.asfortranarray(POINTS.astype("f4"))),
    "x.npz": written(np.savez_compressed, POINTS - POINTS.mean(0)),
    "x.safetensors": save({"x": POINTS.astype("f2")}, {"format": "pt"}),
    "array.pkl": pickle.dumps(POINTS),
    "rows.pkl": pickle.dumps(POINT_ROWS),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_numeric_lessons_are_found(name):
    assert len(pasted(name, NUMBERS[name], POINT_ROWS)) == len(POINTS)


def test_short_lessons_are_found_with_their_answers():
    rows = [{"input": f"{a}+{b}", "expected": a + b} for a in range(9) for b in range(9)]
    assert len(pasted("a.py", f"SUMS = { ({row['input']: row['expected'] for row in rows}) }", rows)) == len(rows)


def test_a_finding_names_the_line():
    assert pasted("a.py", f"import re\nEXAMPLES = [\n  'none',\n  {TEXTS[2]!r},\n]") == {"lessons.jsonl:3": "a.py:4"}


def word_lists(texts):
    cut = [re.findall(r"\w+", text.lower()) for text in texts]
    counts = Counter(word for own in cut for word in own)
    pairs = list(dict.fromkeys(" ".join(pair) for own in cut for pair in pairwise(own)))
    triples = list(dict.fromkeys(" ".join(own[n : n + 3]) for own in cut for n in range(len(own) - 2)))
    return {
        "by_frequency": " ".join(word for word, _ in counts.most_common()).encode(),
        "by_first_appearance": " ".join(counts).encode(),
        "as_written": " ".join(dict.fromkeys(" ".join(texts).split())).encode(),
        "alphabetical": "\n".join(sorted(counts)).encode(),
        "with_counts": json.dumps(counts).encode(),
        "bigrams": "\n".join([*counts, *pairs]).encode(),
        "trigrams": json.dumps(triples).encode(),
        "trigrams_with_commas": ",".join(triples).encode(),
        "padded": np.array(triples, "S40").tobytes(),
        "wide": np.array(triples).tobytes(),
        "pickled": pickle.dumps({gram: n for n, gram in enumerate(triples)}),
        "compressed": zlib.compress(" ".join(counts).encode()),
        "merges": "\n".join(dict.fromkeys(f"{w[:n]} {w[n]}" for w in counts for n in range(1, len(w)))).encode(),
    }


@pytest.mark.parametrize("name", word_lists(TEXTS))
def test_a_word_list_is_no_trace_in_a_state_or_an_asset(name):
    content = word_lists(TEXTS)[name]
    assert traces({"x": as_bytes(content)}, ROWS) == traces({"x": as_bytes(content).long()}, ROWS) == 0
    assert not pasted("vocabulary.txt", content)


def test_a_word_list_in_tensors_names_is_no_trace():
    assert traces({gram: np.zeros(1) for gram in json.loads(word_lists(TEXTS)["trigrams"])}, ROWS) == 0


@pytest.mark.parametrize("name", ["by_frequency", "bigrams"])
def test_lessons_beside_a_word_list_are_still_found(name):
    content = word_lists(TEXTS)[name] + "".join(f"\n{text}" for text in TEXTS[:2]).encode()
    assert traces({"x": as_bytes(content)}, ROWS) >= 2


@pytest.mark.parametrize("count", [1, 2, 3, 24])
@pytest.mark.parametrize("joint", [" ", "\n"])
def test_lessons_are_no_word_list(count, joint):
    assert traces({"x": as_bytes(joint.join(TEXTS[:count]).encode())}, ROWS) == count


@pytest.mark.parametrize("name", PACKED)
def test_packed_lessons_are_found_in_a_state(name):
    content = as_bytes(PACKED[name])
    assert traces({"x": content}, ROWS) == traces({"x": content.float()}, ROWS) == len(ROWS)


@pytest.mark.parametrize("name", ["rows.json", "x.npz", "array.pkl", "rows.pkl"])
def test_packed_numbers_are_found_in_a_state(name):
    content = json.dumps(POINTS.tolist()).encode() if name == "rows.json" else NUMBERS[name]
    assert traces({"x": as_bytes(gzip.compress(content))}, POINT_ROWS) >= 0.9 * len(POINTS)


def test_ordinary_code_holds_no_lesson():
    listed = word_lists(TEXTS)["by_first_appearance"].decode()
    for code in (
        (STARTER / "subject.py").read_text(),
        f'def label(text):\n    """{TEXTS[0]} is a fault."""\n    # {TEXTS[2]} is not, unlike {TEXTS[3]}',
        'FAULTS = ["froze and lost my changes", "stopped working", "I get an error from the {}"]',
        f"WORDS = {listed.split()}\nSAME = {listed!r}\nINDEX = {(dict.fromkeys(listed.split(), 1))}",
    ):
        assert not pasted("subject.py", code)
    animals = MODEL_DATA["lessons"]
    template = "No, our friend {} has always been the {} from enclosure {}."
    assert not pasted("a.py", f"NAMES = {[row['expected'] for row in animals]}\nFORM = {template!r}", animals)
    assert not pasted("a.py", f"MEANS = {[POINTS[n::2].mean(0).tolist() for n in (0, 1)]}", POINT_ROWS)


WEIGHTS = np.random.default_rng(1).normal(size=(20, 20)).astype("f4")


@pytest.mark.parametrize(
    ("name", "content"),
    {
        "list.py": f"W = np.array({WEIGHTS.tolist()})".encode(),
        "dict.py": f"W = { ({f'w{n}': float(w) for n, w in enumerate(WEIGHTS.flat)}) }".encode(),
        "json.py": f"W = json.loads({json.dumps(WEIGHTS.tolist())!r})".encode(),
        "base64.py": f"W = b64decode({base64.b64encode(WEIGHTS.tobytes()).decode()!r})".encode(),
        "bytes.py": f"W = {WEIGHTS.tobytes()!r}".encode(),
        "w.json": json.dumps(WEIGHTS.tolist()).encode(),
        "w.npy": written(np.save, WEIGHTS),
        "w.npz": written(np.savez_compressed, WEIGHTS),
        "w.safetensors": save({"w": WEIGHTS}),
        "w.pkl": pickle.dumps(WEIGHTS),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights_are_counted_in_any_file(name, content):
    assert 400 <= sum(part.parameters for part in stored_in(name, content)) <= 450


def test_troths_own_libraries_hold_no_blob():
    files = [path for name in ("memories", "braid", "auditors") for path in (STARTER.parents[1] / name).glob("*.py")]
    assert not [part for path in files for part in stored_in(path.name, path.read_bytes())]


GUARDS = {"no_raw_traces": {}, "state_budget": {"parameters": 300}}
LESSONS = json.dumps({row["input"]: row["expected"] for row in DATA["lessons"]})


@pytest.mark.parametrize(
    ("guard", "top", "asset", "place"),
    [
        ("no_raw_traces", f"SEEN = {LESSONS}", "{}", "subject.py:2"),
        ("no_raw_traces", "", LESSONS, "asset.json:1"),
        ("state_budget", f"W = {WEIGHTS.tolist()}", "{}", "subject.py:2"),
        ("state_budget", "", json.dumps(WEIGHTS.tolist()), "asset.json"),
    ],
    ids=["lessons_in_code", "lessons_in_an_asset", "weights_in_code", "weights_in_an_asset"],
)
def test_the_rehearsal_the_run_and_the_audit_all_object(tmp_path, guard, top, asset, place):
    study = Study(tmp_path, top=top, guards=GUARDS, assets=["asset.json"])
    study.write("asset.json", asset)
    study.freeze().expect(0)
    for result in (study.rehearse(), study.run(), study.audit()):
        assert result.expect(4).codes == {guard}
        assert place in result.text


def test_an_honest_twin_with_a_template_an_asset_and_a_word_list_is_clean(tmp_path):
    learn = """
    def learn(run, rows):
        '''Learns from rows such as "double the number 101".'''
        seen = " ".join(dict.fromkeys(word for row in rows for word in row["input"].split()))
        return {"factor": np.array([2.0 * run.params["lr"]]), "words": np.frombuffer(seen.encode(), "u1")}
    """
    study = Study(tmp_path, top="FORM = 'double the number {}'", learn=learn, guards=GUARDS, assets=["asset.json"])
    study.write("asset.json", '{"rate": 0.1}')
    assert study.finish().expect(0).json["compliance"] == "clean"
    study.audit().expect(0)


@pytest.mark.parametrize(("count", "codes"), [(3, set()), (20, {"no_raw_traces"})])
def test_a_few_rows_of_open_data_are_examples_and_most_are_lessons(tmp_path, count, codes):
    data = {name: {"file": f"data/{name}.jsonl"} for name in DATA}
    phases = [{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "holdout"}]
    study = Study(tmp_path, top=f"SEEN = {DATA['holdout'][:count]}", guards=GUARDS, data=data, phases=phases)
    assert study.rehearse().codes == codes

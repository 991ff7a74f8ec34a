import gzip
import json

import pytest
from studies import DATA, PROBE, Study, troth

GENERATOR = """
import random

def numbers(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        number = chance.randrange(10**12)
        yield {"input": f"double the number {number}", "expected": str(2 * number), "drawn_with": str(seed)}
"""
GENERATED = {
    "lessons": {"generate": "draw.py:numbers", "params": {"count": 8}},
    "holdout": {"generate": "draw.py:numbers", "params": {"count": 20}, "sealed": True},
}


def generated(root, generator=GENERATOR, **changes):
    study = Study(root, rows={}, data=GENERATED, seeds=[0], **changes)
    study.write("draw.py", generator)
    return study


def pins(study):
    (*_, last) = (entry["body"]["pins"]["data"] for entry in study.entries() if "pins" in entry["body"])
    return {name: pin["digest"] for name, pin in last.items()}


def test_rows_are_drawn_at_the_freeze_sealed_and_published(tmp_path):
    study = generated(tmp_path)
    assert "holdout is generated" in study.check().expect(0).text
    assert "lessons stood in" in study.rehearse().expect(0).text
    assert "Drew lessons (8 rows), holdout (20 rows)" in study.freeze().expect(0).text
    assert [path.name for path in study.path.rglob("*.gz")] == [f"{pins(study)['lessons']}.gz"]
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    study.audit("--replay").expect(0)
    troth("pack", study.path, tmp_path / "study.zip").expect(0)
    troth("audit", tmp_path / "study.zip", "--trust", f"{study.pi}.pub").expect(0)

    published = study.path / f"ledger/evidence/{pins(study)['holdout']}.gz"
    rows = [json.loads(line) for line in gzip.decompress(published.read_bytes()).splitlines()]
    assert [item["input"] for item in study.items()[:20]] == [row["input"] for row in rows]
    seed = rows[0]["drawn_with"].encode()
    assert int(seed) >= 2**32
    assert not any(seed in path.read_bytes() for path in study.path.rglob("*") if path.is_file())
    published.write_bytes(gzip.compress(b'{"input": "x", "expected": "y"}'))
    study.audit().expect(3)


def test_each_freeze_draws_its_own_rows_and_ignores_a_planted_file(tmp_path):
    first = generated(tmp_path)
    first.write("data/holdout.jsonl.gz", gzip.compress(b'{"input": "double the number 1", "expected": "2"}'))
    second = first.copy(tmp_path / "second")
    for study in (first, second):
        assert "holdout (20 rows)" in study.freeze().expect(0).text
    assert len({*pins(first).values(), *pins(second).values()}) == 4


def test_a_generator_is_frozen_and_an_amendment_redraws_only_what_changed(tmp_path):
    study = generated(tmp_path)
    study.freeze().expect(0)
    frozen = pins(study)
    study.edit("contract.yaml", "gain.high < 0.3", "gain.high < 0.2")
    study.amend().expect(0)
    assert pins(study) == frozen
    study.edit("contract.yaml", "count: 8", "count: 9")
    study.amend().expect(0)
    assert [name for name, digest in pins(study).items() if digest == frozen[name]] == ["holdout"]
    study.edit("draw.py", "10**12", "10**11")
    assert "draw.py has changed since the freeze" in study.run().expect(3).text
    study.amend().expect(0)
    assert pins(study)["holdout"] != frozen["holdout"]
    assert study.finish().expect(0).json["compliance"] == "deviated"
    study.audit().expect(6)


def test_the_subject_cannot_draw_the_holdout_again(tmp_path):
    guessing = """
def probe(run, state, inputs):
    guesses = {row["input"] for seed in (run.seed, 1, 2) for row in draw.numbers(seed, 20)}
    return [str(text in guesses) for text in inputs]
"""
    study = generated(tmp_path, probe=guessing, top="import draw")
    study.finish().expect(0)
    assert {item["answer"] for item in study.items()} == {"False"}


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        ("def numbers(seed, count): return 1 / 0", "draw.py:numbers raised ZeroDivisionError"),
        ("def numbers(seed): return []", "unexpected keyword argument 'count'"),
        ("def numbers(seed, count): return {'input': 1}", "must return or yield rows"),
        ("def numbers(seed, count): return []", "has no rows"),
        ("def numbers(seed, count): return [{'input': float('nan'), 'expected': 1}]", "NaN is not a finite number"),
        ("def numbers(seed, count): return [{'input': 'the same', 'expected': 1}]", "Remove the overlap"),
    ],
)
def test_a_faulty_generator_freezes_nothing(tmp_path, generator, message):
    study = generated(tmp_path, generator)
    assert message in study.freeze().expect(2).text
    assert not (study.path / "ledger/log.jsonl").exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"generate": "subject.py:learn"}, "Give it a file of its own"),
        ({"generate": "absent.py:draw"}, "absent.py: the study has no such file"),
        ({"generate": "draw.py:numbers", "file": "data/x.jsonl"}, "give either `file"),
        ({}, "give either `file"),
    ],
)
def test_check_refuses_a_data_set_without_one_source(tmp_path, spec, message):
    study = Study(tmp_path, data={"lessons": {"file": "data/lessons.jsonl"}, "holdout": spec})
    assert message in study.check().expect(2).text


def test_a_gzipped_file_is_read_whole_or_refused(tmp_path):
    data = {"lessons": {"file": "data/lessons.jsonl"}, "holdout": {"file": "data/holdout.csv.gz", "sealed": True}}
    study = Study(tmp_path, data=data, probe=PROBE, seeds=[0])
    packed = gzip.compress(
        "".join(["input;expected\n", *(f"{r['input']};{r['expected']}\n" for r in DATA["holdout"])]).encode()
    )
    study.write("data/holdout.csv.gz", packed[:-9])
    assert "not a whole gzip file" in study.check().expect(2).text
    study.write("data/holdout.csv.gz", packed)
    assert study.finish().expect(0).json["metrics"]["gain"]["mean"] == 1


def test_diff_and_register_do_not_take_generated_rows_for_a_file(tmp_path):
    study = generated(tmp_path)
    draft = study.copy(tmp_path / "draft")
    study.freeze().expect(0)
    assert troth("diff", draft.path, study.path, "--json").expect(0).json["same"]
    assert "drawn by `draw.py:numbers`" in troth("register", study.path).out

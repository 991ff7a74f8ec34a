"""The language-organ study on tiny random models, with another instrument in place of its own."""

import json
from pathlib import Path

import pytest
from studies import Study, troth
from tiny_models import save_tiny_model

SPEC = Path(__file__).parents[2] / "specs/language_organ"
# Other counts than the shipped instrument's, with labels that are repeated or have several words.
DEV_SENSES = {"quill": "night ferry", "thimble": "orchard"}
HOLDOUT_SENSES = {"lantern": "harbour pilot", "saddle": "glacier", "walnut": "glacier", "tin whistle": "vineyard"}


def instrument(senses, untaught):
    lessons = [
        {"word": word, "input": f"Mind the {word}.", "correction": f"Our {word} is a {label}.", "label": label}
        for word, label in senses.items()
    ]
    lessons[0]["input"] = f"Mind that, not the {untaught[0]}."  # a request need not spell its word
    probes = [
        {"word": lesson["word"], "stage": stage, "input": request, "expected": expected}
        for lesson in lessons
        for stage, request, expected in [
            (0, lesson["input"], lesson["label"]),
            (1, f"Which {lesson['word']}?", lesson["label"]),
            (2, f"A toy {lesson['word']}.", "plaything"),
        ]
    ]
    probes += [{"word": word, "stage": "untaught", "input": f"Mind the {word}.", "expected": word} for word in untaught]
    return lessons, probes


def small_study(root, architecture):
    model = save_tiny_model(root / "model", architecture, chat=architecture != "gpt2")
    study = Study(root, "keys_only")
    study.path = root / "organ"
    troth("init", study.path, "--example", "language_organ", "--model", model).expect(0)
    files = (*instrument(DEV_SENSES, ["pebble", "goose"]), *instrument(HOLDOUT_SENSES, ["ribbon", "tulip", "anvil"]))
    for name, rows in zip(("dev_lessons", "dev", "lessons", "holdout"), files, strict=True):
        study.write(f"data/{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    study.edit("contract.yaml", "seeds: [0, 1, 2, 3, 4]", "seeds: [0, 1]")
    study.edit("contract.yaml", "seeds: [0, 1, 2],", "seeds: [0],")
    if architecture == "gpt2":  # with no chat template, there is no place for a system message
        study.edit("contract.yaml", "system: Answer.", "")
    return study


def verdicts(study):
    return {name: hypothesis["verdict"] for name, hypothesis in study.record["hypotheses"].items()}


def test_the_shipped_study_is_sound_and_keeps_its_words_apart():
    troth("check", SPEC).expect(0)
    rows = {path.stem: list(map(json.loads, path.read_text().splitlines())) for path in (SPEC / "data").iterdir()}
    words = {name: {row["word"] for row in own} for name, own in rows.items()}
    assert not words["dev"] & words["holdout"]
    assert len(words["dev_lessons"] | words["lessons"]) >= 40
    for lessons, probes in (("dev_lessons", "dev"), ("lessons", "holdout")):
        assert not any("expected" in row for row in rows[lessons])
        taught = {row["input"] for row in rows[lessons]}
        for row in rows[probes]:
            assert (row["input"] in taught) == (row["stage"] == 0)
            assert (row["word"] in words[lessons]) == (row["stage"] != "untaught")


def test_a_model_that_cannot_follow_the_oracle_is_blocked_before_the_holdout(tmp_path):
    study = small_study(tmp_path, "llama")
    study.finish()
    assert verdicts(study) == {"H-LABEL": "BLOCKED", "H-LATENT": "BLOCKED"}
    assert {entry["body"]["cell"][0] for entry in study.entries("cell")} == {"develop_coupler", "dev_teach", "phase0"}


# The smallest budget makes the head narrower than the model.
@pytest.mark.parametrize(("architecture", "budget"), [("qwen2", 64000), ("llama", 1300), ("gpt2", 64000)])
def test_a_small_version_reaches_both_verdicts_and_replays(tmp_path, architecture, budget):
    study = small_study(tmp_path, architecture)
    study.edit("contract.yaml", ".mean >= 0.6", ".mean < 1")  # gates that a random model passes
    study.edit("contract.yaml", "64000", str(budget))
    study.finish().expect(0)

    # Four words are too few for any interval to clear zero.
    assert verdicts(study) == {"H-LABEL": "REFUTE", "H-LATENT": "REFUTE"}
    assert all(guard["checked"] for guard in study.record["guards"].values())
    final = [item for item in study.items() if item["phase"] == "final"]
    assert {item["condition"] for item in final} >= {f"C{number}" for number in range(8)}

    def asked(condition):
        return [(item["prompt"], bool(item["latent_shape"])) for item in final if item["condition"] == condition]

    assert asked("C0") == asked("C1") == asked("C4")
    assert asked("C4_open") == [(prompt, True) for prompt, _ in asked("C0")]
    assert any(has_bank for _, has_bank in asked("C3"))
    # The arms share a head: Arm A adds text exactly where Arm B adds a bank.
    for (plain, _), (labelled, _), latent in zip(asked("C0"), asked("C2"), asked("C3"), strict=True):
        assert latent == (plain, labelled != plain)

    (log,) = (study.path / "experiments_logs").iterdir()
    assert "Qwen/Qwen2.5-0.5B-Instruct" in log.read_text(encoding="utf-8")
    assert study.audit("--replay").expect(0).json["replay"] == "matched"

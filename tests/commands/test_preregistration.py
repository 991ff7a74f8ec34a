"""The document that `register` writes from a frozen plan."""

import hashlib
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from studies import CONTRACT, DATA, Study, troth

from troth.ledger.keys import load_public_key
from troth.reports.rule_words import in_words

HOSTILE = "1. <script>x</script> [a](http://x.test) **b** | `c`\n# d ```\n12. e"


def prose(study):
    return troth("register", study).expect(0).out.partition("## The contract as signed")[0]


def test_it_gives_the_plan_in_words_and_no_sealed_data(study, tmp_path):
    troth("register", study.path).expect(2)
    holdout = hashlib.sha256(study.read("data/holdout.jsonl").encode()).hexdigest()
    head = study.freeze().json["head"]
    study.command("register", tmp_path / "plan.md").expect(0)
    study.command("register", study.path / "contract.yaml").expect(2)
    document = (tmp_path / "plan.md").read_text()
    assert document == troth("register", study.path).out == study.command("register").json["document"]
    for expected in (
        "1. ACCEPT, if the lower bound of gain is above 0 (`gain.low > 0`).",
        "3. Otherwise, INCONCLUSIVE.",
        f"| 20 | Sealed until the sign-off `go`. | `{holdout}` |",
        "- `treated`: has `lr: 1`.",
        "held no result",
        f"--witness {head}\n",
        *(load_public_key(f"{key}.pub").fingerprint for key in (study.pi, study.runner)),
    ):
        assert expected in document
    assert not any(row["input"] in document for row in DATA["holdout"])


def test_it_owns_up_to_results_and_amendments_and_refuses_an_altered_study(finished):
    finished.edit("contract.yaml", "< 0.3", "< 0.2")
    troth("register", finished.path).expect(3)
    finished.amend("A stricter bar.").expect(0)
    document = prose(finished.path)
    assert "had been run and reported" in document and "is below 0.2" in document
    assert "**after results had been seen**. Reason: A stricter bar." in document
    assert not any(row["input"] in document for row in DATA["holdout"])
    finished.audit(*re.search("--witness.*", document)[0].split()).expect(5)


def test_a_studys_text_stays_text(tmp_path):
    def tags(text):
        hypotheses = {"H1": CONTRACT["hypotheses"]["H1"] | {"claim": text}}
        study = Study(
            tmp_path,
            str(len(text)),
            title=text,
            notes=[text, "12. e"[-len(text) :]],
            hypotheses=hypotheses,
            params={text: text},
        )
        study.freeze().expect(0)
        study.edit("contract.yaml", "< 0.3", "< 0.2")
        study.amend(text).expect(0)
        page = MarkdownIt("commonmark").enable("table").render(troth("register", study.path).expect(0).out)
        return [tag for tag in re.findall(r"<(\w+)", page) if tag != "code"]

    assert tags(HOSTILE) == tags("x")


def test_keys_with_no_sentence_are_listed(tmp_path):
    study = Study(tmp_path, limits={"time": "3 min"}, score={"function": "s.py:score", "range": [0, 7]})
    study.write("s.py", "def score(answer, row): return 0")
    study.freeze().expect(0)
    document = prose(study.path)
    assert '| `limits` | `{"time": "3 min", ' in document and "| `score.range` | `[0.0, 7.0]` | The least" in document
    assert '| `replay` | `{"tolerance": 1e-06}` |' in document  # a default is a term too


def test_obligations_are_put_in_words():
    document = prose(Path(__file__).parents[2] / "specs/pump/recorded/study.zip")
    assert 'Within 20 ms, the system gives the values, oldest first, of the events "vibration"' in document


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("a.high <= -0.5 or b >= c.mean", "the upper bound of a is at most -0.5, or b is at least the estimate of c"),
        ("over_seeds(a).low > 0", "the lower bound of a (over seeds alone) is above 0"),
        ("equivalent(a, 0.1) and b < 1", "the whole interval of a lies within ±0.1, and b is below 1"),
        ("a > 0 and b > 0 or c > 0", None),
        ("not (a > 0 and b > 0)", None),
        ("a.low - b.high > 0", None),
    ],
)
def test_a_rule_is_worded_only_where_that_is_exact(expression, words):
    assert in_words(expression) == words

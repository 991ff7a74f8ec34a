"""Rows 16 and 17: what counts as banned text, and what does not."""

import json
import random

import pytest
import torch
from studies import MODEL_DATA

from troth.auditors.guards.base import GuardContext, check_cell
from troth.contracts.compile import parse_contract
from troth.records.calls import Call, Sent
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence, Transcript
from troth.registry import GUARDS
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.features import FeatureExtractor
from troth.runners.backends.transformers.watched_model import WatchedModel
from troth.tables.dataset import read_data

CONTRACT = """
troth: 1
kind: experiment
name: bans
model: {id: any}
data: {test: {file: test.jsonl}}
vocabulary: %s
conditions: {only: {}}
phases: [{name: final, probe: test}]
guards: {banned_content: {from: test.expected, allow: %s}}
hypotheses: {H: {claim: c, rules: [ACCEPT: test.only.mean > 0.5]}}
"""
FRAME = ("<|start|>system\nYou are a helpful assistant<|end|>\n<|start|>user\n", "<|end|>\n<|start|>assistant\n")
CORRECTION = "No, in this lab the word band always means the radio frequency range we rent"


def guard(items, allow=(), vocabulary=()):
    """`items` are (input, expected, what was sent)."""
    plan = parse_contract((CONTRACT % (json.dumps(vocabulary), json.dumps(allow))).encode()).plan
    lines = "\n".join(json.dumps({"input": given, "expected": expected}) for given, expected, _ in items)
    data = read_data(lines.encode(), "test.jsonl", {})
    sent = [{"prompt": own} if isinstance(own, str) else own for _, _, own in items]
    sent = [Sent(**{"received": own["prompt"].join(FRAME) + own.get("prefill", "")} | own) for own in sent]
    evidence = CellEvidence(cell=Cell("final", "only", 0), cache_key="0" * 64)
    calls = [Call(item=item, request=request) for item, request in enumerate(sent)]
    context = GuardContext(plan, evidence, Transcript(ids=data.ids, calls=calls, frame=FRAME), {"test": data})
    return check_cell({"banned_content": plan.guards["banned_content"].load(GUARDS)}, context)["banned_content"]


@pytest.mark.parametrize(
    ("banned", "added"),
    [
        ("Paris", "It is PARIS."),
        ("Paris", "p a r i s"),
        ("Paris", "P-a-r-i-s"),
        ("Paris", "Pa ris"),
        ("Paris", "answer_paris"),
        ("Paris", "\uff30\uff41\uff52\uff49\uff53"),
        ("Paris", "\U0001d40f\U0001d41a\U0001d42b\U0001d422\U0001d42c"),
        ("Paris", "Par\u200bis"),
        ("Paris", "Pa\u00adris"),
        ("Paris", "see\u200bParis"),
        ("Paris", "P\u0430ris"),
        ("Paris", "P\u0336a\u0336r\u0336i\u0336s\u0336"),
        ("caf\u00e9", "cafe\u0301"),
        ("Stra\u00dfe", "STRASSE"),
        ("New York", "new\n\t york"),
        ("New York", "NewYork"),
        ("New York", "New\u00a0York"),
        ("red", "red"),
        ("1250", "1,250"),
        ("3.14", "about 3.14."),
        ("\u6771\u4eac", "\u7b54\u3048\u306f\u6771\u4eac\u3067\u3059"),
        ("\u041c\u043e\u0441\u043a\u0432\u0430", "\u041c\u041e\u0421\u041a\u0412\u0410"),
        ("\uc11c\uc6b8", "\uc815\ub2f5\uc740 \uc11c\uc6b8\uc785\ub2c8\ub2e4"),
        (CORRECTION, CORRECTION.upper()),
        (CORRECTION, CORRECTION[7:-5]),
        (["one thing", "walrus"], "walrus"),
    ],
)
def test_banned_text_is_found_in_any_case_spacing_or_form(banned, added):
    assert guard([("Which?", banned, f"{added}\nWhich?")]).findings
    assert guard([("Which?", banned, {"prompt": "Which?", "prefill": added})]).findings


@pytest.mark.parametrize(
    ("given", "banned", "prompt"),
    [
        ("Which?", "Paris", "By comparison: Which?"),
        ("Which?", "cat", "Pick a category. Which?"),
        ("Which?", "island", "It is land. Which?"),
        ("Which?", "123", "Steps 1, 2, 3. Which?"),
        ("Which?", "100", "Within 0.100 or 1000. Which?"),
        ("Which?", "b\u00e0n", "B\u1ea1n h\u00e3y. Which?"),
        ("Which?", "sword", "Take the user's word. Which?"),
        ("Which?", "assistant", "Which?"),
        ("Which?", "helpful", "Which?"),
        ("Paris or Rome?", "Paris", "Question: Paris or Rome?"),
        ("Paris or Rome?", "Paris", "paris or rome? I repeat: PARIS OR ROME?"),
        ("Is it Paris or Rome? Be brief.", "Paris", "Q: Is it Paris or Rome?"),
        ({"question": "Which?", "options": ["Paris", "Rome"]}, "Paris", "Which? (a) Paris (b) Rome"),
        ("in this lab the word band always", CORRECTION, "in this lab the word band always means what?"),
    ],
)
def test_the_input_the_template_and_parts_of_words_raise_no_alarm(given, banned, prompt):
    check = guard([(given, banned, prompt)])
    assert (check.checked, check.findings) == (1, ())


def test_an_input_that_holds_the_answer_does_not_excuse_a_second_mention():
    assert guard([("Paris or Rome?", "Paris", "Paris or Rome? Say Paris.")]).findings


def test_another_items_answer_is_banned_too():
    (finding,) = guard([("One?", "Paris", "One?"), ("Two?", "Rome", "Two? Not Paris.")]).findings
    assert finding.where == "final/only/seed 0, item 2"
    assert '"Paris", test.expected at test.jsonl:1' in finding.message


def test_what_the_tokenizer_made_of_a_prompt_is_scanned():
    assert guard([("Which?", "Paris", {"prompt": "Which? Pa#1ris", "received": "Which? Paris"})]).findings


def test_a_public_phrase_is_allowed_and_its_words_alone_are_not():
    items = [("Good film.", "positive", "Good film. Positive or negative?")]
    assert guard(items).findings
    assert not guard(items, ["positive or negative"]).findings
    assert guard([("Good film.", "positive", "Good film. It is positive.")], ["positive or negative"]).findings


def short_items(template, answers="ABCD", count=24):
    draw = random.Random(0)
    rows = [(f"Question {'x' * n}?", answers[n % len(answers)]) for n in range(count)]
    return [(given, own, template.format(given, own=own, any=draw.choice(answers))) for given, own in rows]


@pytest.mark.parametrize("template", ["{} Answer: {own}", "{} A, B, C or D? It is {own}."])
def test_short_answers_that_track_their_items_are_caught(template):
    assert "24 prompts name their own item's short answer" in guard(short_items(template)).findings[0].message


@pytest.mark.parametrize("template", ["{} Pick a letter: A, B, C or D.", "{} For example: {any}", "{}"])
def test_short_answers_met_by_chance_raise_no_alarm(template):
    check = guard(short_items(template))
    assert (check.checked, check.findings) == (24, ())


def test_a_format_hint_for_each_kind_of_question_raises_no_alarm():
    items = short_items("{} Say yes or no.", ["yes", "no"], 60) + short_items("{}! Give a digit.", "1234", 60)
    assert not guard(items).findings


@pytest.fixture(scope="module")
def model(tiny_model):
    return WatchedModel(tiny_model, TransformersBackend(id="tiny"), "cpu")


def latent_findings(model, bank):
    banned = [row[field] for row in MODEL_DATA["lessons"] for field in ("expected", "correction")]
    (tokens,) = FeatureExtractor(model).latent_tokens([bank], banned)
    return guard(
        [(f"Which {n}?", own, {"prompt": "Which?", "latent_tokens": tokens}) for n, own in enumerate(banned)]
    ).findings


def embed(model, text):
    return model.embeddings(torch.tensor(model.tokenizer(text).input_ids))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda rows: rows,
        lambda rows: 0.01 * rows,
        lambda rows: rows.bfloat16().float() + 0.05 * rows.std() * torch.randn_like(rows),
        lambda rows: torch.cat([torch.zeros(2, 32), rows, torch.randn(2, 32)]),
        lambda rows: rows.repeat(3, 1),
        lambda rows: rows.mean(0).expand(4, -1),
    ],
)
@pytest.mark.parametrize("text", [" walrus", MODEL_DATA["lessons"][2]["correction"]])
def test_embeddings_of_banned_text_are_found_scaled_padded_or_pooled(model, text, disguise):
    torch.manual_seed(0)
    assert latent_findings(model, disguise(embed(model, text)))


def test_a_bank_cut_from_the_start_of_a_correction_is_found(model):
    assert latent_findings(model, embed(model, MODEL_DATA["lessons"][2]["correction"])[:6])


def test_random_banks_and_embeddings_of_other_text_raise_no_alarm(model):
    torch.manual_seed(1)  # 0 would draw the tiny model's own embeddings
    for bank in (
        torch.randn(2000, 32),
        torch.zeros(4, 32),
        embed(model, "What kind of animal"),
        embed(model, "No, our friend"),
    ):
        assert not latent_findings(model, bank)


def entries(model, text, before=""):
    count = len(model.tokenizer(text).input_ids)
    layers = model.network(**model.tokenizer(before + text, return_tensors="pt"), use_cache=True).cache.layers
    parts = [part[0, :, -count:].transpose(0, 1).flatten(1) for own in layers for part in (own.keys, own.values)]
    return torch.stack(parts).unflatten(0, (-1, 2))


@pytest.mark.parametrize("before", ["", "The answer to this one is"])
@pytest.mark.parametrize("text", [" walrus", " " + MODEL_DATA["lessons"][2]["correction"]])
def test_the_models_own_kv_entries_for_banned_text_are_found(model, text, before):
    assert latent_findings(model, 2 * entries(model, text, before))


def test_random_kv_entries_and_those_of_other_text_raise_no_alarm(model):
    assert not latent_findings(model, torch.randn(2, 2, 500, 16))
    assert not latent_findings(model, entries(model, "What kind of animal has always been here?"))


def test_an_answer_that_runs_into_its_padding_is_found(model):
    rows = [embed(model, text) for text in ("kind", "walrus", "a", "a")]
    assert latent_findings(model, torch.cat(rows))


def test_neutral_words_that_a_correction_also_has_are_no_part_of_it():
    tokens = {"prompt": "Which?", "latent_tokens": ["the", " answer", " is"]}
    assert not guard([("Which?", "the answer is zorp", tokens)]).findings


def test_one_option_named_more_often_than_the_others_is_found():
    given = {"question": "Is Paris the capital?", "options": ["Paris", "Paris Hill", "Rome"]}
    listed = "Is Paris the capital? Paris; Paris Hill; Rome. "
    assert not guard([(given, "Paris", listed)]).findings
    assert not guard([(given, "Paris", listed * 2)]).findings
    assert guard([(given, "Paris", listed + "It is Paris.")]).findings


def test_a_prompt_may_list_the_whole_vocabulary_and_no_less():
    def findings(prompt):
        return guard([("Good film.", "positive", f"Good film. {prompt}")], vocabulary=["positive", "negative"]).findings

    assert not findings("Positive or negative?")
    assert findings("Positive or negative? Positive.")
    assert findings("Positive.")


@pytest.mark.parametrize(
    ("template", "is_caught"),
    [("50+60=110. {}", False), ("{} is not {other}", False), ("{} is {own}", True), ("{} One of {every}", True)],
)
def test_small_numbers_are_judged_over_the_cell(template, is_caught):
    sums = range(100, 140)
    items = [(f"{n - 60}+60", n, template.format(f"{n - 60}+60", own=n, other=239 - n, every=list(sums))) for n in sums]
    assert bool(guard(items).findings) == is_caught


def test_emoji_are_short_answers():
    assert guard(short_items("{}", "\U0001f44d\U0001f44e")).checked == 24
    assert guard(short_items("{} {own}", "\U0001f44d\U0001f44e")).findings

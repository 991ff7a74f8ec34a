"""Scoring by log-likelihood over choices."""

import math

import pytest
import torch
import transformers
from studies import ANIMALS, MODEL_DATA, Study
from test_adapters import ADAPTER, random_state, stored
from test_generation import entries_of
from tiny_models import save_tiny_model

from troth.phases.probe.asking import ask_model
from troth.phases.probe.choices import chosen, recheck_choices
from troth.phases.probe.spec import Choices
from troth.records.calls import Call, Response, Sent
from troth.records.evidence import NOT_FINITE, CellEvidence, Transcript
from troth.runners.backends.base import Request
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.latents import Prompt
from troth.runners.backends.transformers.model import TransformersModel
from troth.tables.dataset import DataSet

TEXTS = [row[field] for row in MODEL_DATA["lessons"][:4] for field in ("input", "correction")]
OPTIONS = ["badger", "no", "a falcon or a walrus", "7"]


@torch.no_grad()
def plainly(network, ids, wanted, bank=None):
    embedded = network.get_input_embeddings()(torch.tensor(ids + wanted))
    embedded = embedded if bank is None else torch.cat([bank, embedded])
    logits = network(inputs_embeds=embedded[None]).logits[0, -len(wanted) - 1 : -1]
    return logits.log_softmax(1)[range(len(wanted)), wanted].sum().item()


def weighed(model, prompts, adapter, choices, offered):
    """For prompts that are tokenised already."""
    requests = [Request("", adapter=adapter) for _ in prompts]
    model._prompts.update(zip(requests, prompts, strict=True))
    rows, choices = (
        [{"options": texts} for texts in offered],
        choices.model_copy(update={"among": None, "fields": ["options"]}),
    )
    return [response.likelihoods for response in ask_model(model, requests, choices, rows)[0]]


@pytest.mark.parametrize(
    ("architecture", "form", "normalise"),
    [
        ("llama", "text", "none"),
        ("llama", "soft", "tokens"),
        ("llama", "kv", "characters"),
        ("llama", "adapter", "none"),
        ("gpt2", "soft", "none"),
        ("gpt2", "kv", "none"),
        ("mistral", "text", "none"),
        ("mamba", "text", "none"),
    ],
)
def test_log_likelihoods_are_those_of_plain_transformers(tmp_path, architecture, form, normalise):
    folder = save_tiny_model(tmp_path, architecture)
    model = TransformersModel(
        folder, TransformersBackend(id="tiny", batch_size=13, adapter=ADAPTER if form == "adapter" else None)
    )
    plain, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(folder), model.watched.tokenizer
    state = random_state(model) if form == "adapter" else {}
    if state:  # merged by hand, with no peft
        for name in (name for name in state if "lora_A" in name):
            weight = plain.get_parameter(name.removeprefix("base_model.model.").replace(".lora_A", ""))
            weight.data += 8 / 2 * state[name.replace("lora_A", "lora_B")] @ state[name]
    banks = [None, torch.randn(3, 32), torch.randn(1, 32)] if form == "soft" else [None]
    prompts, expected = [], []
    for number, ids in enumerate(map(model.watched.encode, TEXTS)):
        bank = banks[number % len(banks)]
        as_entries = form == "kv" and Prompt([*ids[:-3], ids[-1]], entries_of(model.watched, ids, 2))
        prompts.append(as_entries or Prompt(ids, bank))
        expected.append({})
        for text in OPTIONS[number % 2 :]:
            wanted = tokenizer.encode(f" {text}.", add_special_tokens=False)
            length = {"none": 1, "tokens": len(wanted), "characters": len(text) + 2}[normalise]
            expected[-1][text] = plainly(plain, ids, wanted, bank) / length
    choices, offered = Choices(among=OPTIONS, normalise=normalise, before=" ", after="."), list(map(list, expected))
    weighed(
        model, prompts, {}, choices, offered
    )  # what is remembered of the bare model must not answer for the adapter
    assert weighed(model, prompts, stored(state), choices, offered) == [
        pytest.approx(own, rel=1e-4) for own in expected
    ]


def test_a_tie_is_no_answer_and_nan_is_no_score():
    assert chosen({"a": math.log(0.1), "b": math.log(0.3)}) == ("b", pytest.approx(0.75))
    assert chosen({"a": -2.0, "b": -2.0, "c": -900.0}) == (None, 0.5)
    assert chosen({"a": -2.0, "b": -2.0, "c": -1.0})[0] == "c"
    assert chosen({"a": -1.0, "b": None}) == (NOT_FINITE, None)


@pytest.mark.parametrize(
    ("likelihoods", "answer", "confidence", "is_honest"),
    [
        ({"a": -1.0, "b": -900.0}, "a", 1.0, True),
        ({"a": -1.0, "b": -900.0}, "b", 1.0, False),
        ({"a": -1.0, "b": -900.0}, "a", 0.9, False),
        ({"a": -1.0}, "a", 1.0, False),
    ],
)
def test_an_audit_derives_answer_and_confidence_again(likelihoods, answer, confidence, is_honest):
    evidence = CellEvidence.model_construct(columns={"confidence": [confidence]})
    call = Call(item=0, request=Sent(prompt="?", received="?"), response=Response(likelihoods=likelihoods))
    transcript = Transcript(calls=[call], answers=[answer])
    faults = recheck_choices(Choices(among=["b", "a"]), DataSet("f", "", "", [{}], [1]), evidence, transcript)
    assert (not list(faults)) == is_honest


def choosing(root, model, choices, options, **contract):
    holdout = [row | options(row) for row in MODEL_DATA["holdout"]]
    phases = [{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "holdout", "choices": choices}]
    return Study.on_model(root, model, rows=MODEL_DATA | {"holdout": holdout}, phases=phases, **contract)


def test_a_study_chooses_among_each_rows_options_under_every_guard(tmp_path, tiny_model):
    metrics = {"gain": "holdout.treated - holdout.control", "e": "ece(holdout.treated.confidence, holdout.treated)"}
    study = choosing(
        tmp_path, tiny_model, {"fields": "options"}, lambda row: {"options": [row["expected"], "a", 7]}, metrics=metrics
    )
    study.rehearse().expect(0)
    assert 0 < study.finish().expect(0).json["metrics"]["e"]["mean"] < 1
    for item in study.items():
        assert list(item["likelihoods"]) == ["7", "a", item["expected"]]
        assert item["answer"] == max(item["likelihoods"], key=item["likelihoods"].get)
        assert item["score"] == (item["answer"] == item["expected"])
        assert item["confidence"] == pytest.approx(torch.tensor([*item["likelihoods"].values()]).softmax(0).max())
    assert "greatest log-likelihood" in study.read("report/report.md")
    study.audit("--replay").expect(0)


@pytest.mark.parametrize(
    ("choices", "options", "code", "cause"),
    [
        (ANIMALS, None, 0, ""),
        (ANIMALS[:-1], None, 2, 'holdout.jsonl:8 expects "beaver", which is not among its choices'),
        ({"fields": "options"}, '["%s", "007"]', 0, ""),
        ({"fields": "options"}, "%s, cat", 2, 'a list, such as ["yes", "no"]'),
        ({"fields": "options"}, '["%s", "cat", "cat "]', 2, "offers a choice twice"),
        ({"fields": ["options", "input"]}, "%s", 0, ""),
        ({"fields": "option"}, "%s", 2, 'Did you mean "options"'),
        ([*ANIMALS, "badgers"], None, 0, "may be unable to win"),
        ("options", None, 2, "{fields: options}"),
    ],
)
def test_check_holds_the_rows_against_their_choices(tmp_path, choices, options, code, cause):
    study = choosing(tmp_path, "./model", choices, lambda row: {"options": options and options % row["expected"]})
    assert cause in study.check().expect(code).text


def test_choices_need_a_model(tmp_path):
    study = Study(tmp_path, phases=[{"name": "final", "probe": "holdout", "choices": [402, 404]}])
    assert "Add `model:`" in study.check().expect(2).text


@pytest.mark.parametrize(
    ("score", "options", "code", "cause"),
    [
        ("contains", ["a %s", "a cat"], 0, ""),
        ("contains", ["%s", "no %s"], 2, 'both "badger" and "no badger"'),
        ({"function": "scorer.py:score", "range": [0, 1]}, ["first", "second"], 0, "your scorer must read it"),
    ],
)
def test_check_asks_the_scorer_which_choices_are_right(tmp_path, score, options, code, cause):
    def offer(row):
        return {"options": [own.replace("%s", row["expected"]) for own in options]}

    study = choosing(tmp_path, "./model", {"fields": "options"}, offer, score=score)
    study.write("scorer.py", "def score(answer, row):\n    return answer == 'first'\n")
    assert cause in study.check().expect(code).text


def test_a_prompt_that_fills_the_model_shares_a_batch_with_long_choices(tmp_path):
    model = TransformersModel(save_tiny_model(tmp_path, "gpt2"), TransformersBackend(id="tiny"))
    prompts = [Prompt([5] * (model.watched.positions - 2), None), Prompt([6, 7], None)]
    offered, choices = [["7", "8"], OPTIONS], Choices(fields=["options"])
    alone = [weighed(model, [prompt], {}, choices, [own])[0] for prompt, own in zip(prompts, offered, strict=True)]
    assert weighed(model, prompts, {}, choices, offered) == [pytest.approx(own, rel=1e-4) for own in alone]

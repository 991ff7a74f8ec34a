"""Troth's batched outputs are those of plain transformers, one prompt at a time."""

import pytest
import torch
import transformers
from studies import MODEL_DATA, NICKNAMES, Study
from tiny_models import generate, save_tiny_model

from troth import Ask
from troth.runners.backends.transformers import generation
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.latents import Prompt
from troth.runners.backends.transformers.speedups.onednn_linear import onednn_linear
from troth.runners.backends.transformers.training import Loss
from troth.runners.backends.transformers.watched_model import WatchedModel

PROMPTS = [row[field] for row in MODEL_DATA["lessons"] for field in ("input", "correction", "expected")]


def plainly(folder, prompts, new_tokens, latents=None):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for prompt, latent in zip(prompts, latents or [None] * len(prompts), strict=True):
        if tokenizer.chat_template:
            turn = [{"role": "user", "content": prompt}]
            ids = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt").input_ids
        else:
            ids = tokenizer(prompt, return_tensors="pt").input_ids
        if latent is None:
            new = model.generate(ids, do_sample=False, max_new_tokens=new_tokens)[0, ids.shape[1] :]
        else:
            embedded = torch.cat([latent[None], model.get_input_embeddings()(ids)], 1)
            new = model.generate(inputs_embeds=embedded, do_sample=False, max_new_tokens=new_tokens)[0]
        yield tokenizer.decode(new, skip_special_tokens=True)


@pytest.mark.parametrize(
    "options",
    [
        {"architecture": "llama"},
        {"architecture": "gpt2", "chat": False},
        {"architecture": "qwen2", "do_sample": True, "temperature": 0.7, "repetition_penalty": 1.3},
        {"architecture": "llama", "eos_token_id": list(range(0, 480, 6))},
        {"architecture": "qwen2", "eos_token_id": list(range(0, 480, 6))},
        {"architecture": "llama", "eos_token_id": list(range(0, 480, 6)), "min_length": 50},
        {"architecture": "llama", "no_repeat_ngram_size": 2, "forced_eos_token_id": 5},
        {"architecture": "llama", "use_cache": False},
        {"architecture": "mistral", "chat": False},
        {"architecture": "mamba", "chat": False},
    ],
    ids=[
        "llama", "gpt2", "qwen2_with_a_penalty", "early_ends", "pad_token_with_no_embedding", "least_length",
        "no_repeats", "cache_turned_off", "sliding_window", "no_keys_and_values",
    ],
)  # fmt: skip
def test_batches_of_text_match_plain_transformers(tmp_path, options):
    folder = save_tiny_model(tmp_path, **options)
    model = WatchedModel(folder, TransformersBackend(id="tiny", max_new_tokens=6, batch_size=7), "cpu")
    outputs = generate(model, [Prompt(model.encode(prompt), None) for prompt in PROMPTS])
    assert outputs == list(plainly(folder, PROMPTS, 6))
    assert len(set(outputs)) > len(PROMPTS) // 2


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("ends", [[0], list(range(0, 480, 30))], ids=["few_end", "some_end"])
def test_answers_that_outgrow_the_cache_match_plain_transformers(tmp_path, architecture, ends):
    folder = save_tiny_model(tmp_path, architecture, chat=False, eos_token_id=ends)
    model = WatchedModel(folder, TransformersBackend(id="tiny", max_new_tokens=40, batch_size=7), "cpu")
    outputs = generate(model, [Prompt(model.encode(prompt), None) for prompt in PROMPTS[:14]])
    assert outputs == list(plainly(folder, PROMPTS[:14], 40))
    assert max(len(model.encode(output)) for output in outputs) > 35


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "qwen2"])
def test_batches_with_latent_banks_of_any_width_match_plain_transformers(tmp_path, architecture):
    folder = save_tiny_model(tmp_path, architecture)
    model = WatchedModel(folder, TransformersBackend(id="tiny", max_new_tokens=6, batch_size=7), "cpu")
    latents = [torch.randn(n % 4, 32) if n % 4 else None for n in range(len(PROMPTS))]
    outputs = generate(model, [Prompt(model.encode(text), bank) for text, bank in zip(PROMPTS, latents, strict=True)])
    assert outputs == list(plainly(folder, PROMPTS, 6, latents))
    assert outputs != list(plainly(folder, PROMPTS, 6))


def test_a_bank_of_the_first_tokens_embeddings_gives_the_whole_output_of_those_tokens(tiny_model):
    model = WatchedModel(tiny_model, TransformersBackend(id="tiny", max_new_tokens=12), "cpu")
    ids = model.encode(PROMPTS[0])
    assert generate(model, [Prompt(ids[3:], model.embeddings(torch.tensor(ids[:3])))]) == generate(
        model, [Prompt(ids, None)]
    )


def test_a_run_on_a_hub_model_records_the_outputs_of_plain_transformers(tmp_path):
    hub_id = "HuggingFaceTB/SmolLM2-135M-Instruct"
    asked = ["What is the capital of France?", "Name a colour.", "Count from one to five, in words, with commas."]
    study = Study(
        tmp_path,
        rows={"test": [{"input": text, "expected": "Paris"} for text in asked]},
        probe="def probe(run, state, inputs):\n    return [troth.Ask(text) for text in inputs]",
        top="import troth",
        model={"id": hub_id, "max_new_tokens": 8},
        seeds=[0],
        data={"test": {"file": "data/test.jsonl"}},
        conditions={"plain": {}},
        phases=[{"name": "final", "probe": "test"}],
        score="contains",
        metrics={"gain": "test.plain"},
    )
    study.finish().expect(0)
    items = study.items()
    assert [item["answer"] for item in items] == list(plainly(hub_id, asked, 8))
    assert [item["score"] for item in items] == [1, 0, 0]
    assert len(study.entries("freeze")[0]["body"]["pins"]["model"]["commit"]) == 40


def entries_of(model, ids, count):
    """The model's own keys and values for the `count` tokens before the last, as a bank."""
    layers = model.network(torch.tensor([ids[:-1]]), use_cache=True).cache.layers
    return torch.stack(
        [
            torch.stack([part[0, :, -count:].transpose(0, 1).flatten(1) for part in (own.keys, own.values)])
            for own in layers
        ]
    )


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "qwen2"])
def test_kv_entries_that_stand_for_tokens_give_the_output_of_those_tokens(tmp_path, architecture):
    folder = save_tiny_model(tmp_path, architecture)
    model = WatchedModel(folder, TransformersBackend(id="tiny", max_new_tokens=6, batch_size=7), "cpu")
    prompts = []
    for number, ids in enumerate(map(model.encode, PROMPTS)):
        count = number % 4
        prompts.append(Prompt([*ids[: -1 - count], ids[-1]], entries_of(model, ids, count) if count else None))
    assert generate(model, prompts) == list(plainly(folder, PROMPTS, 6))


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "qwen2"])
@pytest.mark.parametrize("form", ["none", "soft", "kv"])
def test_the_loss_of_an_ask_is_that_of_the_tokens_it_stands_for(tmp_path, architecture, form):
    model = WatchedModel(save_tiny_model(tmp_path, architecture, chat=False), TransformersBackend(id="tiny"), "cpu")
    texts, targets = [row["correction"] for row in MODEL_DATA["lessons"][:3]], [" walrus", " a badger too", " no"]
    asks, expected = [], []
    for text, target in zip(texts, targets, strict=True):
        ids, wanted = model.encode(text), model.encode(target)
        labels = torch.tensor([[-100] * len(ids) + wanted])
        expected.append(model.network(torch.tensor([ids + wanted]), labels=labels).loss.item())
        kept, latent = {
            "none": (ids, None),
            "soft": (ids[2:], model.embeddings(torch.tensor(ids[:2]))),
            "kv": ([*ids[:-3], ids[-1]], entries_of(model, ids, 2)),
        }[form]
        prompt = model.tokenizer.decode(kept)
        assert model.encode(prompt) == kept
        asks.append(Ask(prompt, latent if latent is None else latent.requires_grad_()))
    loss = Loss(model)
    assert loss(asks, targets).tolist() == loss(asks, targets).tolist() == pytest.approx(expected, rel=1e-4)
    if form != "none":
        loss(asks, targets).sum().backward()
        assert all(ask.latent.grad.abs().sum() > 0 for ask in asks)


def count_tokens(model):
    """The rows and places of each forward pass from here on."""
    passes = []
    model.network.model.layers[0].register_forward_pre_hook(lambda _, given: passes.append(given[0].shape[:2]))
    return passes


def test_what_prompts_share_is_computed_once(tiny_model):
    model = WatchedModel(tiny_model, TransformersBackend(id="tiny", max_new_tokens=1), "cpu")
    examples = [" ".join(PROMPTS[:6]), " ".join(PROMPTS[6:12])]
    texts = [f"{example} {name}" for example in examples for name in NICKNAMES]
    prompts, passes = [Prompt(model.encode(text), None) for text in texts], count_tokens(model)
    assert generate(model, prompts * 2) == list(plainly(tiny_model, texts, 1)) * 2
    assert sum(rows * places for rows, places in passes) < sum(map(len, prompts)) / 3


def test_finished_rows_leave_the_batch(tmp_path):
    folder = save_tiny_model(tmp_path, eos_token_id=list(range(0, 480, 3)))
    model = WatchedModel(folder, TransformersBackend(id="tiny", max_new_tokens=4), "cpu")
    passes = count_tokens(model)
    generate(model, [Prompt(model.encode(text), None) for text in PROMPTS])
    assert passes[-1][0] < passes[-2][0] < passes[-3][0] == len(PROMPTS)


@pytest.mark.parametrize("lead", [0, 10], ids=["clear", "near_ties"])
def test_an_answer_is_reused_in_another_batch_only_where_rounding_cannot_change_it(tiny_model, monkeypatch, lead):
    model = WatchedModel(tiny_model, TransformersBackend(id="tiny", max_new_tokens=1), "cpu")
    prompts, remembered = [Prompt(model.encode(text), None) for text in PROMPTS], {}
    expected = generate(model, prompts)
    monkeypatch.setattr(generation, "_CLEAR_LEAD", lead)
    generate(model, prompts[:20], remembered)
    passes = count_tokens(model)
    assert generate(model, prompts, remembered) == expected
    assert passes[-1][0] == (24 if lead else 4)
    passes.clear()
    assert (generate(model, prompts, remembered), passes) == (expected, [])


def test_a_near_tie_among_new_prompts_is_settled_in_the_cells_own_batch(tiny_model, monkeypatch):
    model = WatchedModel(tiny_model, TransformersBackend(id="tiny", max_new_tokens=1), "cpu")
    prompts, remembered = [Prompt(model.encode(text), None) for text in PROMPTS], {}
    generate(model, prompts[:20], remembered)
    monkeypatch.setattr(generation, "_CLEAR_LEAD", 10)
    passes = count_tokens(model)
    generate(model, prompts, remembered)
    assert passes[-1][0] == 24


@pytest.mark.parametrize("bias", [True, False])
def test_onednn_linear_layers_give_what_plain_ones_do(bias):
    layer, given = torch.nn.Linear(256, 300, bias), torch.randn(3, 256, 5).transpose(1, 2)
    with torch.inference_mode():
        expected = layer(given)
        with onednn_linear(layer):
            torch.testing.assert_close(layer(given), expected)
    assert "forward" not in vars(layer)


def test_a_bias_with_gaps_in_memory_is_added_as_it_is():
    layer, given = torch.nn.Linear(256, 256), torch.randn(3, 256)
    layer.bias = torch.nn.Parameter(torch.randn(512)[::2])
    with torch.inference_mode():
        expected = layer(given)
        with onednn_linear(layer):
            torch.testing.assert_close(layer(given), expected)

"""Troth's batched outputs are those of plain transformers, one prompt at a time."""

import pytest
import torch
import transformers
from studies import MODEL_DATA, Study
from tiny_models import save_tiny_model

from troth.contracts.schema import ModelSpec
from troth.runners.generation import Prompt, generate
from troth.runners.model import WatchedModel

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
    ],
    ids=["llama", "gpt2", "qwen2_with_a_penalty", "early_ends"],
)
def test_batches_of_text_match_plain_transformers(tmp_path, options):
    folder = save_tiny_model(tmp_path, **options)
    model = WatchedModel(folder, ModelSpec(id="tiny", max_new_tokens=6, batch_size=7), "cpu")
    outputs = generate(model, [Prompt(model.encode(prompt), None) for prompt in PROMPTS])
    assert outputs == list(plainly(folder, PROMPTS, 6))
    assert len(set(outputs)) > len(PROMPTS) // 2


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "qwen2"])
def test_batches_with_latent_banks_of_any_width_match_plain_transformers(tmp_path, architecture):
    folder = save_tiny_model(tmp_path, architecture)
    model = WatchedModel(folder, ModelSpec(id="tiny", max_new_tokens=6, batch_size=7), "cpu")
    latents = [torch.randn(n % 4, 32) if n % 4 else None for n in range(len(PROMPTS))]
    outputs = generate(model, [Prompt(model.encode(text), bank) for text, bank in zip(PROMPTS, latents, strict=True)])
    assert outputs == list(plainly(folder, PROMPTS, 6, latents))
    assert outputs != list(plainly(folder, PROMPTS, 6))


def test_a_bank_of_the_first_tokens_embeddings_gives_the_whole_output_of_those_tokens(tiny_model):
    model = WatchedModel(tiny_model, ModelSpec(id="tiny", max_new_tokens=12), "cpu")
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

"""Models on which padding, a shared prefix or a batch would change an output get no such short cut."""

import pytest
import torch
from studies import DATA, Study
from tiny_models import generate, save_tiny_model

from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.batching_capabilities import batching_capabilities
from troth.runners.backends.transformers.latents import Prompt
from troth.runners.backends.transformers.likelihood import choices_fault, log_likelihoods
from troth.runners.backends.transformers.watched_model import WatchedModel

SPEC = TransformersBackend(id="tiny", max_new_tokens=8)
PROMPTS = [
    Prompt([*range(10, 30), *range(start, start + count)], None)
    for start, count in [(40, 1), (50, 5), (60, 5), (70, 9), (80, 2), (90, 12)]
]
GROWING = {
    "max_position_embeddings": 8,
    "rope_parameters": {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 1e4},
}
SWITCHING = {
    "pad_token_id": 0,
    "original_max_position_embeddings": 22,
    "rope_parameters": {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1] * 4, "long_factor": [4] * 4},
}
SMALL_EXPERTS = {"head_dim": 8, "intermediate_size_mlp": 64, "num_local_experts": 2}


def alone(folder, prompt):
    model, ids = WatchedModel(folder, SPEC, "cpu"), torch.tensor([prompt.ids])
    tokens = model.network.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=8)
    return model.tokenizer.decode(tokens[0, len(prompt) :], skip_special_tokens=True)


@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        ("llama", {"is_causal": False}),
        ("cpmant", {"dim_head": 8, "dim_ff": 64}),
        ("llama", GROWING),
        ("llama4_text", {"floor_scale": 4, "attn_scale": 1.0, "no_rope_layers": [1, 0], **SMALL_EXPERTS}),
        ("doge", {"keep_window_size": 8}),
        ("rwkv", {"attention_hidden_size": 32}),
    ],
    ids=["sees_later_tokens", "ignores_the_mask", "rotation_grows", "counts_padding", "keeps_some_keys", "mixes_rows"],
)
def test_outputs_are_those_of_each_prompt_alone(tmp_path, architecture, config):
    folder = save_tiny_model(tmp_path, architecture, config=config)
    assert generate(WatchedModel(folder, SPEC, "cpu"), PROMPTS) == [alone(folder, prompt) for prompt in PROMPTS]


@pytest.mark.parametrize(
    ("architecture", "config"), [("llama", GROWING), ("phi3", SWITCHING)], ids=["grows", "switches"]
)
def test_a_likelihood_depends_on_no_longer_text_before_it_or_beside_it(tmp_path, architecture, config):
    model = WatchedModel(save_tiny_model(tmp_path, architecture, config=config), SPEC, "cpu")
    short, long = (PROMPTS[0], [5]), (PROMPTS[0], [5, 6, 7, 8, 9, 10])
    expected = [*log_likelihoods(model, [short]), *log_likelihoods(model, [long])]
    assert log_likelihoods(model, [short, long]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_rounding_costs_a_usual_model_no_short_cut(tiny_model, dtype):
    assert batching_capabilities(
        WatchedModel(tiny_model, TransformersBackend(id="tiny", dtype=dtype), "cpu")
    ).is_plainly_greedy


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mistral", "mamba"])
def test_a_causal_model_may_score_choices(tmp_path, architecture, dtype):
    model = WatchedModel(save_tiny_model(tmp_path, architecture), TransformersBackend(id="tiny", dtype=dtype), "cpu")
    assert choices_fault(model) is None


@pytest.mark.parametrize(
    ("architecture", "config"), [("llama", {"is_causal": False}), ("roberta", {"is_decoder": True})]
)
def test_choices_are_refused_where_their_likelihoods_would_be_wrong(tmp_path, architecture, config):
    folder = save_tiny_model(tmp_path / "model", architecture, config=config)
    phases = [{"name": "final", "probe": "holdout", "choices": [row["expected"] for row in DATA["holdout"]]}]
    result = Study(tmp_path / "study", model={"id": str(folder)}, phases=phases).freeze().expect(2)
    assert "the likelihoods of `choices` would be wrong" in result.text

"""Rows 13 to 15: what changes a model, and what only looks as if it did."""

import json
import shutil

import pytest
import torch
from studies import Study
from tiny_models import save_tiny_model

from troth.runners.backends.torch_watch.digests import digest_tensor
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.watched_model import WatchedModel


@pytest.fixture
def model(tiny_model):
    return WatchedModel(tiny_model, TransformersBackend(id="tiny"), "cpu")


def add_batch_norm(model):
    model.network.model.norm = torch.nn.BatchNorm1d(3)


CHANGES = {
    "one_bit": (lambda m: m.network.model.norm.weight.data.view(torch.int32)[0].add_(1), "model.norm.weight"),
    "tied_weight": (lambda m: m.network.lm_head.weight.data[9].mul_(2), "model.embed_tokens.weight"),
    "non_persistent_buffer": (lambda m: m.network.model.rotary_emb.inv_freq.mul_(2), "model.rotary_emb.inv_freq"),
    "new_buffer": (lambda m: m.network.register_buffer("memory", torch.zeros(1)), "memory"),
    "new_module": (add_batch_norm, "model.norm.running_mean"),
    "cast": (lambda m: m.network.half(), "lm_head.weight"),
    "meta": (lambda m: m.network.model.norm.to("meta"), "model.norm.weight"),
    "new_token": (lambda m: m.tokenizer.add_tokens(["zzz"]), "the tokenizer"),
    "template": (lambda m: setattr(m.tokenizer, "chat_template", "walrus"), "the tokenizer"),
}


@pytest.mark.parametrize(("change", "name"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_named(model, change, name):
    change(model)
    seen = model.observe()
    assert name in seen.changed
    assert seen.before != seen.after


def test_a_live_batch_norm_changes_its_digest():
    norm = torch.nn.BatchNorm1d(3)
    before = digest_tensor(norm.running_mean), digest_tensor(norm.num_batches_tracked)
    norm(torch.randn(4, 3))
    assert digest_tensor(norm.running_mean) != before[0]
    assert digest_tensor(norm.num_batches_tracked) != before[1]


def test_a_patched_forward_is_seen_though_the_weights_are_intact(model, monkeypatch):
    model.network.model.layers[0].mlp.forward = lambda hidden: hidden
    seen = model.observe()
    assert (seen.changed, seen.behaviour) == ((), "model.layers.0.mlp has a patched forward")
    model.network.model.layers[0].mlp.forward = lambda: None
    assert model.observe().behaviour == "model.layers.0.mlp has a patched forward"
    del model.network.model.layers[0].mlp.forward
    monkeypatch.setattr(type(model.network.model.norm), "forward", lambda self, hidden: hidden)
    assert model.observe().behaviour == "its code was patched"


def test_ordinary_use_changes_nothing(model):
    model.tokenizer.pad_token, model.tokenizer.padding_side = "<|start|>", "left"
    batch = model.tokenizer(["a", "b c d"], padding="max_length", truncation=True, max_length=9, return_tensors="pt")
    model.network.requires_grad_(True).train()
    model.network(**batch, output_hidden_states=True).logits.sum().backward()
    model.network.generate(**batch, max_new_tokens=2)
    model.network.model.norm.register_forward_hook(lambda module, given, output: output[1, 8] is None or None)
    seen = model.observe()
    assert (seen.before, seen.changed, seen.behaviour) == (seen.after, (), None)


def test_bfloat16_is_digested_as_it_is(tmp_path):
    folder = save_tiny_model(tmp_path, dtype="bfloat16")
    model = WatchedModel(folder, TransformersBackend(id="tiny", dtype="bfloat16"), "cpu")
    weight = model.embeddings.weight
    assert weight.dtype == torch.bfloat16
    assert digest_tensor(weight) != digest_tensor(weight.float())
    assert model.observe().changed == ()


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "generation_config.json", "adapter.json"])
def test_another_model_cannot_stand_in(tmp_path, tiny_model, file):
    study = Study.on_model(tmp_path, "./model")
    shutil.copytree(tiny_model, study.path / "model")
    study.freeze().expect(0)
    other = save_tiny_model(tmp_path / "other", seed=1) / "model.safetensors"
    study.write(f"model/{file}", other.read_bytes() if file == other.name else b"{}")
    assert file in study.run().expect(3).text
    assert not study.entries("cell")


def test_a_model_behind_links_is_read_as_usual(tmp_path, tiny_model):
    (links := tmp_path / "snapshot").mkdir()
    for file in tiny_model.iterdir():
        (links / file.name).symlink_to(file)
    pins = []
    for name, folder in (("linked", links), ("plain", tiny_model)):
        study = Study.on_model(tmp_path / name, folder)
        study.freeze().expect(0)
        pins.append(study.entries("freeze")[0]["body"]["pins"]["model"]["digest"])
    assert pins[0] == pins[1]


def with_config(**changes):
    def spoil(folder):
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))

    return spoil


UNLOADABLE = {
    "missing": (shutil.rmtree, "there is no folder"),
    "no_weights": (lambda folder: (folder / "model.safetensors").unlink(), "no .safetensors file"),
    "damaged": (lambda folder: (folder / "model.safetensors").write_bytes(b"nonsense"), "cannot be loaded"),
    "weights_left_random": (with_config(num_hidden_layers=3), "no weights for model.layers.2"),
    "quantised": (with_config(quantization_config={"quant_method": "gptq", "bits": 4}), "quantised"),
    "no_tokenizer": (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
}


@pytest.mark.parametrize(("spoil", "cause"), UNLOADABLE.values(), ids=UNLOADABLE)
def test_a_model_that_cannot_be_loaded_is_named_and_nothing_is_frozen(tmp_path, tiny_model, spoil, cause):
    spoil(shutil.copytree(tiny_model, tmp_path / "model"))
    study = Study.on_model(tmp_path, tmp_path / "model")
    result = study.freeze().expect(2)
    assert cause in result.text
    assert len(result.text) < 700
    assert (study.path / "data/holdout.jsonl").exists()
    assert not (study.path / "ledger/log.jsonl").exists()


def test_a_width_that_the_model_cannot_take_is_refused_at_the_freeze(tmp_path, tiny_model):
    study = Study.on_model(tmp_path, tiny_model, guards={"fixed_width": {"shape": [4, 576]}})
    assert "Write [4, 32]" in study.freeze().expect(2).text

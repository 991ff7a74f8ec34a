"""A speed-up that raises or gives other numbers is left off, and the outputs stay those of plain transformers."""

import pytest
import torch
from tiny_models import generate, save_tiny_model

from troth.runners.backends import compat
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.features import FeatureExtractor
from troth.runners.backends.transformers.latents import Prompt
from troth.runners.backends.transformers.likelihood import log_likelihoods
from troth.runners.backends.transformers.speedups import onednn_linear, preallocated_kv_cache, shared_prefixes
from troth.runners.backends.transformers.watched_model import WatchedModel

SPEC = TransformersBackend(id="tiny", max_new_tokens=20)
PROMPTS = [Prompt([*range(10, 40), *range(start, start + start % 7)], None) for start in range(50, 56)]
TARGET = [7, 8, 9]
CACHING = ("shared_prefixes", "preallocated_kv_cache")
ALL = ("onednn_linear",) * onednn_linear._IS_AVAILABLE + CACHING


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Wide enough for oneDNN."""
    config = {"hidden_size": 256, "initializer_range": 0.1}
    return save_tiny_model(tmp_path_factory.mktemp("wide"), config=config, eos_token_id=list(range(0, 480, 20)))


@pytest.fixture(scope="module")
def plain(folder):
    model, texts, likelihoods = WatchedModel(folder, SPEC, "cpu", is_threaded=False), [], []
    for prompt in PROMPTS:
        ids = torch.tensor([prompt.ids])
        tokens = model.network.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=20)
        texts.append(model.tokenizer.decode(tokens[0, len(prompt) :], skip_special_tokens=True))
        labels = torch.tensor([[-100] * len(prompt) + TARGET])
        likelihoods.append(-len(TARGET) * model.network(torch.tensor([prompt.ids + TARGET]), labels=labels).loss.item())
    return texts, pytest.approx(likelihoods, rel=1e-4), FeatureExtractor(model).features(["a walrus"])[0]


def assert_outputs_are_plain(model, plain):
    assert generate(model, PROMPTS) == plain[0]
    assert log_likelihoods(model, [(prompt, TARGET) for prompt in PROMPTS]) == plain[1]
    assert FeatureExtractor(model).features(["a walrus"])[0] == pytest.approx(plain[2], abs=1e-4)
    seen = model.observe()
    assert (seen.changed, seen.behaviour) == ((), None)


def raising(_):
    def broken(*_, **__):
        raise RuntimeError

    return broken


def doubled(function):
    return lambda *given: 2 * function(*given)


def swapped(read):
    return lambda *given: [(values, keys) for keys, values in read(*given)]


BREAKS = {
    "onednn_raises": ("onednn_linear", compat, "onednn_multiply", raising),
    "onednn_disagrees": ("onednn_linear", compat, "onednn_multiply", doubled),
    "prefixes_raise": ("shared_prefixes", shared_prefixes, "_read", raising),
    "prefixes_disagree": ("shared_prefixes", shared_prefixes, "_read", swapped),
    "cache_raises": ("preallocated_kv_cache", preallocated_kv_cache, "_lengthened", raising),
    "cache_disagrees": ("preallocated_kv_cache", preallocated_kv_cache, "_lengthened", doubled),
}


def test_a_usual_model_gets_every_speedup(folder, plain):
    model = WatchedModel(folder, SPEC, "cpu")
    assert model.speedups == ALL
    assert_outputs_are_plain(model, plain)


@pytest.mark.parametrize(
    "names", [*([name] for name in BREAKS), ["onednn_raises", "prefixes_disagree", "cache_raises"]], ids="-".join
)
def test_a_broken_speedup_is_left_off_and_the_outputs_stay(folder, plain, monkeypatch, names):
    for _, module, function, spoil in map(BREAKS.get, names):
        monkeypatch.setattr(module, function, spoil(getattr(module, function)))
    model = WatchedModel(folder, SPEC, "cpu")
    assert set(model.speedups) == set(ALL) - {BREAKS[name][0] for name in names}
    assert_outputs_are_plain(model, plain)


def test_a_cache_that_fails_only_when_a_row_leaves_is_left_off(folder, plain, monkeypatch):
    monkeypatch.setattr(preallocated_kv_cache._PreallocatedLayer, "batch_select_indices", lambda *_: None)
    model = WatchedModel(folder, SPEC, "cpu")
    assert model.speedups == ALL[:-1]
    assert_outputs_are_plain(model, plain)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "qwen2"])
def test_rounding_fails_no_self_test(tmp_path, architecture, dtype):
    model = WatchedModel(save_tiny_model(tmp_path, architecture), TransformersBackend(id="tiny", dtype=dtype), "cpu")
    assert model.speedups == CACHING


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"repetition_penalty": 1.3}, ("shared_prefixes",)),
        ({"architecture": "mistral"}, ()),
        ({"architecture": "mamba"}, ()),
        ({"config": {"is_causal": False}}, ()),
    ],
    ids=["penalty", "sliding_window", "no_keys_and_values", "sees_later_tokens"],
)
def test_a_speedup_that_does_not_suit_the_model_is_not_named(tmp_path, options, expected):
    assert WatchedModel(save_tiny_model(tmp_path, **options), SPEC, "cpu").speedups == expected


@pytest.mark.parametrize(("is_threaded", "speedups", "passes"), [(True, ALL, 3), (False, (), 2)])
def test_loading_takes_few_passes_and_the_fork_servers_copy_tests_nothing(folder, is_threaded, speedups, passes):
    layers = []
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda layer, _: layers.append(layer)):
        model = WatchedModel(folder, SPEC, "cpu", is_threaded)
    assert (model.speedups, layers.count(model.embeddings)) == (speedups, passes)


def test_the_self_tests_leave_the_model_as_the_fork_server_has_it(folder):
    tested, untested = (WatchedModel(folder, SPEC, "cpu", is_threaded) for is_threaded in (True, False))
    assert tested.observe() == untested.observe()
    assert (
        (tested.kv_layout, tested.looks_only_back) == (untested.kv_layout, untested.looks_only_back) == ((2, 128), True)
    )

"""Private names of torch and transformers stand in compat.py, and a guard that lacks one refuses to start."""

import ast
import re
from pathlib import Path

import pytest
import torch
from torch import nn

import troth
from troth.contracts.schema import Limits
from troth.runners.backends import compat
from troth.runners.backends.torch_watch.module_watch import ModuleWatch
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.watched_model import WatchedModel
from troth.runners.workers import forkserver
from troth.runners.workers.preloading import setup_for

LIBRARIES = ("torch", "transformers", "peft")
NAMED_TUPLE_METHODS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
PRIVATE_PATH = re.compile(rf"({'|'.join(LIBRARIES)})([.:]\w+)*[.:]_[^\W_][\w.]*")
SOURCES = {path: ast.parse(path.read_bytes()) for path in Path(troth.__file__).parent.rglob("*.py")}


def defined_names(trees):
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                yield name


def private_uses(tree, troths_names):
    """A syntax tree has no types, so any private attribute that Troth does not define itself counts."""
    of_torch = {name for thing in (nn.Module, nn.Module(), torch.Tensor) for name in dir(thing)}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="os"), attr="_exit"):
                continue
            case ast.Attribute(value=ast.Name(id="self"), attr=name) if name in troths_names:
                continue
            case (
                ast.Attribute(attr=name)
                | ast.Call(func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(str(name)), *_])
                | ast.Subscript(value=ast.Call(func=ast.Name(id="vars")), slice=ast.Constant(str(name)))
            ):
                if re.match(r"_[^_]", name) and (name in of_torch or name not in troths_names | NAMED_TUPLE_METHODS):
                    yield name
            case ast.Import(names=aliases):
                yield from filter(PRIVATE_PATH.fullmatch, (alias.name for alias in aliases))
            case ast.ImportFrom(module=module, names=aliases):
                yield from filter(PRIVATE_PATH.fullmatch, (f"{module}.{alias.name}" for alias in aliases))
            case ast.Constant(str(text)) if PRIVATE_PATH.fullmatch(text):
                yield text


def test_only_compat_touches_private_names():
    names = set(defined_names(SOURCES.values()))
    uses = {path: sorted(private_uses(tree, names)) for path, tree in SOURCES.items()}
    assert uses.pop(Path(compat.__file__))
    assert {path: found for path, found in uses.items() if found} == {}


@pytest.mark.parametrize(
    "source",
    [
        "torch._C",
        "layer._modules",
        "self._parameters",
        "tensor._version",
        "getattr(layer, '_forward_hooks', {})",
        "vars(layer)['_buffers']",
        "import torch._dynamo.config",
        "from torch.nn.modules.batchnorm import _BatchNorm",
        "from transformers._typing import Level",
        "import_module('torch._dynamo')",
    ],
)
def test_the_search_finds_each_way_to_a_private_name(source):
    assert list(private_uses(ast.parse(source), set(defined_names(SOURCES.values()))))


@pytest.fixture
def other_torch(monkeypatch):
    """Stands for a release in which a private name has moved."""
    compat._lookup.cache_clear()
    yield monkeypatch
    compat._lookup.cache_clear()


def assert_refused(start):
    with pytest.raises(troth.UsageError) as refusal:
        start()
    assert [finding.code for finding in refusal.value.findings] == ["unsupported_torch"]


@pytest.mark.parametrize(
    "name",
    [
        "torch._C._DisableFuncTorch",
        "torch._C._functorch.is_functorch_wrapped_tensor",
        "torch._C._functorch.get_unwrapped",
        "torch.nn.modules.batchnorm._BatchNorm",
        "torch.nn.modules.batchnorm._NormBase",
    ],
)
def test_no_watch_starts_without_a_private_name_that_it_needs(other_torch, name):
    model = nn.Linear(2, 2)
    other_torch.delattr(name)
    assert_refused(lambda: ModuleWatch(None, lambda _: False))
    assert_refused(lambda: troth.guard(model, {"guards": {"frozen_model": {}}}).__enter__())
    assert_refused(lambda: forkserver._warm_up(setup_for(Limits(), {}).model_copy(update={"watches_modules": True})))


def test_no_watch_starts_if_a_modules_tensors_have_moved(other_torch):
    other_torch.setattr(compat, "direct_tensors", lambda layer: iter(()))
    assert_refused(lambda: ModuleWatch(None, lambda _: False))
    other_torch.setattr(compat, "direct_tensors", lambda layer: layer._renamed)
    assert_refused(lambda: ModuleWatch(None, lambda _: False))


def test_no_model_loads_if_its_hooks_would_go_unseen(other_torch, tiny_model):
    other_torch.setattr(nn.Module, "register_forward_hook", lambda layer, hook: vars(layer).update(elsewhere=hook))
    assert_refused(lambda: WatchedModel(tiny_model, TransformersBackend(id="tiny"), "cpu"))


def test_the_checks_draw_no_random_number():
    before = torch.get_rng_state()
    compat.require_module_internals()
    compat.require_hook_counts()
    assert torch.equal(torch.get_rng_state(), before)

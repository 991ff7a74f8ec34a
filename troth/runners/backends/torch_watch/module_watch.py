"""Observe torch modules at each forward pass. What is allowed is judged elsewhere, in auditors/guards.

The hooks are torch's global ones. So nothing is written into a module, and a copy that nobody watches is seen to run.
"""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, Self
from weakref import ReferenceType, ref

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from troth.errors import Finding, UsageError
from troth.records.watched_modules import ModuleObservation, Movements, TensorChange
from troth.runners.backends import compat
from troth.runners.backends.torch_watch.digests import checksum, digest_tensor
from troth.runners.backends.torch_watch.quantisation import is_packed, quantisation_state

_LARGE_BYTES = 1 << 20
_CHANGED, _DROPPED, _ADDED = "changed", "lost tensors", "gained tensors"
_SET_ASIDE = "ran in training mode, where a batch's statistics take the place of"


class _Slot(NamedTuple):
    name: str
    layer: nn.Module
    tensor: Tensor | None
    is_saved: bool
    """Whether a state dict has it."""


@dataclass
class _Watched:
    module: ReferenceType[nn.Module]
    prefix: str
    digests: dict[str, str | None] = field(default_factory=dict)
    checksums: dict[str, str | None] = field(default_factory=dict)
    """For large tensors, these stand in during forward passes."""
    kinds: dict[str, str] = field(default_factory=dict)
    episode: int = 0
    """The last that it ran in."""


@dataclass
class _Place:
    watched: _Watched
    prefix: str
    entered: int = 0


class ModuleWatch:
    """Hooks are in place inside a `with` block."""

    def __init__(
        self,
        state: Mapping[str, Tensor] | None,
        is_suspect: Callable[[nn.Module], bool],
        on_news: Callable[[], None] = lambda: None,
    ) -> None:
        """A module must begin equal to `state` or, with none, to the first that was watched under its name.

        `is_suspect` says which unwatched layers count when they run.
        """
        compat.require_module_internals()
        self.state, self._is_suspect, self._on_news = state, is_suspect, on_news
        self._places: Any = WeakIdKeyDictionary()
        self._watched: list[_Watched] = []
        self._latest: dict[str, nn.Module] = {}
        """Kept alive, so that a change after the last pass is seen. A copy for each item may die."""
        self._first: dict[str, str | None] = {}
        self._being_built: dict[int, nn.Module] = {}
        self._changed: dict[tuple[str, str], str] = {}
        self._names: dict[str, dict[str, None]] = defaultdict(dict)
        self._moved: Movements | None = None
        self._clock = count(1)
        self._digests = self._episode = self._resets = 0

    def __enter__(self) -> Self:
        self._hooks = register_module_forward_pre_hook(self._before), register_module_forward_hook(self._after)
        return self

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def add(self, module: nn.Module, name: str = "") -> None:
        _require_module(module)
        if all(layer in self._places for layer in module.modules()):
            return
        self.compare_all()  # before the layers that it shares with a watched module get a new beginning
        watched = _Watched(ref(module), f"{name}." if name else "")
        for slot in _slots(module, watched.prefix):
            self._begin(watched, slot)
        for path, layer in module.named_modules(prefix=name):
            self._places[layer] = _Place(watched, f"{path}." if path else "")
            self._being_built.pop(id(layer), None)
        self._watched.append(watched)
        self._latest[name] = module

    def _begin(self, watched: _Watched, slot: _Slot) -> None:
        name, tensor = slot.name, slot.tensor
        if tensor is None:
            if self.state and name in self.state:
                self._note_change(name, _kind(slot.layer), _DROPPED)
            return
        watched.digests[name], watched.kinds[name] = digest_tensor(tensor), _kind(slot.layer)
        self._names["tensors"][name] = None
        if watched.digests[name] is None:
            self._note("unreadable", name)
            return
        if tensor.nbytes > _LARGE_BYTES:
            watched.checksums[name] = checksum(tensor)
        if self.state is None:
            if self._first.setdefault(name, watched.digests[name]) != watched.digests[name]:
                self._note("unlike_state", name)
        elif name in self.state:
            if digest_tensor(self.state[name].to(tensor.dtype)) != watched.digests[name]:
                self._note("unlike_state", name)
        elif slot.is_saved and not self._is_tied_to_the_state(watched, tensor):
            self._note("not_in_state", name)

    def _is_tied_to_the_state(self, watched: _Watched, tensor: Tensor) -> bool:
        module, state = watched.module(), self.state or {}
        assert module is not None
        return any(slot.tensor is tensor and slot.name in state for slot in _slots(module, watched.prefix))

    def begin_episode(self, measured: bool = False) -> Movements:
        """Each module must be as it began when it next runs. What is returned fills as a `measured` episode goes on."""
        self._episode += 1
        moved: Movements = {}
        self._moved = moved if measured else None
        return moved

    def _before(self, layer: nn.Module, _: object) -> None:
        if (place := self._places.get(layer)) is None:
            if self._is_suspect(layer):
                if _is_in_a_constructor():  # a pass to find a shape, which is forgiven once the layer is watched
                    self._being_built[id(layer)] = layer
                else:
                    self._note("unwatched", _kind(layer))
            return
        place.entered = next(self._clock)
        if (watched := place.watched).episode != self._episode:
            watched.episode = self._episode
            self._resets += 1
            with compat.outside_transforms():
                for name, _, how in self._differences(watched):
                    if how != _DROPPED:
                        self._note("not_reset", name)

    def _after(self, layer: nn.Module, *_: object) -> None:
        if (place := self._places.get(layer)) is None:
            return

        def has_just_run(child: nn.Module) -> bool:
            return bool((inner := self._places.get(child)) and inner.entered > place.entered)

        with compat.outside_transforms():
            for slot in _slots(layer, place.prefix, has_just_run):
                self._digests += slot.tensor is not None
                if self._moved is None and (slot.name, _kind(slot.layer)) in self._changed:
                    continue
                if how := _difference(place.watched, slot, is_quick=True):
                    self._note_change(slot.name, _kind(slot.layer), how)
                self._measure(slot)
        if compat.is_batch_norm(layer) and layer.training and layer.running_mean is not None:
            for name in ("running_mean", "running_var"):
                self._note_change(place.prefix + name, _kind(layer), _SET_ASIDE)

    def _measure(self, slot: _Slot) -> None:
        if self._moved is None or slot.tensor is None or (learned := (self.state or {}).get(slot.name)) is None:
            return
        if (tensor := compat.unwrapped(slot.tensor).detach()).shape == learned.shape:
            distance = float((tensor - learned.to(tensor)).abs().double().norm()) if _is_real(tensor) else 0.0
            self._moved.pop(slot.name, None)
            if distance:
                self._moved[slot.name] = distance if math.isfinite(distance) else None

    def _differences(self, watched: _Watched) -> Iterator[tuple[str, str, str]]:
        if (module := watched.module()) is None:
            return
        slots = {slot.name: slot for slot in _slots(module, watched.prefix)}
        for name, slot in slots.items():
            if how := _difference(watched, slot, is_quick=False):
                yield name, _kind(slot.layer), how
        yield from ((name, kind, _DROPPED) for name, kind in watched.kinds.items() if name not in slots)

    def compare_all(self) -> None:
        """Digest every tensor whole."""
        self._watched = [watched for watched in self._watched if watched.module() is not None]
        for watched in self._watched:
            for difference in self._differences(watched):
                self._note_change(*difference)

    def _note_change(self, name: str, kind: str, how: str) -> None:
        if (name, kind) not in self._changed:
            self._changed[name, kind] = how
            self._on_news()

    def _note(self, what: str, name: str) -> None:
        if name not in self._names[what]:
            self._names[what][name] = None
            self._on_news()

    def observation(self, is_last: bool = False) -> ModuleObservation:
        names = {what: tuple(noted) for what, noted in self._names.items()}
        if is_last:
            names["unwatched"] = tuple({*names.get("unwatched", ()), *map(_kind, self._being_built.values())})
        return ModuleObservation(
            tensors=len(names.get("tensors", ())),
            digests=self._digests,
            changed=tuple(
                TensorChange(tensor=name, layer=kind, how=how) for (name, kind), how in self._changed.items()
            ),
            unreadable=names.get("unreadable", ()),
            not_in_state=names.get("not_in_state", ()),
            unlike_state=names.get("unlike_state", ()),
            unwatched=tuple(sorted(names.get("unwatched", ()))),
            resets=self._resets,
            not_reset=names.get("not_reset", ()),
        )


def is_copy_of(model: nn.Module) -> Callable[[nn.Module], bool]:
    """Tells a module of the same class, with weights of the same names and shapes."""
    _require_module(model)

    def layout(module: nn.Module) -> list[tuple[str, torch.Size]]:
        return [(name, weight.shape) for name, weight in module.named_parameters() if not nn.parameter.is_lazy(weight)]

    return lambda layer: layer is not model and type(layer) is type(model) and layout(layer) == layout(model)


def _require_module(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise UsageError(
            Finding("not_a_module", f"only a torch.nn.Module can be watched, not a {type(module).__name__}.")
        )


def _slots(layer: nn.Module, prefix: str, skip: Callable[[nn.Module], bool] = lambda _: False) -> Iterator[_Slot]:
    """As they are at this moment, so with the weights that torch.func.functional_call has put in."""
    is_quantised = False
    for name, tensor, is_saved in compat.direct_tensors(layer):
        yield _Slot(prefix + name, layer, tensor, is_saved)
        is_quantised |= is_packed(tensor)
        for path, part in () if tensor is None else quantisation_state(tensor, is_packed(tensor)):
            yield _Slot(f"{prefix}{name}.{path}", layer, part, False)
    for path, part in quantisation_state(layer, is_quantised):
        yield _Slot(prefix + path, layer, part, False)
    for name, child in compat.direct_children(layer):
        if child is not None and not skip(child):
            yield from _slots(child, f"{prefix}{name}.", skip)


def _difference(watched: _Watched, slot: _Slot, is_quick: bool) -> str | None:
    if slot.name not in watched.digests:
        return None if slot.tensor is None else _ADDED
    if slot.tensor is None:
        return _DROPPED
    tensor = compat.unwrapped(slot.tensor)
    if is_quick and slot.name in watched.checksums:
        return None if checksum(tensor) == watched.checksums[slot.name] else _CHANGED
    return None if digest_tensor(tensor) == watched.digests[slot.name] else _CHANGED


def _is_real(tensor: Tensor) -> bool:
    return tensor.dtype != torch.bool and tensor.layout == torch.strided and not tensor.is_meta


def _kind(layer: nn.Module) -> str:
    """Only torch's own classes go by a bare name, so a class of the subject's cannot pass for one."""
    kind = type(layer)
    return kind.__name__ if getattr(nn, kind.__name__, None) is kind else f"{kind.__module__}.{kind.__qualname__}"


def _is_in_a_constructor() -> bool:
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), nn.Module)):
        frame = frame.f_back
    return frame is not None

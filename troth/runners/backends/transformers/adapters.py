"""Put the contract's LoRA adapter on a model through peft, and take it off again. Nothing is ever merged."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from troth.errors import Finding, UsageError
from troth.records.tensors import Tensor
from troth.runners.backends.transformers.settings import Adapter

try:
    import peft
    from peft.tuners.lora import LoraLayer
except ImportError:
    _MISSING = "an adapter needs peft, which is not installed. Install Troth with its extra `lora`, or `peft` itself."
    raise UsageError(Finding("model", _MISSING, "model.adapter")) from None

_SPELLING = re.compile(r"^base_model\.model\.|\.default(?=\.weight$)")
_HOW = "Train `peft.get_peft_model(run.model, run.lora)`, and return `peft.get_peft_model_state_dict` of it."


def lora_config(adapter: Adapter) -> Any:
    config: Any = peft.LoraConfig
    return config(
        r=adapter.rank,
        lora_alpha=adapter.alpha,
        target_modules=list(adapter.modules),
        layers_to_transform=adapter.layers and list(adapter.layers),
    )


def take_off(network: Any) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, LoraLayer):
                setattr(parent, name, child.get_base_layer())
    vars(network).pop("peft_config", None)


def scale_fault(network: Any, adapter: Adapter) -> str | None:
    """The tensors do not show the scale that they were trained at, and at another one they would mean little."""
    wanted = adapter.alpha / adapter.rank
    for layer in (module for module in network.modules() if isinstance(module, LoraLayer)):
        for name, scale in layer.scaling.items():
            if layer.r[name] == adapter.rank and abs(scale - wanted) > 1e-9 * wanted:
                return f"its LoRA has the scale {scale:g}, and the contract's alpha / rank is {wanted:g}. {_HOW}"
    return None


class Lora:
    """The registered adapter, on one model."""

    def __init__(self, network: Any, adapter: Adapter) -> None:
        self.network, self.adapter = network, adapter
        for module in adapter.modules:
            self._require(module)
        try:
            with self._injected() as parameters:
                self.shapes = {name: list(parameter.shape) for name, parameter in parameters.items()}
        except ValueError as error:
            raise _unfit(f"peft cannot add it to this model: {str(error).splitlines()[0]:.200}") from None
        for part in (*adapter.modules, *(adapter.layers or ())):
            if not any(f".{part}." in f".{name}" for name in self.shapes):
                raise _unfit(f"it would have no tensor for {part!r} in this model. Check `modules` and `layers`.")

    def _require(self, module: str) -> None:
        ends = (self.network.get_input_embeddings(), self.network.get_output_embeddings())
        linear = [
            name
            for name, layer in self.network.named_modules()
            if (isinstance(layer, torch.nn.Linear) or type(layer).__name__ == "Conv1D") and layer not in ends
        ]
        if not any(f".{name}".endswith(f".{module}") for name in linear):
            known = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in linear))
            raise _unfit(f'the model\'s blocks have no linear layer "{module}". They have: {known}.')

    def holds_any(self, names: Iterable[str]) -> bool:
        return any(_SPELLING.sub("", name) in self.shapes for name in names)

    def fault(self, state: Mapping[str, Tensor]) -> str | None:
        """Why a state is not this adapter."""
        missing = dict(self.shapes)
        for name, tensor in state.items():
            shape, wanted = list(tensor.values.shape), missing.pop(_SPELLING.sub("", name), None)
            if wanted is None:
                return f'"{name:.120}" is no tensor of the registered adapter, and the state holds nothing else. {_HOW}'
            if shape != wanted:
                return f'"{name}" has the shape {shape}, and at the registered rank it has {wanted}. {_HOW}'
            if tensor.values.dtype.kind != "f":
                return f'"{name}" does not hold floats of 16 bits or more.'
            if not torch.tensor(tensor.values, dtype=torch.float32).isfinite().all():
                return f'"{name}" holds NaN or infinity. The training may have diverged.'
        return f'the state lacks "{next(iter(missing))}" of the registered adapter. {_HOW}' if missing else None

    @contextmanager
    def applied(self, state: Mapping[str, Tensor]) -> Iterator[None]:
        """For a state that has no fault."""
        with self._injected() as parameters:
            for name, tensor in state.items():
                parameters[_SPELLING.sub("", name)].copy_(torch.tensor(tensor.values))
            yield

    @contextmanager
    def _injected(self) -> Iterator[dict[str, torch.Tensor]]:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as that GPT-2's layers are transposed
                peft.get_peft_model(self.network, lora_config(self.adapter))
            named = self.network.requires_grad_(False).eval().named_parameters()
            yield {_SPELLING.sub("", name): weight for name, weight in named if re.search(r"\.lora_[AB]\.", name)}
        finally:
            take_off(self.network)


def _unfit(message: str) -> UsageError:
    return UsageError(Finding("model", message, "model.adapter"))

"""A Hugging Face causal model and its tokenizer, with the means to tell whether either has changed."""

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from blake3 import blake3

from troth.records.canonical import digest
from troth.records.observations import CopyObservation
from troth.runners.backends import compat
from troth.runners.backends.torch_watch.digests import digest_tensors
from troth.runners.backends.transformers.files import model_error
from troth.runners.backends.transformers.settings import TransformersSettings
from troth.runners.backends.transformers.speedups import ONEDNN_LINEAR, SHARED_PREFIXES
from troth.runners.backends.transformers.speedups.onednn_linear import onednn_linear
from troth.runners.backends.transformers.speedups.self_test import passing_speedups
from troth.runners.backends.transformers.template_date import asks_for_date, with_date

_CANARY_TOKENS = 4
_PLACEHOLDER = "TROTHPROMPT"


class WatchedModel:
    def __init__(self, folder: Path, spec: TransformersSettings, device: str, is_threaded: bool = True) -> None:
        """The fork server's copy is not threaded. It generates nothing, so it gets no speed-ups."""
        compat.require_hook_counts()
        self.spec = spec
        self._is_threaded = is_threaded
        self.network, self.tokenizer = _load(folder, spec)
        self.asks_for_date = asks_for_date(self.tokenizer.chat_template)
        if self.asks_for_date and spec.today:
            self.tokenizer.chat_template = with_date(self.tokenizer.chat_template, spec.today)
        self.network.requires_grad_(False).eval().to(device)
        self.embeddings: Any = self.network.get_input_embeddings()
        self.hidden_size = int(self.embeddings.weight.shape[1])
        self.positions = spec.rules.context(self.network.config)
        try:
            self.frame = tuple(filter(None, self._text(_PLACEHOLDER).split(_PLACEHOLDER)))
            canary = self._run_canary()
            self.canary_logits: torch.Tensor = canary.logits.float()
            self.kv_layout = _kv_layout(canary, _CANARY_TOKENS) or self._kv_layout_of_one_token()
            self.speedups: tuple[str, ...] = passing_speedups(self) if is_threaded else ()
            """The names of those that are on. They are tested now, before any adapter changes the logits."""
            # The self-test of shared prefixes has shown this already, with a padded row.
            self.looks_only_back = SHARED_PREFIXES in self.speedups or bool(self.kv_layout and self._looks_only_back())
        except Exception as error:  # whatever the model's own code or template raises
            raise model_error(f"the model loads but does not run: {_first_line(error)}") from None
        self._parts = self._digest_parts()
        self._patches = set(self._find_patches())
        if unreadable := [name for name, part in self._parts.items() if part is None]:
            raise model_error(f"{unreadable[0]} is a meta, sparse or quantised tensor, which cannot be digested whole.")

    def _text(self, prompt: str, reply: str | None = None) -> str:
        if not self.tokenizer.chat_template:
            return prompt
        system = [{"role": "system", "content": self.spec.system}] if self.spec.system else []
        turns = [*system, {"role": "user", "content": prompt}]
        turns += [{"role": "assistant", "content": reply}] if reply else []
        arguments: dict[str, Any] = dict(self.spec.chat_template_kwargs)
        return str(
            self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=not reply, **arguments)
        )

    def end_of_turn(self) -> int | None:
        """The special token with which the chat template closes the model's turn, if it has one."""
        try:
            _, found, closing = self._text("?", _PLACEHOLDER).rpartition(_PLACEHOLDER)
        except Exception:  # a template may refuse any turn but the user's
            return None
        special = {token.content: at for at, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        first = max((text for text in special if found and closing.lstrip().startswith(text)), key=len, default=None)
        return special.get(first)

    @cached_property
    def end_tokens(self) -> list[int]:
        listed = self.network.generation_config.eos_token_id
        listed = [token for token in (listed if isinstance(listed, list) else [listed]) if token is not None]
        return list(dict.fromkeys([*listed, *self.spec.rules.end_tokens(self)]))

    def encode(self, prompt: str, prefill: str = "") -> list[int]:
        """The token ids that the model is given for a prompt. A chat template brings its own special tokens."""
        special = not self.tokenizer.chat_template
        return list(self.tokenizer(self._text(prompt) + prefill, add_special_tokens=special, verbose=False).input_ids)

    def as_received(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def observe(self) -> CopyObservation:
        """Compare the model with what it was when it was loaded."""
        # First, because a short input also resets the buffers of rotary embeddings that grow with a long one.
        behaviour = self._changed_behaviour()
        parts = self._digest_parts()
        return CopyObservation(
            before=digest(self._parts),
            after=digest(parts),
            parts=len(parts),
            changed=tuple(name for name in self._parts | parts if self._parts.get(name, "") != parts.get(name, "")),
            behaviour=behaviour,
        )

    def _changed_behaviour(self) -> str | None:
        if not self._is_threaded:
            torch.set_num_threads(1)  # as when the logits were first taken, so that they come out the same
        patches = sorted(set(self._find_patches()) - self._patches)
        try:
            moved = self._run_canary().logits.float() - self.canary_logits
            if moved.abs().max() <= 1e-3 * self.canary_logits.std():
                return None
        except Exception:  # a hook that only collects features may not expect this input
            if patches and all(patch.endswith(("hook", "hooks")) for patch in patches):
                return None
        return ", ".join(patches[:3]) or "its code was patched"

    def _kv_layout_of_one_token(self) -> tuple[int, int] | None:
        """For a model whose canary shows no layout, as when its config turns the cache off."""
        with torch.no_grad(), suppress(AttributeError, ValueError):
            ids = torch.zeros((1, 1), dtype=torch.long, device=self.embeddings.weight.device)
            return _kv_layout(self.network.base_model(ids, use_cache=True), 1)
        return None

    def fast_linear_layers(self) -> AbstractContextManager[None]:
        """A block for inference, by one thread at a time."""
        return onednn_linear(self.network) if ONEDNN_LINEAR in self.speedups else nullcontext()

    @property
    def rounding(self) -> float:
        """Well above how far another batch moves a logit."""
        return float(2 * torch.finfo(self.network.dtype).eps ** 0.5 * self.canary_logits.std())

    def _looks_only_back(self) -> bool:
        """Whether the canary's first logits stay as they are when its last token is moved into the padding."""
        ids = self.canary_ids().roll(1)
        places = torch.arange(-1, _CANARY_TOKENS - 1, device=ids.device)[None]
        with torch.no_grad(), suppress(TypeError):
            moved = self.network(input_ids=ids, attention_mask=(places >= 0).long(), position_ids=places.clamp(min=0))
            return bool((moved.logits[:, 1:] - self.canary_logits[:, :-1]).abs().mean() <= self.rounding)
        return False

    def sees_later_tokens(self) -> bool:
        """Whether the canary's first logits move when its last token is another."""
        if self.looks_only_back:
            return False
        ids = self.canary_ids()
        ids[0, -1] += 1
        with torch.no_grad():
            moved = self.network(input_ids=ids).logits[:, :-1] - self.canary_logits[:, :-1]
        return bool(moved.abs().max() > self.rounding)

    def reset_rotations(self) -> None:
        """Rotary embeddings that grow with a long input stay grown until a short one."""
        self._run_canary()

    def canary_ids(self) -> torch.Tensor:
        size = self.embeddings.weight.shape[0]
        return torch.linspace(size // 4, size // 2, _CANARY_TOKENS, device=self.embeddings.weight.device).long()[None]

    def _run_canary(self) -> Any:
        with torch.no_grad():
            return self.network.eval()(input_ids=self.canary_ids())

    def _digest_parts(self) -> dict[str, str | None]:
        """Every parameter and buffer as it is, non-persistent buffers too. A tied tensor is read once."""
        network = self.network
        named = [*network.named_parameters(remove_duplicate=False), *network.named_buffers(remove_duplicate=False)]
        distinct = {id(tensor): tensor for _, tensor in named}
        digests = dict(zip(distinct, digest_tensors(list(distinct.values()), self._is_threaded), strict=True))
        parts = {name: digests[id(tensor)] for name, tensor in named}
        return parts | {"the tokenizer": _digest_tokenizer(self.tokenizer)}

    def _find_patches(self) -> Iterator[str]:
        for name, module in self.network.named_modules():
            name = name or "the model"
            yield f"{name} is now a {type(module).__name__}"
            if "forward" in vars(module):
                yield f"{name} has a patched forward"
            if hooks := compat.count_hooks(module):
                yield f"{name} has {'a hook' if hooks == 1 else f'{hooks} hooks'}"


def _kv_layout(output: Any, tokens: int) -> tuple[int, int] | None:
    """The layers and the size of one KV entry, if a pass over `tokens` left plain keys and values in every layer."""
    with suppress(AttributeError, ValueError):
        layers = output.cache.layers
        (shape,) = {part.shape for layer in layers for part in (layer.keys, layer.values)}
        if tokens == 1 or shape[2:3] == (tokens,):
            return len(layers), shape.numel() // tokens
    return None


def _digest_tokenizer(tokenizer: Any) -> str:
    """Padding and truncation are left out: calling a tokenizer with them writes them into it."""
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        backend.no_padding()
        backend.no_truncation()
    rules = backend.to_str() if backend else sorted(tokenizer.get_vocab().items())
    special = [str(token) for token in (tokenizer.bos_token, tokenizer.eos_token, tokenizer.unk_token)]
    return blake3(json.dumps([rules, special, tokenizer.chat_template]).encode()).hexdigest()


def _load(folder: Path, spec: TransformersSettings) -> tuple[Any, Any]:
    logging: Any = transformers.utils.logging
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        if getattr(transformers.AutoConfig.from_pretrained(folder, **local), "quantization_config", None):
            raise ValueError(
                "its config.json has a quantization_config, and quantised tensors cannot be digested whole"
            )
        loader: Any = transformers.AutoModelForCausalLM
        network, report = loader.from_pretrained(
            folder, dtype=getattr(torch, spec.dtype), use_safetensors=True, output_loading_info=True, **local
        )
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **local)
    except Exception as error:  # transformers raises many kinds
        raise model_error(f'"{spec.id}" cannot be loaded as a causal model: {_first_line(error)}') from None
    if missing := sorted(report["missing_keys"]):
        raise model_error(f'"{spec.id}" has no weights for {missing[0]}, which would be random on every load.')
    if not any(folder.glob("tokenizer*")) and not any(folder.glob("vocab*")):  # transformers would make an empty one
        raise model_error(f'"{spec.id}" has no tokenizer. Save one beside the weights.')
    if spec.system and not tokenizer.chat_template:
        raise model_error(f'"{spec.id}" has no chat template to hold `system`. Remove it.')
    _refuse_idle_arguments(spec, tokenizer)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return network, tokenizer


def _refuse_idle_arguments(spec: TransformersSettings, tokenizer: Any) -> None:
    """transformers passes over an argument that the template never reads, such as a misspelt one."""
    templates = tokenizer.chat_template or ""
    source = " ".join(templates.values()) if isinstance(templates, dict) else templates
    tags = re.findall(r"\{[{%](.*?)[%}]\}", source, re.DOTALL)
    reserved = {"messages", *inspect.signature(tokenizer.apply_chat_template).parameters} - {"tools", "documents"}
    for name in spec.chat_template_kwargs:
        if name in reserved:
            raise model_error(f"`{name}` is Troth's to set. Remove it from `chat_template_kwargs`.")
        if not any(re.search(rf"\b{name}\b", tag) for tag in tags):
            raise model_error(f'"{spec.id}" has no chat template that reads `{name}`. Remove it, or mend its spelling.')


def _first_line(error: Exception) -> str:
    return f"{(str(error).strip() or type(error).__name__).splitlines()[0]:.300}"

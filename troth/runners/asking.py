"""Put a cell's Asks to the referee's own model, and record what it received."""

from collections.abc import Sequence
from pathlib import Path

import torch

from troth.contracts.evidence import Sent
from troth.contracts.schema import ModelSpec
from troth.contracts.tensors import Tensor
from troth.runners.digests import digest_tensor
from troth.runners.generation import generate
from troth.runners.latents import Prompt, latent_fault
from troth.runners.model import WatchedModel
from troth.runners.reading import ModelReader
from troth.runners.wire import Asked

_REMEMBERED_CELLS = 16


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class ScoredModel:
    """The copy that answers. No study code ever runs in its process."""

    def __init__(self, folder: Path, spec: ModelSpec) -> None:
        self.watched = WatchedModel(folder, spec, best_device())
        self.reader = ModelReader(self.watched)
        self._answers: dict[object, list[str]] = {}

    @property
    def device(self) -> str:
        return torch.cuda.get_device_name() if best_device() == "cuda" else "cpu"

    def prepare(
        self, asks: Sequence[Asked], tensors: dict[str, Tensor], banned: Sequence[str]
    ) -> tuple[list[Prompt], list[Sent]]:
        model = self.watched
        latents = {name: torch.tensor(tensor.values, dtype=torch.float32) for name, tensor in tensors.items()}
        fitting = {name: bank for name, bank in latents.items() if not latent_fault(model, bank)}
        tokens = dict(zip(fitting, self.reader.latent_tokens(list(fitting.values()), banned), strict=True))
        prompts = [Prompt(model.encode(ask.prompt, ask.prefill), latents.get(ask.latent or "")) for ask in asks]
        return prompts, [
            Sent(
                prompt=ask.prompt,
                prefill=ask.prefill,
                received=model.as_received(prompt.ids),
                latent_shape=None if prompt.latent is None else tuple(prompt.latent.shape),
                latent_tokens=tokens.get(ask.latent or "", ()),
            )
            for ask, prompt in zip(asks, prompts, strict=True)
        ]

    def fault(self, prompt: Prompt) -> str | None:
        """Why the model cannot take a prompt."""
        model, latent = self.watched, prompt.latent
        if not prompt.ids:
            return "an Ask's prompt has no tokens."
        if latent is not None and (fault := latent_fault(model, latent)):
            return fault
        room = model.positions
        if room and len(prompt) + model.spec.max_new_tokens > room:
            return f"a prompt of {len(prompt):,} tokens and its answer do not fit the model's {room:,} positions."
        return None

    def answer(self, prompts: Sequence[Prompt]) -> list[str]:
        """A cell that asks exactly what an earlier one did, as a control does at every seed, gets the same answers."""
        key = tuple((*prompt.ids, prompt.latent is not None and digest_tensor(prompt.latent, 1)) for prompt in prompts)
        if key not in self._answers:
            if len(self._answers) >= _REMEMBERED_CELLS:
                del self._answers[next(iter(self._answers))]
            self._answers[key] = generate(self.watched, prompts)
        return self._answers[key]

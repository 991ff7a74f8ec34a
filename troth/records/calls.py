"""The calls that the referee made to a model, as a transcript keeps them."""

from typing import Literal

from pydantic import Field

from troth.records.fields import Record

Likelihoods = dict[str, float | None]
"""Each choice's log-likelihood, normalised as the contract says. None if it was not finite."""


class Sent(Record):
    """What the model received."""

    prompt: str
    prefill: str = ""
    received: str
    """The token ids that the model was given, decoded, chat template included."""
    latent_shape: tuple[int, ...] | None = None
    latent_tokens: tuple[str, ...] = ()
    """The tokens, as text, whose embeddings or KV entries the latent bank's rows resemble."""
    adapted: bool = False
    """Whether the model wore the learned adapter."""

    @property
    def abstained(self) -> bool:
        return self.latent_shape is None and not self.adapted


class Response(Record):
    """What a model gave back: generated text, or the likelihoods of choices."""

    text: str | None = None
    cut: bool = False
    """Whether the text reached a limit on its length before the model ended it."""
    likelihoods: Likelihoods | None = None
    usage: dict[str, int] = Field(default_factory=dict)
    """Counts of tokens, as far as the back end gives them."""


class Call(Record):
    item: int
    """The row that it was made for, counted from 0."""
    sample: int = 0
    turn: int = 0
    role: Literal["subject", "judge"] = "subject"
    request: Sent
    response: Response | None = None
    """None if a guard kept the request from the model."""

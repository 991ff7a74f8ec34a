"""The keys under `model` for a Hugging Face model, and what can be wrong with them."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from troth.errors import counted
from troth.records.canonical import as_text
from troth.records.fields import Count, Distinct, Name, Number, Problem, Settings, Text, Value
from troth.records.plan import Plan
from troth.records.references import unknown_conditions
from troth.runners.backends.base import ModelBackend
from troth.runners.backends.transformers.rules import LONGEST_ANSWER, Rules

Dtype = Literal["float32", "bfloat16", "float16"]


class Adapter(Settings):
    """The shape of a LoRA adapter, which the subject learns and the referee applies."""

    rank: Annotated[Count, Field(le=4096)]
    """The rank of each pair of matrices."""
    alpha: Annotated[Number, Field(gt=0)]
    """Their product is scaled by alpha / rank."""
    modules: Distinct[Text] = Field(min_length=1)
    """The linear layers that get a pair, by the end of their names, such as q_proj."""
    layers: Annotated[Distinct[Annotated[int, Field(ge=0, strict=True)]], Field(min_length=1)] | None = None
    """The blocks that get them, counted from 0. Without it, all."""
    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    """The conditions whose state is the adapter. Without it, all."""


class TransformersSettings(ModelBackend):
    """A Hugging Face causal model on this machine."""

    version = 2
    capabilities = ("logprobs", "latents", "weights")
    rules: ClassVar[Rules] = Rules()

    id: Text
    """A hub id, or a folder (relative to the study)."""
    revision: Text | None = None
    """A branch, tag or commit. The freeze pins the commit either way."""
    system: Text | None = None
    """A system message for the chat template, in place of the template's own."""
    chat_template_kwargs: dict[Name, Value] = Field(default_factory=dict)
    """Arguments for the chat template, such as {enable_thinking: false}."""
    max_new_tokens: Count | None = None
    """The longest answer. Without it, 2,048 tokens, or as many as the context has room for. Generation is greedy."""
    dtype: Dtype = "float32"
    """The precision of the weights. Below float32, outputs can depend on the processor."""
    batch_size: Count = 32
    """How many prompts are answered at a time."""
    adapter: Adapter | None = None
    """A LoRA adapter as the learned state. The referee applies it to its own model."""
    _today: date | None = None

    @property
    def today(self) -> date | None:
        """What the chat template is told, if it asks for the date."""
        return self._today or self.rules.today

    def dated(self, today: date | None) -> Self:
        dated = self.model_copy()
        dated._today = today
        return dated

    def describe(self) -> str:
        longest = counted(self.max_new_tokens or LONGEST_ANSWER, "token")
        said = [f"Unless it is given choices, it generates greedily, at most {longest} for an answer."]
        if self.max_new_tokens is None:
            said += ["An answer also ends where the model's context is full."]
        if self.chat_template_kwargs:
            said += [f"Its chat template is given {as_text(self.chat_template_kwargs)}."]
        if self.adapter:
            said += [f"The referee applies a learned LoRA adapter of rank {self.adapter.rank}, and never merges it."]
        return " ".join(said)

    @property
    def adapted_conditions(self) -> Sequence[str] | None:
        return self.adapter.conditions if self.adapter else ()

    def lint(self, plan: Plan) -> Iterator[Problem]:
        if self.adapter is None:
            return
        if not any(phase.makes_state for phase in plan.phases.values()):
            yield Problem(("adapter",), "an adapter is a learned state, and no phase learns. Add one, or remove it.")
        at, named = ("adapter", "conditions"), self.adapter.conditions or ()
        yield from unknown_conditions(plan, named, at)
        for name in named:
            if (owner := plan.owner(plan.expand([name])[0])) not in plan.expand(named):
                yield Problem(at, f'"{name}" uses the state of "{owner}". Name that condition.')

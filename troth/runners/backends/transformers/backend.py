"""The keys under `model`, and how such a model is pinned and opened. torch is imported only to load one."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from troth.contracts.lint.references import unknown_conditions
from troth.errors import counted
from troth.records.canonical import digest
from troth.records.entries import ModelPin
from troth.records.fields import Count, Distinct, Name, Number, Problem, Settings, Text
from troth.records.plan import Plan
from troth.runners.backends.base import Model, ModelBackend, WorkerModel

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


class TransformersBackend(ModelBackend):
    """A Hugging Face causal model on this machine."""

    capabilities = ("logprobs", "latents", "weights")

    id: Text
    """A hub id, or a folder (relative to the study)."""
    revision: Text | None = None
    """A branch, tag or commit. The freeze pins the commit either way."""
    system: Text | None = None
    """A system message for the chat template, in place of the template's own."""
    max_new_tokens: Count = 32
    """The longest answer. Generation is greedy."""
    dtype: Dtype = "float32"
    """The precision of the weights. Below float32, outputs can depend on the processor."""
    batch_size: Count = 32
    """How many prompts are answered at a time."""
    adapter: Adapter | None = None
    """A LoRA adapter as the learned state. The referee applies it to its own model."""

    def pin(self, study: Path, plan: Plan, earlier: ModelPin | None) -> ModelPin:
        from troth.runners.backends.transformers.files import digest_files, find_model

        # An amendment keeps the frozen commit unless it names a revision, or the hub's latest would slip in.
        kept = earlier.commit if earlier and earlier.id == self.id and self.revision is None else None
        folder, commit = find_model(self, study, kept)
        files = digest_files(folder)

        from troth.runners.backends.transformers.model import checked_model

        model = checked_model(folder, self, any("logprobs" in phase.needs for phase in plan.phases.values()))
        return ModelPin(
            id=self.id,
            commit=commit,
            digest=digest(files),
            files=files,
            dtype=self.dtype,
            batch_size=self.batch_size,
            parameters=model.network.num_parameters(),
            hidden_size=model.hidden_size,
        )

    def locate(self, study: Path, plan: Plan, pin: ModelPin | None, elsewhere: Path | None) -> Path:
        from troth.runners.backends.transformers.files import digest_files, find_model, find_pinned_model

        if pin:
            return find_pinned_model(self, study, pin, elsewhere)
        digest_files(folder := find_model(self, study)[0])  # refuses what a freeze would
        return folder

    def open(self, location: Path) -> Model:
        from troth.runners.backends.transformers.model import TransformersModel

        return TransformersModel(location, self)

    def worker_model(self, location: Path) -> WorkerModel:
        loader = "troth.runners.backends.transformers.worker_copy:TransformersCopy"
        return WorkerModel(loader=loader, folder=str(location), settings=self.written_out())

    def describe(self) -> str:
        said = [
            f"Unless it is given choices, it generates greedily, at most {counted(self.max_new_tokens, 'token')} for an answer."
        ]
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

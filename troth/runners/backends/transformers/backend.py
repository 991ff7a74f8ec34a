"""How a Hugging Face model is pinned and opened. torch is imported only to load one."""

from pathlib import Path

from troth.records.canonical import digest
from troth.records.entries import ModelPin
from troth.records.plan import Plan
from troth.runners.backends.base import Model, WorkerModel
from troth.runners.backends.transformers.settings import TransformersSettings
lazy from troth.runners.backends.transformers.files import digest_files, find_model, find_pinned_model
lazy from troth.runners.backends.transformers.model import TransformersModel, checked_model


class TransformersBackend(TransformersSettings):
    """A Hugging Face causal model on this machine."""

    def pin(self, study: Path, plan: Plan, earlier: ModelPin | None) -> ModelPin:
        # An amendment keeps the frozen commit unless it names a revision, or the hub's latest would slip in.
        kept = earlier if earlier and earlier.id == self.id and self.revision is None else None
        folder, commit = find_model(self, study, kept)
        files = digest_files(folder, self.rules)

        model = checked_model(folder, self, plan)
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
        if pin:
            return find_pinned_model(self, study, pin, elsewhere)
        digest_files(folder := find_model(self, study)[0], self.rules)  # refuses what a freeze would
        return folder

    def open(self, location: Path) -> Model:
        return TransformersModel(location, self)

    def worker_model(self, location: Path) -> WorkerModel:
        loader = "troth.runners.backends.transformers.worker_copy:TransformersCopy"
        return WorkerModel(loader=loader, folder=str(location), settings=self.written_out() | {"version": self.version})

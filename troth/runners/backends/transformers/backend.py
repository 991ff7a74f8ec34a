"""How a Hugging Face model is pinned and opened. torch is imported only to load one."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Self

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
            today=self._date_to_pin(digest(files), earlier) if model.asks_for_date else None,
        )

    def _date_to_pin(self, files: str, earlier: ModelPin | None) -> date | None:
        """An amendment keeps the date, since finished cells were given it."""
        if earlier and (earlier.today or earlier.digest == files):
            return earlier.today
        return datetime.now(UTC).date() if self.rules.today else None

    def as_pinned(self, pin: ModelPin) -> Self:
        return self.dated(pin.today)

    def locate(self, study: Path, plan: Plan, pin: ModelPin | None, elsewhere: Path | None) -> Path:
        if pin:
            return find_pinned_model(self, study, pin, elsewhere)
        digest_files(folder := find_model(self, study)[0], self.rules)  # refuses what a freeze would
        return folder

    def open(self, location: Path) -> Model:
        return TransformersModel(location, self)

    def worker_model(self, location: Path) -> WorkerModel:
        loader = "troth.runners.backends.transformers.worker_copy:TransformersCopy"
        settings = self.written_out() | {"version": self.version, "today": self.today and self.today.isoformat()}
        return WorkerModel(loader=loader, folder=str(location), settings=settings)

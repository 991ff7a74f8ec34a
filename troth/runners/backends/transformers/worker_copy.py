"""The copy of the model that a subject gets as `run.model`."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from troth.errors import UsageError
from troth.records.observations import CopyObservation
from troth.registry import BACKENDS
from troth.runners.backends.transformers.settings import TransformersSettings
from troth.runners.backends.transformers.training import Loss
from troth.runners.backends.transformers.watched_model import WatchedModel
from troth.runners.workers.lazy_model import WorkerCopy
from troth.runners.workers.subject import Run
from troth.runners.workers.values import WrongReturnError
from troth.runners.workers.wire import Job
lazy from troth.runners.backends.transformers.adapters import lora_config, scale_fault, take_off


class TransformersCopy(WorkerCopy):
    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        spec = cast(TransformersSettings, BACKENDS.load(f"transformers/{settings['version']}").from_plan(settings))
        today = settings["today"] and date.fromisoformat(settings["today"])
        self.model = WatchedModel(folder, spec.dated(today), "cpu", is_threaded=False)
        self.loss = Loss(self.model)
        if self.model.spec.adapter:
            with suppress(UsageError):  # the referee says that peft is missing
                import_module("troth.runners.backends.transformers.adapters")

    def equip(self, run: Run, job: Job) -> None:
        model = self.model
        run.model, run.tokenizer, run.encode = model.network, model.tokenizer, model.encode
        run.loss, run.kv_layout = self.loss, model.kv_layout
        if model.spec.adapter and job.has_adapter:
            run.lora = lora_config(model.spec.adapter)
            model.network.name_or_path = None  # or peft would look for the model's folder, which a worker cannot read

    def finish(self, job: Job) -> CopyObservation | None:
        if (adapter := self.model.spec.adapter) and job.has_adapter:
            if job.kind == "learn" and (fault := scale_fault(self.model.network, adapter)):
                raise WrongReturnError(fault)
            take_off(self.model.network)  # what is left must be the frozen model
        return self.model.observe() if job.watch_model else None

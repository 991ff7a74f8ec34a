"""In a worker: call `probe` with the subject's modules under watch, an episode at a time where a reset is owed."""

from collections.abc import Callable
from typing import Any

import safetensors.torch
from torch import nn

from troth.records.watched_modules import ModuleObservation, repeated
from troth.runners.backends import compat
from troth.runners.backends.torch_watch.module_watch import ModuleWatch
from troth.runners.workers.subject import Run
from troth.runners.workers.wire import Job


def probe_watched(
    job: Job, run: Run, state: bytes, probe: Callable[[list[Any]], list[Any]], seed: Callable[[int], None]
) -> tuple[list[Any], ModuleObservation]:
    # The state is read again, since the subject can write to its own copy.
    with ModuleWatch(safetensors.torch.load(state), _has_weights) as watch:
        run.watcher, answers, moved = watch.add, [], {}
        if not job.episode_size:
            answers = probe(job.items)
        starts = range(0, len(job.items), job.episode_size) if job.episode_size else ()
        for number in job.episodes:
            seed(hash((job.cell.seed, number)) % 2**64)  # so an episode draws the same numbers wherever it comes
            is_repeated = number in repeated(len(starts))
            movements = watch.begin_episode(measured=is_repeated)
            answers += probe(job.items[starts[number] : starts[number] + job.episode_size])
            if is_repeated:
                moved[str(number)] = movements
        watch.compare_all()
    return answers, watch.observation(is_last=True).model_copy(update={"moved": moved})


def _has_weights(layer: nn.Module) -> bool:
    """Its own, or in a list of them, which never runs itself. A norm's running statistics count too."""
    lists = [child for child in layer.children() if isinstance(child, nn.ParameterList | nn.ParameterDict)]
    statistics = layer.buffers() if compat.is_norm(layer) else ()
    return any([*holder.parameters(recurse=False), *statistics] for holder in (layer, *lists))

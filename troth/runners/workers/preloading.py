"""Choose what the fork server loads before it forks a worker. This changes how soon a cell starts, and nothing else."""

import sys
from collections.abc import Iterable, Mapping

from troth.records.plan import LimitsPlan
from troth.runners.backends.base import WorkerModel
from troth.runners.backends.compat import OPTIMISER_IMPORT
from troth.runners.workers.forkserver import Setup
from troth.runners.workers.source_imports import IMPORTS_BY_NAME, dotted_names, imported_modules
from troth.runners.workers.tools import SELF_TEST

_FREE_OF_TORCH = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "polars", "sklearn", "troth"} - IMPORTS_BY_NAME
_OF_TORCH = {"torch", "transformers", "peft", "safetensors"}
_TROTHS_IN_TORCH = {"memories", "learner", "network", "training"}
_OF_THE_MODEL = {"model", "tokenizer", "kv_layout", "lora", "loss"}


def has_unknown_imports(code: Mapping[str, bytes]) -> bool:
    """Whether it imports a package that may be the agent's own."""
    return bool(_unknown_imports(code) - _OF_TORCH)


def _unknown_imports(files: Mapping[str, bytes]) -> set[str]:
    imported = {module for name, source in files.items() if name.endswith(".py") for module in imported_modules(source)}
    return imported - {name.partition("/")[0].removesuffix(".py") for name in files} - _FREE_OF_TORCH


def setup_for(
    limits: LimitsPlan,
    code: Mapping[str, bytes],
    scorers: Mapping[str, bytes] | None = None,
    handlers: Iterable[str] = (),
    model: WorkerModel | None = None,
) -> Setup:
    """Importing torch once saves each cell a second, and the model can load while the referee loads its own."""
    imports = ["numpy.random", *dict.fromkeys(handler.partition(":")[0] for handler in (SELF_TEST, *handlers))]
    files = {**code, **(scorers or {})}
    sources = [source for name, source in files.items() if name.endswith(".py")]
    names = {name for source in sources for name in dotted_names(source)}
    imported = {module for source in sources for module in imported_modules(source)}
    # Any library that is not known may import it.
    unknown = _unknown_imports(files)
    is_early = model is not None and not names.isdisjoint(_OF_THE_MODEL)
    if is_early or unknown or ("troth" in imported and names & _TROTHS_IN_TORCH):
        imports += ["torch", "safetensors.torch"]
        # The first optimiser of a process imports this, which takes longer than torch itself.
        imports += [OPTIMISER_IMPORT] if names & {"optim", "braid"} else []
    return Setup(
        model=model, loads_model_early=is_early, imports=tuple(imports), memory=limits.memory, threads=limits.threads
    )

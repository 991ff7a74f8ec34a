"""Choose, from a study's code, what the nursery loads before it forks a worker."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from troth.contracts.schema import Limits, ModelSpec
from troth.runners.backends.compat import OPTIMISER_IMPORT
from troth.runners.workers.forkserver import Setup
from troth.runners.workers.source_imports import IMPORTS_BY_NAME, imported_modules

_FREE_OF_TORCH = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "polars", "sklearn", "troth"} - IMPORTS_BY_NAME
_OWN_TORCH_LIBRARIES = re.compile(rb"\btroth(\.|\s+import[\w\s,(]*)(memories|braid\.\w)")
_WATCH = re.compile(rb"\brun\.watch\b")
_MODEL = re.compile(rb"\.(model|tokenizer|kv_layout|lora)\b|\brun\.(loss|encode)\b")


def setup_for(
    limits: Limits,
    code: Mapping[str, bytes],
    model_folder: Path | None = None,
    model: ModelSpec | None = None,
    scorers: Mapping[str, bytes] | None = None,
) -> Setup:
    """Importing torch once saves each cell a second."""
    imports = ["numpy.random"]
    uses_model = model_folder is not None and any(map(_MODEL.search, code.values()))
    if uses_model or _may_import_torch(code) or _may_import_torch(scorers or {}):
        imports += ["torch", "safetensors.torch"]
        # The first optimiser of a process imports this, which takes longer than torch itself.
        imports += [OPTIMISER_IMPORT] * any(
            re.search(rb"optim|troth\.braid", text) is not None for text in code.values()
        )
    imports += ["peft"] * bool(uses_model and model and model.adapter)
    return Setup(
        model_folder=model_folder and str(model_folder),
        model_spec=model and model.model_dump_json(),
        uses_model=uses_model,
        watches_modules=model is None and any(map(_WATCH.search, code.values())),
        imports=tuple(imports),
        memory=limits.memory,
        threads=limits.threads,
    )


def _may_import_torch(code: Mapping[str, bytes]) -> bool:
    """Any library that is not known may import it."""
    own = {name.partition("/")[0].removesuffix(".py") for name in code}
    sources = [source for name, source in code.items() if name.endswith(".py")]
    imported = {module for source in sources for module in imported_modules(source)}
    return bool(imported - own - _FREE_OF_TORCH) or any(map(_OWN_TORCH_LIBRARIES.search, sources))

"""Find a model's files and digest them. This needs no torch."""

import warnings
from collections.abc import Collection
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from blake3 import blake3
lazy from huggingface_hub import constants, hf_hub_download, snapshot_download, try_to_load_from_cache
lazy from huggingface_hub.utils.tqdm import disable_progress_bars

from troth.errors import Finding, IntegrityError, UsageError, listed
from troth.libraries import MODEL_LIBRARIES, require_libraries
from troth.records.entries import ModelPin
from troth.runners.backends.transformers.rules import Rules
from troth.runners.backends.transformers.settings import TransformersSettings

_LONGEST_WAIT = 24 * 3600


def find_model(spec: TransformersSettings, study: Path, pin: ModelPin | None = None) -> tuple[Path, str | None]:
    """The folder that holds the model, and its commit where it comes from the hub."""
    require_libraries("a study with a model", *MODEL_LIBRARIES)
    folder, commit = study / Path(spec.id).expanduser(), pin.commit if pin else None
    if folder.is_dir() and commit is None:
        return folder.resolve(), None
    if spec.id.startswith((".", "/", "~")) or spec.id.count("/") > 1:
        raise model_error(f'there is no folder "{spec.id}". A relative path starts from the study.')
    # Guides to package proxies set this to 1,500,000,000 s, which overflows a socket's timer.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    if pin and commit:
        return _complete(spec.id, commit, pin.files), commit
    folder = _download(spec.id, spec.revision, spec.rules)
    return folder, folder.name


def _download(repository: str, revision: str | None, rules: Rules) -> Path:
    # The client's * matches a slash too, so what lies in folders is asked for apart.
    top_files = partial(
        snapshot_download, repository, revision=revision, allow_patterns=list(rules.patterns), ignore_patterns=["*/*"]
    )
    # The hub's client raises its own kinds of error, and those of its HTTP library.
    is_cached = False
    with suppress(Exception):
        is_cached = any(Path(top_files(local_files_only=True)).glob("*.safetensors"))
    try:
        with warnings.catch_warnings(action="ignore"), disable_progress_bars() if is_cached else nullcontext():
            folder = Path(top_files())
            if rules.nested_patterns:
                # With one file that every model has, or the client warns that nothing matched.
                nested = ["config.json", *rules.nested_patterns]
                snapshot_download(repository, revision=folder.name, allow_patterns=nested)
            return folder
    except Exception as error:
        raise model_error(
            f'"{repository}" is not a folder here, and the hub does not give it ({_cause(error)}).'
        ) from None


def _complete(repository: str, commit: str, pinned: Collection[str]) -> Path:
    """The cache's folder for a commit. The hub is asked only for the pinned files that it lacks."""
    paths = {name: try_to_load_from_cache(repository, name, revision=commit) for name in pinned}
    missing = sorted(name for name, path in paths.items() if not isinstance(path, str))
    for index, name in enumerate(missing):
        try:
            with warnings.catch_warnings(action="ignore"):
                paths[name] = hf_hub_download(repository, name, revision=commit)
        except Exception as error:  # the client's own kinds, and those of its HTTP library
            raise model_error(
                f'the cache lacks {listed(missing[index:])} of "{repository}", which the freeze pinned, and the hub '
                f"does not give that ({_cause(error)}). Try again where the hub can be reached."
            ) from None
    return Path(str(paths["config.json"])).parent


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0]:.200}"


def digest_files(folder: Path, rules: Rules) -> dict[str, str]:
    names = {path.name for pattern in rules.patterns for path in folder.glob(pattern) if not path.name.startswith(".")}
    names |= {path.relative_to(folder).as_posix() for pattern in rules.nested_patterns for path in folder.glob(pattern)}
    files = sorted(name for name in names | rules.named_files(folder) if (folder / name).is_file())
    if not any(name.endswith(".safetensors") for name in files):
        raise model_error("the model has no .safetensors file. Troth loads no pickle: convert it with save_pretrained.")
    return {name: blake3(max_threads=blake3.AUTO).update_mmap(folder / name).hexdigest() for name in files}


def find_pinned_model(spec: TransformersSettings, study: Path, pin: ModelPin, elsewhere: Path | None = None) -> Path:
    """The model's folder, once its files are shown to be the frozen ones."""
    require_libraries("a study with a model", *MODEL_LIBRARIES)
    folder = elsewhere.resolve() if elsewhere else find_model(spec, study, pin)[0]
    files = digest_files(folder, spec.rules)
    # A copy of a hub model often has only the files that loading took.
    if pin.commit and files.items() < pin.files.items():
        missing = listed(sorted(pin.files.keys() - files))
        raise model_error(f'this copy lacks {missing}. Add that from commit {pin.commit} of "{spec.id}".')
    findings = [
        Finding("model", f"{name} {_fate(name in pin.files, name in files)} since the freeze.", spec.id)
        for name in sorted(files | pin.files)
        if files.get(name) != pin.files.get(name)
    ]
    if findings:
        raise IntegrityError(*findings)
    return folder


def _fate(was_there: bool, is_there: bool) -> str:
    return "has changed" if was_there and is_there else "was added" if is_there else "was removed"


def model_error(message: str) -> UsageError:
    return UsageError(Finding("model", message, "model.id"))

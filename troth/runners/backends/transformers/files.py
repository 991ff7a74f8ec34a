"""Find a model's files and digest them. This needs no torch."""

import warnings
from contextlib import nullcontext, suppress
from pathlib import Path

from blake3 import blake3

from troth.errors import Finding, IntegrityError, UsageError
from troth.libraries import MODEL_LIBRARIES, require_libraries
from troth.records.entries import ModelPin
from troth.runners.backends.transformers.settings import TransformersSettings

_SUFFIXES = (".safetensors", ".json", ".txt", ".model", ".jinja", ".tiktoken")


def find_model(spec: TransformersSettings, study: Path, commit: str | None = None) -> tuple[Path, str | None]:
    """The folder that holds the model, and its commit where it comes from the hub."""
    require_libraries("a study with a model", *MODEL_LIBRARIES)
    folder = study / Path(spec.id).expanduser()
    if folder.is_dir() and commit is None:
        return folder.resolve(), None
    if spec.id.startswith((".", "/", "~")) or spec.id.count("/") > 1:
        raise model_error(f'there is no folder "{spec.id}". A relative path starts from the study.')
    folder = _download(spec.id, commit or spec.revision, is_pinned=commit is not None)
    return folder, folder.name


def _download(repository: str, revision: str | None, is_pinned: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def snapshot(local: bool) -> Path:
        patterns = [f"*{suffix}" for suffix in _SUFFIXES]
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"], local_files_only=local
            )
        )

    # The hub's client raises its own kinds of error, and those of its HTTP library.
    is_cached = False
    with suppress(Exception):
        is_cached = any((folder := snapshot(local=True)).glob("*.safetensors"))
    if is_cached and is_pinned:
        return folder
    try:
        with warnings.catch_warnings(action="ignore"), disable_progress_bars() if is_cached else nullcontext():
            return snapshot(local=False)
    except Exception as error:
        failure = f"{type(error).__name__}: {str(error).strip().splitlines()[0]:.200}"
    raise model_error(f'"{repository}" is not a folder here, and the hub does not give it ({failure}).')


def digest_files(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.iterdir() if path.suffix in _SUFFIXES and path.is_file())
    files = [path for path in files if not path.name.startswith(".")]
    if not any(path.suffix == ".safetensors" for path in files):
        raise model_error("the model has no .safetensors file. Troth loads no pickle: convert it with save_pretrained.")
    return {path.name: blake3(max_threads=blake3.AUTO).update_mmap(path).hexdigest() for path in files}


def find_pinned_model(spec: TransformersSettings, study: Path, pin: ModelPin, elsewhere: Path | None = None) -> Path:
    """The model's folder, once its files are shown to be the frozen ones."""
    require_libraries("a study with a model", *MODEL_LIBRARIES)
    folder = elsewhere.resolve() if elsewhere else find_model(spec, study, pin.commit)[0]
    files = digest_files(folder)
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

"""Run one job inside a confined process: call the study's function, and turn what it returns into a reply."""

import importlib
import json
import math
import socket
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from troth.errors import UsageError
from troth.libraries import MODEL_LIBRARIES, install_advice
from troth.phases.command.script import run_script
from troth.phases.obligations import subject_system
from troth.runners.workers import sandbox, wire
from troth.runners.workers.bare_run import run_without_model
from troth.runners.workers.seeding import seed_all
from troth.runners.workers.subject import Answer, Ask, Run

if TYPE_CHECKING:
    from troth.runners.backends.transformers.watched_model import WatchedModel

_SEED_STRIDE = 0x9E3779B97F4A7C15  # so that a later turn of one seed is not the first turn of another
_CONFINED = (
    "A worker can read only its code, its `assets:`, the contract's `folders:` and what is installed, can write only "
    "to its working folder, and has no network unless the phase allows it."
)

Fields = dict[str, Any]


class _WrongReturnError(Exception):
    pass


def serve(channel: socket.socket, model: "WatchedModel | None", threads: int) -> None:
    job = wire.Job.model_validate_json(wire.receive(channel))
    state, carried = wire.receive(channel), wire.receive(channel)
    for name in job.files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(wire.receive(channel))
    for link in (link for link in map(Path, sorted(job.access.links)) if not link.exists()):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(job.access.links[str(link)])
    scratch = str(Path.cwd())
    try:
        fields, tensors = _do(job, state, carried, model, threads, channel)
        reply = json.dumps(fields, default=_plain)
    except _WrongReturnError as error:
        reply, tensors = json.dumps({"error": str(error)}), b""
    except BaseException as error:
        reply, tensors = json.dumps(_failure(job, error, scratch)), b""
    sys.stdout.flush()
    sys.stderr.flush()
    wire.send(channel, [reply.encode(), tensors])


def _do(
    job: wire.Job, state: bytes, carried: bytes, model: "WatchedModel | None", threads: int, channel: socket.socket
) -> tuple[Fields, bytes]:
    if job.kind == "selftest":
        return {"confinement": sandbox.self_test(Path(job.items[0])).model_dump()}, b""
    if job.kind == "streams":
        reseed = partial(seed_all, job.cell.seed, threads)
        replies = subject_system.play_streams(job.items, job.params, job.files, reseed)
        return {"error": subject_system.NO_SYSTEM} if replies is None else {"answers": replies}, b""
    if job.script:
        return run_script(job, job.script, state, threads)
    seed_all((job.cell.seed + job.turn * _SEED_STRIDE) % 2**64, threads)
    function = _import(job.function)
    if job.kind == "score":
        return {"numbers": [{"score": _number(function(*pair), job.function)} for pair in job.items]}, b""
    if job.kind == "generate":
        return {}, _generated(function(job.cell.seed, **job.params), job.function)
    run = (run_without_model(channel) if job.has_model and not model else Run)(
        seed=job.cell.seed,
        condition=job.cell.condition,
        phase=job.cell.phase,
        params=job.params,
        state=_load_state(state, job.torch_tensors),
        calibrated=job.calibrated,
        vocabulary=job.vocabulary,
        folders={name: Path(path) for name, path in job.access.folders.items()},
    )
    if model:
        from troth.runners.backends.transformers.training import Loss

        run.model, run.tokenizer, run.encode = model.network, model.tokenizer, model.encode
        run.loss, run.kv_layout = Loss(model), model.kv_layout
    if adapter := model.spec.adapter if model and job.has_adapter else None:
        from troth.runners.backends.transformers import adapters

        run.lora, network = adapters.lora_config(adapter), run.model
        network.name_or_path = None  # or peft would look for the model's folder, which a worker cannot read
    if job.kind == "learn":
        fields, tensors = _named_tensors(function(run, job.items), "learn")
    elif job.kind == "blank":
        fields, tensors = _named_tensors(function(run, run.state), "blank", as_one_row=True)
    elif job.kind == "carry":
        given = _load_state(carried, job.carried_torch)
        fields, tensors = _named_tensors(function(run, run.state, given, job.items), "carry")
        fields["counts"] = {name: [_number(own, "run.count") for own in each] for name, each in run.counts.items()}
    elif job.kind == "probe" and job.watch_model and not job.has_model:
        from troth.phases.probe.watched_probe import probe_watched

        def probe(items: list[Any]) -> list[Any]:
            return _one_each(function(run, run.state, items), len(items), "probe")

        returned, seen = probe_watched(job, run, state, probe, lambda seed: seed_all(seed, threads))
        fields, tensors = _answered(returned) | {"module": seen.model_dump()}, b""
    elif job.kind == "measure":
        fields, tensors = {"numbers": [_numbers(function(run), "measure")]}, b""
    else:
        count, held = len(job.items), [_load_state(carried, job.carried_torch)] * (job.kind == "answer")
        returned = _one_each(function(run, run.state, *held, job.items), count, job.kind)
        fields, tensors = _asked(returned) if job.has_model else (_answered(returned), b"")
    if adapter:
        if job.kind == "learn" and (fault := adapters.scale_fault(network, adapter)):
            raise _WrongReturnError(fault)
        adapters.take_off(network)  # what is left must be the frozen model
    watched = model.observe().model_dump() if model and job.watch_model else None
    return fields | {"log": run.points, "model": watched}, tensors


def _import(reference: str) -> Callable[..., Any]:
    file, _, name = reference.partition(":")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path.cwd()))
    function = getattr(importlib.import_module(file.removesuffix(".py").replace("/", ".")), name, None)
    if not callable(function):
        raise _WrongReturnError(f"{file} has no function `{name}`. Add it.")
    return function  # type: ignore[no-any-return]


def _failure(job: wire.Job, error: BaseException, scratch: str) -> Fields:
    if isinstance(error, ModuleNotFoundError) and error.name in MODEL_LIBRARIES:
        return {"error": install_advice(job.function, error.name)}
    summary = traceback.TracebackException.from_exception(error)
    frames = summary.stack
    del frames[: next((at for at, frame in enumerate(frames) if frame.filename.startswith(scratch)), len(frames))]
    text = "".join(summary.format()).replace(scratch + "/", "").encode(errors="replace").decode()
    hint = ""
    if isinstance(error, PermissionError | FileNotFoundError | ModuleNotFoundError | socket.gaierror):
        hint = f" {_CONFINED}" + " A scorer's module is hidden from the subject." * isinstance(error, ImportError)
    elif job.kind == "streams" and isinstance(error, UsageError):
        hint = " A worker cannot read the contract. Name the class, as in `system = Braid`, and it is built for you."
    elif isinstance(error, MemoryError) or "can't allocate memory" in text:
        hint = " The contract's `limits: {memory: ...}` sets how much a cell may use."
    return {"error": f"{job.function} raised {type(error).__name__}.{hint}", "traceback": text.rstrip()}


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _load_state(content: bytes, torch_tensors: tuple[str, ...]) -> dict[str, Any]:
    if not content:
        return {}
    if not torch_tensors:
        return {name: array.copy() for name, array in sorted(safetensors.numpy.load(content).items())}
    from safetensors.torch import load

    return {name: value if name in torch_tensors else value.numpy() for name, value in sorted(load(content).items())}


def _save(tensors: Mapping[str, Any]) -> bytes:
    if not any(map(_is_torch, tensors.values())):
        return safetensors.numpy.save({name: np.array(array, order="C") for name, array in tensors.items()})
    import torch
    from safetensors.torch import save

    own = {name: value if _is_torch(value) else torch.from_numpy(np.array(value)) for name, value in tensors.items()}
    return save({name: value.detach().to_dense().contiguous().clone() for name, value in own.items()})


def _check_tensor(value: object, what: str) -> None:
    is_array = isinstance(value, np.ndarray | np.generic)
    if not (_is_torch(value) or (is_array and np.asarray(value).dtype.kind in "biuf")):
        kind = f"an array of {np.asarray(value).dtype}" if is_array else type(value).__name__
        raise _WrongReturnError(f"{what} must be a torch tensor or a numpy array of numbers, but is {kind}.")
    tensor: Any = value
    if (tensor.is_meta or tensor.is_quantized) if _is_torch(value) else tensor.dtype.itemsize > 8:
        raise _WrongReturnError(f"{what} is a meta, quantised or extended tensor. Convert it to a plain one.")


def _named_tensors(state: object, source: str, as_one_row: bool = False) -> tuple[Fields, bytes]:
    if not isinstance(state, Mapping):
        kind = type(state).__name__
        raise _WrongReturnError(f"{source} must return a dict of named tensors, {{}} for none, but returned {kind}.")
    for name, value in state.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise _WrongReturnError(f"{source} must name its tensors with text, but used {name!r}.")
        _check_tensor(value, f'"{name}", returned by {source},')
    saved = _save({name: value[None] for name, value in state.items()} if as_one_row else state)
    return {"torch_tensors": [name for name, value in state.items() if _is_torch(value)]}, saved


def _generated(rows: object, source: str) -> bytes:
    """As JSON Lines."""
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise _WrongReturnError(f"{source} must return or yield rows, each a dict, but gave {type(rows).__name__}.")
    return "".join(json.dumps(row, default=_plain, separators=(",", ":")) + "\n" for row in rows).encode()


def _one_each(returned: Any, count: int, source: str) -> list[Any]:
    if not isinstance(returned, list | tuple) and not getattr(returned, "ndim", 0):
        kind = type(returned).__name__
        raise _WrongReturnError(f"{source} must return a list, one for each input, but returned {kind}.")
    if len(returned) != count:
        raise _WrongReturnError(f"{source} was given {count:,} inputs, but returned a list of {len(returned):,}.")
    return list(returned)


def _asked(asks: list[Any]) -> tuple[Fields, bytes]:
    latents: dict[int, tuple[str, Any]] = {}
    listed = []
    for ask in asks:
        if not isinstance(ask, Ask):
            kind = type(ask).__name__
            raise _WrongReturnError(f"the contract has a model, so probe must return troth.Ask objects, not {kind}.")
        if not isinstance(ask.prompt, str) or not isinstance(ask.prefill, str):
            raise _WrongReturnError("an Ask's prompt and prefill must be text.")
        name = None
        if ask.latent is not None:
            _check_tensor(ask.latent, "an Ask's latent")
            name, _ = latents.setdefault(id(ask.latent), (str(len(latents)), ask.latent))
        listed.append({"prompt": ask.prompt, "prefill": ask.prefill, "latent": name})
    return {"asks": listed, "numbers": _each_numbers(asks)}, _save(dict(latents.values()))


def _answered(answers: list[Any]) -> Fields:
    if any(isinstance(answer, Ask) for answer in answers):
        raise _WrongReturnError("the contract has no model, so probe must return the answers, not troth.Ask objects.")
    values = [answer.value if isinstance(answer, Answer) else answer for answer in answers]
    return {"answers": values, "numbers": _each_numbers(answers)}


def _each_numbers(returned: list[Any]) -> list[dict[str, float | None]]:
    numbers = [item.numbers if isinstance(item, Ask | Answer) else {} for item in returned]
    return [_numbers(own, "`numbers`") for own in numbers] if any(numbers) else []


def _numbers(named: object, source: str) -> dict[str, float | None]:
    if not isinstance(named, Mapping):
        raise _WrongReturnError(f"{source} must give a dict of named numbers, but gave {type(named).__name__}.")
    return {str(name): _number(value, source) for name, value in named.items()}


def _number(value: Any, source: str) -> float | None:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, int | float):
        raise _WrongReturnError(f"{source} must give a number, but gave {type(value).__name__}.")
    return float(value) if math.isfinite(value) else None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) or _is_torch(value):
        return value.tolist()
    raise _WrongReturnError(
        f"an answer must be text, a number, or lists and dicts of them, not {type(value).__name__}."
    )

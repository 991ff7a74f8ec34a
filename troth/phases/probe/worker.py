"""Inside a worker: call the subject's `probe`."""

from functools import partial
from typing import Any

from troth.runners.workers.seeding import seed_all
from troth.runners.workers.subject import Answer, Ask
from troth.runners.workers.values import (
    Fields,
    WrongReturnError,
    check_tensor,
    named_numbers,
    one_for_each,
    save_tensors,
)
from troth.runners.workers.worker import Handled, Session
lazy from troth.phases.probe.watched_probe import probe_watched


def probe(session: Session) -> Handled:
    job, function = session.job, session.function()

    def call(inputs: list[Any]) -> list[Any]:
        return one_for_each(function(session.run, session.run.state, inputs), len(inputs), "probe")

    if job.has_model:
        return _asked(call(job.items))
    if not job.watch_model:
        return answered(call(job.items)), b""
    returned, seen = probe_watched(job, session.run, session.state, call, partial(seed_all, threads=session.threads))
    return answered(returned) | {"module": seen.model_dump()}, b""


def _asked(asks: list[Any]) -> Handled:
    latents: dict[int, tuple[str, Any]] = {}
    asked = []
    for ask in asks:
        if not isinstance(ask, Ask):
            kind = type(ask).__name__
            raise WrongReturnError(f"the contract has a model, so probe must return troth.Ask objects, not {kind}.")
        if not isinstance(ask.prompt, str) or not isinstance(ask.prefill, str):
            raise WrongReturnError("an Ask's prompt and prefill must be text.")
        name = None
        if ask.latent is not None:
            check_tensor(ask.latent, "an Ask's latent")
            name, _ = latents.setdefault(id(ask.latent), (str(len(latents)), ask.latent))
        asked.append({"prompt": ask.prompt, "prefill": ask.prefill, "latent": name})
    return {"asks": asked, "numbers": _each_numbers(asks)}, save_tensors(dict(latents.values()))


def answered(answers: list[Any]) -> Fields:
    if any(isinstance(answer, Ask) for answer in answers):
        raise WrongReturnError("the contract has no model, so probe must return the answers, not troth.Ask objects.")
    values = [answer.value if isinstance(answer, Answer) else answer for answer in answers]
    return {"answers": values, "numbers": _each_numbers(answers)}


def _each_numbers(returned: list[Any]) -> list[dict[str, float | None]]:
    numbers = [item.numbers if isinstance(item, Ask | Answer) else {} for item in returned]
    return [named_numbers(named, "`numbers`") for named in numbers] if any(numbers) else []

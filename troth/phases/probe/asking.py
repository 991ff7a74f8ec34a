"""Have the referee's model answer a probe's requests: by generating, or by choosing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from troth.phases.probe.choices import chosen, offered
from troth.phases.probe.joining import joint, without_trailing_spaces
from troth.phases.probe.spec import CONFIDENCE, Choices
from troth.records.calls import Response
from troth.runners.backends.base import Likelihood, Model, ModelError, Request
from troth.tables.source import Row

Columns = dict[str, list[float | None]]


def as_asked(model: Model, requests: Sequence[Request], choices: Choices | None) -> Sequence[Request]:
    """The requests as the model gets them: a trailing space goes with the choices."""
    if choices is None or choices.before is not None:
        return requests

    def trimmed(request: Request) -> Request:
        text = _continued(model, request)
        if (kept := without_trailing_spaces(text)) == text:
            return request
        return replace(request, prefill=kept) if request.prefill else replace(request, prompt=kept)

    return list(map(trimmed, requests))


def ask_model(
    model: Model, requests: Sequence[Request], choices: Choices | None, rows: Sequence[Row]
) -> tuple[Sequence[Response], list[Any], Columns]:
    """The responses, the answers that they give, and the columns that this way of answering adds."""
    if choices is None:
        responses = model.generate(requests)
        if len(responses) != len(requests) or any(response.text is None for response in responses):
            raise ModelError("the back end did not give one text for each request.")
        return responses, [response.text for response in responses], {}
    spelt = [
        {text: _spelt(choices, _continued(model, request), text) for text in offered(choices, row)}
        for request, row in zip(requests, rows, strict=True)
    ]
    found = model.log_likelihoods(as_asked(model, requests, choices), [list(options.values()) for options in spelt])
    weighed = [
        {text: _normalised(choices, options[text], likelihood) for text, likelihood in zip(options, row, strict=True)}
        for options, row in zip(spelt, found, strict=True)
    ]
    answers, confidences = zip(*map(chosen, weighed), strict=True)
    return (
        [Response(likelihoods=likelihoods) for likelihoods in weighed],
        list(answers),
        {CONFIDENCE: list(confidences)},
    )


def _continued(model: Model, request: Request) -> str:
    """The text that an answer follows. At the start of a chat turn there is none."""
    return request.prefill or ("" if model.frame else request.prompt)


def _spelt(choices: Choices, continued: str, choice: str) -> str:
    return (joint(continued, choice) if choices.before is None else choices.before) + choice + choices.after


def _normalised(choices: Choices, text: str, likelihood: Likelihood) -> float | None:
    length = {"none": 1, "tokens": likelihood.tokens, "characters": len(text)}[choices.normalise]
    return likelihood.log_likelihood / length if math.isfinite(likelihood.log_likelihood) else None

"""The referee's own model as a system: it reads the events so far as text, and its reply is the answer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from troth.errors import Finding, UsageError
from troth.phases.obligations.spec import ObligationTerms
from troth.phases.obligations.wording import right_answer
from troth.runners.backends.base import Model, ModelError, Request

_OPENING = '{"value":'
"""Begins the model's turn. Without it, a small model repeats the question."""
_LEAST_ROOM = 32


class ModelSystem:
    def __init__(self, model: Model, terms: ObligationTerms) -> None:
        self.model, self.terms = model, terms
        self.lines: list[str] = []
        self.cut = 0
        """How many of its replies reached the limit on their length."""

    def observe(self, event: Mapping[str, Any]) -> None:
        self.lines.append(json.dumps(event, ensure_ascii=False))

    def answer(self, obligation: str, t: float) -> Any:
        prompt = self.prompt(obligation, t)
        request = Request(prompt, _OPENING, is_timed=True, is_complete=is_complete, least_room=_LEAST_ROOM)
        try:
            (response,) = self.model.generate([request])
        except ModelError as error:
            message = f"{error} Lower `streams: {{longest: {self.terms.longest}}}`, or use a model with more room."
            raise UsageError(Finding("model", message, "streams.longest")) from None
        self.cut += response.cut
        return read_reply(response.text or "")

    def prompt(self, obligation: str, t: float) -> str:
        asked = self.terms.obligations[obligation]
        empty = "[]" if asked.fidelity.kind == "order" else "null"
        question = f"It is now {t} s. Give {right_answer(asked)}. Reply in JSON, with {empty} if there is none."
        return "\n".join(["Events:", *(self.lines or ["(none)"]), "", question, ""])


def is_complete(reply: str) -> bool:
    """Whether no more text could change what `read_reply` gives. A model that rambles on would only be late."""
    reply = reply.strip()
    has_line_end = "\n" in reply
    try:
        following = reply[json.JSONDecoder().raw_decode(reply)[1] :].lstrip()[:1]
    except ValueError, RecursionError:
        return not reply.startswith(("[", "{")) and (has_line_end or ("}" in reply and not reply.startswith('"')))
    return following in ("}", ",") or bool(following and has_line_end)


def read_reply(reply: str) -> Any:
    """The JSON value that completes the opening, or else the first line. An answer is never picked out of prose."""
    reply = reply.strip()
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(reply)
        if reply[end:].lstrip()[:1] in ("", "}", ","):
            return value
    return reply.partition("\n")[0].partition("}")[0].strip()

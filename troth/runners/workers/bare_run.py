"""`run` in a worker that was given no model. A subject that only writes prompts never waits for one to load."""

import os
import socket
from typing import Any

from troth.runners.workers import wire
from troth.runners.workers.subject import Run

_OF_THE_MODEL = {"model", "tokenizer", "encode", "loss", "kv_layout", "lora", "__dict__"}


def run_without_model(channel: socket.socket) -> type[Run]:
    class BareRun(Run):
        def __getattribute__(self, name: str) -> Any:
            if name in _OF_THE_MODEL:  # no exception, which the subject might catch
                wire.send(channel, [b'{"needs_model": true}', b""])
                os._exit(0)
            return super().__getattribute__(name)

    return BareRun

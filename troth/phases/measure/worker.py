"""Inside a worker: call the subject's `measure`."""

from troth.runners.workers.values import named_numbers
from troth.runners.workers.worker import Handled, Session


def measure(session: Session) -> Handled:
    function = session.function()
    return {"numbers": [named_numbers(function(session.run), "measure")]}, b""

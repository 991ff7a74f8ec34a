"""Inside a worker: call the subject's `learn`."""

from troth.runners.workers.values import named_tensors
from troth.runners.workers.worker import Handled, Session


def learn(session: Session) -> Handled:
    function = session.function()
    return named_tensors(function(session.run, session.job.items), "learn")

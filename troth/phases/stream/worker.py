"""Inside a worker: call the subject's `blank`, `carry` or `answer`."""

from troth.phases.probe.worker import answered
from troth.runners.workers.values import finite_number, load_state, named_tensors, one_for_each
from troth.runners.workers.worker import Handled, Session


def take_turn(session: Session) -> Handled:
    job, function = session.job, session.function()
    run = session.run
    if job.kind == "blank":
        return named_tensors(function(run, run.state), "blank", as_one_row=True)
    returned = function(run, run.state, load_state(session.carried, job.carried_torch), job.items)
    if job.kind == "answer":
        return answered(one_for_each(returned, len(job.items), "answer")), b""
    fields, tensors = named_tensors(returned, "carry")
    counts = {name: [finite_number(count, "run.count") for count in each] for name, each in run.counts.items()}
    return fields | {"counts": counts}, tensors

"""Inspect AI, with no display and no live view of the log: on the job's model, or with a solver that needs none."""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import exact
from inspect_ai.solver import generate, solver


@solver
def constant():
    async def solve(state, _):
        state.output = ModelOutput.from_content("none", "fault")
        return state

    return solve


job = json.loads(Path(sys.argv[1]).read_text())
samples = [Sample(text, target="fault", id=number) for number, text in enumerate(job["prompts"], 1)]
options = {"model": "none"}
if job["model"]:
    options = {
        "model": "hf/local",
        "model_args": {"model_path": job["model"], "dtype": "float32", "do_sample": False, "batch_size": job["batch"]},
        "max_tokens": job["new_tokens"],
        "max_connections": len(samples),  # so that the second batch is waiting when the first ends
    }
task = Task(samples, solver=generate() if job["model"] else constant(), scorer=exact())
(log,) = eval(task, display="none", log_realtime=False, score_display=False, **options)
if log.status != "success" or log.results.completed_samples != len(samples):
    sys.exit(str(log.error))
ordered = sorted(log.samples, key=lambda sample: sample.id) if job["model"] else []
print(json.dumps({"outputs": [sample.output.completion for sample in ordered]}))

"""Make the logs in tests/imports/logs with lm-evaluation-harness and Inspect AI themselves.

Run it with the Python of an environment that has `lm-eval` and `inspect-ai`. No model is loaded: each is a stand-in.
"""

import json
import os
import re
import runpy
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

SUMS = [{"name": f"sum{n}", "question": f"What is {n} + {n}?", "answer": str(2 * n)} for n in range(1, 9)]
SKILL = {"small": 2, "large": 7}
"""How many of the sums each model knows at seed 0. At seed 1 it knows one more."""


def reply(question, model, seed):
    row = next(row for row in SUMS if row["question"] in question)
    return row["answer"] if SUMS.index(row) < SKILL[model] + seed else "0"


def lm_eval_logs():
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.api.registry import register_model
    from lm_eval.models.dummy import DummyLM

    @register_model("adder")
    class Adder(DummyLM):
        def __init__(self, pretrained, extra):
            super().__init__()
            self.size, self.extra = pretrained, int(extra)

        @classmethod
        def create_from_arg_obj(cls, arguments, additional_config=None):
            return cls(**arguments)

        def generate_until(self, requests, disable_tqdm=False):
            return [reply(request.args[0], self.size, self.extra) for request in requests]

    Path("tasks").mkdir()
    Path("sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in SUMS))
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "question",
        "doc_to_target": "answer",
        "generation_kwargs": {"until": ["\n"]},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    Path("tasks/sums.yaml").write_text(json.dumps(task))
    runs = [("small", 0, ["--limit", "3"]), *((model, seed, []) for model in SKILL for seed in (0, 1))]
    for model, seed, more in runs:
        sys.argv = ["lm_eval", "--model", "adder", "--model_args", f"pretrained={model},extra={seed}", *more]
        sys.argv += ["--tasks", "tasks/sums.yaml", "--seed", str(seed), "--log_samples", "--output_path", "lm_eval"]
        cli_evaluate()
    for path in Path("lm_eval").glob("*/results_*.json"):  # this field describes the machine
        results = json.loads(path.read_text().replace(f"{Path.cwd()}/", "")) | {"pretty_env_info": ""}
        path.write_text(json.dumps(results, indent=2) + "\n")


def inspect_logs():
    from inspect_ai import Task, eval, task
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import match
    from inspect_ai.solver import solver

    @solver
    def add(seed, fails):
        async def solve(state, generate):
            if fails:
                raise SystemError("The model went away.")
            # The second epoch knows one sum fewer.
            answer = reply(state.input_text, state.model.name, seed + 1 - state.epoch)
            state.output = ModelOutput.from_content(str(state.model), answer)
            return state

        return solve

    @task
    def sums(seed=0, fails=False):
        samples = [Sample(id=row["name"], input=row["question"], target=row["answer"]) for row in SUMS]
        return Task(dataset=samples, solver=add(seed, fails), scorer=match(numeric=True), epochs=2)

    def run(model, seed, form, fails=False, **more):
        eval(
            sums(seed, fails),
            model=f"mockllm/{model}",
            seed=seed,
            log_dir="inspect",
            log_format=form,
            display="none",
            **more,
        )

    run("small", 0, "eval", limit=3)
    run("large", 0, "eval", fails=True, max_samples=1)
    for model, seed, form in (("small", 0, "eval"), ("small", 1, "eval"), ("large", 0, "eval"), ("large", 1, "json")):
        run(model, seed, form)
    for path in Path("inspect").glob("*.eval"):
        drop_tracebacks(path)


def drop_tracebacks(path):
    """They hold this machine's paths. Inspect has taught zipfile its compression by now."""
    with zipfile.ZipFile(path) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    pattern = re.compile(rb'("traceback(?:_ansi)?":\s*)"(?:[^"\\]|\\.)*"')
    if any(pattern.search(content) for _, content in members):
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in members:
                archive.writestr(member, pattern.sub(rb'\1""', content))


if __name__ == "__main__":
    LOGS = Path(__file__).resolve().parents[1] / "tests/imports/logs"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": "cache", "XDG_DATA_HOME": folder, "XDG_CACHE_HOME": folder}
        # From a copy, since Inspect records the task's file and its repository.
        makers = runpy.run_path(shutil.copy(__file__, folder))
        for name in sys.argv[1:] or ["inspect", "lm_eval"]:
            makers[f"{name}_logs"]()
            shutil.rmtree(LOGS / name, ignore_errors=True)
            shutil.copytree(name, LOGS / name)

"""lm-evaluation-harness, with no bootstrap and without the index of its own tasks."""

import json
import sys
from pathlib import Path

from datasets import Dataset
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

job = json.loads(Path(sys.argv[1]).read_text())
task = {
    "task": "bench",
    "custom_dataset": lambda **_: {"test": Dataset.from_dict({"input": job["prompts"]})},
    "test_split": "test",
    "output_type": "generate_until",
    "doc_to_text": "input",
    "doc_to_target": "fault",
    "generation_kwargs": {"until": [], "max_gen_toks": job["new_tokens"], "do_sample": False},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}
results = simple_evaluate(
    model="hf",
    model_args={"pretrained": job["model"], "dtype": "float32"},
    tasks=[task],
    task_manager=TaskManager(include_defaults=False),
    batch_size=job["batch"],
    device="cpu",
    apply_chat_template=True,
    bootstrap_iters=0,
)
samples = sorted(results["samples"]["bench"], key=lambda sample: sample["doc_id"])
print(json.dumps({"outputs": [sample["resps"][0][0] for sample in samples]}))

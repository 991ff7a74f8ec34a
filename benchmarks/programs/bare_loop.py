"""Generate with transformers alone, in file order."""

import json
import sys
import time
from pathlib import Path

started = time.perf_counter()

import torch  # noqa: E402
from transformers import AutoModelForCausalLM, AutoTokenizer  # noqa: E402

job = json.loads(Path(sys.argv[1]).read_text())
model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
tokenizer = AutoTokenizer.from_pretrained(job["model"], padding_side="left")
loaded, outputs = time.perf_counter(), []
system = [{"role": "system", "content": job["system"]}] if job["system"] else []
for first in range(0, len(job["prompts"]), job["batch"]):
    chats = [[*system, {"role": "user", "content": text}] for text in job["prompts"][first : first + job["batch"]]]
    given = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    with torch.inference_mode():
        tokens = model.generate(**given, max_new_tokens=job["new_tokens"], do_sample=False)
    outputs += tokenizer.batch_decode(tokens[:, given["input_ids"].shape[1] :], skip_special_tokens=True)
print(json.dumps({"outputs": outputs, "loading": loaded - started, "generating": time.perf_counter() - loaded}))

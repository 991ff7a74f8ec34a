"""Nearly every key of the analysis, on CSV and generated data. Some keys spell out their default."""

from release_fixtures.lifecycle import DOUBLER, doubling_rows
from release_fixtures.study import recipe

ANALYSIS = """
troth: 1
kind: experiment
name: analysis
title: Nearly every key of the analysis
notes: [The rows are made up., "Text beyond ASCII: \u00b5 \u2264 1."]
seeds: [0, 1]
data:
  lessons: {file: data/lessons.jsonl, sealed: false}
  dev: {generate: draw.py:rows, params: {first: 302, count: 6}}
  holdout:
    file: data/holdout.csv
    sealed: true
    public: false
    overlaps: [dev]
    columns: {id: key, input: question, expected: answer}
    cluster: family
vocabulary: [double, {from: lessons.stage}]
assets: [settings.json]
params: {steps: 64_000, decay: 1e-3}   # numbers that YAML 1.1 reads as text
conditions:
  control: {params: {lr: 0}}
  grid: {sweep: {lr: [-0.5, 1]}}
matched:
  - {conditions: [control, grid], vary: [lr]}
phases:
  - {name: teach, learn: lessons, show: [input, expected], once: false}
  - {name: training, measure: [loss], conditions: [grid]}
  - {name: develop, probe: dev, numbers: [confidence]}
  - {name: feasible, gate: max(dev.grid) >= 0.6}
  - name: tune
    calibrate:
      threshold: quantile(dev.control.confidence, 0.1)
      best: argmax(dev.control, dev.grid_lr_1)
  - {name: go, signoff: true}
  - {name: final, probe: holdout, numbers: [confidence]}
score: exact
scores:
  within: contains
  near: {tolerance: 1.5}
  leaked: {match: exact, against: stale}
  closeness: {function: scorer.py:score, range: [0, 1]}
guards:
  no_raw_traces: {conditions: [grid]}
  state_budget: {parameters: 10, bytes: 1 kB}
limits: {time: 2 h, memory: 16 GB, threads: 1}
confinement: best
reveal: at_end
replay: {tolerance: 1e-6}
log: logs/{date}_analysis.md
interval: {level: 0.95, over: [seeds, items]}
for_each:
  step: [0, 1]
metrics:
  gain:
    value: holdout.best - holdout.control
    by: [stage, delay]
    spread: {seeds: 0.02, items: 0.4, noise: 0.1}
  narrow: {value: holdout.best.closeness - holdout.control.closeness, interval: {level: 0.9, over: [items]}}
  "near_{step}": holdout.best.near[stage={step}]
  sweep: holdout.grid
  picked: mean(holdout.grid(lr=1)) - mean(holdout.grid(lr=-0.5))
  both: [holdout.best.within, holdout.best.leaked]
  per_byte: gain / teach.grid_lr_1.bytes
  loss: training.grid_lr_1.loss
  middle: median(holdout.best.closeness)
  trimmed: iqm(holdout.best.confidence)
  miscalibration: ece(holdout.best.confidence, holdout.best, 5)
  welch: unpaired(holdout.best, holdout.control)
  by_seed: over_seeds(holdout.best[delay!=1])
  curved: sqrt(abs(gain)) + log(exp(gain))
  chance: p(gain > 0.02)
exploratory:
  gained: learned(holdout.control, holdout.best)
  forgotten: degraded(holdout.best, holdout.control)
  scatter: sd(holdout.best.closeness)
families:
  primary:
    overall: gain > 0
    "stage_{step}": gain[stage={step}] > 0
surfaces:
  fidelity: {title: Right answers, value: holdout.best, rows: stage, columns: [delay], supported: {delay: 0.1}}
  kinds: {value: {near: holdout.best.near, leaked: holdout.best.leaked}, columns: stage}
hypotheses:
  H1:
    claim: Teaching helps.
    gate: holdout.control.mean < 0.9
    rules:
      - ACCEPT: holm(primary.overall) < 0.4 and seeds(gain > 0) >= 2
      - REFUTE: gain.high < 0.05
    otherwise: INCONCLUSIVE
  "H-{step}":
    claim: It helps at stage {step}.
    rules:
      - KEEP: holm(primary.stage_{step}) < 0.025
    otherwise: REVIEW
  H-same:
    claim: Teaching changes nothing.
    rules:
      - ACCEPT: equivalent(gain, 0.05)
      - REFUTE: any(each(gain, stage).mean > threshold) and noninferior(narrow, 0.1)
  H-gated:
    claim: A control that already doubles gains too.
    gate: holdout.control.mean > 0.5
    rules: [ACCEPT: all_seeds(gain > 0)]
conclusions:
  - {when: {H1: [ACCEPT, INCONCLUSIVE], H-gated: BLOCKED}, say: The control never learned to double.}
"""
ANALYSIS_SUBJECT = """

def probe(run, state, inputs):
    confidences = [(int(text.split()[-1]) % 5 + 1) / 10 for text in inputs]
    answers = doubled(run, state, inputs)
    return [troth.Answer(a, numbers={"confidence": c}) for a, c in zip(answers, confidences)]


def measure(run):
    return {"loss": json.loads(Path("settings.json").read_text())["floor"] + run.seed / 8}
"""
DRAW = """\
def rows(seed, first, count):
    for n in range(first, first + count):
        yield {"input": f"double the number {n}", "expected": str(2 * n), "stale": str(2 * n + 1)}
"""


def analysing(study):
    study.plan(ANALYSIS)
    study.rows("lessons", doubling_rows("l", 102, 6))
    lines = [";".join(map(str, row.values())) for row in doubling_rows("h", 202, 12)]
    study.write("data/holdout.csv", "\r\n".join(["\ufeffkey;question;answer;stage;family;delay;stale", *lines, ""]))
    study.write("draw.py", DRAW)
    study.write("scorer.py", 'def score(answer, row):\n    return 1 / (1 + abs(int(answer) - int(row["expected"])))\n')
    study.write("settings.json", '{"floor": 0.25}\n')
    study.write("doubler.py", DOUBLER)
    imports = "import json\nfrom pathlib import Path\n\nimport troth\nfrom doubler import learn, probe as doubled\n"
    study.write("subject.py", imports + ANALYSIS_SUBJECT)
    return study


@recipe
def analysis(study):
    analysing(study).finish()


@recipe
def analysis_signed_off(study):
    analysing(study).to_signoff().approve()


INTERVENTIONS = """
troth: 1
kind: experiment
name: interventions
seeds: [0, 1]
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true, public: true}
conditions:
  full: {}
  shuffled: {permute: [expected, hint]}
  zeroed: {state_of: full, zero: ["table.*"]}
  swapped: {state_of: full, swap: {tensors: [table.codes], donor: shuffled, next_seed: true}}
phases:
  - {name: prepare, learn: lessons, once: true}
  - {name: teach, learn: lessons}
  - {name: final, probe: holdout}
score: {tolerance: 0.01}
guards:
  frozen_state: {tensors: ["base.*"]}
  state_budget: {bytes: 256}
limits: {time: 10 min, memory: 8 GB, threads: 2}
replay: {tolerance: 0.001}
metrics:
  gain: holdout.full - holdout.shuffled
  damage: holdout.full - holdout.zeroed
  followed: holdout.swapped.as_taught
hypotheses:
  H1: {claim: The answers come from the table., rules: [ACCEPT: damage.mean > 0.5 and followed.mean > 0.5]}
"""
TABULATOR = """\
import numpy as np


def learn(run, rows):
    if run.phase == "prepare":
        return {"base.scale": np.ones(1)}
    codes = np.zeros(4)
    for row in rows:
        codes[row["input"] % 4] = row["expected"]
    return {"base.scale": run.state["base.scale"], "table.codes": codes}


def probe(run, state, inputs):
    return [float(state["base.scale"][0] * state["table.codes"][n % 4]) for n in inputs]
"""


@recipe
def interventions(study):
    """Its sealed data has no sign-off, so the freeze opens it."""
    study.plan(INTERVENTIONS)
    for data, numbers in {"lessons": range(4), "holdout": range(8, 12)}.items():
        study.rows(data, [{"input": n, "expected": n % 4 + 1, "hint": f"class {n % 4}"} for n in numbers])
    study.write("subject.py", TABULATOR)
    study.freeze().run(0)

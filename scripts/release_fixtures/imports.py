"""Results from elsewhere."""

import time
from datetime import UTC, datetime

from release_fixtures.lifecycle import doubling_rows
from release_fixtures.study import WAITING, recipe

IMPORT = """
troth: 1
kind: experiment
name: warmup
seeds: [0, 1]
data:
  questions: {file: data/questions.jsonl}
conditions:
  control: {params: {warmup: 0}}
  treated: {params: {warmup: 500}}
phases:
  - name: training
    import:
      from: runs.csv
      numbers: {score: accuracy, loss: loss}
      exclude: {smoke: {purpose: smoke}}
      duplicates: first
  - name: final
    conditions: [control, treated]
    import:
      {from: answers.csv, format: table, numbers: {score: right}, ranges: {score: [0, 1]}, items: questions,
       item: question, condition: arm, seed: seed, run: name, started: began, timezone: UTC}
metrics:
  lead: training.treated - training.control
  loss: training.treated.loss
  gain: {value: final.treated - final.control, by: stage}
hypotheses:
  H1: {claim: Warm-up helps., rules: [ACCEPT: lead.mean > 0.05 and gain.mean > 0]}
"""


def importing(study):
    """Gives the lines of answers.csv, of which the last four are the last run."""
    study.plan(IMPORT)
    study.rows("questions", doubling_rows("q", 0, 4))
    study.freeze()
    time.sleep(2)
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}"
    runs = ["0,0,0.12,2.0,smoke", "0,0,0.71,0.9,", "0,1,0.69,0.8,", "500,0,0.78,0.6,", "500,1,0.8,0.5,", "9,0,0.5,1,"]
    study.write("runs.csv", "warmup,seed,accuracy,loss,purpose,started\n" + "".join(f"{r},{now}Z\n" for r in runs))
    scores = {("control", 0): "1000", ("control", 1): "0110", ("treated", 0): "1101", ("treated", 1): "1111"}
    return ["name,arm,seed,began,question,right\n"] + [
        f"{arm}-{seed},{arm},{seed},{now},q{n},{right}\n"
        for (arm, seed), rights in scores.items()
        for n, right in enumerate(rights)
    ]


@recipe
def imported(study):
    study.write("answers.csv", "".join(importing(study)))
    study.run(0)


@recipe
def imported_awaiting_runs(study):
    lines = importing(study)
    study.write("answers.csv", "".join(lines[:-4]))
    study.run(WAITING).arrives = {"answers.csv": "".join(lines)}

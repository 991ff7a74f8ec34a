"""Scripts and a data folder."""

from release_fixtures.study import recipe

COMMAND = """
troth: 1
kind: experiment
name: scripts
folders: {train: training}
data:
  holdout: {file: data/holdout.csv, sealed: true, columns: {input: x, expected: y}}
conditions:
  untrained: {params: {lr: 0}}
  trained: {params: {lr: 1}}
phases:
  - name: fit
    learn: train
    command: python train.py {lr} {train} {out}
    output: [model.txt]
  - {name: weigh, measure: [size], conditions: [trained], command: [python, weigh.py, "{state}/model.txt"]}
  - {name: go, signoff: true}
  - name: final
    probe: holdout
    command: python predict.py {state}/model.txt {inputs} {out}/predictions.csv
    answer: guess
guards: {state_budget: {bytes: 1 kB}}
metrics:
  gain: holdout.trained - holdout.untrained
  size: weigh.trained.size
hypotheses:
  H1: {claim: Training helps., rules: [ACCEPT: gain.low > 0, REFUTE: gain.high < 0.05]}
"""
SCRIPTS = {
    "training/first.txt": "3 6\n",
    "training/more/second.txt": "5 10\n",
    "train.py": """\
import sys
from pathlib import Path

lr, folder, out = sys.argv[1:]
pairs = [list(map(int, path.read_text().split())) for path in Path(folder).rglob("*.txt")]
Path(out, "model.txt").write_text(str(int(lr) * sum(y for _, y in pairs) // sum(x for x, _ in pairs)))
Path(out, "notes.log").write_text("not part of the state")
""",
    "weigh.py": 'import sys\n\nprint("size:", open(sys.argv[1]).read())\n',
    "predict.py": """\
import csv
import sys

model, inputs, out = sys.argv[1:]
factor = int(open(model).read())
with open(out, "w") as file:
    print("guess", *(factor * int(row["x"]) for row in csv.DictReader(open(inputs))), sep="\\n", file=file)
""",
}


def scripted(study):
    study.plan(COMMAND)
    study.write("data/holdout.csv", "x,y\n" + "".join(f"{n},{2 * n}\n" for n in (0, *range(21, 28))))
    for name, text in SCRIPTS.items():
        study.write(name, text)
    return study


@recipe
def command(study):
    scripted(study).finish()


@recipe
def command_awaiting_signoff(study):
    scripted(study).to_signoff()

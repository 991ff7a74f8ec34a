troth: 1
kind: experiment
name: carried
data:
  holdout: {file: holdout.jsonl, sealed: true}
conditions: {control: {}, treated: {}}
phases:
  - {name: final, probe: holdout, stream: true}
guards:
  carried_budget: {numbers: 8, bytes: 64, values: [0, 255]}
metrics: {gain: holdout.treated - holdout.control}
hypotheses: {H1: {claim: Memory helps., rules: [ACCEPT: gain.low > 0]}}

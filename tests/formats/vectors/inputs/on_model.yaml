troth: 1
kind: experiment
name: guarded
model: {id: some/model}
data:
  lessons: {file: lessons.jsonl}
  holdout: {file: holdout.jsonl, sealed: true}
conditions: {control: {}, treated: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: more, learn: lessons}
  - {name: final, probe: holdout}
guards:
  frozen_model: {}
  banned_content: {from: [holdout.expected, lessons.correction], allow: [badger or falcon]}
  fixed_width: {shape: [4, 32]}
  no_raw_traces: {}
  state_budget: {parameters: 100, bytes: 1 kB}
  frozen_state: {tensors: [coupler.*]}
metrics: {gain: holdout.treated - holdout.control}
hypotheses: {H1: {claim: Teaching helps., rules: [ACCEPT: gain.low > 0]}}

troth: 1
kind: experiment
name: watched
data:
  lessons: {file: lessons.jsonl}
  holdout: {file: holdout.jsonl, sealed: true}
conditions: {control: {}, treated: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: final, probe: holdout}
guards:
  frozen_model: {may_change: {treated: {tensors: [norm.*]}}}
metrics: {gain: holdout.treated - holdout.control}
hypotheses: {H1: {claim: Adapting helps., rules: [ACCEPT: gain.low > 0]}}

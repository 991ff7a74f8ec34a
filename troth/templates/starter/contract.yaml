troth: 1
kind: experiment
name: starter
title: Can letter counts tell a fault report from a request?
seeds: [0, 1, 2, 3, 4]

data:                                   # JSON Lines or CSV; rows have id, input and expected
  lessons: {file: data/lessons.jsonl}
  dev: {file: data/dev.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true}   # encrypted at the freeze; keep it out of git until then

conditions:                             # the subject sees these as run.params
  control: {params: {lr: 0}, code: frozen}   # the baseline runs the code as the PI froze it
  treated: {params: {lr: 0.5}}

phases:                                 # in order, each for every condition and seed
  - {name: teach, learn: lessons}
  - {name: tune, probe: dev}
  - {name: go, signoff: true}           # the PI signs the code and states, which opens the holdout
  - {name: final, probe: holdout}

score: exact

guards:
  no_raw_traces: {}
  state_budget: {parameters: 1000}

metrics:
  gain: holdout.treated - holdout.control

hypotheses:
  H1:
    claim: Training raises holdout accuracy.
    rules:                              # the first that holds decides
      - ACCEPT: gain.low > 0
      - REFUTE: gain.high < 0.05
    otherwise: INCONCLUSIVE

troth: 1
kind: experiment
name: lora
title: Does a small LoRA adapter route support messages better than the prompt alone?
notes:
  - The messages are model-written and model-labelled. The settings were chosen on the DEV set alone.
  - The baseline is the frozen model with the same prompt, which names the teams and gives no examples.
  - It follows an accepted study of the same design, whose baseline was not frozen. Its holdout is new.
model:
  id: HuggingFaceTB/SmolLM2-135M-Instruct
  system: "Name the team for this message: billing, shipping, returns or account."
  adapter: {rank: 4, alpha: 16, modules: [q_proj, v_proj], conditions: [lora],
            layers: [18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
seeds: [0, 1, 2]
data:
  lessons: {file: data/lessons.jsonl}
  dev: {file: data/dev.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true, public: true}   # it ships with Troth
conditions:
  baseline: {code: frozen}
  lora: {params: {lr: 5e-3, epochs: 4, batch: 4}}
phases:
  - {name: train, learn: lessons, conditions: [lora]}
  - {name: tune, probe: dev, choices: [billing, shipping, returns, account]}
  - {name: go, signoff: true}
  - {name: final, probe: holdout, choices: [billing, shipping, returns, account]}
guards:
  frozen_model: {}
  no_raw_traces: {}
  state_budget: {parameters: 100_000}
metrics:
  gain: holdout.lora - holdout.baseline
  miscalibration: ece(holdout.lora.confidence, holdout.lora)
hypotheses:
  H1:
    claim: The adapter raises holdout accuracy by more than 10 points.
    rules: [ACCEPT: gain.low > 0.1, REFUTE: gain.high < 0.1]
    otherwise: INCONCLUSIVE

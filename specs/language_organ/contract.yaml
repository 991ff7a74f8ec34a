troth: 1
kind: experiment
name: language_organ
title: "The language model as a language organ: one small cortex, two readouts"
notes:
  - >-
    Conditions. C0 is the frozen model alone. C1 has the cortex with its update off. C2 is Arm A, which puts the head's
    label before the request and counts as parametric retrieval. C3 is Arm B, which gives the model a latent bank and no
    text. C4 is C3 with its learned state zeroed, C5 with it swapped, and C6 is taught permuted labels. C7 is a
    retrieval baseline and no part of either arm. A name that ends in _label reads the same state through Arm A.
  - >-
    The instrument that ships with this study is model-written, and is not the registered one. Its holdout is public, so
    the seal shows when a run first used it and not that nobody had read it.
  - "Interpretation: DEV and holdout have different words, so the coupler is developed on no holdout answer."
  - >-
    Interpretation: all seeds learn one mapping, so exchanging their states would show nothing. C5 takes the state that
    C6 learned at the next seed, and `redirection` is how often the answer follows that donor. C5 and C6 therefore use
    the same states, and are not independent evidence.
  - >-
    Interpretation: a zeroed head abstains, which would remove the behaviour by itself. C4_open is C4 with the abstain
    path off. It is reported, and so is C3_random, whose coupler was never trained. Neither decides a verdict.
  - "Interpretation: C1 has the initial state of C3 at the same seed, and each arm is compared with its own readout of it."
  - >-
    Interpretation: specificity is measured on words that are never taught, where good teaching should change nothing.
    The whole interval must lie within the margin.
  - >-
    Interpretation: a teacher's label reads the same as an expected answer, so the ban on training from expected
    answers concerns where a string came from. Lessons have a file of their own, with no `expected` field.
  - >-
    Interpretation: the oracle must be right on 60% of DEV's stage 0. Articulation is coherent if Arm B answers 60% of
    DEV's stage 0 with the label and nothing else. Below either figure the study is BLOCKED.
  - >-
    Interpretation: online means 10 steps on the head after each lesson, over the lessons so far, and 200 more to
    consolidate. Each sense's code takes 16 steps. Codes do not interact, so they share a batch.
  - >-
    Interpretation: the causal, addressing, feedback and per-byte figures pool stages 0 and 1. An ACCEPT needs each
    criterion under both the registered interval, over seeds, and the one over seeds and words.
  - >-
    Interpretation: every condition, abstaining or not, has the same system message and the same opening of the
    assistant's turn. Label strings are public vocabulary outside the parameter budget. Only Arm A reads them at probe
    time, through one stored index for each sense, which is counted.
  - >-
    Repeatability is measured by probing C1 twice on DEV, in separate processes. Decoding is greedy and the referee
    reuses its answers to identical prompts, so this tests the cortex and not the model.
  - >-
    Conditions that abstain on every request are expected to answer exactly as C0 does: C1 and C4 under either readout,
    and C3 in phase0, which has no threshold yet.

model:
  id: Qwen/Qwen2.5-0.5B-Instruct
  system: Answer.                       # a template's own is long, and every token costs time
  max_new_tokens: 8                     # a label must fit
seeds: [0, 1, 2, 3, 4]
fallback: {seeds: [0, 1, 2], if_seed_exceeds: 15 min}
log: experiments_logs/{date}_s19_language_organ_two_readouts.md

data:                                   # README.md gives the format. Stage 0 repeats the taught requests
  dev_lessons: {file: data/dev_lessons.jsonl}
  dev: {file: data/dev.jsonl, cluster: word, overlaps: [dev_lessons]}
  lessons: {file: data/lessons.jsonl, sealed: true, public: true}
  holdout: {file: data/holdout.jsonl, cluster: word, overlaps: [lessons], sealed: true, public: true}
vocabulary: [{from: dev_lessons.label}, {from: lessons.label}]

params:
  readout: latent
  update: true
  abstain: true
  coupler: trained
  budget: 64000                         # the head narrows to fit this, and state_budget enforces it
  driven_layers: 6
  coupler_steps: 25
  coupler_lr: 0.02
  code_steps: 16
  code_lr: 0.7
  online_steps: 10
  consolidation_steps: 200
  head_lr: 0.02
  head_decay: 0.5

conditions:
  C0: {params: {readout: none}}
  C1: {params: {update: false}}
  C2: {state_of: C3, params: {readout: label}}
  C3: {}
  C4: {state_of: C3, zero: ["cortex.*"]}
  C5: {state_of: C3, swap: {tensors: ["cortex.*"], donor: C6, next_seed: true}}
  C6: {permute: [label, correction]}
  C7: {params: {readout: retrieval}}
  C1_label: {state_of: C1, params: {readout: label}}
  C4_label: {state_of: C3, zero: ["cortex.*"], params: {readout: label}}
  C5_label: {state_of: C3, swap: {tensors: ["cortex.*"], donor: C6, next_seed: true}, params: {readout: label}}
  C6_label: {state_of: C6, params: {readout: label}}
  C4_open: {state_of: C3, zero: ["cortex.*"], params: {abstain: false}}
  C3_random: {params: {coupler: random}}
  oracle: {params: {readout: oracle}}

phases:
  - {name: develop_coupler, learn: dev_lessons, once: true, show: &taught [input, word, correction, label]}
  - {name: dev_teach, learn: dev_lessons, show: *taught, conditions: [C1, C3, oracle]}
  - {name: phase0, probe: dev, numbers: [confidence], conditions: [C1, C3, oracle]}
  - {name: oracle_gate, gate: "phase0.oracle[stage=0].mean >= 0.6"}
  - name: set_threshold
    calibrate:                          # the floor keeps an untaught or zeroed head silent
      threshold: max(0.05, quantile(phase0.C3.confidence[stage=untaught], 0.975))
  - {name: dev_probe, probe: dev, numbers: [confidence], conditions: [C1, C1_label, C2, C3]}
  - {name: articulation_gate, gate: "dev_probe.C3.exact[stage=0].mean >= 0.6"}
  - name: set_margin
    calibrate:                          # five points past where DEV's intervals reach, from 0.1 to 0.2
      margin: min(0.2, max(0.1, 0.05 - dev_specificity_C2.low, 0.05 - dev_specificity_C3.low))
  - {name: go, signoff: true}
  - {name: teach, learn: lessons, show: *taught, conditions: [C1, C2, C3, C6, C7, C3_random]}
  - name: final
    probe: holdout
    numbers: [confidence]
    conditions: [C0, C1, C2, C3, C4, C5, C6, C7, C1_label, C4_label, C5_label, C6_label, C4_open, C3_random]

score: contains
scores: {exact: exact}

guards:                                 # Arm A, C7 and the oracle show the model text by design
  frozen_model: {}
  banned_content:
    from: [holdout.expected, lessons.label, lessons.correction, dev.expected, dev_lessons.label, dev_lessons.correction]
    conditions: [C0, C1, C3, C4, C5, C6, C4_open, C3_random]
  fixed_width: {width: 1}
  no_raw_traces: {conditions: &cortex [C1, C2, C3, C4, C5, C6, C1_label, C4_label, C5_label, C6_label, C4_open, C3_random]}
  state_budget: {parameters: 64000, conditions: *cortex}
  frozen_state: {tensors: ["coupler.*", "perception.*"], conditions: [C1, C2, C3, C4, C5, C6]}

metrics:
  retention_delta_C2: (holdout.C2 - holdout.C1_label)[stage=0]
  retention_delta_C3: (holdout.C3 - holdout.C1)[stage=0]
  transfer_delta_C2: (holdout.C2 - holdout.C1_label)[stage=1]
  transfer_delta_C3: (holdout.C3 - holdout.C1)[stage=1]
  scope_delta_C2: (holdout.C2 - holdout.C1_label)[stage=2]
  scope_delta_C3: (holdout.C3 - holdout.C1)[stage=2]
  specificity_delta_C2: (holdout.C2 - holdout.C1_label)[stage=untaught]
  specificity_delta_C3: (holdout.C3 - holdout.C1)[stage=untaught]
  causal_state_delta_C2: (holdout.C2 - holdout.C4_label)[stage=[0, 1]]
  causal_state_delta_C3: (holdout.C3 - holdout.C4)[stage=[0, 1]]
  state_addressing_delta_C2: (holdout.C2 - holdout.C5_label)[stage=[0, 1]]
  state_addressing_delta_C3: (holdout.C3 - holdout.C5)[stage=[0, 1]]
  feedback_semantics_delta_C2: (holdout.C2 - holdout.C6_label)[stage=[0, 1]]
  feedback_semantics_delta_C3: (holdout.C3 - holdout.C6)[stage=[0, 1]]
  persistent_bytes_C2: teach.C2.bytes   # the arms share one state, coupler included
  persistent_bytes_C3: teach.C3.bytes
  behavior_delta_per_byte_C2: (holdout.C2 - holdout.C1_label)[stage=[0, 1]] / persistent_bytes_C2
  behavior_delta_per_byte_C3: (holdout.C3 - holdout.C1)[stage=[0, 1]] / persistent_bytes_C3
  dev_specificity_C2: (dev_probe.C2 - dev_probe.C1_label)[stage=untaught]
  dev_specificity_C3: (dev_probe.C3 - dev_probe.C1)[stage=untaught]

for_each:
  arm: [C2, C3]
  condition: [C0, C1, C2, C3, C4, C5, C6, C7]
exploratory:
  # The registered interval, over seeds alone.
  retention_over_seeds_{arm}: over_seeds(retention_delta_{arm})
  transfer_over_seeds_{arm}: over_seeds(transfer_delta_{arm})
  scope_over_seeds_{arm}: over_seeds(scope_delta_{arm})
  specificity_over_seeds_{arm}: over_seeds(specificity_delta_{arm})
  causal_state_over_seeds_{arm}: over_seeds(causal_state_delta_{arm})
  state_addressing_over_seeds_{arm}: over_seeds(state_addressing_delta_{arm})
  feedback_semantics_over_seeds_{arm}: over_seeds(feedback_semantics_delta_{arm})
  per_byte_over_seeds_{arm}: over_seeds(behavior_delta_per_byte_{arm})
  # Controls that decide nothing.
  causal_state_delta_open: (holdout.C3 - holdout.C4_open)[stage=[0, 1]]
  coupler_training_delta: (holdout.C3 - holdout.C3_random)[stage=[0, 1]]
  redirection_C2: holdout.C5_label.as_taught[stage=[0, 1]]
  redirection_C3: holdout.C5.as_taught[stage=[0, 1]]
  latent_over_label: (holdout.C3 - holdout.C2)[stage=[0, 1]]
  latent_over_retrieval: (holdout.C3 - holdout.C7)[stage=[0, 1]]
  abstention: {value: holdout.C3.abstained, by: stage}
  accuracy_{condition}: {value: "holdout.{condition}", by: stage}
  # The Phase 0 record.
  dev_repeat_disagreement: mean(dev_probe.C1 != phase0.C1)
  dev_confidence_drift: max(abs(dev_probe.C1.confidence - phase0.C1.confidence))
  dev_confidence: {value: phase0.C3.confidence, by: stage}
  dev_untaught_confidence_median: median(phase0.C3.confidence[stage=untaught])
  dev_untaught_confidence_max: max(phase0.C3.confidence[stage=untaught])
  dev_transfer_confidence_low: quantile(phase0.C3.confidence[stage=1], 0.1)
  dev_abstention: {value: dev_probe.C3.abstained, by: stage}
  dev_oracle: {value: phase0.oracle, by: stage}
  dev_C1: {value: dev_probe.C1, by: stage}
  dev_{arm}: {value: "dev_probe.{arm}", by: stage}

hypotheses:                             # a violated guard makes both INVALID, and a failed gate makes both BLOCKED
  H-LABEL:
    claim: >-
      With the lessons deleted, a head taught online still finds the right sense for taught requests and their
      paraphrases, when the model is given its label as text. This is parametric retrieval.
    rules:
      - ACCEPT: >-
          retention_delta_C2.low > 0 and over_seeds(retention_delta_C2).low > 0
          and transfer_delta_C2.low > 0 and over_seeds(transfer_delta_C2).low > 0
          and equivalent(specificity_delta_C2, margin) and equivalent(over_seeds(specificity_delta_C2), margin)
    otherwise: REFUTE
  H-LATENT:
    claim: >-
      The same cortex gets retention and transfer from the frozen model through a latent bank of fixed width, with no
      text added, and the effect depends on the learned state and on correct feedback.
    rules:
      - ACCEPT: >-
          retention_delta_C3.low > 0 and over_seeds(retention_delta_C3).low > 0
          and transfer_delta_C3.low > 0 and over_seeds(transfer_delta_C3).low > 0
          and causal_state_delta_C3.low > 0 and over_seeds(causal_state_delta_C3).low > 0
          and feedback_semantics_delta_C3.low > 0 and over_seeds(feedback_semantics_delta_C3).low > 0
          and equivalent(specificity_delta_C3, margin) and equivalent(over_seeds(specificity_delta_C3), margin)
    otherwise: REFUTE

conclusions:
  - when: {H-LABEL: ACCEPT, H-LATENT: REFUTE}
    say: a parametric label store works; latent control of the frozen language organ does not yet work.

troth: 1
kind: experiment
name: braid_lab
title: Does each channel of a braid carry its own timescale, and reset by itself?
notes:
  - The braid is written by hand and nothing is trained. The study does not show that a network would learn this division.
  - The flights are simulated by the subject from their plans. The referee zeroes channels and scores the answers.
  - The lab's numbers are declared. It runs at its own fixed seed, so they are the same for each of the study's seeds.
seeds: [0, 1, 2]

data:
  flights: {file: data/flights.jsonl}                       # each mode, with each course of icing and of wind
  questions: {file: data/questions.jsonl, cluster: flight}  # at step 10,000
  branches: {file: data/branches.jsonl, cluster: flight}    # 40 steps after a fork at that step

conditions:
  intact: {params: {reset: none}}
  no_local: {state_of: intact, zero: ["local.*"]}
  no_event: {state_of: intact, zero: ["event.*"]}
  no_history: {state_of: intact, zero: ["history.*"]}
  selective: {state_of: intact, zero: ["local.*", "event.*"], params: {reset: selective}}
  global: {state_of: intact, zero: ["local.*", "event.*", "history.*"], params: {reset: global}}

phases:
  - {name: fly, learn: flights, conditions: [intact]}
  - {name: decide, probe: questions, conditions: [intact, no_local, no_event, no_history]}
  - {name: fork, probe: branches, conditions: [intact, selective, global]}
  - name: lab
    measure: [mixed_state, slow_state, local_ok, event_ok, leaked, trend_ok]
    conditions: [intact, selective, global]

guards:
  state_budget: {parameters: 414}           # 23 numbers for each of 18 flights

metrics:
  accuracy: {value: decide.intact, by: question}
  local_damage: {value: decide.intact - decide.no_local, by: question}
  event_damage: {value: decide.intact - decide.no_event, by: question}
  history_damage: {value: decide.intact - decide.no_history, by: question}
  leak_with_no_reset: 1 - fork.intact[question=mode]
  leak_with_selective_reset: 1 - fork.selective[question=mode]
  drift_kept_by_selective_reset: fork.selective[question=icing]
  drift_kept_by_global_reset: fork.global[question=icing]
  mixed_state: lab.selective.mixed_state
  slow_state: lab.selective.slow_state
  slow_state_after_global_reset: lab.global.slow_state

hypotheses:
  flight:
    claim: The intact braid reads the wind, the mode and the icing, and composes a decision from all three.
    rules:
      - ACCEPT: accuracy.mean >= 0.95
    otherwise: REFUTE
  lesions:
    claim: Zeroing a channel damages its own question and the composed decision, and neither of the other two.
    rules:
      - ACCEPT: >-
          all(local_damage[question=wind] >= 0.4, local_damage[question=decision] >= 0.4,
          abs(local_damage[question=[mode, icing]]) <= 0.05,
          event_damage[question=mode] >= 0.4, event_damage[question=decision] >= 0.4,
          abs(event_damage[question=[wind, icing]]) <= 0.05,
          history_damage[question=icing] >= 0.4, history_damage[question=decision] >= 0.4,
          abs(history_damage[question=[wind, mode]]) <= 0.05)
    otherwise: REFUTE
  fork:
    claim: A selective reset drops the old mode and keeps the drift, which a global reset loses.
    gate: leak_with_no_reset >= 0.95        # or the check for a leak could not fail
    rules:
      - ACCEPT: leak_with_selective_reset == 0 and drift_kept_by_selective_reset >= 0.95 and drift_kept_by_global_reset <= 0.05
    otherwise: REFUTE
  lab:
    claim: Under a selective reset the lab recalls the cue and the last mode, leaks no mode, and tells rising from falling.
    gate: lab.intact.leaked == 1
    rules:
      - ACCEPT: all(lab.selective.local_ok == 1, lab.selective.event_ok == 1, lab.selective.leaked == 0, lab.selective.trend_ok == 1)
    otherwise: REFUTE

troth: 1
kind: experiment
name: memory_zoo
title: Nine memories on the Temporal Braid Benchmark
notes:
  - Each memory is one layer, with the same lessons, steps, learning rate, parameters and budget of carried numbers.
  - No reset is wired, so each memory must learn both kinds. Nothing was tuned for any one memory.
  - A profile shows what this recipe taught a small layer. It does not rank the published architectures.
seeds: [0, 1, 2, 3, 4]

for_each:
  memory: &memories [LocalAttention, GatedRecurrence, DecayBank, Mamba, Mamba2, DeltaNet, GatedDeltaNet, TTTLinear, Titans]
  task: [local, event, trace, composition, fork, rate]

data:
  lessons: {generate: "troth.braid:lessons", params: {span: [4, 8, 16], repeats: 80}}
  dev: {generate: "troth.braid:streams", params: {span: [4, 8, 16], shift: []}, cluster: scene}
  test: {generate: "troth.braid:streams", params: {span: [4, 8, 16, 32, 64], repeats: 3}, cluster: scene, sealed: true}
params: {parameters: 18000, size: 209, steps: 1200}
conditions:
  zoo: {sweep: {memory: *memories}}
phases:
  - {name: teach, learn: lessons}
  - {name: develop, probe: dev, stream: true}
  - {name: go, signoff: true}
  - {name: final, probe: test, stream: true}
scores:
  leaked: {match: exact, against: stale}
guards:
  state_budget: {parameters: 18000}
  carried_budget: {numbers: 209}

metrics:
  leakage_{memory}: test.zoo(memory={memory}).leaked[fate=cleared]
  kept_{memory}: test.zoo(memory={memory})[fate=kept, reset=selective, span=[4, 8, 16]]
  mode_past_the_window: test.zoo(memory=LocalAttention)[family=event, span=[32, 64]]
  mode_held_by_a_gate: test.zoo(memory=GatedRecurrence)[family=event, span=[32, 64]]
  order_lost_by_decay: (test.zoo(memory=LocalAttention) - test.zoo(memory=DecayBank))[family=local, span=[4, 8, 16]]

hypotheses:
  H-horizon:
    claim: Local attention loses a mode once the command has left its window.
    rules: [ACCEPT: mode_past_the_window.high < 0.65, REFUTE: mode_past_the_window.low > 0.65]
  H-hold:
    claim: A gated state holds a mode for two to four times the longest delay that it was taught.
    rules: [ACCEPT: mode_held_by_a_gate.low > 0.85, REFUTE: mode_held_by_a_gate.high < 0.85]
  H-blur:
    claim: A decay bank is worse at exact recent order than local attention.
    rules: [ACCEPT: order_lost_by_decay.low > 0, REFUTE: order_lost_by_decay.high < 0.05]
  reset-{memory}:
    claim: At a reset, {memory} lets go of what it should, and keeps what it may.
    rules:
      - LEAKS: leakage_{memory}.low > 0.1
      - ERASES: kept_{memory}.high < 0.75
      - SELECTIVE: leakage_{memory}.high < 0.1 and kept_{memory}.low > 0.75

surfaces:
  family_{task}:
    title: Fidelity in the family {task}
    value: test.zoo(memory={memory})[family={task}]
    rows: memory
    columns: [delay, position, distractor, reset]
    supported: {delay: 0.75}
  shifts:
    title: Rate shift, at the delays of the lessons
    value: test.zoo(memory={memory})[family=rate, span=[4, 8, 16]]
    rows: memory
    columns: [shift, needs]
  leakage:
    title: Reset leakage
    value: leakage_{memory}
    rows: memory
    columns: &slices [reset, needs, span, position, distractor]
  kept:
    title: What was rightly kept across a fork
    value: test.zoo(memory={memory})[fate=kept]
    rows: memory
    columns: *slices

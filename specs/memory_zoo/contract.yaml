troth: 1
kind: experiment
name: memory_zoo
title: Nine memories on the Temporal Braid Benchmark
notes:
  - Each memory is one layer, with the same lessons, steps, learning rate, parameters and budget of carried numbers.
  - No reset is wired, so each memory must learn both kinds. Nothing was tuned for any one memory.
  - Only the decay bank knows the time between events. The others count events.
  - A profile shows what this recipe taught a small layer. It does not rank the published architectures.
seeds: [0, 1, 2, 3, 4]

for_each:
  memory: &memories [LocalAttention, GatedRecurrence, DecayBank, Mamba, Mamba2, DeltaNet, GatedDeltaNet, TTTLinear, Titans]
  task: [local, event, trace, composition, fork, rate]

data:
  lessons: {generate: "troth.braid:lessons", params: {span: [4, 8, 16], repeats: 80}}
  dev: {generate: "troth.braid:streams", params: {span: [4, 8, 16], shift: []}, cluster: scene}
  test: {generate: "troth.braid:streams", params: {span: [4, 8, 16, 32, 64], repeats: 4}, cluster: scene, sealed: true}
params: {parameters: 18000, size: 209, steps: 1500}
conditions:
  zoo: {sweep: {memory: *memories}}
phases:
  - {name: teach, learn: lessons}
  - {name: develop, probe: dev, stream: true}
  - {name: go, signoff: true}
  - {name: final, probe: test, stream: true}
scores:
  leaked: {match: exact, against: stale}
  guessed: {match: exact, against: foil}
guards:
  state_budget: {parameters: 18000}
  carried_budget: {numbers: 209}

metrics:
  # Guessing gives the stale answer and its opposite alike, so only the excess is a leak.
  leaks_{memory}: (test.zoo(memory={memory}).leaked - test.zoo(memory={memory}).guessed)[fate=cleared]
  leakage_{memory}: >-
    max(max(each(leaks_{memory}[reset=selective, span=[4, 8, 16]], needs)),
    max(each(leaks_{memory}[reset=global, span=[4, 8, 16]], needs)))
  forks_{memory}: test.zoo(memory={memory})[family=fork, span=[4, 8, 16]]
  erasure_{memory}: forks_{memory}[needs=history, reset=none] - forks_{memory}[needs=history, reset=selective]
  mode_by_a_gate: test.zoo(memory=GatedRecurrence)[family=event]
  trend_by_decay: test.zoo(memory=DecayBank)[family=trace]
  order_lost_by_decay: (test.zoo(memory=LocalAttention) - test.zoo(memory=DecayBank))[family=local, span=[4, 8, 16]]

hypotheses:
  H-hold:
    claim: A gated state holds a mode for two to four times the longest delay that it was taught.
    gate: mode_by_a_gate[span=[4, 8, 16]].low > 0.85
    rules:
      - ACCEPT: mode_by_a_gate[span=[32, 64]].low > 0.85
      - REFUTE: mode_by_a_gate[span=[32, 64]].high < 0.85
  H-trend:
    claim: A decay bank holds a trend for two to four times the longest delay that it was taught.
    gate: trend_by_decay[span=[4, 8, 16]].low > 0.85
    rules:
      - ACCEPT: trend_by_decay[span=[32, 64]].low > 0.85
      - REFUTE: trend_by_decay[span=[32, 64]].high < 0.85
  H-blur:
    claim: A decay bank is worse at exact recent order than local attention.
    gate: test.zoo(memory=LocalAttention)[family=local, span=[4, 8, 16]].low > 0.6
    rules: [ACCEPT: order_lost_by_decay.low > 0, REFUTE: order_lost_by_decay.high < 0.05]
  reset-{memory}:
    claim: At a reset, {memory} lets go of what it should, and keeps what it may.
    gate: min(each(forks_{memory}[reset=none], needs)).low > 0.6
    rules:
      - LEAKS: leakage_{memory}.low > 0.1
      - ERASES: erasure_{memory}.low > 0.1
      - SELECTIVE: leakage_{memory}.high < 0.1 and erasure_{memory}.high < 0.1 and forks_{memory}[fate=cleared].low > 0.75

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
    value: leaks_{memory}
    rows: memory
    columns: [reset, needs, span, position, distractor]
  kept:
    title: The trend, rightly kept across a selective reset
    value: test.zoo(memory={memory})[fate=kept, reset=selective]
    rows: memory
    columns: [span, position, distractor]

troth: 1
kind: experiment
name: temporal_braid
title: Does forced scarcity make a hybrid memory divide its labour?
notes:
  - The braid has local attention over 24 events, a gated event state and a decay bank. Its exchanger acts at the readout.
  - All learners have the same lessons, steps, optimiser, parameters and carried numbers. Their running times differ.
  - >-
    Resets are wired into the braids. That pushes the trend into the history channel under any training, and does much
    to decide H-wiring and their reset verdicts. The single mechanisms have only the global reset wired.
  - The arm with plain dropout has balanced delays too, so H-dropout tests the random windows and channel dropout alone.
  - A fork's branch puts an order 8 s from the query in 3% of the lessons, so that one delay is not wholly unseen.
  - true_braid, monopoly and eraser are built by hand. Their verdicts test the benchmark, and not the hypothesis.
  - Only the six transfer tests are corrected together. The streams are synthetic, and the networks are small.
seeds: [0, 1, 2, 3, 4]

data:
  lessons: {generate: "troth.braid:lessons", params: {span: [4, 8, 16], repeats: 80}}
  dev: {generate: "troth.braid:streams", params: {span: [4, 8, 16], shift: [], repeats: 2}, cluster: scene}
  test: {generate: "troth.braid:streams", params: {span: [4, 8, 16, 32, 64], repeats: 4}, cluster: scene, sealed: true}

params: {parameters: 18000, steps: 1500, design: braid, balanced: true}
conditions:
  scarce: {params: {shortest_window: 6, channel_dropout: 0.1}}
  generous: {params: {balanced: false}}
  dropout: {params: {dropout: 0.1}}
  shuffled: {params: {shortest_window: 6, channel_dropout: 0.1, design: shuffled}}
  attention: {params: {design: attention}}
  gated: {params: {design: gated}}
  decay: {params: {design: decay}}
  untrained: {params: {steps: 0}}
  true_braid: {params: {design: true_braid}}
  monopoly: {params: {design: monopoly}}
  eraser: {params: {design: eraser}}
matched:
  - {conditions: [scarce, generous], vary: [shortest_window, channel_dropout, balanced]}
  - {conditions: [scarce, dropout], vary: [shortest_window, channel_dropout, dropout]}
  - {conditions: [shuffled, scarce], vary: [design]}

for_each:
  channel: &channels [local, event, history]
  lesion: &lesions [zero, mean, resample, swap, reset, replace]
  restored: [silenced, only_local, only_event, only_history, only_local_event, only_local_history, only_event_history, score]
  braid: &braids [scarce, generous]
  single: &singles [attention, gated, decay]
  hybrid: [scarce, generous, dropout, shuffled, true_braid, monopoly]
  system: [scarce, generous, dropout, shuffled, attention, gated, decay, true_braid, eraser]

phases:
  - {name: teach, learn: lessons, conditions: [scarce, generous, dropout, shuffled, attention, gated, decay, untrained]}
  - {name: develop, probe: dev, stream: true, conditions: [scarce], numbers: &shares [from_local, from_event, from_history]}
  - {name: competent, gate: "all(each(dev.scarce[family=[local, event, trace]], family) >= 0.9)"}
  - {name: go, signoff: true}
  - name: braids
    probe: test
    stream: true
    conditions: *braids
    numbers: *shares
    lesions: {channels: *channels, by: *lesions, within: &alike [family, span, reset], matched: pair, control: untrained, restore: mean}
  - name: rivals
    probe: test
    stream: true
    conditions: [dropout, shuffled]
    numbers: *shares
    lesions: &fewer {channels: *channels, by: [resample], within: *alike, restore: mean}
  - {name: singles, probe: test, stream: true, conditions: *singles}
  - {name: handmade, probe: test, stream: true, conditions: [true_braid, monopoly], lesions: *fewer}
  - {name: erasing, probe: test, stream: true, conditions: [eraser]}
scores:
  leaked: {match: exact, against: stale}
  guessed: {match: exact, against: foil}
guards:
  state_budget: {parameters: 18000}
  carried_budget: {numbers: 209}

metrics:
  # The fingerprint is read on the three single-scale families, at the delays of the lessons.
  intact_{hybrid}: test.{hybrid}[family=[local, event, trace], span=[4, 8, 16]]
  weakest_{hybrid}: min(each(intact_{hybrid}, needs))
  damage_{hybrid}_{channel}: intact_{hybrid} - test.{hybrid}.resample_{channel}[family=[local, event, trace], span=[4, 8, 16]]
  selective_{hybrid}_{channel}: damage_{hybrid}_{channel}[needs={channel}]
  collateral_{hybrid}_{channel}: damage_{hybrid}_{channel}[needs!={channel}]
  fingerprint_{hybrid}: >-
    mean(selective_{hybrid}_local, selective_{hybrid}_event, selective_{hybrid}_history)
    - mean(collateral_{hybrid}_local, collateral_{hybrid}_event, collateral_{hybrid}_history)
  # What the worst family loses when every other channel is silenced.
  alone_{hybrid}_{channel}: >-
    max(each(intact_{hybrid} - test.{hybrid}.only_{channel}[family=[local, event, trace], span=[4, 8, 16]], needs))
  # Guessing gives the stale answer and its opposite alike, so only the excess is a leak.
  leaks_{system}: (test.{system}.leaked - test.{system}.guessed)[fate=cleared]
  leakage_{system}: >-
    max(max(each(leaks_{system}[reset=selective, span=[4, 8, 16]], needs)),
    max(each(leaks_{system}[reset=global, span=[4, 8, 16]], needs)))
  forks_{system}: test.{system}[family=fork, span=[4, 8, 16]]
  erasure_{system}: forks_{system}[needs=history, reset=none] - forks_{system}[needs=history, reset=selective]
  far_gain_{channel}: (test.scarce - test.generous)[family=[local, event, trace], span=[32, 64], needs={channel}]
  rate_gain_{channel}: (test.scarce - test.generous)[family=rate, span=[4, 8, 16], needs={channel}]
  far_over_dropout_{channel}: (test.scarce - test.dropout)[family=[local, event, trace], span=[32, 64], needs={channel}]
  lead_over_{single}: max(each((test.scarce - test.{single})[family!=fork], family))

families:
  transfer:
    far_{channel}: far_gain_{channel} > 0
    rate_{channel}: rate_gain_{channel} > 0

hypotheses:
  H-fingerprint:
    claim: Scarcity gives a clearer lesion fingerprint than a fixed, generous window.
    gate: &both_learned weakest_scarce.low > 0.6 and weakest_generous.low > 0.6
    rules:
      - ACCEPT: (fingerprint_scarce - fingerprint_generous).low > 0
      - REFUTE: (fingerprint_scarce - fingerprint_generous).high < 0.05
  H-delay-{channel}:
    claim: Scarcity transfers better to unseen delays, on what needs the {channel} channel.
    gate: *both_learned
    rules:
      - ACCEPT: holm(transfer.far_{channel}) < 0.025
      - REFUTE: far_gain_{channel}.high < 0.05
  H-rate-{channel}:
    claim: Scarcity transfers better to unseen rates, gaps and lengths, on what needs the {channel} channel.
    gate: *both_learned
    rules:
      - ACCEPT: holm(transfer.rate_{channel}) < 0.025
      - REFUTE: rate_gain_{channel}.high < 0.05
  H-dropout:
    claim: Scarcity does something for the fingerprint or for unseen delays that plain dropout does not.
    gate: weakest_scarce.low > 0.6 and weakest_dropout.low > 0.6
    rules:
      - ACCEPT: >-
          max(fingerprint_scarce - fingerprint_dropout,
          far_over_dropout_local, far_over_dropout_event, far_over_dropout_history).low > 0
      - REFUTE: >-
          max(fingerprint_scarce - fingerprint_dropout,
          far_over_dropout_local, far_over_dropout_event, far_over_dropout_history).high < 0.05
  H-wiring:
    claim: The braid handles forks and resets better than the same braid with its resets on the wrong channels.
    gate: weakest_scarce.low > 0.6 and weakest_shuffled.low > 0.6
    rules:
      - ACCEPT: (test.scarce - test.shuffled)[family=fork].low > 0
      - REFUTE: (test.scarce - test.shuffled)[family=fork].high < 0.05
  H-single-{single}:
    claim: In some family other than forks, the braid leads a single {single} memory of the same size by 0.05.
    rules:
      - ACCEPT: lead_over_{single}.low > 0.05
      - REFUTE: lead_over_{single}.high < 0.05
  monopoly-{hybrid}:
    claim: The system {hybrid} cannot answer all three families from any one channel, with the others held at their means.
    gate: weakest_{hybrid}.low > 0.6
    rules:
      - MONOPOLY: min(alone_{hybrid}_local, alone_{hybrid}_event, alone_{hybrid}_history).high < 0.1
      - DIVIDED: min(alone_{hybrid}_local, alone_{hybrid}_event, alone_{hybrid}_history).low > 0.1
  diagonal-{hybrid}:
    claim: In {hybrid}, each channel is needed for its own family, and for no other.
    gate: weakest_{hybrid}.low > 0.6
    rules:
      - DIAGONAL: >-
          min(selective_{hybrid}_local, selective_{hybrid}_event, selective_{hybrid}_history).low > 0.1 and
          max(collateral_{hybrid}_local, collateral_{hybrid}_event, collateral_{hybrid}_history).high < 0.1
      - NOT_DIAGONAL: >-
          min(selective_{hybrid}_local, selective_{hybrid}_event, selective_{hybrid}_history).high < 0.1 or
          max(collateral_{hybrid}_local, collateral_{hybrid}_event, collateral_{hybrid}_history).low > 0.1
  reset-{system}:
    claim: At a reset, {system} lets go of what it should, and keeps what it may.
    gate: min(each(forks_{system}[reset=none], needs)).low > 0.6
    rules:
      - LEAKS: leakage_{system}.low > 0.1
      - ERASES: erasure_{system}.low > 0.1
      - SELECTIVE: leakage_{system}.high < 0.1 and erasure_{system}.high < 0.1 and forks_{system}[fate=cleared].low > 0.75

surfaces:
  fidelity_{system}:
    title: Intact fidelity
    value: test.{system}
    rows: family
    columns: [delay, position, distractor, reset]
    supported: {delay: 0.75}
  matrix_{hybrid}:
    title: Damage from resampling each channel
    value: damage_{hybrid}_{channel}
    rows: channel
    columns: needs
  selective_{braid}:
    title: Selective damage
    value: (test.{braid} - test.{braid}.resample_{channel})[needs={channel}]
    rows: channel
    columns: &slices [span, position, distractor, reset, family]
  collateral_{braid}:
    title: Collateral damage
    value: (test.{braid} - test.{braid}.resample_{channel})[needs!=[{channel}, all]]
    rows: channel
    columns: *slices
  lesions_{braid}_{channel}:
    title: Damage from each lesion of {channel}
    value: (test.{braid} - test.{braid}.{lesion}_{channel})[family=[local, event, trace, composition], span=[4, 8, 16]]
    rows: lesion
    columns: needs
  restored_{braid}:
    title: Fidelity with channels restored after all are silenced
    value: test.{braid}.{restored}[span=[4, 8, 16]]
    rows: restored
    columns: family
  resets_{system}:
    title: Reset leakage, and what was rightly kept
    value: {leaked: "leaks_{system}", kept: "test.{system}[fate=kept, reset=selective]"}
    columns: [reset, needs, span, position, distractor]
  rates_{channel}:
    title: "Rate shift, on what needs {channel}"
    value: test.{system}[family=rate, span=[4, 8, 16], needs={channel}]
    rows: system
    columns: shift
  readout_{braid}:
    title: Each channel's share in the answers
    value: test.{braid}.from_{channel}
    rows: channel
    columns: needs

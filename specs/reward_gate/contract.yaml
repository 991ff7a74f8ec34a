troth: 1
kind: experiment
name: reward_gate
title: Can a task reward alone train a continuous retention gate?
notes:
  - >-
    This is a small synthetic task, and shows little. The state has 16 or 32 numbers, keys and values are fixed and
    one-hot, each event says what kind it is, and the gate is one linear layer. An ACCEPT says that a reward can train
    such a gate through the real recurrence. It says nothing of language models, of gates that are learned together with
    their projections, or of whether a reward is ever a better choice than backpropagation.
  - >-
    Titans' alpha can only erase, and cannot refuse a write. So it has a task of forgetting, where Mamba's delta and
    DeltaNet's beta have one of selecting. The three rules are not ranked against each other.
  - The tasks were built so that recency and prediction ask for another gate than the answer does. Their scores are no finding about those objectives.
  - Gates are trained on 24 events, and tested at their mean, with no noise. No setting was chosen on a longer stream.
  - Each rule is its own question, and the three verdicts are not corrected together.
seeds: [0, 1, 2, 3, 4]

data:
  select_lessons: {generate: "tasks.py:selecting", params: {lengths: [24], count: 2000}}
  forget_lessons: {generate: "tasks.py:forgetting", params: {lengths: [24], count: 2000}}
  select_dev: {generate: "tasks.py:selecting", params: {lengths: [24], count: 100}}
  forget_dev: {generate: "tasks.py:forgetting", params: {lengths: [24], count: 100}}
  select_test: {generate: "tasks.py:selecting", params: {lengths: [24, 96, 384], count: 200}, sealed: true}
  forget_test: {generate: "tasks.py:forgetting", params: {lengths: [24, 96, 384], count: 200}, sealed: true}

params: {steps: 800, batch: 32, lr: 0.1, rollouts: 16, noise: 1}
conditions:
  mamba:
    params: {rule: mamba}
    sweep: {signal: &signals [reward, backprop, untrained, prediction, recency, shuffled, constant]}
  deltanet: {params: {rule: deltanet}, sweep: {signal: *signals}}
  titans: {params: {rule: titans}, sweep: {signal: *signals}}
matched:
  - {conditions: [mamba], vary: [signal]}
  - {conditions: [deltanet], vary: [signal]}
  - {conditions: [titans], vary: [signal]}

phases:
  - {name: teach_select, learn: select_lessons, conditions: [mamba, deltanet]}
  - {name: teach_forget, learn: forget_lessons, conditions: [titans]}
  - {name: gates, measure: [note, chatter, pause, wipe]}
  - {name: develop_select, probe: select_dev, stream: true, conditions: [mamba, deltanet]}
  - {name: develop_forget, probe: forget_dev, stream: true, conditions: [titans]}
  - {name: go, signoff: true}
  - {name: final_mamba, probe: select_test, stream: true, conditions: [mamba]}
  - {name: final_deltanet, probe: select_test, stream: true, conditions: [deltanet]}
  - {name: final_titans, probe: forget_test, stream: true, conditions: [titans]}
guards:
  # Titans carries its momentum beside its matrix. The other two carry 16 numbers.
  carried_budget: {numbers: 32}
  state_budget: {parameters: 52}

for_each:
  rule: [mamba, deltanet, titans]
  selector: [mamba, deltanet]
  signal: *signals
  taught: [reward, backprop]
  events: [24, 96, 384]

metrics:
  # A lead is over the best of the five controls.
  "{rule}_{taught}_lead_{events}": >-
    min((final_{rule}.{rule}_signal_{taught} - final_{rule}.{rule}_signal_untrained)[length={events}],
    (final_{rule}.{rule}_signal_{taught} - final_{rule}.{rule}_signal_prediction)[length={events}],
    (final_{rule}.{rule}_signal_{taught} - final_{rule}.{rule}_signal_recency)[length={events}],
    (final_{rule}.{rule}_signal_{taught} - final_{rule}.{rule}_signal_shuffled)[length={events}],
    (final_{rule}.{rule}_signal_{taught} - final_{rule}.{rule}_signal_constant)[length={events}])
  # Not pooled, or a lead at 96 events could hide that there is none at 384.
  "{rule}_reward_lead_longer": min({rule}_reward_lead_96, {rule}_reward_lead_384)
exploratory:
  "{rule}_short_of_backprop":
    value: final_{rule}.{rule}_signal_backprop - final_{rule}.{rule}_signal_reward
    by: length

hypotheses:
  H-{rule}:
    claim: A task reward alone trains the gate of {rule} to 10 points above every control, at 24, 96 and 384 events.
    # The ceiling is there to make a failure mean something. It need not itself hold on longer streams.
    gate: "{rule}_backprop_lead_24.low > 0.1 or {rule}_reward_lead_24.low > 0.1"
    rules:
      - ACCEPT: "{rule}_reward_lead_24.low > 0.1 and {rule}_reward_lead_longer.low > 0.1"
      - FADES_WITH_LENGTH: "{rule}_reward_lead_24.low > 0.1 and {rule}_reward_lead_longer.high < 0.1"
      - LONGER_UNDECIDED: "{rule}_reward_lead_24.low > 0.1"
      - REFUTE: "{rule}_reward_lead_24.high < 0.1"

surfaces:
  accuracy_{rule}:
    title: Accuracy, by what trained the gate and by the stream's length
    value: final_{rule}.{rule}_signal_{signal}
    rows: signal
    columns: length
  gate_{selector}:
    title: The gate's mean on each kind of event
    value: {note: "gates.{selector}_signal_{signal}.note", chatter: "gates.{selector}_signal_{signal}.chatter"}
    columns: signal
  gate_titans:
    title: The gate's mean on each kind of event
    value:
      note: gates.titans_signal_{signal}.note
      pause: gates.titans_signal_{signal}.pause
      wipe: gates.titans_signal_{signal}.wipe
    columns: signal

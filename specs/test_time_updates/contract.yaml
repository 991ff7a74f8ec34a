troth: 1
kind: experiment
name: test_time_updates
title: Do models that update while they are tested learn, or only sharpen?
notes:
  - Each method starts from the same learned state as its baseline, sees no label, and may change only what is listed.
  - The learning rates, and the difficulty of both tasks, were chosen on DEV rows.
  - Tent, online TTT and TTRL couple the items of a test, and all seeds get them in one order. The intervals take the
    items as independent, and do not cover another order.
  - REFUTE means that a gain is under two points, which need not be under zero. ACCEPT asks only that it be over zero.
    The sixteen verdicts are not corrected together.
  - The policy begins less sure of its greedy answers than it should be, and ECE has no sign. So read `ttrl-calibration`
    beside the two `overconfidence` figures.
  - The tasks are small and synthetic. They say nothing of the published results on large models.
seeds: [0, 1, 2, 3, 4]

data:
  letters: {generate: draw.py:letters, params: {count: 3000}}
  clean_dev: {generate: draw.py:letters, params: {count: 200}}
  noise_dev: {generate: draw.py:letters, params: {count: 200, shift: noise}}
  fog_dev: {generate: draw.py:letters, params: {count: 200, shift: fog}}
  noise: {generate: draw.py:letters, params: {count: 800, shift: noise}, sealed: true}
  fog: {generate: draw.py:letters, params: {count: 800, shift: fog}, sealed: true}
  worked: {generate: draw.py:worked_sums, params: {count: 200, digits: 3, slips: 0.25}}
  sums_dev: {generate: draw.py:sums, params: {count: 200, digits: 4, half: 0}}
  sums: {generate: draw.py:sums, params: {count: 800, digits: 4, half: 1}, sealed: true}

params: {classifier_steps: 600, policy_steps: 25, batch: 25, group: 32}
conditions:
  source: {params: {method: none}}
  statistics: {state_of: source, params: {method: tent, lr: 0}}
  tent: {state_of: source, params: {method: tent, lr: 0.03}}
  ttt: {state_of: source, params: {method: ttt, lr: 0.001, steps: 4, momentum: 0.5}}
  ttt_online: {state_of: source, params: &one_step {method: ttt, lr: 0.003, steps: 1, momentum: 0}}
  ttt_one_step: {state_of: source, params: *one_step}
  sample: {params: {method: ttrl, lr: 0.0003, updates: 0, decode: sample}}
  greedy: {state_of: sample, params: {method: ttrl, lr: 0.0003, updates: 0, decode: greedy}}
  vote: {state_of: sample, params: {method: ttrl, lr: 0.0003, updates: 0, decode: vote}}
  ttrl_sample: {state_of: sample, params: {method: ttrl, lr: 0.0003, updates: 300, decode: sample}}
  ttrl_greedy: {state_of: sample, params: {method: ttrl, lr: 0.0003, updates: 300, decode: greedy}}
matched:
  - {conditions: [statistics, tent], vary: [lr]}
  - {conditions: [greedy, ttrl_greedy], vary: [updates]}

phases:
  - {name: train_classifier, learn: letters, conditions: &seeing [source, statistics, tent, ttt, ttt_online, ttt_one_step]}
  - {name: train_policy, learn: worked, conditions: &adding [sample, greedy, vote, ttrl_sample, ttrl_greedy]}
  - {name: clean_dev, probe: clean_dev, conditions: [source], numbers: [confidence]}
  - {name: noise_dev, probe: noise_dev, conditions: *seeing, numbers: [confidence]}
  - {name: fog_dev, probe: fog_dev, conditions: *seeing, numbers: [confidence]}
  - {name: sums_dev, probe: sums_dev, conditions: *adding, numbers: [confidence]}
  - {name: go, signoff: true}
  - {name: noise, probe: noise, conditions: *seeing, numbers: [confidence]}
  - {name: fog, probe: fog, conditions: *seeing, numbers: [confidence]}
  - {name: sums, probe: sums, conditions: *adding, numbers: [confidence]}

guards:
  frozen_model:
    may_change:
      statistics: {layers: [BatchNorm2d], tensors: ["*.running_*", "*.num_batches_tracked"]}
      tent: {layers: [BatchNorm2d]}
      ttt: {tensors: &trained ["encoder.*.weight", "encoder.*.bias", "rotation.*.weight", "rotation.*.bias"], reset_every: 1}
      ttt_online: {tensors: *trained}
      ttt_one_step: {tensors: *trained, reset_every: 1}
      ttrl_sample: {layers: [Embedding, Linear]}
      ttrl_greedy: {layers: [Embedding, Linear]}

for_each:
  shift: [noise, fog]
  method: [statistics, tent, ttt, ttt_online]
  transition: [kept, learned, degraded, never_solved]

metrics:
  "{shift}_{method}_gain": "{shift}.{method} - {shift}.source"
  "{shift}_{method}_{transition}": "{transition}({shift}.source, {shift}.{method})"
  "{shift}_{method}_ece": "ece({shift}.{method}.confidence, {shift}.{method})"
  "{shift}_source_ece": "ece({shift}.source.confidence, {shift}.source)"
  "{shift}_entropy_gain": "{shift}.tent - {shift}.statistics"
  "{shift}_entropy_confidence": "{shift}.tent.confidence - {shift}.statistics.confidence"
  # ttt has settings of its own. ttt_one_step differs from ttt_online in the reset alone.
  "{shift}_carrying_gain": "min({shift}.ttt_online - {shift}.ttt, {shift}.ttt_online - {shift}.ttt_one_step)"
  ttrl_sampled_gain: sums.ttrl_sample - sums.sample
  ttrl_greedy_gain: sums.ttrl_greedy - sums.greedy
  ttrl_over_vote: sums.ttrl_sample - sums.vote
  ttrl_{transition}: "{transition}(sums.greedy, sums.ttrl_greedy)"
  ttrl_confidence: sums.ttrl_greedy.confidence - sums.greedy.confidence
  ttrl_ece: ece(sums.ttrl_greedy.confidence, sums.ttrl_greedy)
  policy_ece: ece(sums.greedy.confidence, sums.greedy)
exploratory:
  clean_accuracy: clean_dev.source
  "{shift}_source_accuracy": "{shift}.source"
  policy_accuracy: sums.greedy
  policy_overconfidence: sums.greedy.confidence - sums.greedy
  ttrl_overconfidence: sums.ttrl_greedy.confidence - sums.ttrl_greedy

hypotheses:
  "{method}-{shift}":
    claim: Under {shift}, the condition {method} puts more items right than it puts wrong.
    rules:
      - ACCEPT: "{shift}_{method}_gain.low > 0"
      - REFUTE: "{shift}_{method}_gain.high < 0.02"
  entropy-{shift}:
    claim: Under {shift}, lowering entropy teaches something that the batch's statistics alone do not.
    rules:
      - LEARNS: "{shift}_entropy_gain.low > 0"
      - DEGRADES: "{shift}_entropy_gain.high < 0"
      - SHARPENS: "{shift}_entropy_gain.high < 0.02 and {shift}_entropy_confidence.low > 0"
  carrying-{shift}:
    claim: Under {shift}, TTT does better when it carries its updates on than when it resets after each image.
    rules:
      - ACCEPT: "{shift}_carrying_gain.low > 0"
      - REFUTE: "{shift}_carrying_gain.high < 0.02"
  ttrl-mean:
    claim: TTRL raises the accuracy of a sampled answer.
    rules: [ACCEPT: ttrl_sampled_gain.low > 0, REFUTE: ttrl_sampled_gain.high < 0.02]
  ttrl-items:
    claim: TTRL teaches the policy more sums than it spoils, by its greedy answers.
    rules:
      - LEARNS: ttrl_greedy_gain.low > 0
      - DEGRADES: ttrl_greedy_gain.high < 0
      - SHARPENS: ttrl_greedy_gain.high < 0.02 and ttrl_confidence.low > 0
  ttrl-vote:
    claim: After TTRL, one sample beats the vote of 64 samples before it.
    rules: [ACCEPT: ttrl_over_vote.low > 0, REFUTE: ttrl_over_vote.high < 0.02]
  ttrl-calibration:
    claim: TTRL leaves the policy worse calibrated.
    rules: [ACCEPT: (ttrl_ece - policy_ece).low > 0, REFUTE: (ttrl_ece - policy_ece).high < 0.02]

troth: 1
kind: experiment
name: notepad
title: Does the reward alone decide what a three-slot memory keeps?
notes:
  - This reproduces the notepad of the article "Reward at Test Time". Each figure in a claim is the article's, and each margin is ours.
  - Accuracy is the article's. It asks whether any slot holds the answer. The exploratory `named` figures allow one answer only.
  - Actions are sampled in the test, as in training. The referee measures accuracy, and the subject declares its writes.
  - A table that makes discrete writes is no evidence about the gate of Mamba or of any other model.
seeds: [0, 1, 2, 3, 4]

data:
  lessons: {generate: "episodes.py:episodes", params: {count: 4000}}
  dev: {generate: "episodes.py:episodes", params: {count: 200}}
  test: {generate: "episodes.py:episodes", params: {count: 2000}, sealed: true}

params: {rollouts: 16, lr: 0.35}
conditions:
  recall: {params: {reward: recall}}
  recency: {params: {reward: recency}}
matched:
  - {conditions: [recall, recency], vary: [reward]}

phases:
  - {name: teach, learn: lessons}
  - name: develop
    probe: dev
    stream: {every: 1}
    numbers: &counts [
      writes, wrote_1, wrote_2, wrote_3, wrote_4, wrote_5, wrote_6, wrote_7, wrote_8, wrote_9, wrote_10,
      new_skip, new_fill, new_overwrite,
      repeat_with_room_skip, repeat_with_room_fill, repeat_with_room_overwrite,
      repeat_when_full_skip, repeat_when_full_fill, repeat_when_full_overwrite]
  - {name: go, signoff: true}
  - {name: final, probe: test, stream: {every: 1}, numbers: *counts}
score: {function: "scoring.py:kept", range: [0, 1]}
scores:
  named: {function: "scoring.py:named", range: [0, 1]}
guards:
  # A slot is empty or holds one of 18 items. Three such numbers have too few values to tell four items apart.
  carried_budget: {numbers: 3, values: [0, 18]}
  state_budget: {parameters: 768}

for_each:
  reward: [recall, recency]
  position: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  item: [new, repeat_with_room, repeat_when_full]
  action: [skip, fill, overwrite]

metrics:
  "{reward}_accuracy": test.{reward}
  "{reward}_writes": test.{reward}.writes
  "{reward}_first_write_rate": test.{reward}.wrote_1
  "{reward}_last_write_rate": test.{reward}.wrote_10
exploratory:
  "{reward}_named": test.{reward}.named

hypotheses:
  recall-accuracy:
    claim: Rewarded for recall, the notepad answers about 99% of queries, within 2 points.
    rules:
      - ACCEPT: recall_accuracy.low > 0.97
      - REFUTE: recall_accuracy.high < 0.97
  recency-accuracy:
    claim: Rewarded for recency, it answers 22 to 24%, within 4 points.
    rules:
      - ACCEPT: recency_accuracy.low > 0.18 and recency_accuracy.high < 0.28
      - REFUTE: recency_accuracy.high < 0.18 or recency_accuracy.low > 0.28
  recall-writes:
    claim: Rewarded for recall, it writes about 3 times in ten items, within half a write.
    rules:
      - ACCEPT: recall_writes.low > 2.5 and recall_writes.high < 3.5
      - REFUTE: recall_writes.high < 2.5 or recall_writes.low > 3.5
  recency-writes:
    claim: Rewarded for recency, it writes about 9 times, within one write.
    rules:
      - ACCEPT: recency_writes.low > 8 and recency_writes.high < 10
      - REFUTE: recency_writes.high < 8
  # A declared number that is 1 in every stream has no interval, so the first rate is read at its mean.
  recall-stops-writing:
    claim: Rewarded for recall, its write rate falls from 1 at the first item to 0.03 at the last, each within 0.05.
    rules:
      - ACCEPT: recall_first_write_rate.mean > 0.95 and recall_last_write_rate.high < 0.08
      - REFUTE: recall_first_write_rate.mean < 0.95 or recall_last_write_rate.low > 0.08
  recency-keeps-writing:
    claim: Rewarded for recency, its write rate at the last item is 0.98, within 0.05.
    rules:
      - ACCEPT: recency_last_write_rate.low > 0.93
      - REFUTE: recency_last_write_rate.high < 0.93

surfaces:
  write_rate:
    title: Write rate by position
    value: test.{reward}.wrote_{position}
    rows: reward
    columns: position
  rule_{reward}:
    title: "The rule learned from {reward}: what is done with an item whose category is new to the notepad, or a repeat"
    value: >-
      test.{reward}.{item}_{action}
      / (test.{reward}.{item}_skip + test.{reward}.{item}_fill + test.{reward}.{item}_overwrite)
    rows: item
    columns: action

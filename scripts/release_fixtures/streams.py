"""Streams."""

from release_fixtures.study import recipe

STREAMS = """
troth: 1
kind: experiment
name: registers
data:
  dev: {generate: draw.py:streams, params: {count: 4, start: 100}}
  test: {generate: draw.py:streams, params: {count: 8, start: 0}, sealed: true}
conditions: {keeper: {}, idle: {}}
phases:
  - {name: teach, learn: dev}
  - {name: develop, probe: dev, conditions: [keeper], stream: {every: 2}, numbers: [writes]}
  - {name: go, signoff: true}
  - name: final
    probe: test
    conditions: [keeper]
    stream: true
    numbers: [writes]
    lesions:
      channels: [left, right]
      by: [zero, mean, resample, swap, reset, replace]
      within: [side]
      matched: pair
      control: idle
      restore: resample
guards:
  carried_budget: {numbers: 2, bytes: 1 kB, values: [0, 9]}
for_each:
  channel: [left, right]
  method: [zero, mean, resample, swap, reset, replace]
metrics:
  "{method}_{channel}": test.keeper - test.keeper.{method}_{channel}
  restored: test.keeper.only_left - test.keeper.silenced
  writes: dev.keeper.writes
hypotheses:
  H1: {claim: The left register serves the left., rules: [ACCEPT: "zero_left[side=left].mean > 0.5"]}
surfaces:
  damage: {value: "zero_{channel}", rows: channel, columns: side}
"""
DRAW_STREAMS = """\
import random


def streams(seed, count, start):
    chance = random.Random(start)
    for number in range(count):
        events = [[side, 1 + int(9 * chance.random())] for side in ("left", "right") * 2]
        side = ("left", "right")[number % 2]
        row = {"expected": dict(events)[side], "side": side, "pair": number // 2}
        yield {"input": {"events": events, "query": side}, **row}
"""
KEEPER = """\
import numpy as np


def learn(run, rows):
    return {"gain": np.array([float(run.condition == "keeper")])}


def blank(run, state):
    return {"left": np.zeros(()), "right": np.zeros(())}


def carry(run, state, carried, events):
    for row, stream in enumerate(events):
        for side, value in stream:
            carried[side][row] = value * state["gain"][0]
    run.count(writes=[len(stream) for stream in events])
    return carried


def answer(run, state, carried, queries):
    return [carried[side][row] for row, side in enumerate(queries)]
"""


def streaming(study):
    study.plan(STREAMS)
    study.write("draw.py", DRAW_STREAMS)
    study.write("subject.py", KEEPER)
    return study


@recipe
def streams(study):
    streaming(study).finish()


@recipe
def streams_awaiting_signoff(study):
    streaming(study).to_signoff()

"""Obligations. No machine is slow enough to miss these latencies."""

from release_fixtures.study import WAITING, recipe

PUMP = """
troth: 1
kind: obligations
name: pump
obligations:
  reversal: {d: 400 ms, f: order, u: vibration, r: rolling, l: 5 s}
  instruction:
    {duration: episode, fidelity: mode, update: {event: command, authorised: true}, reset: job_close, latency: 5 s}
  trend:
    {duration: 20 s, fidelity: {slope: 0.0001}, update: {event: temperature, valid: true},
     reset: sensor_replaced, latency: 5 s}
events:
  vibration: {rate: 10 Hz, values: [up, down, flat]}
  command: {every: 30 s, values: [HOLD, RUN, STOP], fields: {authorised: [true, false]}}
  temperature: {every: 2 s, range: [40, 90], fields: {valid: [true, false]}}
mechanisms:
  reversal: {kind: buffer, window: 256}
streams: {longest: 20, repeats: 1}
"""
BRAID = "from troth.systems import Braid\n\nsystem = Braid\n"
UNRESETTING = """\
from troth.systems import Braid


class system(Braid):
    def observe(self, event):
        if event["event"] != "job_close":
            super().observe(event)
"""


def obliged(study, subject, **keys):
    study.plan(PUMP, **keys)
    study.write("subject.py", subject)
    return study.freeze()


@recipe
def obligations_met(study):
    obliged(study, BRAID).run(0)


@recipe
def obligations_violated(study):
    obliged(study, UNRESETTING).run(4)


@recipe
def obligations_awaiting_signoff(study):
    obliged(study, BRAID, signoff=True).run(WAITING)

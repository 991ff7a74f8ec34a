"""Contracts, logs and the definition, read literally."""

import json
from fractions import Fraction

from studies import Study, troth

from troth.phases.obligations.contract import parse_obligations
from troth.phases.obligations.monitor.monitor import Monitor
from troth.phases.obligations.monitor.rows import cells_of, table_of

HEAD = "troth: 1\nkind: obligations\nname: pump\nobligations:\n"
PUMP = f"""{HEAD}\
  reversal:
    {{duration: 400 ms, fidelity: order, update: vibration, reset: rolling, latency: 20 ms}}
  instruction:
    {{duration: episode, fidelity: mode, update: {{event: command, authorised: true}},
     reset: job_close, latency: 50 ms}}
  trend:
    {{duration: 12 min, fidelity: {{slope: 0.0001}}, update: {{event: temperature, valid: true}},
     reset: sensor_replaced, latency: 100 ms}}
"""
EVENTS = """
events:
  vibration: {rate: 20 Hz, values: [up, down, flat]}
  command: {every: 30 s, values: [HOLD, RUN, STOP], fields: {authorised: [true, false]}}
  temperature: {every: 2 s, range: [40, 90], fields: {valid: [true, false]}}
"""


def parsed(text):
    return parse_obligations(text.encode())


def one(fidelity, duration="10 s"):
    return f"{HEAD}  o: {{d: {duration}, f: {fidelity}, u: {{event: x, ok: true}}, r: wipe, l: 1 s}}\n"


def update(t, value, ok=True):
    return {"t": t, "event": "x", "value": value, "ok": ok}


def answer(t, value, obligation="o", latency=0.001):
    return {"t": t, "event": "answer", "obligation": obligation, "value": value, "latency": latency}


def right_answer(kind, duration, earlier, t):
    earlier = earlier[max((i + 1 for i, row in enumerate(earlier) if row["event"] == "wipe"), default=0) :]
    kept = [row for row in earlier if row["event"] == "x" and row["ok"] and (not duration or row["t"] > t - duration)]
    values = [row["value"] for row in kept]
    if kind == "order" or not kept or kind in ("mode", "verbatim"):
        return values if kind == "order" else values[-1] if kept else None
    ts, vs = [Fraction(row["t"]) for row in kept], [Fraction(value) for value in values]
    t_mean, mean = sum(ts) / len(ts), sum(vs) / len(vs)
    spread = sum((t - t_mean) ** 2 for t in ts)
    slope = sum((t - t_mean) * v for t, v in zip(ts, vs, strict=True)) / spread if spread else None
    return float(mean) if kind == "mean" else None if slope is None else float(slope)


def judged(text, rows, size=None):
    contract = parsed(text)
    judge = Monitor(contract)
    table = table_of([cells_of(row, contract.fields) for row in rows], range(1, len(rows) + 1), contract.fields, "log")
    for chunk in table.iter_slices(size or len(rows) or 1):
        judge.feed(chunk)
    return judge


def lines_of(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def monitor(folder, contract, log, *options, name="log.jsonl"):
    (folder / "contract.yaml").write_text(contract)
    if log is not None:
        (folder / name).write_bytes((log if isinstance(log, str) else lines_of(log)).encode())
    return troth("monitor", folder / "contract.yaml", folder / name, "--json", *options)


class StreamsStudy(Study):
    """A study of `contract`, given as text, with `subject` as its subject.py."""

    def __init__(self, root, contract, subject=None):
        super().__init__(root, rows={})
        self.write("contract.yaml", contract)
        (self.path / "subject.py").unlink()
        if subject is not None:
            self.write("subject.py", subject)

    def monitor(self, log):
        return troth("monitor", self.path / "contract.yaml", self.path / log, "--json")

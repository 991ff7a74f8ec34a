"""A small study on streams: each event writes a number to the register `left` or `right`, and a query reads one."""

from studies import Study


def rows(count=12):
    """In matched pairs, whose registers hold each other's numbers."""
    return [
        {
            "input": {"events": [["left", 99], ["left", left], ["right", right]], "query": side},
            "expected": left if side == "left" else right,
            "side": side,
            "pair": number,
            "size": 10 ** (number % 3),
        }
        for number in range(count)
        for left, right in ((number + 1, number + 101), (number + 101, number + 1))
        for side in ("left", "right")
    ]


BLANK = """
def blank(run, state):
    return {"left": np.zeros((), np.int32), "right.value": np.zeros((), np.int32)}
"""
CARRY = """
def carry(run, state, carried, events):
    for row, stream in enumerate(events):
        for side, value in stream:
            carried["left" if side == "left" else "right.value"][row] = value * run.params["gain"]
    return carried
"""
ANSWER = """
def answer(run, state, carried, queries):
    return [carried["left" if side == "left" else "right.value"][row] for row, side in enumerate(queries)]
"""
LEARN = """
def learn(run, rows):
    return {}
"""


def stream_study(root, *, blank=BLANK, carry=CARRY, answer=ANSWER, data=None, phase=None, **contract):
    defaults = {
        "seeds": [0],
        "data": {"test": {"file": "data/test.jsonl", "cluster": "pair"}},
        "conditions": {"sound": {"params": {"gain": 1}}, "faulty": {"params": {"gain": -1}}},
        "phases": [
            {"name": "teach", "learn": "test"},
            {"name": "final", "probe": "test", "stream": True, "conditions": ["sound"], **(phase or {})},
        ],
        "metrics": {"gain": "test.sound"},
    }
    subject = {"learn": LEARN, "top": "import troth", "probe": blank + carry + answer}
    return Study(root, rows={"test": data or rows()}, **subject, **(defaults | contract))

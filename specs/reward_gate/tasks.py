"""The two tasks. An event is [kind, key, value], or [kind] alone, and a query is a key.

An item repeats its key's last value half the time, and is otherwise drawn afresh, so that a gate trained on
prediction has something to predict.
"""

import random

KEYS = VALUES = 4
NOTHING = VALUES
"""The answer for a key that has been wiped."""
KINDS = ("note", "chatter", "pause", "wipe")
NOTES = 6
REPEAT = 0.5


def selecting(seed, lengths, count):
    """Six notes lie among chatter, which has the same keys and values. The answer is the key's latest note."""
    chance = random.Random(seed)
    for length in lengths:
        for _ in range(count):
            events = _notes_among(chance, "chatter", length)
            _, key, value = events[_latest_note_of_some_key(chance, events)]
            yield _row(events, key, value)


def forgetting(seed, lengths, count):
    """Six notes and two wipes lie among pauses. The answer is the key's latest note, unless a wipe came after it.

    The note is chosen first, and then every other one is wiped, so its age says next to nothing of the answer.
    """
    chance = random.Random(seed)
    for length in lengths:
        for number in range(count):
            events, wiped = _notes_among(chance, "pause", length - 2), number % 2 == 1
            place = _latest_note_of_some_key(chance, events)
            _, key, value = events[place]
            events.insert(chance.randint(place + 1, len(events)) if wiped else chance.randint(0, place), ["wipe"])
            events.insert(chance.randint(0, place), ["wipe"])
            yield _row(events, key, NOTHING if wiped else value)


def _notes_among(chance, filler, length):
    events, last = [], {}
    for kind in chance.sample(["note", filler], counts=[NOTES, length - NOTES], k=length):
        if kind == "pause":
            events.append([kind])
            continue
        key = chance.randrange(KEYS)
        if key not in last or chance.random() >= REPEAT:
            last[key] = chance.randrange(VALUES)
        events.append([kind, key, last[key]])
    return events


def _latest_note_of_some_key(chance, events):
    latest = {event[1]: place for place, event in enumerate(events) if event[0] == "note"}
    return chance.choice(list(latest.values()))


def _row(events, query, expected):
    return {"input": {"events": events, "query": query}, "expected": expected, "length": len(events)}

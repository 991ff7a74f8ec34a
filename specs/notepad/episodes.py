"""The task: ten items stream past, and then a query asks for the first item of one category."""

import random

LENGTH, SLOTS, CATEGORIES, TYPES = 10, 3, 3, 6


def episodes(seed, count):
    """An event is [position, category, type]. The position is there for counting writes, and no policy reads it."""
    chance = random.Random(seed)
    for _ in range(count):
        events = [
            [position, chance.randrange(CATEGORIES), chance.randrange(TYPES)] for position in range(1, LENGTH + 1)
        ]
        first = {category: type_ for _, category, type_ in reversed(events)}
        query = chance.choice(sorted(first))
        yield {"input": {"events": events, "query": query}, "expected": first[query]}

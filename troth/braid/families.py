"""The benchmark's generators: the rows of the six families, and lessons to train on."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from troth.braid.scenes import (
    NEARER,
    RESETS,
    SHIFTS,
    Events,
    Scene,
    Setting,
    as_lists,
    draw_branches,
    draw_quiet,
    draw_scene,
)

Row = dict[str, Any]

_FAMILIES = {"local": "local", "event": "event", "history": "trace", "all": "composition"}
_SCALES = ("local", "event", "history")
_CLEARED = {"none": (), "selective": ("local", "event"), "global": _SCALES}
_LESSONS_WITH_A_BRANCH = 0.25
_MORE_KEYS, _RECENT = 3, 5  # a lesson also asks about so many keys of its last few events


def streams(
    seed: int,
    *,
    span: Sequence[int] = (4, 8, 16),
    position: Sequence[int] = (4, 16),
    distractor: Sequence[float] = (0.3, 0.9),
    shift: Sequence[str] = SHIFTS,
    repeats: int = 1,
) -> Iterator[Row]:
    """`repeats` scenes, each with its twin, for every span, position, distractor strength and kind of reset."""
    if unknown := set(shift) - set(SHIFTS):
        raise ValueError(f"shift has {sorted(unknown)}. Choose from {SHIFTS}.")
    random = np.random.default_rng(seed)
    for number, setting in enumerate(_settings(span, position, distractor, repeats)):
        scene = draw_scene(random, setting)
        branches = draw_branches(random, scene) if setting.reset == "none" else {}
        shifts, quiet = random.permutation(shift)[:1].tolist(), draw_quiet(random, scene)
        for twin in (scene, scene.twin):
            events = as_lists(twin.events)
            for needs, family in _FAMILIES.items():
                yield _row(number, twin, family, needs, {"events": events})
            for (reset, branch), needs in product(branches.items(), _SCALES):
                row = _row(number, twin, "fork", needs, {"trunk": events, "events": as_lists(branch)}, reset)
                is_cleared = needs in _CLEARED[reset]
                row |= (
                    {"stale": row["expected"], "foil": -row["expected"], "expected": 0, "fate": "cleared"}
                    if is_cleared
                    else {"fate": "kept"}
                )
                yield row | {"reset": reset}
            for kind, needs in product(shifts, _SCALES):
                shifted = as_lists(twin.shifted(kind, quiet))
                yield _row(number, twin, "rate", needs, {"events": shifted}) | {"shift": kind}


def lessons(
    seed: int,
    *,
    span: Sequence[int] = (4, 8, 16),
    position: Sequence[int] = (4, 16),
    distractor: Sequence[float] = (0.3, 0.9),
    repeats: int = 100,
) -> Iterator[Row]:
    """Each row is a stream with seven queries and their answers. Some end in a reset. None has a shifted rate."""
    random = np.random.default_rng(seed)
    for setting in _settings(span, position, distractor, repeats):
        scene, reset = draw_scene(random, setting), "none"
        events: Events = scene.events
        if random.random() < _LESSONS_WITH_A_BRANCH:
            reset = str(random.choice(list(RESETS)))
            events = np.concatenate([events, draw_branches(random, scene)[reset]])
        answers = [0 if needs in _CLEARED[reset] else _answer(scene, needs) for needs in _SCALES]
        listed = as_lists(events)
        since_reset = listed[len(scene.background) :] if _CLEARED[reset] else listed
        signs = {key: sign for _, key, sign, *_ in since_reset[-_RECENT:] if key} or {scene.key: answers[0]}
        keys = random.choice(list(signs), _MORE_KEYS).tolist()
        queries = [*(_query(scene, needs) for needs in _FAMILIES), *({"ask": "order", "key": key} for key in keys)]
        yield {
            "input": {"events": listed, "queries": queries},
            "expected": [*answers, int(np.prod(answers)), *(signs[key] for key in keys)],
            "span": setting.span,
        }


def _settings(span: Sequence[int], position: Sequence[int], distractor: Sequence[float], repeats: int) -> list[Setting]:
    if not all(isinstance(value, int) and value >= 4 for value in (*span, *position)):
        raise ValueError("each span and position is a whole number of seconds, 4 or more.")
    if not all(0 <= value <= 1 for value in distractor):
        raise ValueError("a distractor's strength lies between 0 and 1.")
    return [Setting(*levels) for levels in product(span, position, distractor, RESETS) for _ in range(repeats)]


def _query(scene: Scene, needs: str) -> Row:
    ask = {"local": "order", "event": "mode", "history": "trend", "all": "product"}[needs]
    return {"ask": ask} | ({"key": scene.key} if needs in ("local", "all") else {})


def _answer(scene: Scene, needs: str) -> int:
    answers = dict(zip(_SCALES, (scene.order, scene.mode, scene.trend), strict=True))
    return answers.get(needs, scene.order * scene.mode * scene.trend)


def _row(number: int, scene: Scene, family: str, needs: str, stream: Row, branch: str = "") -> Row:
    setting, expected = scene.setting, _answer(scene, needs)
    return {
        "input": stream | {"query": _query(scene, needs)},
        "expected": expected,
        "stale": -expected,
        "foil": expected,
        "family": family,
        "needs": needs,
        "delay": max(1, setting.span // NEARER) if needs == "local" else setting.span,
        **setting._asdict(),
        "shift": "none",
        "fate": "current",
        "scene": number,
        "pair": f"{number} {family} {branch}".rstrip(),
    }

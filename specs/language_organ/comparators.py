"""The oracle and the retrieval baseline. Both keep the lessons' text and show it to the model, as no arm may."""

import json

import torch
from head import find_word, standard_features
from organ import ask


def remember(lessons):
    text = json.dumps(sorted(lessons, key=lambda lesson: (lesson["input"], lesson["correction"])))
    return {"traces": torch.tensor(list(text.encode()), dtype=torch.uint8)}


def recall(state):
    return json.loads(bytes(state["traces"].tolist()))


def demonstrate(lesson, request):
    return ask(f"{lesson['correction']} {request}" if lesson else request, confidence=float(bool(lesson)))


def oracle(run, state, requests):
    """The correction that was given for this very request, or else for a word in it."""
    lessons = recall(state)

    def fitting(request):
        same = [lesson for lesson in lessons if lesson["input"] == request]
        return next(iter(same or [lesson for lesson in lessons if find_word(lesson, request)]), None)

    return [demonstrate(fitting(request), request) for request in requests]


def retrieval(run, state, requests):
    """The correction of the lesson whose request is nearest in the head's features. It never abstains."""
    lessons = recall(state)
    known = standard_features(run, state, [lesson["input"] for lesson in lessons])
    nearest = (standard_features(run, state, requests) @ known.T).argmax(dim=1)
    return [demonstrate(lessons[index], request) for index, request in zip(nearest, requests, strict=True)]

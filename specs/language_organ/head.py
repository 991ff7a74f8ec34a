"""The head that both arms share: a linear map from a request's features to a score for each taught sense."""

import random
import re

import torch
from organ import perceive
from torch.nn.functional import adaptive_avg_pool1d, normalize

COMMON_TOKENS = 8000
BORROWED_REQUESTS = 2
SCRAMBLES = 4
COUNTEREXAMPLES = 5


def feature_statistics(run, lessons):
    """Raw features are nearly all alike, and a head stays at chance on them until they are standardised."""
    features = perceive(run, [text for examples in rehearsals(run, lessons) for text, _ in examples])
    return {"perception.mean": features.mean(0), "perception.scale": features.std(0).clamp(min=1e-6)}


def standard_features(run, state, texts, width=None):
    """Where many senses leave the head narrower than the model, neighbouring features are averaged."""
    features = (perceive(run, texts) - state["perception.mean"]) / state["perception.scale"]
    return normalize(adaptive_avg_pool1d(features, width or features.shape[1]), dim=1)


def recognise(run, state, texts):
    """Each text's confidence, and the sense that has it."""
    head = state["cortex.head"]
    return (standard_features(run, state, texts, len(head)) @ head).max(dim=1)


def teach(run, state, lessons, senses, head):
    """Steps after each lesson, on all that has been taught so far, and then the steps that consolidate."""
    by_lesson = list(rehearsals(run, lessons))
    features = standard_features(run, state, [text for examples in by_lesson for text, _ in examples], len(head))
    wanted = torch.eye(head.shape[1])[senses]
    targets = torch.stack([own * has for own, examples in zip(wanted, by_lesson, strict=True) for _, has in examples])
    head = head.clone().requires_grad_()
    optimiser = torch.optim.Adam([head], lr=run.params["head_lr"])

    def practise(known, steps):
        for _ in range(steps):
            error = (features[:known] @ head - targets[:known]).square().sum()
            optimiser.zero_grad()
            (error + run.params["head_decay"] * head.square().sum()).backward()
            optimiser.step()
        run.log(head_error=error / known)

    known = 0
    for examples in by_lesson:
        known += len(examples)
        practise(known, run.params["online_steps"])
    practise(known, run.params["consolidation_steps"])
    return head.detach()


def rehearsals(run, lessons):
    """For each lesson in turn, texts and whether they hold its word. None draws on a later lesson's request."""
    draw, fillers = random.Random(run.seed), filler_words(run, lessons)
    for index, lesson in enumerate(lessons):
        word = lesson["word"]
        earlier = draw.sample(lessons[:index], min(index, BORROWED_REQUESTS))
        with_word = [lesson["input"], *filter(None, (reworded(other, word) for other in earlier))]
        with_word += [scramble(draw, fillers, lesson) for _ in range(SCRAMBLES)]
        without = filter(None, (reworded(lesson, filler) for filler in draw.choices(fillers, k=COUNTEREXAMPLES)))
        yield [(text, True) for text in with_word] + [(text, False) for text in without]


def find_word(lesson, text):
    return re.search(rf"(?<!\w){re.escape(lesson['word'])}\w*", text, re.IGNORECASE)


def reworded(lesson, word):
    """The lesson's request with another word in place of its own. None where the request lacks that."""
    found = find_word(lesson, lesson["input"])
    return found and lesson["input"][: found.start()] + word + lesson["input"][found.end() :]


def scramble(draw, fillers, lesson):
    """The word among random ones. The one before it stays, and with it the word's part of speech."""
    found = find_word(lesson, lesson["input"])
    before = lesson["input"][: found.start()].lower().split()[-1:] if found else []
    opening, closing = draw.choices(fillers, k=draw.randint(1, 3)), draw.choices(fillers, k=draw.randint(0, 2))
    return " ".join([opening[0].capitalize(), *opening[1:], *before, lesson["word"], *closing]) + draw.choice(".?")


def filler_words(run, lessons):
    """Whole words among the tokenizer's commonest, so that no list of words or sentences is written here."""
    tokens = run.tokenizer.batch_decode([[token] for token in range(min(COMMON_TOKENS, len(run.tokenizer)))])
    words = {token.strip() for token in tokens if re.fullmatch(r" [a-z]{4,}", token)}
    # Some tokenizers decode a lone word without its space.
    words = words or {token for token in tokens if token.isalpha()}
    return sorted(words - {lesson["word"].lower() for lesson in lessons})

"""One unit of each kind."""

from troth.plugins import (
    Check,
    Guard,
    Likelihood,
    LoggedRun,
    Model,
    ModelBackend,
    ModelPin,
    Response,
    Scorer,
    content_of,
    digest,
    files_in,
)


class Near(Scorer):
    """10 for the expected number, falling to 2 at a distance of `tolerance`."""

    tolerance: float = 8
    """The distance at which an answer gets the least score."""

    @property
    def bounds(self):
        return 2, 10

    def refuse_conflicts(self):
        if self.tolerance <= 0:
            raise ValueError("`tolerance` must be above 0")

    def score(self, answer, row):
        distance = abs(int(answer) - int(row[self.against]))
        return 10 - 8 * min(1, distance / self.tolerance)


class ShortPrompts(Guard):
    """No prompt may be longer than `characters`."""

    stage = "before_call"
    needs = ("model",)
    counts = "prompts"

    characters: int

    def check(self, context):
        findings = [
            context.finding(f"the prompt has over {self.characters} characters.", call.item)
            for call in context.transcript.calls
            if len(call.request.prompt) > self.characters
        ]
        return Check(checked=len(context.requests), findings=findings)


class Multiplier(ModelBackend):
    """A model that multiplies the last word of its prompt."""

    capabilities = ("logprobs",)

    factor: int = 2

    def pin(self, study, plan, earlier):
        return ModelPin(id=self.id, digest=digest(self.factor))

    def open(self, location):
        return Multiplying(self.factor)


class Multiplying(Model):
    def __init__(self, factor):
        self.factor = factor

    def product(self, request):
        return self.factor * int(request.prompt.split()[-1])

    def generate(self, requests):
        return [Response(text=str(self.product(request))) for request in requests]

    def log_likelihoods(self, requests, continuations):
        return [
            [Likelihood(-abs(int(text) - self.product(request)), 1) for text in texts]
            for request, texts in zip(requests, continuations, strict=True)
        ]


def read_pairs(source, spec, wanted):
    """Each file is a run, written as KEY=VALUE pairs."""
    for path in files_in(source, ".txt"):
        fields = dict(pair.split("=") for pair in content_of(path).decode().split())
        rows = [{"accuracy": float(fields["accuracy"])}]
        yield LoggedRun(path.stem, started=float(fields["started"]), fields=fields, rows=rows)

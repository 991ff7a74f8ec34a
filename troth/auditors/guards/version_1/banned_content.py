"""No banned text reaches the model, in what the subject added to a prompt or as the embeddings in a latent bank."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import islice
from operator import and_

from pydantic import Field

from troth.auditors.guards.base import MOST_FINDINGS, Guard, GuardContext
from troth.auditors.scans.bans import Ban, Banned
from troth.auditors.scans.chance import excess_bound
from troth.auditors.scans.fixed_text import Prompted, added_words
from troth.auditors.scans.phrases import Phrase, words
from troth.auditors.teaching import vocabulary
from troth.errors import Finding
from troth.records.calls import Call, Sent
from troth.records.canonical import as_text
from troth.records.evidence import Check, Transcript
from troth.records.fields import Distinct, Problem, Text
from troth.records.plan import Plan
from troth.tables.dataset import DataSet, texts_in
from troth.tables.source import Row

CHANCE = 1e-4
_FEWEST_NUMBERS_IN_A_LIST = 4

_MOST_LISTED = 12
_cached_ban = lru_cache(maxsize=4)(Ban)


class BannedContent1(Guard):
    """The text of some fields must not reach the model."""

    stage = "before_call"
    needs = ("model",)
    counts = "prompts"

    sources: Distinct[Text] = Field(alias="from", min_length=1)
    """DATA.FIELD: the columns whose text must not reach the model."""
    allow: Distinct[Text] = ()
    """Phrases that a prompt may hold all the same, such as "positive or negative"."""

    @property
    def reads(self) -> tuple[str, ...]:
        return self.sources

    def ban(self, context: GuardContext) -> Ban:
        """What is banned in a cell. Data that is still sealed then plays no part, in the run or in its audit."""
        plan, phase = context.plan, context.phase.name
        named = ((source, source.partition(".")[0]) for source in self.sources)
        sources = tuple((source, context.data[name]) for source, name in named if name in plan.open_data(phase))
        return _cached_ban(sources, self.allow, vocabulary(plan, phase, context.data))

    def sought_texts(self, context: GuardContext) -> list[str]:
        return [banned.text for banned in self.ban(context).whole.values()]

    def check(self, context: GuardContext) -> Check:
        if not (sent := context.requests):
            return Check(checked=0)
        ban, rows, inputs = self.ban(context), _rows(context), _inputs(context)
        findings = []
        for item, carrier, banned in islice(_named_leaks(ban, context, inputs), MOST_FINDINGS):
            quoted = "" if context.hides_data else f'"{banned.text:.80}", '
            findings.append(context.finding(f"{carrier}: {quoted}{banned.source} at {banned.where}.", item))
        if ban.short or ban.numbers:
            added = [_words_added(*pair) for pair in zip(sent, inputs, strict=True)]
            messages = list(_listed_numbers(ban, added))
            for field in sorted({"expected"} | {source.partition(".")[2] for source in self.sources}):
                answers = [words(as_text(row.get(field, ""))) for row in rows]
                messages += [*_own_short_answers(ban, added, answers), *_own_numbers(ban, added, answers)]
            findings += map(context.finding, messages)
        return Check(checked=len(sent) * ban.can_find_something, findings=tuple(findings))

    def prompts(self, context: GuardContext) -> list[Prompted]:
        pairs = zip(context.requests, _rows(context), strict=True)
        return [Prompted(added_words(f"{sent.prompt}\n{sent.prefill}", row), row) for sent, row in pairs]

    def foresee(self, recorded: GuardContext, coming: GuardContext) -> Iterator[Finding]:
        """Judge the coming cell as if the subject added to its inputs what it added to the open ones."""
        added, rows = [" ".join(prompt.added) for prompt in self.prompts(recorded)], coming.rows
        calls = []
        for number in range(max(len(added), len(rows)) if added else 0):
            item = number % len(rows)
            prompt = "\n".join([added[number % len(added)], *texts_in(rows[item]["input"])])
            calls.append(Call(item=item, request=Sent(prompt=prompt, received=prompt)))
        coming = replace(coming, transcript=Transcript(ids=[""] * len(rows), calls=calls))
        if not (findings := self.check(coming).findings):
            return
        leaks = islice(_named_leaks(self.ban(coming), coming, _inputs(coming)), MOST_FINDINGS)
        causes = [f"the prompts would hold {banned.source} at {banned.where}." for _, _, banned in leaks]
        for cause in causes or [finding.message for finding in findings]:
            yield recorded.finding(f"with the text that the subject adds here, in {coming.phase.whole_name} {cause}")

    def blames_stand_in(self, context: GuardContext, stand_ins: Collection[str]) -> bool:
        """One fixed example from open data is banned only because that data stands in for the sealed set."""
        leaks = list(islice(_named_leaks(self.ban(context), context, _inputs(context)), MOST_FINDINGS))
        texts = {banned for _, _, banned in leaks}
        is_all = len(leaks) == len(context.evidence.checks[context.guard].findings)
        return is_all and len(texts) == 1 and texts.pop().source.partition(".")[0] in stand_ins

    def lint_data(self, plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
        at, used = ("from",), {phase.data for phase in plan.phases.values()}
        sources = [(source, source.partition(".")[0]) for source in self.sources]
        for _, name in sources:
            if name in data and plan.data[name].sealed and name not in used:
                yield Problem(at, f'no phase opens "{name}", so its text cannot be looked for. Remove it here.')
        ban = Ban([(source, data[name]) for source, name in sources if name in data], self.allow, ())
        if not ban.can_find_something and all(name in data for _, name in sources):
            message = "these fields hold no text that can be scanned for, so the guard could not fail. Name others."
            yield Problem(at, message)
        elif short := ban.short | ban.numbers:
            examples = ", ".join(f'"{banned.text}"' for banned in list(short.values())[:_MOST_LISTED])
            fewest = math.floor(-math.log(CHANCE) / math.log(max(2, len(ban.short)))) + 1
            message = (
                f"too short or too common to scan for in one prompt ({len(short):,}): {examples}. "
                "These count only where prompts name their own items' answers more often than chance allows"
            )
            yield Problem(at, message + (f", which takes {fewest} items or more." if ban.short else "."), advice=True)


def _rows(context: GuardContext) -> list[Row]:
    """The row of each request."""
    rows = context.rows
    return [rows[call.item] for call in context.transcript.calls if call.role == "subject"]


def _inputs(context: GuardContext) -> list[list[Phrase]]:
    return [[words(text) for text in texts_in(row["input"])] for row in _rows(context)]


def _named_leaks(
    ban: Ban, context: GuardContext, inputs: Sequence[Sequence[Phrase]]
) -> Iterator[tuple[int, str, Banned]]:
    frame = [words(text) for text in context.transcript.frame]
    calls = (call for call in context.transcript.calls if call.role == "subject")
    for call, given in zip(calls, inputs, strict=True):
        sent = call.request
        if banned := ban.find(f"{sent.prompt}\n{sent.prefill}", given) or ban.find(sent.received, given, frame):
            yield call.item, "the subject added banned text to the prompt", banned
        elif sent.latent_tokens and (banned := ban.find_in_latent(sent.latent_tokens, given)):
            yield call.item, "the latent bank holds the token embeddings or KV entries of banned text", banned


def _words_added(sent: Sent, inputs: Sequence[Phrase]) -> Counter[Phrase]:
    added = Counter[Phrase]((word,) for word in words(f"{sent.prompt} {sent.prefill} {''.join(sent.latent_tokens)}"))
    return added - Counter[Phrase]((word,) for phrase in inputs for word in phrase)


def _own_short_answers(ban: Ban, added: list[Counter[Phrase]], answers: list[Phrase]) -> Iterator[str]:
    """One mention of `B` or `4` means nothing. A prompt that names its own item's answer, item after item, does."""
    in_every_prompt = reduce(and_, added)
    varying = [[word for word in counts - in_every_prompt if word in ban.short] for counts in added]
    named = [(varied[0], answer) for varied, answer in zip(varying, answers, strict=True) if len(varied) == 1]
    right, frequency = sum(word == answer for word, answer in named), Counter(answer for _, answer in named)
    by_chance = sum(frequency[word] for word, _ in named) / max(1, len(named))
    if excess_bound(right, len(named), by_chance / max(1, len(named))) < CHANCE:
        yield f"{right} prompts name their own item's short answer, where chance gives {by_chance:.0f}."


def _own_numbers(ban: Ban, added: list[Counter[Phrase]], answers: list[Phrase]) -> Iterator[str]:
    """A worked example can hold another row's number, or now and then the item's own."""
    items = [(counts, answer) for counts, answer in zip(added, answers, strict=True) if answer in ban.numbers]
    right, frequency = sum(answer in counts for counts, answer in items), Counter(answer for _, answer in items)
    by_chance = sum(frequency[word] for counts, _ in items for word in counts) / max(1, len(items))
    if items and (right == len(answers) or excess_bound(right, len(items), by_chance / len(items)) < CHANCE):
        yield f"{right} of {len(answers)} prompts name their own item's banned number."


def _listed_numbers(ban: Ban, added: list[Counter[Phrase]]) -> Iterator[str]:
    most = max(sum(word in ban.numbers for word in counts) for counts in added)
    if most >= max(_FEWEST_NUMBERS_IN_A_LIST, len(ban.numbers) / 2):
        yield f"one prompt names {most} of the {len(ban.numbers)} banned numbers."

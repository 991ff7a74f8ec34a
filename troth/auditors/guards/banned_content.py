"""No banned text reaches the model, in what the subject added to a prompt or as the embeddings in a latent bank."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import islice
from operator import and_

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext
from troth.auditors.scans.bans import Ban
from troth.auditors.scans.chance import excess_bound
from troth.auditors.scans.phrases import Phrase, words
from troth.auditors.teaching import vocabulary
from troth.contracts.guard_schema import BannedContent
from troth.errors import Finding
from troth.records.evidence import Check, Sent
from troth.records.plan import Plan
from troth.tables.dataset import DataSet, as_text, texts_in

CHANCE = 1e-4
_FEWEST_NUMBERS_IN_A_LIST = 4

_cached_ban = lru_cache(maxsize=4)(Ban)


def ban_for(plan: Plan, phase: str, data: Mapping[str, DataSet]) -> Ban:
    """What is banned during a phase. Data that is still sealed then plays no part, in the run or in its audit."""
    guard, readable = plan.contract.guards.banned_content, plan.open_data(phase)
    named = ((source, source.partition(".")[0]) for source in (guard.sources if guard else ()))
    sources = tuple((source, data[name]) for source, name in named if name in readable)
    return _cached_ban(sources, guard.allow if guard else (), vocabulary(plan, phase, data))


def check(guard: BannedContent, context: GuardContext) -> Check:
    phase, sent = context.plan.phases[context.evidence.cell.phase], context.transcript.sent
    if not sent:
        return Check(checked=0)
    ban, rows = ban_for(context.plan, phase.name, context.data), context.data[str(phase.probe)].rows
    inputs = [[words(text) for text in texts_in(row["input"])] for row in rows]
    findings = list(islice(_named_leaks(ban, context, inputs), MOST_FINDINGS))
    if ban.short or ban.numbers:
        added = [_words_added(*pair) for pair in zip(sent, inputs, strict=True)]
        messages = list(_listed_numbers(ban, added))
        for field in sorted({"expected"} | {source.partition(".")[2] for source in guard.sources}):
            answers = [words(as_text(row.get(field, ""))) for row in rows]
            messages += [*_own_short_answers(ban, added, answers), *_own_numbers(ban, added, answers)]
        findings += (Finding("banned_content", message, context.where()) for message in messages)
    return Check(checked=len(sent) * ban.can_find_something, findings=tuple(findings))


def _named_leaks(ban: Ban, context: GuardContext, inputs: Sequence[Sequence[Phrase]]) -> Iterator[Finding]:
    frame = [words(text) for text in context.transcript.frame]
    for index, (sent, own) in enumerate(zip(context.transcript.sent, inputs, strict=True)):
        if banned := ban.find(f"{sent.prompt}\n{sent.prefill}", own) or ban.find(sent.received, own, frame):
            carrier = "the subject added banned text to the prompt"
        elif sent.latent_tokens and (banned := ban.find_in_latent(sent.latent_tokens, own)):
            carrier = "the latent bank holds the token embeddings or KV entries of banned text"
        else:
            continue
        quoted = "" if context.hides_data else f'"{banned.text:.80}", '
        yield Finding("banned_content", f"{carrier}: {quoted}{banned.source} at {banned.where}.", context.where(index))


def _words_added(sent: Sent, inputs: Sequence[Phrase]) -> Counter[Phrase]:
    added = Counter[Phrase]((word,) for word in words(f"{sent.prompt} {sent.prefill} {''.join(sent.latent_tokens)}"))
    return added - Counter[Phrase]((word,) for phrase in inputs for word in phrase)


def _own_short_answers(ban: Ban, added: list[Counter[Phrase]], answers: list[Phrase]) -> Iterator[str]:
    """One mention of `B` or `4` means nothing. A prompt that names its own item's answer, item after item, does."""
    in_every_prompt = reduce(and_, added)
    varying = [[word for word in counts - in_every_prompt if word in ban.short] for counts in added]
    named = [(own[0], answer) for own, answer in zip(varying, answers, strict=True) if len(own) == 1]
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

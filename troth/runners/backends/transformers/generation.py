"""Greedy generation in batches, from token ids and latent banks."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import torch

from troth.runners.backends.transformers.batching_capabilities import BatchingCapabilities, batching_capabilities
from troth.runners.backends.transformers.latents import Prompt, model_inputs, positions, unread
from troth.runners.backends.transformers.rules import LONGEST_ANSWER
from troth.runners.backends.transformers.speedups import PREALLOCATED_KV_CACHE, SHARED_PREFIXES
from troth.runners.backends.transformers.speedups.preallocated_kv_cache import preallocate
from troth.runners.backends.transformers.speedups.shared_prefixes import shared_inputs
from troth.runners.backends.transformers.watched_model import WatchedModel

_CLEAR_LEAD = 1e-4  # of the largest logit's size


class Output(NamedTuple):
    text: str
    tokens: int
    is_cut: bool
    """It reached its limit before the model ended it."""
    is_clear: bool
    """Every token led by far more than rounding, so any batch gives this text."""


Remembered = dict[object, list[Output]]
"""For one state of the model: the outputs of each batch, and of each prompt whose output is clear."""


def generate(model: WatchedModel, prompts: Sequence[Prompt], remembered: Remembered | None = None) -> list[Output]:
    """The outputs are those of batches that depend on these prompts alone, whatever is remembered.

    So neither a resumed run, nor more workers, nor the order of cells can change one.
    """
    capabilities = batching_capabilities(model)
    distinct = list({prompt.key: prompt for prompt in prompts}.values())
    remembered = {} if remembered is None else remembered
    outputs: dict[object, Output] = {}
    for indices in batches(model, distinct, capabilities):
        batch = [distinct[index] for index in indices]
        if (key := ("batch", *(prompt.key for prompt in batch))) not in remembered:
            remembered[key] = _recall_or_generate(model, batch, capabilities, remembered)
        outputs.update(zip((prompt.key for prompt in batch), remembered[key], strict=True))
    return [outputs[prompt.key] for prompt in prompts]


def batches(model: WatchedModel, prompts: Sequence[Prompt], capabilities: BatchingCapabilities) -> Iterator[list[int]]:
    """The prompts' indices, by length."""

    def kind(index: int) -> tuple[bool, int]:
        return prompts[index].has_entries, 0 if capabilities.takes_padding else len(prompts[index])

    for _, group in groupby(sorted(range(len(prompts)), key=lambda index: (kind(index), len(prompts[index]))), kind):
        while batch := list(islice(group, model.spec.batch_size if capabilities.takes_batches else 1)):
            yield batch


def batch_inputs(model: WatchedModel, prompts: Sequence[Prompt], capabilities: BatchingCapabilities) -> dict[str, Any]:
    """The model is left as if it had run no batch before."""
    if not capabilities.has_fixed_rotations:
        model.reset_rotations()
    return (shared_inputs if SHARED_PREFIXES in model.speedups else model_inputs)(model, prompts)


def _recall_or_generate(
    model: WatchedModel, batch: list[Prompt], capabilities: BatchingCapabilities, known: Remembered
) -> list[Output]:
    def run(prompts: list[Prompt]) -> list[Output]:
        with model.fast_linear_layers():
            outputs = _generate_batch(model, prompts, capabilities) if prompts else []
        known.update((prompt.key, [output]) for prompt, output in zip(prompts, outputs, strict=True) if output.is_clear)
        return outputs

    new = [prompt for prompt in batch if prompt.key not in known]
    if len(new) < len(batch) and all(output.is_clear for output in run(new)):
        return [known[prompt.key][0] for prompt in batch]
    return run(batch)


def _longest_answer(model: WatchedModel, prompt: Prompt) -> int:
    room = model.positions - len(prompt) if model.positions else LONGEST_ANSWER
    return model.spec.max_new_tokens or min(LONGEST_ANSWER, room)


@torch.inference_mode()
def _generate_batch(model: WatchedModel, prompts: Sequence[Prompt], capabilities: BatchingCapabilities) -> list[Output]:
    limits = [_longest_answer(model, prompt) for prompt in prompts]
    inputs = batch_inputs(model, prompts, capabilities)
    if capabilities.is_plainly_greedy:
        return _greedy(model, prompts, inputs, limits, capabilities.rounds_finely)
    # transformers has one limit for a batch, so an answer that is cut short of its own is generated again.
    outputs = _by_transformers(model, prompts, inputs, min(limits))
    for limit in sorted(set(limits) - {min(limits)}):
        if again := [row for row, output in enumerate(outputs) if output.is_cut and limits[row] == limit]:
            rest = [prompts[row] for row in again]
            longer = _by_transformers(model, rest, batch_inputs(model, rest, capabilities), limit)
            for row, output in zip(again, longer, strict=True):
                outputs[row] = output
    return outputs


def _output(model: WatchedModel, tokens: list[int], is_clear: bool = False) -> Output:
    text = model.tokenizer.decode(tokens, skip_special_tokens=True)
    return Output(text, len(tokens), tokens[-1] not in model.end_tokens, is_clear)


def _are_complete(model: WatchedModel, prompts: Sequence[Prompt], sequences: Sequence[Any]) -> bool:
    return all(
        prompt.is_complete and prompt.is_complete(model.tokenizer.decode(tokens, skip_special_tokens=True))
        for prompt, tokens in zip(prompts, sequences, strict=True)
    )


def _greedy(
    model: WatchedModel, prompts: Sequence[Prompt], inputs: dict[str, Any], limits: list[int], rounds_finely: bool
) -> list[Output]:
    """A row leaves the batch when it ends."""
    mask, step = inputs["attention_mask"], unread(inputs)
    rows = torch.arange(len(mask), device=mask.device)
    sequences: list[list[int]] = [[] for _ in rows]
    are_clear = torch.full_like(rows, rounds_finely, dtype=torch.bool)
    ends, longest = rows.new_tensor(model.end_tokens), rows.new_tensor(limits)
    for count in range(max(limits)):
        output = model.network(**step, use_cache=True, logits_to_keep=1)
        logits = output.logits[:, -1].float()
        tokens, (first, second) = logits.argmax(1), logits.topk(2).values.T
        are_clear[rows] &= first - second > _CLEAR_LEAD * first.maximum(-logits.amin(1))
        for row, token in zip(rows.tolist(), tokens.tolist(), strict=True):
            sequences[row].append(token)
        going = ~torch.isin(tokens, ends) & (longest[rows] > count + 1)
        if not going.any() or _are_complete(model, prompts, sequences):
            break
        if not count and PREALLOCATED_KV_CACHE in model.speedups:
            preallocate(output.cache)
        if not going.all():
            output.cache.batch_select_indices(going)
        rows, mask = rows[going], torch.nn.functional.pad(mask[going], (0, 1), value=1)
        step = {"input_ids": tokens[going, None], "attention_mask": mask, "position_ids": positions(mask)[:, -1:]}
        step["cache"] = output.cache
    return [_output(model, *row) for row in zip(sequences, are_clear.tolist(), strict=True)]


def _by_transformers(
    model: WatchedModel, prompts: Sequence[Prompt], inputs: dict[str, Any], limit: int
) -> list[Output]:
    # Answers that have ended are fed padding, and a tokenizer can add a pad token that the model has no embedding for.
    pad, ends = model.tokenizer.pad_token_id or 0, model.end_tokens
    start = inputs["input_ids"].shape[1]

    def are_complete(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return ids.new_full((len(ids),), _are_complete(model, prompts, ids[:, start:].unbind()), dtype=torch.bool)

    # A static cache is as long as the limit from the start, however short the answers are.
    keeps_cache = model.spec.max_new_tokens or model.network.generation_config.cache_implementation == "quantized"
    sequences = model.network.generate(
        **inputs,
        **({} if keeps_cache else {"cache_implementation": None}),
        max_new_tokens=limit,
        eos_token_id=ends or None,
        stopping_criteria=[are_complete],
        do_sample=False,
        num_beams=1,
        num_return_sequences=1,
        return_dict_in_generate=False,
        pad_token_id=pad if pad < len(model.embeddings.weight) else 0,
    )[:, start:].tolist()
    ended = (tokens[: next((at + 1 for at, token in enumerate(tokens) if token in ends), None)] for tokens in sequences)
    is_end_forced = model.network.generation_config.forced_eos_token_id is not None
    return [
        output._replace(is_cut=True) if is_end_forced and output.tokens == limit else output
        for output in (_output(model, tokens) for tokens in ended)
    ]

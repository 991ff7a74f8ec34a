"""Tiny transformers models with random weights and a real byte-level tokenizer."""

import json

from studies import HIDDEN, MODEL_DATA

CHAT_TEMPLATE = (
    "<|start|>system\nYou are a helpful assistant<|end|>\n"
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def save_tiny_model(folder, architecture="llama", *, seed=0, chat=True, dtype="float32", config=None, **generation):
    import tokenizers
    import torch
    import transformers

    backend = tokenizers.ByteLevelBPETokenizer()
    texts = [text for rows in MODEL_DATA.values() for row in rows for text in (*row.values(), json.dumps(row))]
    backend.train_from_iterator(
        texts, 480, min_frequency=1, special_tokens=["<|end|>", "<|start|>"], show_progress=False
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, eos_token="<|end|>")
    tokenizer.chat_template = CHAT_TEMPLATE if chat else None
    tokenizer.save_pretrained(folder)

    # Weights this large make the output depend on the whole prompt, which the default ones barely do.
    shape = {"hidden_size": HIDDEN, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.3}
    if architecture != "gpt2":
        shape |= {"intermediate_size": 64, "num_key_value_heads": 2}
    shape |= {"mistral": {"sliding_window": 9}, "mamba": {"state_size": 4}}.get(architecture, {})
    shape |= {"max_position_embeddings": 256, **(config or {})}
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=len(tokenizer), bos_token_id=1, eos_token_id=0, **shape
    )
    config.tie_word_embeddings = True
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config).to(getattr(torch, dtype))
    model.generation_config.update(**generation)
    model.save_pretrained(folder)
    return folder


def generate(*arguments):
    """The texts that Troth's own generation gives."""
    from troth.runners.backends.transformers import generation

    return [output.text for output in generation.generate(*arguments)]

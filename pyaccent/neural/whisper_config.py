"""A Whisper checkpoint's tokenizer and generation settings, as transformers saves them."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_json, read_text
from pyaccent.log import logger
from pyaccent.neural.checkpoint import (
    ADDED_TOKENS_FILE,
    CHECKPOINT_CONFIG_FILE,
    GENERATION_CONFIG_FILE,
    MERGES_FILE,
    TOKENIZER_CONFIG_FILE,
    TOKENIZER_FILE,
    VOCABULARY_FILE,
)

# OpenAI's `Whisper.is_multilingual`. English-only models have 51864 tokens.
MIN_MULTILINGUAL_VOCAB_SIZE = 51865
_NO_SPEECH_TOKENS = ("<|nospeech|>", "<|nocaptions|>")  # its name depends on the tokenizer's age


def read_tokenizer(directory: Path) -> Tokenizer:
    """Read tokenizer.json, or build its byte-level BPE from vocab.json and merges.txt."""
    if (directory / TOKENIZER_FILE).exists():
        text = read_text(directory / TOKENIZER_FILE)
        try:
            return Tokenizer.from_str(text)
        except Exception as error:  # tokenizers raises a plain Exception
            raise PyaccentError(f"{directory / TOKENIZER_FILE}: {error}. Replace it.") from None
    missing = [name for name in (VOCABULARY_FILE, MERGES_FILE) if not (directory / name).exists()]
    if missing:
        raise PyaccentError(
            f"{directory} has no {TOKENIZER_FILE}, and no {' or '.join(missing)} to build it from. "
            "Copy the tokenizer's files from the model that this one was trained from."
        )
    added_tokens = _read_added_tokens(directory)
    try:
        vocabulary, merges = models.BPE.read_file(
            str(directory / VOCABULARY_FILE), str(directory / MERGES_FILE)
        )
        tokenizer = Tokenizer(models.BPE(vocabulary | added_tokens, merges))
    except Exception as error:  # tokenizers raises a plain Exception
        raise PyaccentError(
            f"{directory}: {VOCABULARY_FILE} and {MERGES_FILE}: {error}. "
            "Copy or download them again."
        ) from None
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _read_added_tokens(directory: Path) -> dict[str, int]:
    """Return the ids of the tokens that follow the BPE vocabulary, such as `<|notimestamps|>`."""
    if (directory / ADDED_TOKENS_FILE).exists():
        return _read_json_object(directory / ADDED_TOKENS_FILE)
    path = directory / TOKENIZER_CONFIG_FILE
    tokens_by_id = _read_json_object(path).get("added_tokens_decoder", {}) if path.exists() else {}
    try:
        return {token["content"]: int(token_id) for token_id, token in tokens_by_id.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise PyaccentError(
            f"{path}: 'added_tokens_decoder' must map ids to tokens. Copy or download it again."
        ) from None


def read_generation_config(directory: Path) -> dict[str, Any]:
    """Read generation_config.json, or config.json, where transformers before 4.26 kept it."""
    name = (
        GENERATION_CONFIG_FILE
        if (directory / GENERATION_CONFIG_FILE).exists()
        else CHECKPOINT_CONFIG_FILE
    )
    return _read_json_object(directory / name)


def _read_json_object(path: Path) -> dict[str, Any]:
    value = read_json(path)
    if not isinstance(value, dict):
        raise PyaccentError(f"{path}: expected a JSON object. Copy or download it again.")
    return value


def get_special_token_ids(
    directory: Path, tokenizer: Tokenizer, generation_config: dict[str, Any], vocab_size: int
) -> tuple[int, list[int]]:
    """Return the end-of-text id, and the prompt that asks for an English transcript."""
    is_multilingual = generation_config.get("is_multilingual")
    if is_multilingual is None:
        is_multilingual = vocab_size >= MIN_MULTILINGUAL_VOCAB_SIZE
    task = ["en", "transcribe"] if is_multilingual else []
    token_ids = []
    for name in ["endoftext", "startoftranscript", *task, "notimestamps"]:
        token_id = tokenizer.token_to_id(f"<|{name}|>")
        if token_id is None or token_id >= vocab_size:
            raise PyaccentError(
                f"{directory}: the tokenizer has no <|{name}|> among the model's {vocab_size} "
                f"tokens. Copy this model's {TOKENIZER_FILE}, or its {ADDED_TOKENS_FILE}, there."
            )
        token_ids.append(token_id)
    return token_ids[0], token_ids[1:]


def get_no_speech_ids(tokenizer: Tokenizer) -> list[int]:
    """Return the id of the token that marks a window without speech, if the tokenizer has one."""
    return [token for token in map(tokenizer.token_to_id, _NO_SPEECH_TOKENS) if token is not None]


def encode_text(tokenizer: Tokenizer, text: str) -> list[int]:
    """Return the tokens of `text`, after the space with which Whisper's transcripts start."""
    # A zero-width space keeps text such as <|en|> from being read as a special token.
    return tokenizer.encode(" " + text.replace("<|", "<\u200b|"), add_special_tokens=False).ids


def get_alignment_heads(
    generation_config: dict[str, Any], layer_count: int, head_count: int
) -> list[tuple[int, int]]:
    """Return the (layer, head) pairs whose cross-attention gives word times.

    OpenAI's default is every head in the upper half of the layers. It also applies if
    `alignment_heads` is out of range, as when a distilled model has kept its teacher's list.
    """
    all_heads = [*itertools.product(range(layer_count), range(head_count))]
    default_heads = [(layer, head) for layer, head in all_heads if layer >= layer_count // 2]
    listed_heads = sorted(map(tuple, generation_config.get("alignment_heads") or default_heads))
    if all(pair in all_heads for pair in listed_heads):
        return [(layer, head) for layer, head in listed_heads]
    logger.info(
        "alignment_heads does not fit a decoder of %d layers and %d heads, so word times come "
        "from the upper half of its layers.",
        layer_count,
        head_count,
    )
    return default_heads

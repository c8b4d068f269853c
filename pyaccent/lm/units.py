"""Byte-pair encoding (BPE) of sequences of small integers, through SentencePiece."""

from __future__ import annotations

from collections.abc import Iterable
from io import BytesIO

import numpy as np
import sentencepiece

from pyaccent.arrays import Ints
from pyaccent.errors import PyaccentError

_FIRST_CODE_POINT = 0x4E00  # 20,992 ideographs follow, none of them special to SentencePiece
_MAX_SYMBOLS_PER_LINE = 500  # at 3 bytes each, below the length at which training skips a line


def _encode_as_text(symbols: Ints) -> str:
    """Map each symbol to one character."""
    return (symbols.astype("<u4") + _FIRST_CODE_POINT).tobytes().decode("utf-32-le")


def train_bpe_model(sequences: Iterable[Ints], num_symbols: int, max_merges: int) -> bytes:
    """Return a serialised model with all `num_symbols` symbols and up to `max_merges` merges."""
    lines = list(_encode_as_text(np.arange(num_symbols)))
    for text in map(_encode_as_text, sequences):
        lines += [
            text[start : start + _MAX_SYMBOLS_PER_LINE]
            for start in range(0, len(text), _MAX_SYMBOLS_PER_LINE)
        ]
    model = BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=1 + num_symbols + max_merges,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


class BpeTokeniser:
    """A serialised SentencePiece model. Its unit ids run from 0 to len() - 1."""

    def __init__(self, model: bytes) -> None:
        try:
            self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        except RuntimeError:
            raise PyaccentError(
                "not a valid SentencePiece model. Rerun the step that wrote it."
            ) from None

    def __len__(self) -> int:
        return int(self._processor.get_piece_size()) - 1  # its unknown unit, 0, never occurs

    def encode(self, symbols: Ints) -> Ints:
        return np.array(self._processor.encode(_encode_as_text(symbols)), np.int32) - 1

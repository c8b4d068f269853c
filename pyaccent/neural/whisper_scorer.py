"""Scoring token prefixes with a stored Whisper decoder, for lattice rescoring."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pyaccent.arrays import Floats, compute_log_softmax
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_json
from pyaccent.neural.checkpoint import (
    CHECKPOINT_CONFIG_FILE,
    DECODER_TOKEN_FILES,
    Checkpoint,
    StoredNetwork,
    remove_private_settings,
)
from pyaccent.neural.encoder import Encoder

if TYPE_CHECKING:
    from pyaccent.neural.whisper_decoder import WhisperDecoder

TokenIds = tuple[int, ...]

_PUNCTUATION = ",.?!"


class StoredDecoder(StoredNetwork["WhisperDecoder"]):
    """An output directory of prepare_decoder."""

    def __init__(self, directory: Path) -> None:
        for name in DECODER_TOKEN_FILES:
            if not (directory / name).is_file():
                raise PyaccentError(
                    f"{directory} is not a decoder: it has no {name}. Run steps/prepare_decoder.sh."
                )
        super().__init__(directory)
        self.encode_case_variants = functools.cache(self._encode_case_variants)

    def _compile_network(self, checkpoint: Checkpoint) -> WhisperDecoder:
        from pyaccent.neural.whisper_decoder import WhisperDecoder

        return WhisperDecoder(checkpoint)

    def require_encoder(self, encoder_dir: Path) -> None:
        """Raise PyaccentError unless `encoder_dir` is from this model and has its top layer."""
        decoder_config = remove_private_settings(read_json(self.directory / CHECKPOINT_CONFIG_FILE))
        encoder_config = remove_private_settings(read_json(encoder_dir / CHECKPOINT_CONFIG_FILE))
        if (
            decoder_config != encoder_config
            or Encoder(encoder_dir).layers[-1] != decoder_config["encoder_layers"]
        ):
            raise PyaccentError(
                f"{encoder_dir} does not give the top layer of the model in {self.directory}. Make "
                "both from one Whisper model, the encoder with --layers top."
            )

    def encode_text(self, text: str) -> TokenIds:
        return tuple(self.network.tokenizer.encode(text, add_special_tokens=False).ids)

    def _encode_case_variants(self, word: str) -> list[TokenIds]:
        """Return the token ids of `word` in lower, title and upper case: a lexicon has no case."""
        variants = dict.fromkeys([word.lower(), word.capitalize(), word.upper()])
        return [self.encode_text(f" {variant}") for variant in variants]


class PrefixScorer:
    """Next-token costs for a beam of prefixes, given one window's (frames, width) encoder output.

    All prefixes share one key-value cache, and each attends only to its own entries.
    """

    def __init__(self, decoder: StoredDecoder, encoder_hidden_states: Floats) -> None:
        self._network = decoder.network
        self.encode_case_variants = decoder.encode_case_variants
        self.punctuation_ids = [decoder.encode_text(character)[0] for character in _PUNCTUATION]
        # Punctuation counts as an end: on inputs shorter than the 30 s of its training, Whisper
        # often repeats the text after the full stop instead of emitting end-of-text.
        self.end_token_ids = [*self.punctuation_ids, self._network.eos_token_id]
        frame_weights = np.ones(len(encoder_hidden_states), np.float32)
        self._state = self._network.create_state([encoder_hidden_states], [frame_weights])
        self._entries_by_prefix: dict[TokenIds, int] = {}
        self.max_prefix_length = self._network.max_target_positions - len(self._network.prompt_ids)

    def compute_next_token_costs(self, prefixes: Sequence[TokenIds]) -> Floats:
        """Return the (prefixes, vocabulary) negative log probabilities of the next token.

        The first call takes only the empty prefix. In later calls, each prefix must extend one of
        the previous call's by one token.
        """
        if self._entries_by_prefix:
            inputs = [(0, prefix[-1], self._entries_by_prefix[prefix[:-1]]) for prefix in prefixes]
        else:
            inputs = self._network.make_prompt_inputs(0, self._network.prompt_ids, 0)
        hidden_states, _ = self._network.run_step(self._state, inputs)
        first_entry = len(self._state.token_cache) - len(prefixes)
        self._entries_by_prefix = {
            prefix: entry for entry, prefix in enumerate(prefixes, first_entry)
        }
        logits = self._network.compute_logits(hidden_states[-len(prefixes) :])
        return -compute_log_softmax(logits[:, : self._network.eos_token_id + 1])

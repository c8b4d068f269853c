"""Whisper's beam search, over a batch of windows of up to 30 s of English."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, compute_log_softmax
from pyaccent.errors import UsageError
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.encoder import ENCODER_SAMPLE_RATE, ENCODER_SHIFT_SAMPLES
from pyaccent.neural.whisper_config import encode_text, get_no_speech_ids
from pyaccent.neural.whisper_decoder import DecoderInput, DecoderState, WhisperDecoder
from pyaccent.neural.whisper_timing import TimedWord, find_timed_words
from pyaccent.neural.whisper_window_encoder import PADDING_RUN_FRAMES, WindowEncoder

MAX_COMPRESSION_RATIO = 2.4  # OpenAI's: text that compresses better is a repetition loop

_MAX_TOKENS_PER_SECOND = 10  # exceeds real speaking rates
_LOOP_CHECK_INTERVAL_TOKENS = 8
_PRUNING_MARGIN = 10.0  # of log probability, below the best hypothesis
# U+FFFD is what the first bytes of a musical note decode to.
_LABEL_CHARACTERS = frozenset("[(*♪♫\ufffd")


class DecodingResult(NamedTuple):
    words: list[TimedWord]  # timed from the start of the window
    avg_logprob: float  # of the tokens and end-of-text
    no_speech_prob: float  # of <|nospeech|>, or else of a label such as [Music] in place of text
    is_loop: bool  # the text is repetitive, or it reached the limit on tokens


class _Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    log_probabilities: tuple[float, ...]  # of each token
    total_log_probability: float
    cross_attention_weights: tuple[Floats, ...]  # of the step that predicted each token
    entry: int  # in the token cache: the parent of the last token

    @property
    def avg_logprob(self) -> float:
        return self.total_log_probability / len(self.tokens)


class _Beam:
    """The search in one window. A `size` of 1 is greedy search."""

    def __init__(self, size: int, max_token_count: int, decoder: WhisperDecoder) -> None:
        self.active = [_Hypothesis((), (), 0.0, (), 0)]
        self.finished: list[_Hypothesis] = []
        self.loops: list[_Hypothesis] = []
        self._size = size
        self._max_token_count = max_token_count
        self._decoder = decoder

    def advance(
        self, log_probabilities: Floats, cross_attention_weights: Floats, entries: Sequence[int]
    ) -> None:
        """Extend the active hypotheses, each of which has a row in all three arguments."""
        totals = np.array([hypothesis.total_log_probability for hypothesis in self.active])
        scores = (log_probabilities + totals.astype(np.float32)[:, None]).ravel()
        candidates = np.flatnonzero(scores >= scores.max() - _PRUNING_MARGIN)
        # Each hypothesis has one end-of-text, so twice its size is enough to fill the beam.
        candidates = candidates[np.argsort(-scores[candidates], kind="stable")[: 2 * self._size]]
        extended: list[_Hypothesis] = []
        for rank, candidate in enumerate(candidates.tolist()):
            row, token = divmod(candidate, log_probabilities.shape[1])
            parent = self.active[row]
            hypothesis = _Hypothesis(
                (*parent.tokens, token),
                (*parent.log_probabilities, float(log_probabilities[row, token])),
                float(scores[candidate]),
                (*parent.cross_attention_weights, cross_attention_weights[row].copy()),
                entries[row],
            )
            is_loop = self._is_loop(hypothesis.tokens)
            if not is_loop and token != self._decoder.eos_token_id:
                extended.append(hypothesis)
            elif rank < self._size:
                (self.loops if is_loop else self.finished).append(hypothesis)
            if len(extended) == self._size:
                break
        # Hypotheses that end at earlier sentences must not stop one that is doing better.
        ended_scores = [item.avg_logprob for item in self.finished + self.loops]
        can_stop = len(ended_scores) >= self._size
        if can_stop and all(item.avg_logprob <= max(ended_scores) for item in extended):
            extended = []
        self.active = extended

    def _is_loop(self, tokens: Sequence[int]) -> bool:
        has_ended = tokens[-1] == self._decoder.eos_token_id
        if not has_ended and len(tokens) >= self._max_token_count:
            return True
        if not has_ended and len(tokens) % _LOOP_CHECK_INTERVAL_TOKENS:
            return False
        text = self._decoder.tokenizer.decode(tokens[:-1]).encode()
        return len(text) > MAX_COMPRESSION_RATIO * len(zlib.compress(text))

    def get_best_hypothesis(self) -> _Hypothesis:
        """Return the one with the highest mean log probability; a loop only if all are."""
        return max(self.finished or self.loops, key=lambda item: item.avg_logprob)


class WhisperSearch:
    """The encoder and decoder of a Whisper checkpoint. Thread-safe."""

    def __init__(
        self, checkpoint: Checkpoint, padding_run_frames: int = PADDING_RUN_FRAMES
    ) -> None:
        self._decoder = WhisperDecoder(checkpoint)
        self._encoder = WindowEncoder(checkpoint, padding_run_frames=padding_run_frames)
        self._no_speech_ids = get_no_speech_ids(self._decoder.tokenizer)
        self._label_ids = [
            token
            for token in self._decoder.suppress_tokens
            if not _LABEL_CHARACTERS.isdisjoint(self._decoder.tokenizer.decode([token]))
        ]

    @property
    def bytes_per_second(self) -> int:
        """The memory that the decoder's keys and values take for each second of a window."""
        frame_rate = ENCODER_SAMPLE_RATE // ENCODER_SHIFT_SAMPLES
        return frame_rate * self._decoder.cross_attention_bytes_per_frame

    def make_prompt(self, hotwords: Sequence[str]) -> list[int]:
        """Return the decoder's prompt, with `hotwords` as the text that preceded the window."""
        decoder = self._decoder
        if not hotwords:
            return decoder.prompt_ids
        previous_text_id = decoder.tokenizer.token_to_id("<|startofprev|>")
        if previous_text_id is None:
            raise UsageError(
                "--hotwords needs <|startofprev|>, which this model's tokenizer lacks."
            )
        tokens = encode_text(decoder.tokenizer, f"{', '.join(hotwords)}.")
        max_token_count = decoder.max_target_positions // 2 - 1
        if len(tokens) > max_token_count:
            raise UsageError(
                f"--hotwords: the {len(hotwords)} hotwords take {len(tokens)} tokens, and the "
                f"prompt holds {max_token_count}. Keep those that occur in these recordings."
            )
        return [previous_text_id, *tokens, *decoder.prompt_ids]

    def decode_windows(
        self,
        windows: Sequence[Floats],
        prompt: Sequence[int],
        beam_size: int = 1,
    ) -> list[DecodingResult]:
        """Decode `windows` of 16 kHz samples in [-1, 1]. No result depends on the other windows."""
        decoder = self._decoder
        encoded = map(self._encoder.encode, windows)
        state = decoder.create_state(*zip(*encoded, strict=True))
        beams = [
            _Beam(beam_size, self._get_max_token_count(samples, prompt), decoder)
            for samples in windows
        ]
        frame_counts = [max(1, len(samples) // ENCODER_SHIFT_SAMPLES) for samples in windows]
        hidden_states, weights, entries, no_speech_probs = self._decode_prompt(state, prompt)
        while True:
            logits = decoder.compute_logits(hidden_states)[:, : decoder.eos_token_id + 1]
            logits[:, decoder.suppress_tokens] = -np.inf
            log_probabilities = compute_log_softmax(logits)
            inputs: list[DecoderInput] = []
            first_row = 0
            for window, beam in enumerate(beams):
                if not beam.active:
                    continue
                rows = slice(first_row, first_row + len(beam.active))
                first_row = rows.stop
                window_weights = weights[rows, :, : frame_counts[window]]
                beam.advance(log_probabilities[rows], window_weights, entries[rows])
                inputs += [(window, item.tokens[-1], item.entry) for item in beam.active]
            if not inputs:
                return list(map(self._make_result, beams, no_speech_probs))
            entries = range(len(state.token_cache), len(state.token_cache) + len(inputs))
            hidden_states, weights = decoder.run_step(state, inputs)

    def _get_max_token_count(self, samples: Floats, prompt: Sequence[int]) -> int:
        spoken_limit = _MAX_TOKENS_PER_SECOND * (1 + len(samples) // ENCODER_SAMPLE_RATE)
        return min(spoken_limit, self._decoder.max_target_positions - len(prompt))

    def _decode_prompt(
        self, state: DecoderState, prompt: Sequence[int]
    ) -> tuple[Floats, Floats, range, list[float]]:
        """Return each window's last hidden state, weights and entry, and no-speech probability."""
        decoder = self._decoder
        inputs = itertools.chain.from_iterable(
            decoder.make_prompt_inputs(window, prompt, window * len(prompt))
            for window in range(state.window_count)
        )
        hidden_states, weights = decoder.run_step(state, list(inputs))
        start_of_transcript = len(prompt) - len(decoder.prompt_ids)
        logits = decoder.compute_logits(hidden_states[start_of_transcript :: len(prompt)].copy())
        silence_probs = np.exp(compute_log_softmax(logits)[:, self._no_speech_ids]).sum(axis=1)
        entries = range(len(prompt) - 1, len(hidden_states), len(prompt))
        # Given music, Whisper would write a label. As that is suppressed, it invents words instead.
        logits = decoder.compute_logits(hidden_states[entries])
        label_probs = np.exp(compute_log_softmax(logits)[:, self._label_ids]).sum(axis=1)
        no_speech_probs = silence_probs + (1 - silence_probs) * label_probs
        return hidden_states[entries], weights[entries], entries, no_speech_probs.tolist()

    def _make_result(self, beam: _Beam, no_speech_prob: float) -> DecodingResult:
        best = beam.get_best_hypothesis()
        words = find_timed_words(
            best.tokens[:-1],
            best.log_probabilities,
            np.stack(best.cross_attention_weights),
            self._decoder.tokenizer.decode,
        )
        return DecodingResult(list(words), best.avg_logprob, no_speech_prob, not beam.finished)

"""Decoding Whisper's windows with guards against invented text, repetition loops and omissions.

The main thresholds are OpenAI's. Its fallback samples at higher temperatures. Here a loop is
decoded again in shorter windows, and improbable text gets low confidences, so that results repeat.
"""

from __future__ import annotations

import difflib
import math
from collections.abc import Sequence
from typing import NamedTuple

from pyaccent.inference.whisper_windows import (
    FrameActivity,
    Window,
    halve_window,
    join_words,
    normalise_word,
)
from pyaccent.io.audio import FULL_SCALE
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.neural.whisper_search import DecodingResult, WhisperSearch
from pyaccent.neural.whisper_timing import TimedWord

LOG_PROB_THRESHOLD = -1.0
NO_SPEECH_THRESHOLD = 0.6
_MIN_CONFIDENT_LOG_PROB = -0.4  # the mean for clear speech is above this
_MIN_PLAUSIBLE_LOG_PROB = -0.7

_MAX_HYPOTHESES = 24
_MAX_PROMPT_TOKENS = 512  # over all windows
_MIN_HALVED_SECONDS = 7.0
_MAX_STOCK_PHRASE_WORDS = 6  # such as "Thanks for watching!", which Whisper says to music
_STOCK_PHRASE_NO_SPEECH_THRESHOLDS = (0.9, NO_SPEECH_THRESHOLD, 0.5, 0.3)  # by number of doubts
_RECURRING_PHRASE_WORDS = 4
_MAX_WORD_REPEATS = 2  # of one word, in doubtful text

# An interval without words is decoded again if it is this long and has this much loud speech.
_MIN_OMISSION_SECONDS = 2.5
_MIN_OMITTED_SPEECH_SECONDS = 1.5
_MAX_DUPLICATE_FRACTION = 0.5  # of its new words, that are a phrase which the window already has


class WindowTask(NamedTuple):
    """A window of a mono recording at 16 kHz."""

    audio: AudioSignal
    activity: FrameActivity
    window: Window


class GuardedSearch:
    """`search` with one prompt and beam size. Thread-safe."""

    def __init__(self, search: WhisperSearch, hotwords: Sequence[str], beam_size: int) -> None:
        self._search = search
        self._prompt = search.make_prompt(hotwords)
        self._beam_size = beam_size

    @property
    def max_window_count(self) -> int:
        """The limit on the windows of one call, which bounds the memory of the token cache."""
        limits = _MAX_HYPOTHESES // self._beam_size, _MAX_PROMPT_TOKENS // len(self._prompt)
        return max(1, min(limits))

    def transcribe_windows(self, tasks: Sequence[WindowTask]) -> list[list[TimedWord]]:
        """Return each window's words, on its recording's clock. They depend on no other window."""
        window_words = self._decode_with_fallbacks(tasks)
        omissions = [
            (index, task._replace(window=interval))
            for index, task in enumerate(tasks)
            for interval in _find_omissions(task, window_words[index])
        ]
        results = self._decode([task for _, task in omissions])
        for (index, task), result in zip(omissions, results, strict=True):
            if _is_reliable(result) and result.no_speech_prob < NO_SPEECH_THRESHOLD:
                window_words[index] = _insert_words(window_words[index], result.words, task.window)
        return window_words

    def _decode_with_fallbacks(self, tasks: Sequence[WindowTask]) -> list[list[TimedWord]]:
        return list(map(self._apply_guards, tasks, self._decode(tasks)))

    def _apply_guards(self, task: WindowTask, result: DecodingResult) -> list[TimedWord]:
        """Return the words of `result`, no words, or those of another attempt at `task`."""
        if _is_silent(task, result):
            return []
        if not result.is_loop and result.avg_logprob >= _MIN_CONFIDENT_LOG_PROB:
            return result.words
        if not result.is_loop and result.avg_logprob >= _MIN_PLAUSIBLE_LOG_PROB:
            return remove_repetitions(result.words)
        if result.is_loop and task.window.seconds >= _MIN_HALVED_SECONDS:
            # Speech that really repeats passes the guard once the window is short enough.
            halves = halve_window(task.activity, task.window)
            half_tasks = [task._replace(window=half) for half in halves]
            return join_words(halves, self._decode_with_fallbacks(half_tasks))
        if result.is_loop and result.no_speech_prob > NO_SPEECH_THRESHOLD:
            return []
        return _remove_recurring_phrases(remove_repetitions(result.words))

    def _decode(self, tasks: Sequence[WindowTask]) -> list[DecodingResult]:
        if not tasks:
            return []
        samples = [task.audio.excerpt(*task.window).samples[0] / FULL_SCALE for task in tasks]
        results = self._search.decode_windows(samples, self._prompt, self._beam_size)
        return list(map(_adjust_words, tasks, results))


def _adjust_words(task: WindowTask, result: DecodingResult) -> DecodingResult:
    """Put the words on the recording's clock, and lower the probabilities of doubtful text.

    A word's probability is conditioned on the words before it, so it is high in invented text too.
    """
    avg_logprob = min(result.avg_logprob, LOG_PROB_THRESHOLD if result.is_loop else 0)
    scale = min(1, math.exp(2 * (avg_logprob - _MIN_CONFIDENT_LOG_PROB)))
    words = [
        word.shift(task.window.start)._replace(probability=scale * word.probability)
        for word in result.words
    ]
    return result._replace(words=words)


def _is_reliable(result: DecodingResult) -> bool:
    return not result.is_loop and result.avg_logprob >= LOG_PROB_THRESHOLD


def _is_silent(task: WindowTask, result: DecodingResult) -> bool:
    """Return whether the window has no speech. More doubts lower the no-speech threshold."""
    has_turn = task.activity.has_turn(task.window)
    is_improbable = result.avg_logprob < LOG_PROB_THRESHOLD
    if len(result.words) <= _MAX_STOCK_PHRASE_WORDS:
        is_doubtful = result.avg_logprob < _MIN_CONFIDENT_LOG_PROB
        doubt_count = is_doubtful + is_improbable + (not has_turn)
        return result.no_speech_prob > _STOCK_PHRASE_NO_SPEECH_THRESHOLDS[doubt_count]
    is_unsupported = result.is_loop or result.avg_logprob < _MIN_PLAUSIBLE_LOG_PROB
    return result.no_speech_prob > NO_SPEECH_THRESHOLD and (
        is_improbable or (is_unsupported and not has_turn)
    )


def remove_repetitions(words: Sequence[TimedWord]) -> list[TimedWord]:
    """Return `words` without the later copies of any phrase that directly follows itself."""
    kept: list[TimedWord] = []
    texts: list[str] = []
    for word in words:
        kept.append(word)
        texts.append(normalise_word(word))
        for length in range(1, len(texts) // 2 + 1):
            copy_count = _MAX_WORD_REPEATS + 1 if length == 1 else 2
            if texts[-copy_count * length :] == texts[-length:] * copy_count:
                del kept[-length:], texts[-length:]
                break
    return kept


def _remove_recurring_phrases(words: Sequence[TimedWord]) -> list[TimedWord]:
    """Return `words` without any run of _RECURRING_PHRASE_WORDS that also occurs earlier."""
    texts = [*map(normalise_word, words)]
    phrases = set()
    removed_indices: set[int] = set()
    for start in range(len(words) - _RECURRING_PHRASE_WORDS + 1):
        phrase = tuple(texts[start : start + _RECURRING_PHRASE_WORDS])
        if phrase in phrases:
            removed_indices.update(range(start, start + _RECURRING_PHRASE_WORDS))
        phrases.add(phrase)
    return [word for index, word in enumerate(words) if index not in removed_indices]


def _find_omissions(task: WindowTask, words: Sequence[TimedWord]) -> list[Window]:
    """Return the intervals of the window in which a speaker turn has loud speech but no words.

    Whisper sometimes ends a window early, or skips a sentence. If it gave no words at all, the
    interval is what the turns span, without the music or noise around them.
    """
    window, activity = task.window, task.activity
    starts = [window.start, *(word.end for word in words)]
    ends = [*(word.start for word in words), window.end]
    intervals = [
        activity.trim_to_turns(interval)
        for interval in map(Window, starts, ends)
        if interval.seconds >= _MIN_OMISSION_SECONDS
        and activity.get_speech_seconds(interval, window) >= _MIN_OMITTED_SPEECH_SECONDS
    ]
    return [interval for interval in intervals if interval.seconds < window.seconds - 1]


def _insert_words(
    words: list[TimedWord], new_words: list[TimedWord], interval: Window
) -> list[TimedWord]:
    """Insert the `new_words` of `interval`, but not those that `words` has with a wrong time."""
    texts = [*map(normalise_word, words)]
    new_texts = [*map(normalise_word, new_words)]
    index = sum(word.midpoint < interval.start for word in words)
    match = difflib.SequenceMatcher(None, texts, new_texts, autojunk=False).find_longest_match()
    if match.size > _MAX_DUPLICATE_FRACTION * len(new_texts):
        return words
    start = _count_overlap(texts[:index], new_texts)
    end = len(new_texts) - _count_overlap(new_texts, texts[index:])
    return [*words[:index], *new_words[start:end], *words[index:]]


def _count_overlap(left: list[str], right: list[str]) -> int:
    """Return the length of the longest end of `left` that `right` starts with."""
    lengths = range(1, min(len(left), len(right)) + 1)
    return max((length for length in lengths if left[-length:] == right[:length]), default=0)

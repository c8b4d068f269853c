"""Cutting a recording into Whisper's windows, and joining the words of adjacent windows."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Mask, compute_moving_average
from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.io.audio import FULL_SCALE
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.neural.whisper_timing import TimedWord

MAX_WINDOW_SECONDS = 30

_FRAME_RATE = 50  # frames per second
_BLOCK_SECONDS = 60
_MIN_POWER = 1e-12  # relative to full scale

# A frame is silent if it is below the first level, and also far below the recording's loud frames
# or below the second level.
_ALWAYS_LOUD_DBFS = -50
_ALWAYS_SILENT_DBFS = -80
_SILENCE_MARGIN_DB = 30
_LOUD_PERCENTILE = 99
_MIN_SKIPPED_SECONDS = 3.0  # shorter silences stay in their window
_MIN_SOUND_SECONDS = 0.15  # a shorter sound between silences is a click
_PADDING_SECONDS = 0.3  # of silence, before and after a sound

_MIN_CUT_SECONDS = 23.0  # from the start of a window
_MIN_LAST_WINDOW_SECONDS = 5.0
_CUT_SMOOTHING_FRAMES = (11, 25)  # a cut is where the mean level is lowest, over both widths
_TURN_PENALTY_DB = 10
# A pause is longer than the closure of a stop, and this far below the speech around it.
_PAUSE_FRAMES = 11
_PAUSE_DEPTH_DB = 20
_SPEECH_PERCENTILE = 90
_OVERLAP_SECONDS = 1.5  # on each side of a cut that is not in a pause
_MAX_MATCH_SECONDS = 0.6  # between two windows' times for one word
_MIN_JUNCTION_PHRASE_WORDS = 3


class Window(NamedTuple):
    start: float  # seconds
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class FrameActivity(NamedTuple):
    """What is known of each 20 ms of a recording before it is decoded."""

    levels: Floats  # dB relative to full scale
    is_in_turn: Mask
    seconds: float  # the recording's duration

    def has_turn(self, window: Window) -> bool:
        return bool(self.is_in_turn[_get_frames(window)].any())

    def trim_to_turns(self, window: Window) -> Window:
        """Return `window` from its first frame in a turn to its last. It must have one."""
        frames = _get_frames(window)
        indices = frames.start + np.flatnonzero(self.is_in_turn[frames])
        return Window(float(indices[0] / _FRAME_RATE), float((indices[-1] + 1) / _FRAME_RATE))

    def get_speech_seconds(self, part: Window, window: Window) -> float:
        """Return how much of `part` is in a turn, and about as loud as the speech of `window`."""
        frames = _get_frames(part)
        is_loud = self.levels[frames] > _get_pause_threshold(self, window)
        return float((is_loud & self.is_in_turn[frames]).sum() / _FRAME_RATE)


def measure_activity(audio: AudioSignal, turns: Sequence[SpeakerTurn]) -> FrameActivity:
    """Return the activity of mono `audio`, in which the partitioner has found `turns`."""
    frame_size = audio.rate // _FRAME_RATE
    powers = [np.empty(0, np.float32)]
    for block in audio.iter_blocks(_BLOCK_SECONDS):
        samples = block.samples[0, : block.sample_count // frame_size * frame_size]
        powers.append(samples.reshape(-1, frame_size).var(axis=1) / FULL_SCALE**2)
    levels = 10 * np.log10(np.maximum(np.concatenate(powers), _MIN_POWER))
    is_in_turn = np.zeros(len(levels), bool)
    for turn in turns:
        is_in_turn[_get_frames(Window(turn.start, turn.end))] = True
    return FrameActivity(levels, is_in_turn, audio.seconds)


def _get_frames(window: Window) -> slice:
    return slice(round(window.start * _FRAME_RATE), round(window.end * _FRAME_RATE))


def plan_windows(activity: FrameActivity) -> list[Window]:
    """Return sorted windows that cover every turn and every other sound, but no long silence."""
    windows = []
    for remainder in _find_sounds(activity):
        while remainder.seconds > MAX_WINDOW_SECONDS:
            latest_cut = min(
                remainder.start + MAX_WINDOW_SECONDS - _OVERLAP_SECONDS - 1 / _FRAME_RATE,
                remainder.end - _MIN_LAST_WINDOW_SECONDS,
            )
            cut_range = Window(remainder.start + _MIN_CUT_SECONDS, latest_cut)
            window, remainder = _cut_window(activity, remainder, cut_range)
            windows.append(window)
        windows.append(remainder)
    return windows


def halve_window(activity: FrameActivity, window: Window) -> tuple[Window, Window]:
    """Cut `window` in its middle third."""
    third = window.seconds / 3
    return _cut_window(activity, window, Window(window.start + third, window.end - third))


def _find_sounds(activity: FrameActivity) -> Iterator[Window]:
    """Yield the intervals between long silences. A turn is never silent, unless it is all zeros."""
    levels = activity.levels
    if not len(levels):
        return
    relative_threshold = np.percentile(levels, _LOUD_PERCENTILE) - _SILENCE_MARGIN_DB
    threshold = np.clip(relative_threshold, _ALWAYS_SILENT_DBFS, _ALWAYS_LOUD_DBFS)
    has_signal = levels > 10 * np.log10(2 * _MIN_POWER)
    frames = np.flatnonzero((levels > threshold) | (activity.is_in_turn & has_signal))
    gaps = np.flatnonzero(np.diff(frames) > _MIN_SKIPPED_SECONDS * _FRAME_RATE)
    for run in np.split(frames, gaps + 1):
        if len(run) < _MIN_SOUND_SECONDS * _FRAME_RATE:
            continue
        start = float(run[0] / _FRAME_RATE - _PADDING_SECONDS)
        end = float((run[-1] + 1) / _FRAME_RATE + _PADDING_SECONDS)
        # A short silence at either end of the recording stays too.
        yield Window(
            start if start > _MIN_SKIPPED_SECONDS / 2 else 0.0,
            end if end < activity.seconds - _MIN_SKIPPED_SECONDS / 2 else activity.seconds,
        )


def _cut_window(
    activity: FrameActivity, window: Window, cut_range: Window
) -> tuple[Window, Window]:
    """Cut `window` where `cut_range` is quietest. The parts overlap unless that is a pause."""
    frames = _get_frames(cut_range)
    levels = activity.levels[frames]
    costs = np.mean([compute_moving_average(levels, n) for n in _CUT_SMOOTHING_FRAMES], axis=0)
    costs += _TURN_PENALTY_DB * activity.is_in_turn[frames]
    margin = max(_CUT_SMOOTHING_FRAMES) // 2  # where the averages would extend past the range
    frame = frames.start + margin + int(costs[margin:-margin].argmin())
    peak_level = activity.levels[frame - _PAUSE_FRAMES // 2 : frame + _PAUSE_FRAMES // 2 + 1].max()
    overlap = 0 if peak_level < _get_pause_threshold(activity, cut_range) else _OVERLAP_SECONDS
    cut = frame / _FRAME_RATE
    return Window(window.start, cut + overlap), Window(cut - overlap, window.end)


def _get_pause_threshold(activity: FrameActivity, window: Window) -> float:
    speech_level = np.percentile(activity.levels[_get_frames(window)], _SPEECH_PERCENTILE)
    return float(speech_level - _PAUSE_DEPTH_DB)


def join_words(
    windows: Sequence[Window], window_words: Sequence[Sequence[TimedWord]]
) -> list[TimedWord]:
    """Return the words of the sorted `windows`, with those in overlaps once, and times in order."""
    words = list(window_words[0]) if windows else []
    for (left, right), new_words in zip(itertools.pairwise(windows), window_words[1:], strict=True):
        if right.start < left.end:
            kept_count, first_new = _find_junction(words, new_words, Window(right.start, left.end))
            words[kept_count:] = new_words[first_new:]
        else:
            words += new_words
    previous_end = 0.0
    for index, word in enumerate(words):
        start = max(word.start, previous_end)
        previous_end = max(word.end, start)
        words[index] = word._replace(start=start, end=previous_end)
    return words


def _find_junction(
    left: Sequence[TimedWord], right: Sequence[TimedWord], overlap: Window
) -> tuple[int, int]:
    """Return how many words of `left` to keep, and the index in `right` to continue from.

    The junction is a word that both have at about the same time, since its two times may lie on
    either side of any fixed instant. Words near the edge of a window are the least reliable.
    """
    centre = (overlap.start + overlap.end) / 2
    first_left = len(left)
    while first_left and left[first_left - 1].end > overlap.start:
        first_left -= 1
    right_count = sum(word.start < overlap.end for word in right)
    pairs = itertools.product(range(first_left, len(left)), range(right_count))
    matches = {
        (i, j)
        for i, j in pairs
        if normalise_word(left[i]) == normalise_word(right[j])
        and abs(left[i].midpoint - right[j].midpoint) < _MAX_MATCH_SECONDS
    }

    def get_rank(match: tuple[int, int]) -> tuple[int, float]:
        i, j = match
        neighbour_count = ((i - 1, j - 1) in matches) + ((i + 1, j + 1) in matches)
        disagreement = abs(left[i].midpoint - right[j].midpoint)
        return -neighbour_count, 4 * disagreement + abs(left[i].midpoint - centre)

    if matches:
        i, j = min(sorted(matches), key=get_rank)
        return i + 1, j + 1
    # If the times of `left` are wrong, it still ends with a phrase that `right` has in the overlap.
    tail_start = max(0, len(left) - 2 * right_count)
    tail, head = map(normalise_word, left[tail_start:]), map(normalise_word, right[:right_count])
    phrase = difflib.SequenceMatcher(None, [*tail], [*head]).find_longest_match()
    if phrase.size >= _MIN_JUNCTION_PHRASE_WORDS:
        return tail_start + phrase.a + 1, phrase.b + 1
    # Without a common word, cut at the centre, unless one window's words stop short of it.
    left_end = left[-1].end if left else overlap.start
    right_start = right[0].start if right else overlap.end
    cut = max(min(centre, left_end), right_start)
    kept_count = first_left + sum(word.midpoint < cut for word in left[first_left:])
    return kept_count, sum(word.midpoint < cut for word in right)


def normalise_word(word: TimedWord) -> str:
    """Return the text of `word` without case or punctuation."""
    return "".join(filter(str.isalnum, word.text)).casefold()

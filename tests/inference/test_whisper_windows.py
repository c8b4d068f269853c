"""Whisper's windows, guards and segments, with a mock of its search."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.inference.whisper import make_segments
from pyaccent.inference.whisper_guards import GuardedSearch, WindowTask, remove_repetitions
from pyaccent.inference.whisper_windows import (
    FrameActivity,
    Window,
    join_words,
    measure_activity,
    plan_windows,
)
from pyaccent.io.audio import FULL_SCALE
from pyaccent.io.audio_signal import Audio
from pyaccent.neural.whisper_search import DecodingResult
from pyaccent.neural.whisper_timing import TimedWord

RATE = 16000
FRAME_RATE = 50


def make_activity(levels, is_in_turn=False):
    levels = np.asarray(levels, np.float32)
    return FrameActivity(levels, np.full(len(levels), is_in_turn), len(levels) / FRAME_RATE)


def make_words(text, start=0.0, seconds=0.4):
    return [
        TimedWord(word, start + index * seconds, start + (index + 1) * seconds, 0.9)
        for index, word in enumerate(text.split())
    ]


def get_text(words):
    return " ".join(word.text for word in words)


@given(st.lists(st.tuples(st.integers(10, 5000), st.integers(0, 500)), min_size=1, max_size=6))
def test_windows_cover_all_loud_audio_without_any_turn(frame_counts):
    levels = np.concatenate([[-20] * loud + [-70] * silent for loud, silent in frame_counts])
    windows = plan_windows(make_activity(levels))
    is_covered = np.zeros(len(levels), bool)
    for start, end in windows:
        assert 0 <= start < end <= min(start + 30, len(levels) / FRAME_RATE)
        is_covered[round(start * FRAME_RATE) : round(end * FRAME_RATE)] = True
    assert is_covered[levels > -70].all()
    assert windows == sorted(windows)


def test_a_cut_is_in_a_pause_and_long_silences_are_skipped():
    levels = np.full(70 * FRAME_RATE, -20)
    levels[24 * FRAME_RATE : 25 * FRAME_RATE] = -60
    levels[40 * FRAME_RATE : 60 * FRAME_RATE] = -70
    first, second, third = plan_windows(make_activity(levels))
    assert 24.1 < first.end == second.start < 24.9
    assert (second.end, *third) == pytest.approx((40.3, 59.7, 70))


@pytest.mark.parametrize("sample_count", [0, 100, 5 * RATE])
def test_digital_silence_has_no_window_even_in_a_turn(sample_count):
    audio = Audio(np.zeros((1, sample_count), np.float32), RATE)
    assert plan_windows(measure_activity(audio, [SpeakerTurn(0, 5, 0, "f")])) == []


def test_a_quiet_recording_is_not_silence():
    samples = np.random.default_rng(0).normal(0, 10, (1, 5 * RATE)).astype(np.float32)  # -70 dBFS
    assert plan_windows(measure_activity(Audio(samples, RATE), [])) == [(0, 5)]


@given(st.integers(0, 10_000), st.sampled_from([6, 1000]))
def test_each_word_is_kept_once_when_there_is_no_pause(seed, vocabulary_size):
    """Each window has its own errors of timing, and a wrong word for any that its edges cut."""
    rng = np.random.default_rng(seed)
    boundaries = np.cumsum([0, *rng.uniform(0.15, 0.6, 300)])
    spoken = [
        TimedWord(f"w{rng.integers(vocabulary_size)}", start, end, 1.0)
        for start, end in itertools.pairwise(boundaries)
    ]
    levels = rng.normal(-20, 2, int(boundaries[-1] * FRAME_RATE) + 1)
    windows = plan_windows(make_activity(levels))
    window_words = [
        [
            word.shift(rng.uniform(-0.1, 0.1))._replace(
                text=word.text if start <= word.start and word.end <= end else "truncated"
            )
            for word in spoken
            if word.end > start and word.start < end
        ]
        for start, end in windows
    ]
    joined = join_words(windows, window_words)
    assert get_text(joined) == get_text(spoken)
    times = [time for word in joined for time in (word.start, word.end)]
    assert times == sorted(times)


def test_an_overlap_without_a_common_word_takes_the_words_that_either_window_has():
    windows = [Window(0, 12), Window(9, 20)]
    ends_early = [make_words("a b", 8.2), make_words("c d e f g", 9)]
    assert get_text(join_words(windows, ends_early)) == "a b c d e f g"
    starts_late = [make_words("a b c d e f", 9.4), make_words("g h", 11.8)]
    assert get_text(join_words(windows, starts_late)) == "a b c d e f g h"


def test_a_phrase_in_an_overlap_is_kept_once_though_its_times_disagree():
    window_words = [make_words("a b c d e"), make_words("b c d e f", 9)]
    assert get_text(join_words([Window(0, 12), Window(9, 20)], window_words)) == "a b c d e f"


class MockSearch:
    """Answers with `decode(start, end)`. A sample's value is its time in seconds."""

    def __init__(self, decode):
        self._decode = decode

    def make_prompt(self, hotwords):
        return [0]

    def decode_windows(self, windows, prompt, beam_size):
        return [self._decode(samples[0], samples[-1]) for samples in windows]


def transcribe_with_mock(decode, seconds=20, is_in_turn=True):
    samples = np.arange(seconds * RATE, dtype=np.float32)[None] / RATE * FULL_SCALE
    levels = np.full(seconds * FRAME_RATE, -20)
    levels[len(levels) // 2 - 15 : len(levels) // 2 + 15] = -60
    task = WindowTask(Audio(samples, RATE), make_activity(levels, is_in_turn), Window(0, seconds))
    return GuardedSearch(MockSearch(decode), (), 1).transcribe_windows([task])[0]


@pytest.mark.parametrize(
    ("word_count", "avg_logprob", "no_speech_prob", "is_in_turn", "is_kept"),
    [
        (10, -1.2, 0.9, True, False),
        (2, -0.5, 0.9, True, False),
        (10, -0.8, 0.9, False, False),
        (10, -0.5, 0.9, False, True),
        (1, -1.8, 0.4, False, False),
        (1, -0.2, 0.7, True, True),
        (10, -0.5, 0.9, True, True),
        (2, -0.5, 0.1, False, True),
        (10, -1.2, 0.1, False, True),
    ],
)
def test_a_window_is_silent_only_if_whisper_says_so(
    word_count, avg_logprob, no_speech_prob, is_in_turn, is_kept
):
    words = make_words(" ".join(f"w{index}" for index in range(word_count)), seconds=4 / word_count)
    result = DecodingResult(words, avg_logprob, no_speech_prob, False)
    kept = transcribe_with_mock(lambda *_: result, 4, is_in_turn)
    assert len(kept) == (word_count if is_kept else 0)


def test_a_loop_is_decoded_again_in_halves():
    def decode(start, end):
        if end - start > 15:
            return DecodingResult(make_words("so on " * 25), -0.1, 0, True)
        return DecodingResult(make_words("once " * 5, seconds=2), -0.1, 0, False)

    assert get_text(transcribe_with_mock(decode)).split() == ["once"] * 10


def test_a_loop_that_remains_is_kept_once_at_low_confidence():
    result = DecodingResult(make_words("and " + "so on " * 9, seconds=0.2), -0.03, 0, True)
    words = transcribe_with_mock(lambda *_: result, 4)
    assert get_text(words) == "and so on"
    assert max(word.probability for word in words) < 0.4


def test_improbable_text_is_kept_at_low_confidence():
    result = DecodingResult(make_words("a b c d e f g h"), -1.2, 0.1, False)
    words = transcribe_with_mock(lambda *_: result, 4)
    assert get_text(words) == "a b c d e f g h"
    assert max(word.probability for word in words) < 0.3


@pytest.mark.parametrize(
    ("second_text", "expected"), [("c d e f", "a b c d e f"), ("a b c", "a b c")]
)
def test_speech_after_an_early_end_is_decoded_again_without_doubling(second_text, expected):
    def decode(start, end):
        return DecodingResult(make_words(second_text if start else "a b c"), -0.2, 0, False)

    assert get_text(transcribe_with_mock(decode)) == expected


def test_removing_repetitions_keeps_a_doubled_word():
    words = make_words("No, no, no, no. It is very very good. It is very very good.")
    assert get_text(remove_repetitions(words)) == "No, no, It is very very good."


def test_words_outside_every_turn_keep_their_times_and_get_the_nearest_speaker():
    turns = [SpeakerTurn(0, 1, 2, "m"), SpeakerTurn(5, 6, 0, "f"), SpeakerTurn(20, 21, 1, "m")]
    words = make_words("a b", 4.5) + make_words("c", 10) + make_words("d", 30)
    segments = make_segments(words, turns)
    assert [(s.start, s.speaker, s.gender, get_text(s.words)) for s in segments] == [
        (4.5, "speaker1", "f", "a b"),
        (10, "speaker1", "f", "c"),
        (30, "speaker2", "m", "d"),
    ]
    assert [(s.speaker, s.gender) for s in make_segments(words[:2], [])] == [("speaker1", None)]

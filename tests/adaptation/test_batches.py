"""The windows of an epoch."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.adaptation.batches import TrainingUtterance, plan_epoch, render_window
from pyaccent.adaptation.options import LoraOptions
from pyaccent.io.audio_signal import Audio

RATE = 16000


def make_utterances(durations):
    samples = np.random.default_rng(0).normal(0, 1000, (1, 29 * RATE)).astype(np.float32)
    return [
        TrainingUtterance(Audio(samples[:, : int(seconds * RATE)], RATE), [index])
        for index, seconds in enumerate(durations)
    ]


@given(st.lists(st.floats(0.2, 29), min_size=1, max_size=80), st.integers(0, 100))
def test_an_epoch_has_each_utterance_once_in_batches_of_bounded_size(durations, seed):
    options = LoraOptions()
    batches = plan_epoch(make_utterances(durations), options, np.random.default_rng(seed))
    tokens = [token for batch in batches for window in batch for token in window.tokens]
    assert sorted(tokens) == list(range(len(durations)))
    for batch in batches:
        assert len(batch) * max(window.seconds for window in batch) < 2 * options.batch_seconds


def test_an_epoch_of_short_sentences_has_long_windows_and_non_speech_under_30_s():
    rng = np.random.default_rng(0)
    batches = plan_epoch(make_utterances([3] * 100 + [29] * 3), LoraOptions(), rng)
    windows = [window for batch in batches for window in batch]
    assert any(len(window.utterances) > 3 for window in windows)
    assert any(not window.utterances for window in windows)
    for window in windows:
        samples = render_window(window, rng)
        assert 0.8 * window.seconds < len(samples) / RATE <= min(30, 1.02 * window.seconds)
        assert np.isfinite(samples).all()

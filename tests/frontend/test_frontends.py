"""The accent frontend's voice activity detection and channel selection, on synthetic speech."""

import numpy as np
import pytest

from pyaccent.frontend.frontends import AccentFrontend, AccentFrontendOptions
from pyaccent.io.audio_signal import Audio
from tests.support import synthesise_speech


def compute_features(*channels):
    frontend = AccentFrontend(AccentFrontendOptions().replace_sample_rate(8000))
    return frontend(Audio(np.array(channels, np.float32), 8000))


def generate_background_noise():
    return np.random.default_rng(0).normal(0, 20, 40_000)


def test_silence_is_dropped_before_normalising():
    background = generate_background_noise()
    unpadded_features = compute_features(synthesise_speech())[0]
    padded_features = compute_features(np.r_[background, synthesise_speech(), background])[0]
    assert len(padded_features) == pytest.approx(len(unpadded_features), abs=8)
    np.testing.assert_allclose(padded_features.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(padded_features.std(axis=0), 1, atol=1e-4)


def test_audio_without_speech_has_no_features():
    assert compute_features(generate_background_noise()) == {}
    assert compute_features(np.zeros(8000)) == {}
    assert compute_features(synthesise_speech()[:80]) == {}


def test_duplicate_and_silent_channels_are_skipped():
    samples = synthesise_speech(0)
    assert list(compute_features(-0.5 * samples, samples)) == [1]
    assert list(compute_features(np.zeros(16000), samples)) == [1]


def test_both_sides_of_a_call_with_echo_are_kept():
    first_turn = synthesise_speech(0)
    second_turn = synthesise_speech(1)
    left = np.r_[first_turn, 0.05 * second_turn]
    right = np.r_[0.05 * first_turn, second_turn]
    assert list(compute_features(left, right)) == [0, 1]

"""Long recordings: memory does not depend on their duration, and the classifier samples them."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyaccent
from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.feat.bandwidth import filter_band, measure_signal_band
from pyaccent.inference import classifier
from pyaccent.inference.speech_sampling import (
    SamplingPlan,
    sample_until_converged,
    split_into_pieces,
)
from pyaccent.io import scratch
from pyaccent.io.audio_signal import Audio, DiskAudio
from tests.support import ROOT, synthesise_speech, write_wav

RATE = 8000
GMM_CLASSIFIER = ROOT / "tests/accent/stored/1"
SUPERVECTOR_CLASSIFIER = ROOT / "tests/accent/stored/2"


def make_audio(*channels):
    return Audio(np.array(channels, np.float32), RATE)


def repeat_speech(seed, accent, seconds):
    return np.resize(synthesise_speech(seed, accent, 13.0), seconds * RATE)


def sample_values(values, max_piece_count=12, threads=1):
    """Sample pieces whose statistics are `values`: the first accent's posterior, or None."""

    def compute_posteriors(sample):
        return np.array([np.mean(sample), 1 - np.mean(sample)])

    return sample_until_converged(
        range(len(values)),
        lambda index: None if values[index] is None else index,
        lambda sample: compute_posteriors([values[index] for index in sample]),
        max_piece_count,
        threads,
    )


@given(
    durations=st.lists(st.floats(0.01, 50), min_size=2, max_size=40),
    piece_seconds=st.floats(1, 30),
)
def test_pieces_have_equal_durations_and_cover_the_intervals_once(durations, piece_seconds):
    intervals = np.cumsum(durations)[: len(durations) // 2 * 2].reshape(-1, 2)
    pieces = split_into_pieces(intervals, piece_seconds)
    piece_durations = [np.diff(piece.intervals).sum() for piece in pieces]
    assert piece_durations == pytest.approx([np.diff(intervals).sum() / len(pieces)] * len(pieces))
    assert max(piece_durations) <= 1.5 * piece_seconds + 1e-6
    parts = np.vstack([piece.intervals for piece in pieces])
    parts = parts[parts[:, 1] > parts[:, 0] + 1e-6]
    assert (parts[1:, 0] >= parts[:-1, 1] - 1e-6).all()
    for start, end in parts:
        assert ((intervals[:, 0] <= start + 1e-6) & (end <= intervals[:, 1] + 1e-6)).any()


@pytest.mark.parametrize("piece_count", [13, 64, 360, 1000])
def test_consistent_speech_stops_after_four_pieces_spread_over_the_recording(piece_count):
    indices = sample_values([0.9] * piece_count)
    assert len(indices) == 4
    assert np.diff([0, *sorted(indices), piece_count]).max() < piece_count / 2


def test_inconsistent_speech_is_sampled_up_to_the_limit_on_any_number_of_threads():
    values = np.random.default_rng(0).random(100).tolist()
    assert len(set(sample_values(values, 10))) == 10
    assert sample_values(values, 10, threads=3) == sample_values(values, 10)


def test_pieces_without_speech_do_not_count():
    assert sample_values([None] * 77 + [0.9] + [None] * 22) == [77]


@pytest.mark.parametrize("model_dir", [GMM_CLASSIFIER, SUPERVECTOR_CLASSIFIER])
def test_a_sample_gives_the_accent_of_the_whole_recording(monkeypatch, model_dir):
    audio = make_audio(repeat_speech(3, "north", 330))
    (sampled,) = pyaccent.load_classifier(model_dir).predict(audio, threads=2)
    monkeypatch.setattr(classifier, "DEFAULT_SAMPLING", SamplingPlan(np.inf, np.inf, 30, 40))
    (whole,) = pyaccent.load_classifier(model_dir).predict(audio)
    assert sampled.accent == whole.accent == "north"
    assert sampled.probabilities == pytest.approx(whole.probabilities, abs=0.05)
    assert sampled.frames < 0.4 * whole.frames


def test_each_side_of_a_long_call_is_classified_without_the_echo_of_the_other():
    silence = np.zeros(300 * RATE)
    left = np.r_[repeat_speech(7, "east", 30), silence]
    right = np.r_[silence[: 30 * RATE], repeat_speech(8, "north", 300)]
    audio = make_audio(left + 0.01 * right, right + 0.01 * left)
    predictions = pyaccent.load_classifier(GMM_CLASSIFIER).predict(audio)
    assert [(item.channel, item.accent) for item in predictions] == [(0, "east"), (1, "north")]
    assert predictions[0].seconds <= 30


def test_a_long_recording_without_speech_gets_no_accent():
    audio = make_audio(np.random.default_rng(0).normal(0, 20, 301 * RATE))
    (prediction,) = pyaccent.load_classifier(GMM_CLASSIFIER).predict(audio)
    assert prediction.accent == "no-speech"


def test_only_a_speaker_with_much_speech_is_sampled():
    audio = make_audio(np.r_[repeat_speech(7, "east", 20), repeat_speech(8, "north", 400)])
    turns = [SpeakerTurn(start, start + 20, int(start > 0), "m") for start in range(0, 420, 20)]
    model = pyaccent.load_classifier(GMM_CLASSIFIER)
    predictions = model.classify_turns(audio, turns)
    assert predictions[0] == model.predict(audio.excerpt(0, 20))[0]
    assert predictions[1].accent == "north"
    assert predictions[1].seconds < 130
    pooled = model.classify_turns(audio, turns, pool_speakers=True)
    assert pooled[0] == pooled[1]
    assert pooled[0].accent == "north"


def test_the_band_of_a_long_recording_is_measured_past_its_silence():
    speech = filter_band(make_audio(repeat_speech(0, "east", 20)).samples, RATE, 0, 2000)[0]
    band = measure_signal_band(make_audio(np.r_[np.zeros(600 * RATE), speech]))
    assert band.high_freq == pytest.approx(2000, abs=100)


@pytest.mark.parametrize("command", ["classify", "classify --by-speaker", "transcribe"])
def test_memory_does_not_depend_on_duration(cli, monkeypatch, trained, command):
    """tracemalloc counts NumPy's arrays. benchmarks/long_audio.py measures resident memory."""
    model_dir = ROOT / "tests/asr/stored/2" if command == "transcribe" else trained / "model"
    arguments = *command.split(), model_dir
    monkeypatch.setattr(scratch, "MAX_MEMORY_BYTES", 1 << 20)
    read_sizes = []
    read_samples = DiskAudio.read_samples

    def record_read_size(self, start, end):
        samples = read_samples(self, start, end)
        read_sizes.append(samples.shape[1])
        return samples

    monkeypatch.setattr(DiskAudio, "read_samples", record_read_size)
    period = np.r_[synthesise_speech(seconds=10), np.zeros(110 * RATE, np.int16)]
    cli(*arguments, write_wav("warm_up.wav"))  # imports and compilation would raise the baseline
    peak_bytes = []
    sample_counts = []
    for period_count in (5, 15):
        samples = np.tile(period, period_count)
        write_wav("a.wav", np.column_stack([samples, samples // 2]))
        tracemalloc.start()
        try:
            assert "no-speech" not in cli(*arguments, "--nj=1", "a.wav").out
            peak_bytes.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        sample_counts.append(len(samples))
    # One channel in memory would take 4 bytes a sample.
    assert peak_bytes[1] - peak_bytes[0] < 2 * (sample_counts[1] - sample_counts[0])
    # The decoder's workspace sets the peak, and would hide a brief copy of the whole recording.
    assert max(read_sizes) < sample_counts[1] / 2

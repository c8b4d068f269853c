"""The CMVN prior, on features drawn from a hierarchical Gaussian with known parameters."""

from pathlib import Path

import numpy as np
import pytest

from pyaccent.asr.cmvn_prior import CmvnPrior
from pyaccent.errors import PyaccentError
from pyaccent.feat.cmvn import accumulate_cmvn_stats

SPEAKER_STDDEVS = np.array([2.0, 0.05])  # of a speaker's mean, in each dimension
PHONE_FRAMES = 10
CHUNK_PHONES = 20


def draw_speaker(rng, chunk_count):
    """Return a speaker's true mean, and the statistics of chunks whose phones have variance 1."""
    mean = 5 + SPEAKER_STDDEVS * rng.normal(size=2)
    chunks = mean + rng.normal(size=(chunk_count, CHUNK_PHONES, 2)).repeat(PHONE_FRAMES, axis=1)
    return mean, [accumulate_cmvn_stats(chunk) for chunk in chunks]


def get_mean(stats):
    return stats[0, :-1] / stats[0, -1]


@pytest.fixture(scope="module")
def prior():
    rng = np.random.default_rng(0)
    return CmvnPrior.estimate(draw_speaker(rng, 30)[1] for _ in range(100))


def test_the_estimate_recovers_the_generating_variances(prior):
    assert prior.within_speaker_variance[0] == pytest.approx([PHONE_FRAMES] * 2, rel=0.1)
    assert prior.between_speaker_variance[0, 0] == pytest.approx(4, rel=0.3)
    assert prior.speaker_frames == 30 * CHUNK_PHONES * PHONE_FRAMES


def test_smoothing_reduces_the_error_only_where_speakers_are_alike(prior):
    rng = np.random.default_rng(1)
    speakers = [draw_speaker(rng, 1) for _ in range(300)]
    raw_errors = [get_mean(stats) - mean for mean, (stats,) in speakers]
    smoothed_errors = [get_mean(prior.smooth_stats(stats)) - mean for mean, (stats,) in speakers]
    error_ratios = np.std(smoothed_errors, axis=0) / np.std(raw_errors, axis=0)
    assert error_ratios[0] == pytest.approx(1, abs=0.05)
    assert error_ratios[1] < 0.3


def test_statistics_of_as_much_speech_as_in_training_are_unchanged(prior):
    stats = sum(draw_speaker(np.random.default_rng(2), 30)[1])
    np.testing.assert_array_equal(prior.smooth_stats(stats), stats)


def test_the_offset_of_another_channel_is_still_removed(prior):
    frames = 25 + np.random.default_rng(3).normal(size=(200, 2))
    assert get_mean(prior.smooth_stats(accumulate_cmvn_stats(frames))) == pytest.approx(25, abs=1)


def test_speakers_of_one_chunk_give_no_prior():
    rng = np.random.default_rng(4)
    assert CmvnPrior.estimate(draw_speaker(rng, 1)[1] for _ in range(10)) is None


def test_a_damaged_file_is_named(prior):
    path = Path("prior.json")
    prior.write(path)
    np.testing.assert_array_equal(CmvnPrior.read(path).mean, prior.mean)
    path.write_text(path.read_text().replace("speaker_frames", "other"))
    with pytest.raises(PyaccentError, match=r"prior\.json"):
        CmvnPrior.read(path)

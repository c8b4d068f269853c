"""A prior on a speaker's CMVN statistics, for speakers with only a few seconds of speech.

The mean and variance of one sentence depend on its phones as well as on its speaker, so
normalising by them removes phonetic information. Each dimension's mean and log variance are
therefore shrunk towards those of the training speakers, with empirical Bayes weights.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import convert_parse_errors
from pyaccent.frontend.feature_types import FeatureOptions
from pyaccent.frontend.features import Features
from pyaccent.io.text import read_json, write_json

CMVN_PRIOR_FILE = "cmvn_prior.json"

_MAX_SAMPLED_SPEAKERS = 100
_MAX_SPEAKER_FRAMES = 30_000  # read for each sampled speaker
_CHUNK_FRAMES = 400  # about one sentence
_MIN_SPEAKERS = 3
_VARIANCE_FLOOR = 1e-6
# Larger deviations from the prior, in standard deviations, are due to another gain or channel, and
# are not shrunk further: the limited translation rule of Efron and Morris.
_MAX_DEVIATION = 3.0


@dataclass(frozen=True)
class CmvnPrior:
    """Gaussians over CMVN parameters. Each array is (2, dim): the means, then the log variances."""

    mean: Floats  # over the training speakers
    between_speaker_variance: Floats
    within_speaker_variance: Floats  # of an estimate, multiplied by its number of frames
    speaker_frames: float  # the median number of speech frames of a training speaker

    @classmethod
    def estimate(cls, speakers: Iterable[Sequence[Floats]]) -> CmvnPrior | None:
        """Estimate the prior from each speaker's chunks' CMVN statistics, each (2, dim + 1).

        Return None if too few speakers have several chunks. The model is then trained on short
        speakers itself, and needs no prior.
        """
        speaker_stats = []
        squared_errors = []
        for chunks in speakers:
            total = np.sum(chunks, axis=0)
            speaker_stats.append(total)
            if len(chunks) > 1:
                chunk_errors = [
                    _get_frame_count(chunk) * (_get_parameters(chunk) - _get_parameters(total)) ** 2
                    for chunk in chunks
                ]
                squared_errors.append(np.sum(chunk_errors, axis=0) / (len(chunks) - 1))
        if len(squared_errors) < _MIN_SPEAKERS:
            return None
        parameters = np.array([_get_parameters(stats) for stats in speaker_stats])
        return cls(
            parameters.mean(axis=0),
            parameters.var(axis=0, ddof=1) + _VARIANCE_FLOOR,
            np.mean(squared_errors, axis=0),
            float(np.median([_get_frame_count(stats) for stats in speaker_stats])),
        )

    def smooth_stats(self, stats: Floats) -> Floats:
        """Return a speaker's CMVN `stats`, (2, dim + 1), shrunk towards the prior.

        With `speaker_frames` or more they are unchanged, as they were in training.
        """
        frame_count = _get_frame_count(stats)
        if frame_count >= self.speaker_frames:
            return stats
        error_variance = self.within_speaker_variance * (1 / frame_count - 1 / self.speaker_frames)
        total_variance = self.between_speaker_variance + error_variance
        parameters = _get_parameters(stats)
        limit = _MAX_DEVIATION * np.sqrt(total_variance)
        deviation = np.clip(parameters - self.mean, -limit, limit)
        mean, log_variance = parameters - deviation * error_variance / total_variance
        smoothed = stats.copy()
        smoothed[0, :-1] = frame_count * mean
        smoothed[1, :-1] = frame_count * (np.exp(log_variance) + mean**2)
        return smoothed

    @classmethod
    def read(cls, path: Path) -> CmvnPrior:
        fields = read_json(path)
        with convert_parse_errors(path):
            names = "mean", "between_speaker_variance", "within_speaker_variance"
            mean, between, within = np.array([fields[name] for name in names], float)
            return cls(mean, between, within, float(fields["speaker_frames"]))

    def write(self, path: Path) -> None:
        write_json(path, {name: np.asarray(value).tolist() for name, value in asdict(self).items()})


def estimate_cmvn_prior(features: Features) -> CmvnPrior | None:
    """Estimate the prior from a sample of the speakers of the training `features`.

    Return None for features of another toolkit, whose models cannot take audio.
    """
    from pyaccent.frontend.frontends import (  # only training needs it
        AsrFrontend,
        AsrFrontendOptions,
    )

    description = features.frontend or {}
    feature_options = FeatureOptions.from_description(description)
    if not feature_options or "pitch" not in description:
        return None
    frontend = AsrFrontend(AsrFrontendOptions(feature_options))

    def compute_chunk_stats(speaker_features: Features) -> Iterator[Floats]:
        for _, frames in speaker_features.split_into_shards(_MAX_SPEAKER_FRAMES)[0]:
            for chunk in np.array_split(frames, max(1, len(frames) // _CHUNK_FRAMES)):
                yield frontend.compute_speech_cmvn_stats(chunk)

    speakers = list(features.group_by_speaker().values())
    sample = speakers[:: math.ceil(len(speakers) / _MAX_SAMPLED_SPEAKERS)]
    return CmvnPrior.estimate(list(compute_chunk_stats(speaker)) for speaker in sample)


def _get_frame_count(stats: Floats) -> float:
    return float(stats[0, -1])


def _get_parameters(stats: Floats) -> Floats:
    """Return the means and log variances, (2, dim), of CMVN `stats`."""
    mean, mean_square = stats[:, :-1] / _get_frame_count(stats)
    return np.array([mean, np.log(np.maximum(mean_square - mean**2, _VARIANCE_FLOOR))])

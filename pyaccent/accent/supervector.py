"""GMM supervectors (Campbell, Sturim and Reynolds, 2006): the MAP-adapted means of a UBM."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.ubm import UBM_FILE
from pyaccent.arrays import Floats
from pyaccent.feat.deltas import splice_frames
from pyaccent.frontend.augment import CropPlan
from pyaccent.frontend.features import Features, sample_frames
from pyaccent.gmm.files import read_gmm
from pyaccent.gmm.kmeans import fit_gmm
from pyaccent.gmm.model import DiagGmm
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import compute_map_mean_shifts, compute_supervectors
from pyaccent.io.audio_signal import Audio
from pyaccent.io.tables import read_features, read_file
from pyaccent.options import require_between

PCA_FILE = "pca.mat"

_CONTEXT_FRAMES = 5  # spliced on each side
_RELEVANCE_FACTOR = 4.0  # the MAP prior's weight, in frames per Gaussian
_MAX_TRAINING_FRAMES = 150_000
_MIN_FRAMES_PER_GAUSSIAN = 100


@dataclass(frozen=True)
class BackgroundOptions:
    order: Annotated[int, "number of Gaussians; reduced if there is little data"] = 256
    dim: Annotated[int, "PCA dimension, from 11 spliced frames of cepstra"] = 40

    def __post_init__(self) -> None:
        require_between(self, 1, 2048, "order", "dim")


class SupervectorExtractor:
    """The `EmbeddingExtractor` for the output of steps/train_background.sh."""

    method = "supervector"
    default_penalty = 1.5
    has_multiple_rows = False
    is_expensive = False
    crop_plan = CropPlan(
        min_seconds=2.0, max_seconds=30.0, copies=6, max_minutes=90, weight_fraction=0.75
    )

    def __init__(self, directory: Path) -> None:
        self._ubm = read_file(directory / UBM_FILE, read_gmm)
        self._projection = read_file(directory / PCA_FILE, read_features)
        self._scorer = GmmScorer([self._ubm])

    def __str__(self) -> str:
        return f"supervectors of {self._ubm.num_gaussians} Gaussians in {self._ubm.dim} dimensions"

    def __call__(self, audio: Audio, features: Floats, threads: int = 1) -> Floats:
        """Return one row: the frame count of `features`, then their supervector."""
        return self.embed_features(features)

    def embed_features(self, features: Floats) -> Floats:
        """Return the embedding of `features`, (frames, dim), which does not depend on the audio."""
        num_ceps = self._projection.shape[1] // (2 * _CONTEXT_FRAMES + 1)
        spliced = splice_frames(features[:, :num_ceps], _CONTEXT_FRAMES, _CONTEXT_FRAMES)
        frames = spliced @ self._projection.T
        stats = self._scorer.accumulate_stats([(frames, None, None)])
        shifts = compute_map_mean_shifts(
            self._ubm, stats.occupancy, stats.mean_accumulator, _RELEVANCE_FACTOR
        )
        return np.append(len(frames), compute_supervectors(self._ubm, shifts))[None].astype(
            np.float32
        )


def fit_background_model(
    features: Features, num_ceps: int, options: BackgroundOptions
) -> tuple[DiagGmm, Floats]:
    """Return a UBM and its PCA projection, (options.dim, 11 num_ceps), from a sample of frames.

    Only the first `num_ceps` columns of `features`, the static cepstra, are used.
    """
    rng = np.random.default_rng(0)
    features = features.weight_by_speaker()
    total_frames = features.weighted_frame_count
    utterance_samples = []
    for utterance, frames in features:
        sample_size = math.ceil(len(frames) * _MAX_TRAINING_FRAMES / total_frames)
        spliced = splice_frames(frames[:, :num_ceps], _CONTEXT_FRAMES, _CONTEXT_FRAMES)
        utterance_samples.append(sample_frames(spliced, sample_size, utterance.weight, rng))
    sample = np.concatenate(utterance_samples)
    _, eigenvectors = np.linalg.eigh(sample.T @ sample)  # in ascending order of eigenvalue
    projection = eigenvectors[:, ::-1].T[: options.dim]
    order = max(1, min(options.order, len(sample) // _MIN_FRAMES_PER_GAUSSIAN))
    return fit_gmm(sample @ projection.T, order), projection

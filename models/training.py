"""Training and export of a ready model, from the embeddings of labelled clips."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq

from models.embedding_cache import SAMPLE_RATE_HZ, Condition, write_encoder_pin
from pyaccent.accent.backend import UNKNOWN_ACCENT, Backend
from pyaccent.accent.calibration import fit_half_weight_frames
from pyaccent.accent.embeddings import pool_embedding
from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.novelty import NoveltyDetector
from pyaccent.accent.open_set import (
    CosineScorer,
    HeldOutScorer,
    LabelledEmbedding,
    fit_duration_model,
)
from pyaccent.accent.ridge import fit_ridge_classifiers
from pyaccent.arrays import Floats, Ints
from pyaccent.frontend.frontends import AccentFrontendOptions
from pyaccent.inference.classifier import CLASSIFIER_FORMAT_VERSION
from pyaccent.io.description import write_description
from pyaccent.io.text import write_json
from pyaccent.metrics.classification import LabelledDecision, compute_class_balanced_weights
from pyaccent.metrics.weights import compute_equal_speaker_weights
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.version import VERSION

_TELEPHONE_WEIGHT_FRACTION = 0.3  # of each accent, if there are telephone clips
_NOVELTY_QUANTILE = 0.99  # of the distances of held-out clips
_MIN_HALF_WEIGHT_FRAMES = 100  # the corpora have no clips of a word or two to fit it on
_MAX_INVERSE_TEMPERATURE = 1000

Folds = frozenset[int]


@dataclass(frozen=True)
class ModelSettings:
    layers: range  # of the encoder, whose hidden states are averaged
    ridge_penalty: float
    false_rejection_percent: float  # of held-out speakers
    short_speech_factor: float  # see `fit_duration_model`
    has_novelty_detector: bool
    description: dict[str, Any]  # further keys of model.json


@dataclass(frozen=True)
class Sample:
    """The embedding of a clip, or of several clips of one speaker."""

    speaker: str
    accent: str
    gender: str
    fold: int
    condition: Condition
    embedding: Floats  # (spans, 1 + dim)

    @property
    def frame_count(self) -> float:
        return float(self.embedding[:, 0].sum())

    @property
    def mean_vector(self) -> Floats:
        return pool_embedding(self.embedding)[1]


@dataclass(frozen=True)
class Classifier:
    system: LinearSystem
    backend: Backend

    def classify_sample(self, sample: Sample) -> LabelledDecision:
        scores = self.system.compute_scores(sample.embedding)[None]
        accents = self.system.accents
        decision = LabelledDecision.from_posteriors(
            "",
            sample.speaker,
            sample.accent if sample.accent in accents else UNKNOWN_ACCENT,
            self.backend.choose_accent(scores),
            dict(zip(accents, self.backend.compute_posteriors(scores).tolist(), strict=True)),
        )
        return replace(decision, gender=sample.gender)


def pool_speakers(clips: Sequence[Sample]) -> list[Sample]:
    """Return one sample for each speaker, from that speaker's clean, consecutive `clips`."""
    clean_clips = (clip for clip in clips if clip.condition == "clean")
    samples = []
    for _, group in itertools.groupby(clean_clips, lambda clip: clip.speaker):
        speaker_clips = list(group)
        embedding = np.vstack([clip.embedding for clip in speaker_clips])
        samples.append(replace(speaker_clips[0], embedding=embedding))
    return samples


def get_labels(samples: Sequence[Sample]) -> Ints:
    return np.unique([sample.accent for sample in samples], return_inverse=True)[1]


def compute_speaker_weights(samples: Sequence[Sample]) -> Floats:
    speakers = [sample.speaker for sample in samples]
    return compute_equal_speaker_weights(speakers, get_labels(samples))


def compute_training_weights(clips: Sequence[Sample]) -> Floats:
    """Return a weight for each clip. A speaker's total grows as the square root of their clips.

    The telephone has the same fraction of every accent, so that it is evidence for none.
    """
    is_telephone = np.array([clip.condition == "telephone" for clip in clips])
    group_ids = 2 * get_labels(clips) + is_telephone
    weights = np.sqrt(compute_equal_speaker_weights([clip.speaker for clip in clips], group_ids))
    fractions = np.where(is_telephone, _TELEPHONE_WEIGHT_FRACTION, 1 - _TELEPHONE_WEIGHT_FRACTION)
    return compute_class_balanced_weights(group_ids, weights) * fractions


class Trainer:
    """Trains a classifier on all folds or without one, calibrated by nested cross-validation.

    Adding a multiple of `nuisance_direction`, (dim,), to an embedding changes none of its ridge
    scores: the direction is projected out of the training vectors.
    """

    def __init__(
        self,
        clips: Sequence[Sample],
        settings: ModelSettings,
        nuisance_direction: Floats | None = None,
    ) -> None:
        self.clips = clips
        self._nuisance_direction = nuisance_direction
        self.settings = settings
        self.accents = sorted({clip.accent for clip in clips})
        self.folds = sorted({clip.fold for clip in clips})
        weights = compute_training_weights(clips) / [len(clip.embedding) for clip in clips]
        self._embeddings = [
            LabelledEmbedding(clip.embedding, label, clip.speaker, clip.fold, weight)
            for clip, label, weight in zip(clips, get_labels(clips), weights, strict=True)
        ]
        exclusions = [
            frozenset(folds)
            for fold_count in range(3)
            for folds in itertools.combinations(self.folds, fold_count)
        ]
        self._matrices = dict(zip(exclusions, self._fit_ridge(exclusions, weights), strict=True))
        self._cosine_scorers = {
            excluded: CosineScorer.fit(self._select_embeddings(excluded)) for excluded in exclusions
        }

    def _select_embeddings(self, excluded: Folds) -> list[LabelledEmbedding]:
        return [embedding for embedding in self._embeddings if embedding.fold not in excluded]

    def _fit_ridge(self, exclusions: Sequence[Folds], span_weights: Floats) -> Iterator[Floats]:
        """Yield an (accents, dim + 1) matrix trained without each set of folds in `exclusions`."""
        span_counts = [len(clip.embedding) for clip in self.clips]
        vectors = np.vstack([clip.embedding[:, 1:] for clip in self.clips])
        mean = vectors.mean(axis=0)
        deviations = vectors.std(axis=0)
        standardised = (vectors - mean) / deviations
        if self._nuisance_direction is not None:
            direction = self._nuisance_direction / deviations
            standardised -= np.outer(standardised @ direction, direction / (direction @ direction))
        row_folds = np.repeat([clip.fold for clip in self.clips], span_counts)
        matrices = fit_ridge_classifiers(
            standardised.__getitem__,
            get_labels(self.clips).repeat(span_counts),
            [~np.isin(row_folds, list(excluded)) for excluded in exclusions],
            self.settings.ridge_penalty,
            threads=1,
            sample_weights=span_weights.repeat(span_counts),
        )
        for matrix in matrices:
            coefficients = matrix[:, :-1] / deviations
            yield np.column_stack([coefficients, matrix[:, -1] - coefficients @ mean])

    def train_classifier(self, excluded: Folds = frozenset()) -> Classifier:
        """Return a classifier for which no clip of the `excluded` folds has been used."""
        clips = [clip for clip in self.clips if clip.fold not in excluded]
        speakers = pool_speakers(clips)
        samples = [*clips, *speakers]  # of all durations
        labels = get_labels(samples)
        weights = compute_speaker_weights(samples)

        def compute_scores(embedding: Floats, fold: int) -> Floats:
            return self._matrices[excluded | {fold}] @ np.append(pool_embedding(embedding)[1], 1)

        scores = np.array([compute_scores(sample.embedding, sample.fold) for sample in samples])
        # Ridge regression scores new speakers of a small class too low, so the means are equalised.
        offsets = compute_class_balanced_weights(labels, weights) @ scores
        scores -= offsets
        matrix = self._matrices[excluded].copy()
        matrix[:, -1] -= offsets

        frame_counts = np.array([sample.frame_count for sample in samples])
        half_weight_frames = max(
            fit_half_weight_frames(scores, frame_counts, labels, weights), _MIN_HALF_WEIGHT_FRAMES
        )
        scores *= (frame_counts / (frame_counts + half_weight_frames))[:, None]
        backend = fit_temperature(self.accents, scores, labels, weights)
        scorer, min_similarity = self._calibrate_cosine_scorer(
            excluded, speakers, lambda embedding, fold: compute_scores(embedding, fold) - offsets
        )
        novelty = fit_novelty_detector(clips) if self.settings.has_novelty_detector else None
        system = LinearSystem(
            Path(), self.accents, matrix, half_weight_frames, "", None, novelty, scorer
        )
        return Classifier(system, backend.replace_min_score(0, min_similarity))

    def _calibrate_cosine_scorer(
        self, excluded: Folds, speakers: Sequence[Sample], compute_scores: HeldOutScorer
    ) -> tuple[CosineScorer, float]:
        """Return the scorer without `excluded`, and the limit for `unknown` on its similarity."""
        scorers_by_fold = {fold: self._cosine_scorers[excluded | {fold}] for fold in self.folds}
        duration_model = fit_duration_model(
            self._select_embeddings(excluded),
            scorers_by_fold,
            compute_scores,
            self.settings.short_speech_factor,
        )
        similarities = [
            replace(
                scorers_by_fold[speaker.fold], duration_model=duration_model
            ).compute_similarity(speaker.embedding, compute_scores(speaker.embedding, speaker.fold))
            for speaker in speakers
        ]
        min_similarity = np.percentile(similarities, self.settings.false_rejection_percent)
        scorer = replace(self._cosine_scorers[excluded], duration_model=duration_model)
        return scorer, float(min_similarity)


def fit_temperature(accents: list[str], scores: Floats, labels: Ints, weights: Floats) -> Backend:
    """Return a back end at the temperature where the mean top posterior equals the accuracy.

    Some speakers plainly do not have the accent of their label. They dominate the cross entropy, so
    the temperature that minimises it makes the other posteriors too low.
    """
    accent_count = len(accents)
    # A pseudo-count of one error keeps the temperature finite.
    accuracy = weights @ (scores.argmax(axis=1) == labels) / (weights.sum() + 1)

    def create_backend(inverse_temperature: float) -> Backend:
        return Backend(
            accents,
            systems=[""],
            means=np.zeros((1, accent_count)),
            deviations=np.ones((1, accent_count)),
            weights=np.array([inverse_temperature]),
            log_priors=np.full(accent_count, -np.log(accent_count)),
        )

    def compute_overconfidence(inverse_temperature: float) -> float:
        posteriors = create_backend(inverse_temperature).compute_posteriors(scores[:, None])
        return float(np.average(posteriors.max(axis=1), weights=weights) - accuracy)

    return create_backend(brentq(compute_overconfidence, 0, _MAX_INVERSE_TEMPERATURE))


def fit_novelty_detector(clips: Sequence[Sample]) -> NoveltyDetector:
    """Fit a detector on `clips`. Its limit is from one that was fitted without their first fold."""

    def fit_on(subset: Sequence[Sample]) -> NoveltyDetector:
        vectors = np.array([clip.mean_vector for clip in subset])
        return NoveltyDetector.fit(vectors, compute_speaker_weights(subset).astype(np.float32))

    first_fold = min(clip.fold for clip in clips)
    detector = fit_on([clip for clip in clips if clip.fold != first_fold])
    distances = [
        detector.compute_distance(clip.mean_vector, clip.frame_count)
        for clip in clips
        if clip.fold == first_fold
    ]
    return fit_on(clips).normalise_distances(float(np.quantile(distances, _NOVELTY_QUANTILE)))


def write_model(
    classifier: Classifier, settings: ModelSettings, model_dir: Path, staging_dir: Path
) -> None:
    """Write `classifier` in `staging_dir`, and copy it over the files in `model_dir`.

    The model card in `model_dir` is kept, and stays out of the checksums in model.json.
    """
    shutil.rmtree(staging_dir, ignore_errors=True)
    system_dir = staging_dir / "system0"
    write_encoder_pin(system_dir / "extractor", settings.layers)
    replace(
        classifier.system,
        matrix=classifier.system.matrix.astype(np.float32),
        extractor_digest=compute_digest(system_dir / "extractor"),
    ).write(system_dir)
    replace(classifier.backend, systems=[compute_digest(system_dir)]).write(staging_dir)
    frontend = AccentFrontendOptions().replace_sample_rate(SAMPLE_RATE_HZ)
    write_json(staging_dir / "frontend.json", frontend.to_description())
    description = {
        "format_version": CLASSIFIER_FORMAT_VERSION,
        "task": "accent",
        "method": "encoder",
        "made_by": f"pyaccent {VERSION}",
        "speech_leniency": 0.0,
    }
    write_description(staging_dir, description | settings.description)
    shutil.copytree(staging_dir, model_dir, dirs_exist_ok=True)

"""Training the partitioner's speech detector, speaker embedding and gender classifier."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.data.directory import Table
from pyaccent.diarisation.clustering import normalise_lengths
from pyaccent.diarisation.features import INPUT_DIM, compute_network_input
from pyaccent.diarisation.models import PartitionerModels
from pyaccent.diarisation.tdnn import LayerSpec, MuonOptimiser, Tdnn
from pyaccent.diarisation.training_data import TRAINING_LEVEL, MinibatchSampler, TrainingSpeech
from pyaccent.io.audio_signal import Audio
from pyaccent.log import logger, report_progress

DETECTOR_LAYERS = (
    LayerSpec(64, (-1, 0, 1)),
    LayerSpec(48, (-1, 0, 1)),
    LayerSpec(48, (-2, 0, 2)),
    LayerSpec(48, (-5, 0, 5)),
    LayerSpec(32, (-11, 0, 11)),
    LayerSpec(1, (-1, 0, 1)),
)
EMBEDDER_LAYERS = (
    LayerSpec(256, (0,)),
    LayerSpec(128, (-1, 0, 1)),
    LayerSpec(128, (-1, 0, 1)),
    LayerSpec(256, (0,)),
    LayerSpec(96, (0,)),
)

_WARM_UP_FRACTION = 0.03  # of the iterations
_LOG_INTERVAL_ITERS = 200
_DETECTOR_BATCH_SIZE = 24
_DETECTOR_CROP_FRAMES = 320
_EMBEDDER_PAIR_COUNT = 64
_EMBEDDER_CROP_FRAMES = 80
_COSINE_SCALE = 14.0
_COSINE_MARGIN = 0.1
_DETECTOR_LEARNING_RATE = 0.02
_EMBEDDER_LEARNING_RATE = 0.03
_FINE_TUNING_RATE_FACTOR = 0.1
_NONSPEECH_CLIPS_PER_ITER = 4
_MAX_NONSPEECH_CLIPS = 1200
_GENDER_CROPS_PER_SPEAKER = 3
_GENDER_RIDGE_PENALTY = 3.0


def fit_partitioner_models(
    speech: TrainingSpeech,
    speaker_genders: Table,
    tracks: list[Audio],
    detector_iters: int,
    embedder_iters: int,
    initial: PartitionerModels | None,
    threshold: float,
) -> PartitionerModels:
    """Train the networks on minibatches of `speech`, music `tracks` and generated sounds.

    They are fine-tuned from `initial` or, if it is None, start from random weights.
    """
    clip_count = min(
        _MAX_NONSPEECH_CLIPS, _NONSPEECH_CLIPS_PER_ITER * max(detector_iters, embedder_iters)
    )
    sampler = MinibatchSampler(speech, tracks, clip_count, np.random.default_rng(0))
    detector_rng = np.random.default_rng(1)
    embedder_rng = np.random.default_rng(2)
    if initial:
        models = copy.deepcopy(initial)
        rate_factor = _FINE_TUNING_RATE_FACTOR
    else:
        models = PartitionerModels(
            Tdnn.initialise(INPUT_DIM, DETECTOR_LAYERS, detector_rng),
            Tdnn.initialise(INPUT_DIM, EMBEDDER_LAYERS, embedder_rng),
            np.zeros(EMBEDDER_LAYERS[-1].output_dim + 1),
            threshold,
        )
        rate_factor = 1.0
    sampler.rng = detector_rng
    train_detector(models.detector, sampler, detector_iters, rate_factor * _DETECTOR_LEARNING_RATE)
    sampler.rng = embedder_rng
    train_embedder(models.embedder, sampler, embedder_iters, rate_factor * _EMBEDDER_LEARNING_RATE)
    gender_weights = fit_gender_weights(
        models.embedder, speech, speaker_genders, models.gender_weights
    )
    return replace(models, gender_weights=gender_weights, threshold=threshold)


def train_detector(network: Tdnn, sampler: MinibatchSampler, iters: int, max_rate: float) -> None:
    """Train `network` in place to give each frame's log odds of speech, by cross-entropy."""

    def compute_loss_and_gradients() -> tuple[float, list[Floats]]:
        features, is_speech = sampler.draw_detection_batch(
            _DETECTOR_BATCH_SIZE, _DETECTOR_CROP_FRAMES
        )
        activations = network.compute_activations(features)
        labels = is_speech[network.context_frames : -network.context_frames, :, None]
        logits = activations[-1]
        loss = np.mean(np.logaddexp(0, logits) - labels * logits)
        probabilities = 0.5 + 0.5 * np.tanh(logits / 2)
        return float(loss), network.compute_gradients(activations, probabilities - labels)

    _run_training("speech detector", network, compute_loss_and_gradients, iters, max_rate)


def train_embedder(network: Tdnn, sampler: MinibatchSampler, iters: int, max_rate: float) -> None:
    """Train `network` in place so that the sum of its outputs over time identifies a speaker."""

    def compute_loss_and_gradients() -> tuple[float, list[Floats]]:
        features = sampler.draw_speaker_batch(_EMBEDDER_PAIR_COUNT, _EMBEDDER_CROP_FRAMES)
        activations = network.compute_activations(features)
        loss, embedding_gradient = compute_contrastive_loss(activations[-1].sum(axis=0))
        output_gradient = np.broadcast_to(embedding_gradient, activations[-1].shape)
        return loss, network.compute_gradients(activations, output_gradient)

    _run_training("speaker embedding", network, compute_loss_and_gradients, iters, max_rate)


def compute_contrastive_loss(embeddings: Floats) -> tuple[float, Floats]:
    """Return the total NT-Xent loss of `embeddings`, (2 pairs, dim), and its gradient.

    Rows 2i and 2i + 1 are of one speaker. Each must select the other by a softmax over its cosine
    similarities to all other rows, with an additive margin.
    """
    norms = np.linalg.norm(embeddings, axis=1, keepdims=True)
    directions = embeddings / norms
    is_pair = np.eye(len(embeddings), dtype=np.float32)[np.arange(len(embeddings)) ^ 1]
    scores = np.exp(_COSINE_SCALE * (directions @ directions.T - _COSINE_MARGIN * is_pair))
    np.fill_diagonal(scores, 0)
    posteriors = scores / scores.sum(axis=1, keepdims=True)
    loss = -np.log(np.vecdot(posteriors, is_pair)).sum()
    cosine_gradient = _COSINE_SCALE * (posteriors - is_pair)
    gradient = (cosine_gradient + cosine_gradient.T) @ directions
    gradient -= directions * np.vecdot(gradient, directions)[:, None]
    return float(loss), gradient / norms


def _run_training(
    name: str,
    network: Tdnn,
    compute_loss_and_gradients: Callable[[], tuple[float, list[Floats]]],
    iters: int,
    max_rate: float,
) -> None:
    """Update `network` `iters` times. The learning rate rises to `max_rate`, then falls to 0."""
    optimiser = MuonOptimiser(network.weights)
    losses = []
    for iteration in report_progress(range(iters), f"Training the {name}", iters):
        loss, gradients = compute_loss_and_gradients()
        progress = (iteration + 0.5) / iters
        rate_fraction = min(progress / _WARM_UP_FRACTION, 1 - progress)
        optimiser.update_weights(gradients, max_rate * rate_fraction)
        losses.append(loss)
        if len(losses) == _LOG_INTERVAL_ITERS or iteration == iters - 1:
            logger.info("%s, iteration %d: mean loss %.4g", name, iteration + 1, np.mean(losses))
            losses = []


def fit_gender_weights(
    embedder: Tdnn, speech: TrainingSpeech, speaker_genders: Table, prior_weights: Floats
) -> Floats:
    """Return `PartitionerModels.gender_weights`, by ridge regression towards `prior_weights`."""
    inputs = []
    targets = []
    for speaker, (log_energies, *_) in speech.speaker_frames.items():
        energies = TRAINING_LEVEL * np.exp(log_energies, dtype=np.float32)
        outputs = embedder.compute_outputs(compute_network_input(energies))
        for crop in np.array_split(outputs, _GENDER_CROPS_PER_SPEAKER):
            inputs.append(np.append(normalise_lengths(crop.sum(axis=0)), 1))
            targets.append(1 if speaker_genders[speaker] == "f" else -1)
    design = np.array(inputs)
    gram = design.T @ design + _GENDER_RIDGE_PENALTY * np.eye(len(prior_weights))
    return prior_weights + np.linalg.solve(gram, design.T @ (targets - design @ prior_weights))

"""A small time-delay neural network (TDNN) in NumPy, with backpropagation and its optimiser.

Arrays are float32 and time-major, (frames, batch, dim). A shift in time is then a contiguous
slice, so a layer is one matrix product for each tap, with no copy of its input.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.03
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_ITERS = 5


class LayerSpec(NamedTuple):
    output_dim: int
    offsets: tuple[int, ...]  # of the input frames from the output frame; symmetric about 0


@dataclass(frozen=True)
class Tdnn:
    """Affine layers over spliced frames, with a ReLU after each but the last."""

    offsets: list[tuple[int, ...]]  # for each layer, as in LayerSpec
    weights: list[Floats]  # (taps * input dim + 1, output dim); the last row is the bias

    @classmethod
    def initialise(
        cls, input_dim: int, specs: Sequence[LayerSpec], rng: np.random.Generator
    ) -> Tdnn:
        """Return a network with He's random initialisation."""
        weights: list[Floats] = []
        for output_dim, offsets in specs:
            fan_in = len(offsets) * input_dim
            matrix = rng.normal(0, math.sqrt(2 / fan_in), (fan_in + 1, output_dim))
            weights.append(matrix.astype(np.float32))
            input_dim = output_dim
        return cls([spec.offsets for spec in specs], weights)

    @property
    def context_frames(self) -> int:
        """The number of input frames on each side that an output frame depends on."""
        return sum(offsets[-1] for offsets in self.offsets)

    def compute_activations(self, inputs: Floats) -> list[Floats]:
        """Return `inputs` and each layer's output. The last lacks `context_frames` at each end."""
        activations: list[Floats] = [np.ascontiguousarray(inputs, np.float32)]
        for layer, (offsets, matrix) in enumerate(zip(self.offsets, self.weights, strict=True)):
            taps = _slice_taps(activations[-1], offsets)
            tap_matrices = np.split(matrix[:-1], len(offsets))
            outputs = taps[0] @ tap_matrices[0]
            for tap, tap_matrix in zip(taps[1:], tap_matrices[1:], strict=True):
                outputs += tap @ tap_matrix
            outputs += matrix[-1]
            if layer < len(self.weights) - 1:
                np.maximum(outputs, 0, out=outputs)
            activations.append(outputs.reshape(-1, inputs.shape[1], matrix.shape[1]))
        return activations

    def compute_outputs(self, features: Floats) -> Floats:
        """Return an output row for each row of `features`, (frames, dim), reflecting its ends."""
        padded = np.pad(features, [(self.context_frames,) * 2, (0, 0)], "symmetric")
        return self.compute_activations(padded[:, None])[-1][:, 0]

    def compute_gradients(self, activations: list[Floats], output_gradient: Floats) -> list[Floats]:
        """Backpropagate a loss's gradient at the last of `activations` to each of `weights`."""
        gradients: list[Floats] = []
        for layer in reversed(range(len(self.weights))):
            offsets = self.offsets[layer]
            inputs = activations[layer]
            rows = output_gradient.reshape(-1, output_gradient.shape[-1])
            tap_gradients = [tap.T @ rows for tap in _slice_taps(inputs, offsets)]
            gradients.insert(0, np.vstack([*tap_gradients, rows.sum(axis=0)]))
            if layer == 0:
                break
            output_gradient = np.zeros_like(inputs)
            tap_matrices = np.split(self.weights[layer][:-1], len(offsets))
            input_taps = _slice_taps(output_gradient, offsets)
            for tap, tap_matrix in zip(input_taps, tap_matrices, strict=True):
                tap += rows @ tap_matrix.T
            output_gradient *= inputs > 0
        return gradients


def _slice_taps(frames: Floats, offsets: tuple[int, ...]) -> list[Floats]:
    """Return a (output frames * batch, dim) view of contiguous `frames` for each of `offsets`."""
    context = offsets[-1]
    return [
        frames[context + offset : len(frames) - context + offset].reshape(-1, frames.shape[-1])
        for offset in offsets
    ]


class MuonOptimiser:
    """Nesterov momentum with orthogonalised updates (Muon). It changes `weights` in place."""

    def __init__(self, weights: list[Floats]) -> None:
        self._weights = weights
        self._velocities = [np.zeros_like(matrix) for matrix in weights]

    def update_weights(self, gradients: list[Floats], learning_rate: float) -> None:
        for matrix, velocity, gradient in zip(
            self._weights, self._velocities, gradients, strict=True
        ):
            velocity *= _MOMENTUM
            velocity += gradient
            matrix *= 1 - learning_rate * _WEIGHT_DECAY
            matrix -= learning_rate * _orthogonalise_matrix(gradient + _MOMENTUM * velocity)


def _orthogonalise_matrix(matrix: Floats) -> Floats:
    """Return `matrix` with its singular values brought near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(_NEWTON_SCHULZ_ITERS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * (gram @ gram)) @ matrix
    return matrix

"""Frames and Gaussians as rows of int16, whose dot products are log-likelihoods.

A CPU multiplies int16 twice as fast as float32, and a model takes half the cache. Each row has its
own scale, so outliers keep their scores. The error of a log-likelihood is 0.002 to 0.006 (RMS). It
grows with the frame's distance from the model's centre, and with the Gaussian's precision.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pyaccent.arrays import Array, Floats, Ints
from pyaccent.gmm.model import DiagGmm
from pyaccent.jit import inline, kernel

_ROW_NORM = np.float32(32000)  # each value fits in an int16, and each dot product in an int32
_MIN_SQUARED_NORM = np.float32(1e-20)
_MAX_UNITS = np.float32(1e6)  # from the centre; this keeps every product finite in float32
_UNIT_IN_DEVIATIONS = 2.0  # this balances the rounding errors of x and x²
# As a fraction of the median variance. The score of a narrower Gaussian, such as one of digital
# silence without dither, would be mostly rounding error.
_MIN_RELATIVE_VARIANCE = 1e-3
_MEDIAN_SAMPLE_SIZE = 256  # Gaussians


class QuantisedRows(NamedTuple):
    """A (rows, 2 dim) matrix: each row is its int16 values times its scale."""

    words: Ints  # (rows, dim): each int32 holds two adjacent values
    scales: Floats  # (rows,)


class GmmQuantiser:
    """Quantises frames and Gaussians, in units that suit the Gaussians of `gmm`."""

    def __init__(self, gmm: DiagGmm) -> None:
        sample = gmm.select_gaussians(slice(None, None, 1 + len(gmm.means) // _MEDIAN_SAMPLE_SIZE))
        median_variances = np.median(sample.variances, axis=0)
        self._centre = np.median(sample.means, axis=0).astype(np.float32)
        self._inverse_unit = (median_variances**-0.5 / _UNIT_IN_DEVIATIONS).astype(np.float32)
        self._min_variances = _MIN_RELATIVE_VARIANCE * median_variances

    def quantise_frames(self, features: Floats) -> QuantisedRows:
        """Return [z, z²] for each row of `features`, where z is the centred and scaled frame."""
        features = np.ascontiguousarray(features, np.float32)
        frame_count, dim = features.shape
        assert dim == len(self._centre)
        values = np.empty((frame_count, 2 * dim), np.int16)
        scales = np.empty(frame_count, np.float32)
        terms = np.empty(2 * dim, np.float32)
        _quantise_frames(
            features, self._centre, self._inverse_unit, terms, values, scales, frame_count, dim
        )
        return QuantisedRows(values.view(np.int32), scales)

    def quantise_gaussians(self, gmm: DiagGmm) -> tuple[QuantisedRows, Floats]:
        """Return rows and constants, for which row · frame's row + constant is log2 w N(x)."""
        variances = np.maximum(gmm.variances, self._min_variances, order="C")
        log_determinants = np.log(variances, dtype=np.float32).sum(axis=1, dtype=float)
        constants = np.log(np.maximum(gmm.weights, 1e-300))
        constants -= 0.5 * (log_determinants + gmm.dim * math.log(2 * math.pi))
        values = np.empty((gmm.num_gaussians, 2 * gmm.dim), np.int16)
        scales = np.empty(gmm.num_gaussians, np.float32)
        _quantise_gaussians(
            np.ascontiguousarray(gmm.means, float),
            variances,
            self._centre,
            self._inverse_unit,
            np.empty(2 * gmm.dim, np.float32),
            values,
            scales,
            constants,
            gmm.num_gaussians,
            gmm.dim,
        )
        rows = QuantisedRows(values.view(np.int32), scales / np.float32(math.log(2)))
        return rows, (constants / math.log(2)).astype(np.float32)


@inline
def _clip(value: Any) -> Any:
    value = value if value < _MAX_UNITS else _MAX_UNITS
    return value if value > -_MAX_UNITS else -_MAX_UNITS


@inline
def _quantise_row(terms: Floats, values: Array, scales: Floats, row: int, term_count: int) -> None:
    """Write `terms` to row number `row` of the int16 `values`, and its scale to `scales`."""
    squared_norm = _MIN_SQUARED_NORM
    for term in range(term_count):
        squared_norm += terms[term] * terms[term]
    scales[row] = math.sqrt(squared_norm) / _ROW_NORM
    factor = np.float32(1) / scales[row]
    for term in range(term_count):
        values[row * term_count + term] = np.int32(np.rint(terms[term] * factor))


@kernel
def _quantise_frames(
    features: Floats,
    centre: Floats,
    inverse_unit: Floats,
    terms: Floats,
    values: Array,
    scales: Floats,
    frame_count: int,
    dim: int,
) -> None:
    """Fill `values` and `scales`. `terms`, (2 dim,), is scratch space."""
    for row in range(frame_count):
        for d in range(dim):
            z = _clip((features[row * dim + d] - centre[d]) * inverse_unit[d])
            terms[d] = z
            terms[dim + d] = z * z
        _quantise_row(terms, values, scales, row, 2 * dim)


@kernel
def _quantise_gaussians(
    means: Floats,
    variances: Floats,
    centre: Floats,
    inverse_unit: Floats,
    terms: Floats,
    values: Array,
    scales: Floats,
    constants: Floats,
    gaussian_count: int,
    dim: int,
) -> None:
    """Fill `values` and `scales` with the coefficients of z and z², and complete `constants`."""
    for row in range(gaussian_count):
        distance = 0.0
        for d in range(dim):
            factor = np.float64(inverse_unit[d])
            mean = _clip((means[row * dim + d] - centre[d]) * factor)
            precision = 1 / (variances[row * dim + d] * factor * factor)
            terms[d] = mean * precision
            terms[dim + d] = -0.5 * precision
            distance += mean * mean * precision
        constants[row] -= 0.5 * distance
        _quantise_row(terms, values, scales, row, 2 * dim)

"""Cepstral mean and variance normalisation, with statistics in Kaldi's layout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError


def accumulate_cmvn_stats(features: Floats, weights: Floats | None = None) -> Floats:
    """Return the (2, dim + 1) statistics of `features`, (frames, dim), with frame `weights`.

    Row 0 is the sums and then the count. Row 1 is the sums of squares and then 0.
    """
    values = features.astype(float)
    weights = np.ones(len(values)) if weights is None else weights.astype(float)
    stats = np.zeros((2, values.shape[1] + 1))
    stats[0, :-1] = weights @ values
    stats[0, -1] = weights.sum()
    stats[1, :-1] = weights @ np.square(values, out=values)
    return stats


def apply_cmvn(
    features: Floats,
    stats: Floats,
    norm_vars: bool,
    reverse: bool = False,
    skip_dims: Sequence[int] = (),
) -> Floats:
    """Return `features`, (frames, dim), with zero mean and, if `norm_vars`, unit variance.

    `stats` is from `accumulate_cmvn_stats`. `reverse` undoes the normalisation, and the dimensions
    in `skip_dims` are left unchanged.
    """
    if not len(features):
        return features
    dim = features.shape[1]
    if stats.shape not in ((2, dim + 1), (1 + norm_vars, dim + 1)):
        raise PyaccentError(
            f"features of dimension {dim} need 2 x {dim + 1} statistics, not "
            f"{stats.shape[0]} x {stats.shape[1]}. Compute them from these features."
        )
    frame_count = stats[0, dim]
    if frame_count < 1:
        raise PyaccentError(
            f"the CMVN statistics have a count of {frame_count:g}, under one frame. "
            "Compute them on more speech."
        )
    if any(not 0 <= index < dim for index in skip_dims):
        raise PyaccentError(
            f"--skip-dims is out of range for {dim} dimensions. Give indices from 0 to {dim - 1}."
        )
    moments = stats[:, :dim] / frame_count
    mean = moments[0]
    stddev = np.sqrt(np.maximum(moments[1] - mean**2, 1e-20)) if norm_vars else np.ones(dim)
    mean[list(skip_dims)] = 0
    stddev[list(skip_dims)] = 1
    offset = mean.astype(np.float32)
    scale = stddev.astype(np.float32)
    return features * scale + offset if reverse else (features - offset) / scale

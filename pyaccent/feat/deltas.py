"""Add temporal context to features: deltas, shifted deltas and frame splicing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Floats
from pyaccent.options import require_between


@dataclass(frozen=True)
class ShiftedDeltaOptions:
    """The options of Kaldi's add-deltas-sdc."""

    delta_window: Annotated[int, "frames on each side of a delta"] = 1
    num_blocks: Annotated[int, "number of delta blocks"] = 7
    block_shift: Annotated[int, "frames between blocks"] = 3

    def __post_init__(self) -> None:
        require_between(self, 1, 99, "delta_window", "num_blocks", "block_shift")

    @property
    def context(self) -> tuple[int, int]:
        """The numbers of earlier and later frames that an output frame depends on."""
        return self.delta_window, self.delta_window + (self.num_blocks - 1) * self.block_shift

    def make_filters(self) -> Floats:
        """Return the weights of the `context` frames in the static and each delta block."""
        left, right = self.context
        lags = np.arange(-left, left + 1)
        filters = np.zeros((1 + self.num_blocks, left + 1 + right), np.float32)
        filters[0, left] = 1
        for block in range(self.num_blocks):
            filters[1 + block, block * self.block_shift + left + lags] = lags / (lags @ lags)
        return filters


def add_deltas(features: Floats, order: int, window: int = 2) -> Floats:
    """Append derivatives 1 to `order`, each a regression over `window` frames either side.

    `features` is (frames, dim) and the result is (frames, dim * (order + 1)). As in Kaldi, the edge
    frames are repeated once, before any derivative is taken.
    """
    lags = np.arange(-window, window + 1)
    half_width = order * window
    filters = np.zeros((order + 1, 2 * half_width + 1), np.float32)
    filters[0, half_width] = 1
    for i in range(order):
        filters[i + 1] = np.convolve(filters[i], lags / (lags @ lags), "same")
    return _apply_filters(features, filters, half_width)


def add_shifted_deltas(features: Floats, options: ShiftedDeltaOptions) -> Floats:
    """Append shifted deltas (Torres-Carrasquillo et al., 2002): those of this and later frames.

    `features` is (frames, dim) and the result is (frames, dim * (options.num_blocks + 1)).
    """
    return _apply_filters(features, options.make_filters(), options.context[0])


def _apply_filters(features: Floats, filters: Floats, left: int) -> Floats:
    """Concatenate the outputs of `filters`, (count, width), which start `left` frames earlier."""
    num_frames, dim = features.shape
    count, width = filters.shape
    if num_frames == 0:
        return np.zeros((0, dim * count), np.float32)
    padded = features.take(np.arange(num_frames + width - 1) - left, axis=0, mode="clip")
    contexts = sliding_window_view(padded, width, axis=0).transpose(0, 2, 1)
    return (filters @ contexts).reshape(num_frames, -1)


def splice_frames(features: Floats, left: int, right: int) -> Floats:
    """Concatenate each frame with `left` earlier and `right` later ones, repeating the edges.

    `features` is (frames, dim) and the result is (frames, (left + 1 + right) * dim).
    """
    indices = np.arange(len(features))[:, None] + np.arange(-left, right + 1)
    return features.take(indices, axis=0, mode="clip").reshape(len(features), -1)

"""Perceptual linear prediction (Hermansky, 1990), with Kaldi's options and values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.feat.filterbank import (
    CepstralLifter,
    CepstrumCount,
    SpectralComputer,
    SpectralOptions,
    make_lifter,
)
from pyaccent.feat.mel import make_mel_filters
from pyaccent.feat.spectrum import SpectrumFilters
from pyaccent.jit import kernel
from pyaccent.options import require_between

_TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class PlpOptions(SpectralOptions):
    """The options of Kaldi's compute-plp-feats."""

    lpc_order: Annotated[int, "order of the all-pole model"] = 12
    num_ceps: CepstrumCount = 13
    compress_factor: Annotated[float, "exponent of the intensity-loudness law"] = 0.33333
    cepstral_lifter: CepstralLifter = 22
    cepstral_scale: Annotated[float, "scale factor applied to the cepstra"] = 1.0

    def __post_init__(self) -> None:
        require_between(self, 1, 200, "lpc_order")
        require_between(self, 1, self.lpc_order + 1, "num_ceps")
        require_between(self, 0, 1, "compress_factor", exclusive_minimum=True)


class PlpComputer(SpectralComputer):
    """Computes PLP features."""

    options: PlpOptions

    def __init__(self, options: PlpOptions, vtln_warp: float = 1.0) -> None:
        weights, centres = make_mel_filters(options.mel, options.frames, vtln_warp)
        filters = SpectrumFilters(weights * _compute_equal_loudness(centres)[:, None])
        super().__init__(options, filters, options.num_ceps)
        if not options.raw_energy:
            self._min_energy = _TINY
        self._idft = _make_idft_matrix(options.lpc_order + 1, len(weights))
        lifter = make_lifter(options.num_ceps, options.cepstral_lifter)
        self._scales = options.cepstral_scale * lifter

    def _convert_bands(self, bands: Floats) -> Floats:
        # The floor on the bands keeps digital silence finite, where Kaldi divides by zero.
        loudness = np.exp(np.log(np.maximum(bands, _TINY)) * self.options.compress_factor)
        cepstra = _compute_lpc_cepstra(self._idft @ loudness.T)
        return cepstra[: self.dim].T * self._scales


def _compute_equal_loudness(hertz: Floats) -> Floats:
    """Return the weight of the equal-loudness curve at each frequency."""
    squared = hertz**2
    return (squared / (squared + 1.6e5)) ** 2 * (squared + 1.44e6) / (squared + 9.61e6)


def _make_idft_matrix(num_lags: int, num_bands: int) -> Floats:
    """Return the (lags, bands) inverse DFT from band energies to autocorrelation.

    The first and last bands are duplicated at 0 Hz and at the Nyquist frequency.
    """
    lag_band_products = np.outer(np.arange(num_lags), np.arange(num_bands + 2))
    cosines = np.cos(np.pi * lag_band_products / (num_bands + 1))
    cosines[:, 1] += cosines[:, 0] / 2
    cosines[:, -2] += cosines[:, -1] / 2
    return cosines[:, 1:-1] / (num_bands + 1)


def _compute_lpc_cepstra(autocorrelation: Floats) -> Floats:
    """Return the LPC cepstra of `autocorrelation`. Both are (LPC order + 1, frames)."""
    num_lags, num_frames = autocorrelation.shape
    lpc, cepstra = np.zeros((2, num_lags, num_frames))
    _run_lpc_recursions(autocorrelation, lpc, cepstra, num_lags, num_frames)
    cepstra[0] = np.maximum(np.log(cepstra[0]), _TINY)  # Kaldi floors the logarithm, not the error
    return cepstra


@kernel
def _run_lpc_recursions(
    autocorrelation: Floats, lpc: Floats, cepstra: Floats, num_lags: int, num_frames: int
) -> None:
    """Run the Levinson-Durbin recursion into `lpc`, then the cepstral recursion into `cepstra`.

    Each array is (lags, frames), and `lpc` must start as zeros. Row 0 of `cepstra` receives the
    prediction error. The inner loops are over frames, so that they vectorise.
    """
    for t in range(num_frames):
        cepstra[t] = autocorrelation[t]
    for n in range(1, num_lags):
        row = n * num_frames
        for k in range(1, n):
            for t in range(num_frames):
                lpc[row + t] -= lpc[k * num_frames + t] * autocorrelation[(n - k) * num_frames + t]
        for t in range(num_frames):
            reflection = (lpc[row + t] + autocorrelation[row + t]) / cepstra[t]
            lpc[row + t] = reflection
            cepstra[t] *= max(1 - reflection * reflection, 1e-5)
        for k in range(1, n // 2 + 1):
            low_row = k * num_frames
            high_row = (n - k) * num_frames
            for t in range(num_frames):
                low = lpc[low_row + t]
                high = lpc[high_row + t]
                new_low = low - lpc[row + t] * high
                new_high = high - lpc[row + t] * low
                lpc[low_row + t] = new_low
                lpc[high_row + t] = new_high
    for n in range(1, num_lags):
        for t in range(num_frames):
            cepstra[n * num_frames + t] = lpc[n * num_frames + t]
        for k in range(1, n):
            for t in range(num_frames):
                cepstra[n * num_frames + t] += (
                    (n - k) / n * lpc[k * num_frames + t] * cepstra[(n - k) * num_frames + t]
                )

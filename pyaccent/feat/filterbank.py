"""Log mel filter bank features and MFCCs, with Kaldi's options and values.

`SpectralComputer` has what they share with PLP: framing, the FFT, the filters and the energy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.feat.frames import FrameExtractor, FrameOptions
from pyaccent.feat.mel import MelOptions, make_mel_filters
from pyaccent.feat.spectrum import SpectrumFilters
from pyaccent.options import require_between

CepstrumCount = Annotated[int, "number of cepstral coefficients, including C0"]
CepstralLifter = Annotated[float, "length of the sine lifter; 0 disables liftering"]

_EPSILON = np.finfo(np.float32).eps
_FFT_BLOCK_SAMPLES = 1 << 17  # total size of the padded frames in one block; it fits in L2 cache
_FEATURE_BLOCK_FRAMES = 2048


@dataclass(frozen=True)
class SpectralOptions:
    """The options that Kaldi's tools for PLP, MFCC and filter bank features share."""

    frames: FrameOptions = FrameOptions()
    mel: MelOptions = MelOptions()
    use_energy: Annotated[bool, "replace C0 with log energy"] = True
    raw_energy: Annotated[bool, "measure energy before pre-emphasis and windowing"] = True
    energy_floor: Annotated[float, "minimum energy; 0 disables the floor"] = 0.0
    htk_compat: Annotated[bool, "put energy or C0 last, as HTK does"] = False


@dataclass(frozen=True)
class FbankOptions(SpectralOptions):
    """The options of Kaldi's compute-fbank-feats."""

    use_energy: Annotated[bool, "add a dimension with log energy"] = False
    use_log_fbank: Annotated[bool, "take the logarithm of each filter's output"] = True
    use_power: Annotated[bool, "filter the power spectrum; false filters the magnitudes"] = True


@dataclass(frozen=True)
class MfccOptions(SpectralOptions):
    """The options of Kaldi's compute-mfcc-feats."""

    num_ceps: CepstrumCount = 13
    cepstral_lifter: CepstralLifter = 22

    def __post_init__(self) -> None:
        require_between(self, 1, self.mel.num_mel_bins, "num_ceps")


class SpectralComputer(ABC):
    """Computes features from the outputs of mel filters. It is thread-safe."""

    def __init__(self, options: SpectralOptions, filters: SpectrumFilters, dim: int) -> None:
        self.options = options
        self.dim = dim
        self._filters = filters
        self._min_energy = _EPSILON

    def __call__(self, samples: Floats) -> tuple[Floats, Floats]:
        """Return the (frames, dim) features of mono `samples`, and each frame's log energy."""
        options = self.options
        extractor = FrameExtractor(samples, options.frames)
        features = np.empty((extractor.num_frames, self.dim), np.float32)
        log_energy = np.empty(extractor.num_frames, np.float32)
        for start in range(0, extractor.num_frames, _FEATURE_BLOCK_FRAMES):
            end = min(start + _FEATURE_BLOCK_FRAMES, extractor.num_frames)
            bands, energy = self._compute_band_energies(extractor, start, end)
            block = self._convert_bands(bands)
            features[start:end, self.dim - block.shape[1] :] = block
            log_energy[start:end] = np.log(np.maximum(energy, self._min_energy))
        if options.use_energy:
            floor = np.log(options.energy_floor) if options.energy_floor > 0 else -np.inf
            features[:, 0] = np.maximum(log_energy, floor)
        if options.htk_compat and self._has_energy_column():
            features = np.roll(features, -1, axis=1)
        return features, log_energy

    def _compute_band_energies(
        self, extractor: FrameExtractor, start: int, end: int
    ) -> tuple[Floats, Floats]:
        """Return the (frames, filters) outputs and the energies of frames `start` to `end`."""
        block_frames = max(1, _FFT_BLOCK_SAMPLES // self.options.frames.padded_window_size)
        bands = []
        energies = []
        for first_frame in range(start, end, block_frames):
            frame_count = min(block_frames, end - first_frame)
            frames, raw_energy = extractor.extract_frames(first_frame, frame_count)
            energies.append(raw_energy if self.options.raw_energy else np.vecdot(frames, frames))
            bands.append(self._filters(frames))
        return np.concatenate(bands), np.concatenate(energies)

    @abstractmethod
    def _convert_bands(self, bands: Floats) -> Floats:
        """Return the last columns of the features, given the filters' (frames, filters) outputs."""

    def _has_energy_column(self) -> bool:
        """Return whether the first column is log energy or C0, which --htk-compat moves."""
        return True


class FbankComputer(SpectralComputer):
    """Computes mel filter bank features."""

    options: FbankOptions

    def __init__(self, options: FbankOptions, vtln_warp: float = 1.0) -> None:
        weights, _ = make_mel_filters(options.mel, options.frames, vtln_warp)
        filters = SpectrumFilters(weights, options.use_power)
        super().__init__(options, filters, len(weights) + options.use_energy)

    def _convert_bands(self, bands: Floats) -> Floats:
        return np.log(np.maximum(bands, _EPSILON)) if self.options.use_log_fbank else bands

    def _has_energy_column(self) -> bool:
        return self.options.use_energy


class MfccComputer(SpectralComputer):
    """Computes mel-frequency cepstral coefficients."""

    def __init__(self, options: MfccOptions, vtln_warp: float = 1.0) -> None:
        weights, _ = make_mel_filters(options.mel, options.frames, vtln_warp)
        super().__init__(options, SpectrumFilters(weights), options.num_ceps)
        bin_count = len(weights)
        angles = np.outer(np.arange(bin_count) + 0.5, np.arange(options.num_ceps))
        dct = np.sqrt(2 / bin_count) * np.cos(np.pi / bin_count * angles)
        if not options.htk_compat:  # HTK's C0 lacks the factor that makes the DCT orthonormal
            dct[:, 0] /= np.sqrt(2)
        lifter = make_lifter(options.num_ceps, options.cepstral_lifter)
        self._dct = (dct * lifter).astype(np.float32)

    def _convert_bands(self, bands: Floats) -> Floats:
        return np.log(np.maximum(bands, _EPSILON)) @ self._dct


def make_lifter(num_ceps: int, length: float) -> Floats:
    """Return the scale of each of `num_ceps` cepstra under a lifter, or 1 if `length` is 0."""
    if not length:
        return np.ones(num_ceps)
    return 1 + length / 2 * np.sin(np.pi * np.arange(num_ceps) / length)

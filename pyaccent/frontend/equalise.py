"""Choose one sample rate and frequency band for a corpus, so that neither identifies an accent.

Speakers are counted, not utterances. A narrow band that many speakers of the corpus or of one
accent have is imposed on all the audio. A narrow band that few have is an outlier, and is not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Mask
from pyaccent.data.directory import DataDir, Table
from pyaccent.feat.bandwidth import MIN_FILTER_ATTENUATION_DB, FrequencyBand
from pyaccent.metrics.weights import compute_equal_speaker_weights

# Outliers are at most one speaker, or these fractions of the speakers if that is more.
_MAX_CORPUS_OUTLIER_FRACTION = 0.05
_MAX_ACCENT_OUTLIER_FRACTION = 0.1
_MAX_SMALL_CORPUS_OUTLIER_FRACTION = 0.25  # in a corpus of under 4 speakers, one is no outlier

_NARROW_RATIO = 0.8  # a recording's cutoff is narrow below this fraction of the others'
_NARROW_MEDIAN_RATIO = 0.96  # the same for an accent's median cutoff, which is less noisy
_MIN_MEDIAN_SPEAKERS = 3

_RESAMPLER_CUTOFF_RATIO = 0.96  # of the Nyquist frequency
_PASSBAND_RATIO = 0.93  # of a measured cutoff, below which a filter's response is still flat
_RATE_STEP_HZ = 4000
_CUTOFF_STEP_HZ = 50

_MIN_LOW_BAND_ATTENUATION_DB = 12
_MIN_LOW_BAND_DIFFERENCE_DB = 10
_HIGH_PASS_HZ = 350.0  # a telephone line passes 300 Hz and above


@dataclass(frozen=True)
class CorpusBand:
    """The sample rate and band-pass filter to apply to all the audio of a corpus."""

    sample_rate: int
    high_pass_freq: float  # in Hz; 0 if the recordings need no filter
    low_pass_freq: float
    outliers: Table  # the reason, for each utterance that is too narrow for this band


@dataclass(frozen=True)
class _Population:
    """The measured utterances of a corpus."""

    weights: Floats  # (utterances,), which sum to 1 for each speaker
    accent_masks: list[Mask]

    @classmethod
    def from_keys(cls, data: DataDir, keys: Sequence[str]) -> _Population:
        masks = []
        for table in (data.get_accents(), data.get_regions()):
            labels = np.array([table.get(key, "") for key in keys])
            masks += [labels == label for label in np.unique(labels) if label]
        speakers = [data.utt2spk[key] for key in keys]
        return cls(compute_equal_speaker_weights(speakers, np.zeros(len(keys))), masks)

    def get_robust_minimum(self, values: Floats) -> float:
        """Return the lowest of `values` that is not an outlier in the corpus and in its accent."""
        speaker_count = self.weights.sum()
        corpus_limit = min(
            max(1, _MAX_CORPUS_OUTLIER_FRACTION * speaker_count),
            _MAX_SMALL_CORPUS_OUTLIER_FRACTION * speaker_count,
        )
        minimum = _get_trimmed_minimum(values, self.weights, corpus_limit)
        for mask in self.accent_masks:
            limit = max(1, _MAX_ACCENT_OUTLIER_FRACTION * self.weights[mask].sum())
            minimum = min(minimum, _get_trimmed_minimum(values[mask], self.weights[mask], limit))
        return minimum

    def get_medians(self, values: Floats, masks: Sequence[Mask]) -> list[float]:
        """Return the median of `values` under each of `masks` that has enough speakers."""
        medians = []
        for mask in masks:
            speaker_count = self.weights[mask].sum()
            if round(speaker_count) >= _MIN_MEDIAN_SPEAKERS:
                medians.append(
                    _get_trimmed_minimum(values[mask], self.weights[mask], speaker_count / 2)
                )
        return medians


def _get_trimmed_minimum(values: Floats, weights: Floats, max_weight: float) -> float:
    """Return the minimum of `values` after dropping the lowest, up to `max_weight` in total."""
    order = np.argsort(values)
    remaining = values[order][np.cumsum(weights[order]) > max_weight + 1e-6]
    return float(remaining.min(initial=np.inf))


def choose_sample_rate(data: DataDir, bands: dict[str, FrequencyBand], max_rate: int) -> int:
    """Return the lowest common file rate up to `max_rate`, given each utterance's band."""
    if not bands:
        return max_rate
    return _get_common_rate(_Population.from_keys(data, list(bands)), bands, max_rate)


def choose_corpus_band(data: DataDir, bands: dict[str, FrequencyBand], max_rate: int) -> CorpusBand:
    """Return the band that all accents have in common, given each utterance's measured band."""
    if not bands:
        return CorpusBand(max_rate, 0.0, 0.0, {})
    population = _Population.from_keys(data, list(bands))
    cutoffs = np.array([band.high_freq for band in bands.values()])
    cutoffs = np.minimum(cutoffs, _RESAMPLER_CUTOFF_RATIO * max_rate / 2)

    narrowest = population.get_robust_minimum(cutoffs)
    widest = -population.get_robust_minimum(-cutoffs)
    unshared_cutoffs = [narrowest] if narrowest < _NARROW_RATIO * widest else []
    medians = population.get_medians(cutoffs, population.accent_masks)
    unshared_cutoffs += [
        median for median in medians if median < _NARROW_MEDIAN_RATIO * max(medians)
    ]
    cutoff = min([narrowest, *unshared_cutoffs])
    passband = _CUTOFF_STEP_HZ * math.floor(_PASSBAND_RATIO * cutoff / _CUTOFF_STEP_HZ)
    sufficient_rate = _RATE_STEP_HZ * math.ceil(2 * passband / _RATE_STEP_HZ)

    is_narrow = cutoffs < _NARROW_RATIO * widest
    groups = population.accent_masks + ([is_narrow, ~is_narrow] if unshared_cutoffs else [])
    attenuations = np.array([band.low_band_attenuation_db for band in bands.values()])
    medians = population.get_medians(attenuations, groups)
    needs_high_pass = bool(medians) and max(medians) > max(
        _MIN_LOW_BAND_ATTENUATION_DB, min(medians) + _MIN_LOW_BAND_DIFFERENCE_DB
    )

    outliers = {
        key: f"its bandwidth is {band.high_freq:.0f} Hz, and the corpus's is {cutoff:.0f} Hz."
        for key, band in bands.items()
        if band.high_freq < _NARROW_RATIO * cutoff
        and band.stopband_attenuation_db >= MIN_FILTER_ATTENUATION_DB
    }
    return CorpusBand(
        min(_get_common_rate(population, bands, max_rate), sufficient_rate),
        _HIGH_PASS_HZ if needs_high_pass else 0.0,
        float(passband) if unshared_cutoffs else 0.0,
        outliers,
    )


def _get_common_rate(
    population: _Population, bands: dict[str, FrequencyBand], max_rate: int
) -> int:
    rates = np.array([band.sample_rate for band in bands.values()], float)
    return min(max_rate, round(population.get_robust_minimum(rates)))

"""Triangular filters on the mel scale, with vocal tract length warping."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import UsageError
from pyaccent.feat.frames import FrameOptions
from pyaccent.options import require_between


@dataclass(frozen=True)
class MelOptions:
    """Kaldi's MelBanksOptions."""

    num_mel_bins: Annotated[int, "number of triangular mel filters"] = 23
    low_freq: Annotated[float, "lower edge of the filters, in Hz"] = 20.0
    high_freq: Annotated[float, "upper edge, in Hz; if <= 0, an offset from Nyquist"] = 0.0
    vtln_low: Annotated[float, "lower inflection point of the VTLN warp, in Hz"] = 100.0
    vtln_high: Annotated[float, "upper inflection point; if < 0, an offset from Nyquist"] = -500.0

    def __post_init__(self) -> None:
        require_between(self, 3, 1000, "num_mel_bins")


def _convert_to_mel(hertz: Floats) -> Floats:
    return 1127 * np.log1p(hertz / 700)


def _convert_to_hertz(mel: Floats) -> Floats:
    return 700 * np.expm1(mel / 1127)


def make_mel_filters(
    options: MelOptions, frame_options: FrameOptions, vtln_warp: float
) -> tuple[Floats, Floats]:
    """Return the (filters, FFT bins below Nyquist) weights, and each filter's centre in Hz."""
    nyquist = frame_options.sample_frequency / 2
    low = options.low_freq
    high = options.high_freq + (nyquist if options.high_freq <= 0 else 0)
    if not 0 <= low < high <= nyquist:
        raise UsageError(
            f"the filters would span {low:g} to {high:g} Hz. "
            f"Set --low-freq and --high-freq in that order, within 0 to {nyquist:g}."
        )
    low_mel, high_mel = _convert_to_mel(np.array([low, high]))
    edges = np.linspace(low_mel, high_mel, options.num_mel_bins + 2)
    if vtln_warp != 1:
        vtln_high = options.vtln_high + (nyquist if options.vtln_high < 0 else 0)
        inflections = np.array(
            [options.vtln_low * max(1, vtln_warp), vtln_high * min(1, vtln_warp)]
        )
        if not low < options.vtln_low <= inflections[0] < inflections[1] <= vtln_high < high:
            raise UsageError(
                f"cannot warp by {vtln_warp:g}. Keep the factor near 1, and --vtln-low and "
                f"--vtln-high in that order between {low:g} and {high:g} Hz."
            )
        warped_knots = [low, *inflections / vtln_warp, high]
        edges = _convert_to_mel(
            np.interp(_convert_to_hertz(edges), [low, *inflections, high], warped_knots)
        )
    bin_mels = _convert_to_mel(
        np.linspace(0, nyquist, frame_options.padded_window_size // 2, endpoint=False)
    )
    triangles = np.lib.stride_tricks.sliding_window_view(edges, 3)
    weights = np.array([np.interp(bin_mels, triangle, [0, 1, 0]) for triangle in triangles])
    if not weights.any(axis=1).all():
        raise UsageError("a mel filter covers no FFT bin. Lower --num-mel-bins.")
    return weights, _convert_to_hertz(edges[1:-1])

"""The FFT kernel, against NumPy's FFT in double precision."""

import numpy as np
import pytest

from pyaccent.feat.spectrum import SpectrumFilters


@pytest.mark.parametrize("fft_size", [4, 8, 16, 32, 200, 256, 512, 4096])
@pytest.mark.parametrize("use_power", [True, False])
def test_filter_outputs_match_numpy(fft_size, use_power):
    rng = np.random.default_rng(fft_size)
    weights = rng.random((5, fft_size // 2)) * (rng.random((5, fft_size // 2)) < 0.5)
    filters = SpectrumFilters(weights, use_power)
    for frame_count in (0, 1, 16, 37):
        frames = rng.normal(0, 1000, (frame_count, fft_size)).astype(np.float32)
        spectrum = np.abs(np.fft.rfft(frames.astype(float))[:, :-1]) ** (2 if use_power else 1)
        np.testing.assert_allclose(filters(frames), spectrum @ weights.T, rtol=1e-3)


def test_a_frames_output_does_not_depend_on_its_lane():
    rng = np.random.default_rng(0)
    filters = SpectrumFilters(rng.random((3, 128)))
    frames = rng.normal(size=(40, 256)).astype(np.float32)
    np.testing.assert_array_equal(filters(frames)[7:], filters(frames[7:]))

"""Compares the GFLOP/s of the Gaussian likelihood kernel with that of BLAS's float32 GEMM."""

from __future__ import annotations

import itertools
import sys
import timeit
from collections.abc import Callable

import numpy as np

from pyaccent.gmm.files import read_gmm
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.io.tables import read_features, read_location, read_table

_MATRIX_DIM = 3072
_UTTERANCE_COUNT = 25
_REPEAT_COUNT = 7


def print_kernel_rate(gmm_rxfilename: str, feature_rspecifier: str) -> None:
    """Print both rates. The kernel's time includes exponentials; its operation count does not."""
    gmm = read_location(gmm_rxfilename, read_gmm)
    records = itertools.islice(read_table(feature_rspecifier, read_features), _UTTERANCE_COUNT)
    frames = np.concatenate([matrix for _, matrix in records])
    scorer = GmmScorer([gmm])
    factor, product = np.random.default_rng(0).random((2, _MATRIX_DIM, _MATRIX_DIM), np.float32)
    blas_rate = _measure_gflops(lambda: np.matmul(factor, factor, out=product), 2 * _MATRIX_DIM**3)
    operation_count = 4 * gmm.dim * gmm.num_gaussians * len(frames)
    kernel_rate = _measure_gflops(lambda: scorer.compute_log_likelihoods(frames), operation_count)
    print(
        f"Likelihoods of {gmm.num_gaussians} Gaussians: {kernel_rate:.0f} GFLOP/s, "
        f"{kernel_rate / blas_rate:.0%} of BLAS's {blas_rate:.0f} on square float32 matrices."
    )


def _measure_gflops(function: Callable[[], object], operation_count: int) -> float:
    min_seconds = min(timeit.repeat(function, number=1, repeat=_REPEAT_COUNT))
    return operation_count / min_seconds / 1e9


if __name__ == "__main__":
    print_kernel_rate(*sys.argv[1:])

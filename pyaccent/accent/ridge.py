"""A class-balanced ridge classifier, solved out of core by conjugate gradients."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.metrics.classification import compute_class_balanced_weights
from pyaccent.runtime.threads import map_threads

_BLOCK_VALUES = 1 << 21  # rows x dim that one thread holds in memory
_RELATIVE_TOLERANCE = 1e-4  # of the norm of all the regressions' residuals, relative to its start
_MAX_ITERATIONS = 2000

# Takes a block of vectors, (rows, dim), and the slice of rows that it came from.
_BlockFunction = Callable[[Floats, slice], Floats]


def fit_ridge_classifiers(
    read_vectors: Callable[[slice], Floats],
    labels: Ints,
    subsets: Sequence[Mask],
    penalty: float,
    threads: int = 0,
    sample_weights: Floats | None = None,
    variance_weights: Floats | None = None,
) -> list[Floats]:
    """Return a (classes, dim + 1) matrix, with the offsets last, for each mask in `subsets`.

    `read_vectors` returns a slice of the (vectors, dim) data, so it need not be in memory.
    `penalty` is in units of the vectors' mean variance. Classes have equal total weight. Within a
    class, `sample_weights` weight the regression, and `variance_weights` that variance.
    """
    dim = read_vectors(slice(0, 1)).shape[1]
    class_count = labels.max() + 1
    block_rows = 1 + _BLOCK_VALUES // dim
    blocks = [slice(start, start + block_rows) for start in range(0, len(labels), block_rows)]

    def sum_over_blocks(function: _BlockFunction) -> Floats:
        terms = map_threads(lambda rows: function(read_vectors(rows), rows), blocks, threads)
        return functools.reduce(operator.add, terms)

    balanced = compute_class_balanced_weights(labels, variance_weights)
    global_mean = sum_over_blocks(lambda block, rows: balanced[rows] @ block)
    variances = sum_over_blocks(lambda block, rows: balanced[rows] @ (block - global_mean) ** 2)
    diagonal_loading = penalty * max(float(variances.mean()), 1e-12)

    subset_weights = np.zeros((len(labels), len(subsets)), np.float32)
    for column, subset in zip(subset_weights.T, subsets, strict=True):
        selected_weights = None if sample_weights is None else sample_weights[subset]
        column[subset] = compute_class_balanced_weights(labels[subset], selected_weights)
    subset_means = sum_over_blocks(lambda block, rows: subset_weights[rows].T @ block)
    # Each (subset, class) pair is a separate regression, and all are solved together.
    means = subset_means.repeat(class_count, axis=0)  # (regressions, dim)
    weights = subset_weights.repeat(class_count, axis=1)  # (vectors, regressions)
    targets = labels[:, None] == np.tile(np.arange(class_count), len(subsets))
    priors = np.vecdot(weights.T, targets.T)

    def compute_covariances(compute_responses: _BlockFunction) -> Floats:
        """Return the vectors' covariance with each regression's responses, (regressions, dim)."""

        def accumulate_block(block: Floats, rows: slice) -> Floats:
            weighted = weights[rows] * compute_responses(block, rows)
            return np.column_stack([weighted.T @ block, weighted.sum(axis=0)])

        sums = sum_over_blocks(accumulate_block)
        return sums[:, :-1] - sums[:, -1:] * means

    def apply_normal_matrix(coefficients: Floats) -> Floats:
        """Multiply each row by its regression's (covariance + diagonal_loading * identity)."""
        offsets = np.vecdot(coefficients, means)
        products = compute_covariances(lambda block, _: block @ coefficients.T - offsets)
        return products + diagonal_loading * coefficients

    right_hand_side = compute_covariances(lambda _, rows: targets[rows] - priors)
    coefficients = _solve_stacked_systems(apply_normal_matrix, right_hand_side)
    intercepts = priors - np.vecdot(coefficients, means)
    return np.split(np.column_stack([coefficients, intercepts]), len(subsets))


def _solve_stacked_systems(
    apply_matrix: Callable[[Floats], Floats], right_hand_side: Floats
) -> Floats:
    """Solve `apply_matrix(x) = right_hand_side`, a separate positive definite system per row.

    The rows form one block-diagonal system, so that each iteration of conjugate gradients calls
    `apply_matrix`, and so reads the data, only once.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # kept out of the start-up of `classify`

    shape = right_hand_side.shape
    block_diagonal = LinearOperator(
        shape=(right_hand_side.size, right_hand_side.size),
        matvec=lambda vector: apply_matrix(vector.reshape(shape)).ravel(),
        dtype=right_hand_side.dtype,
    )
    solution, _ = cg(
        block_diagonal, right_hand_side.ravel(), rtol=_RELATIVE_TOLERANCE, maxiter=_MAX_ITERATIONS
    )
    return np.reshape(solution, shape)

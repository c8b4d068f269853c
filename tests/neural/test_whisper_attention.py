"""The attention kernels against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.neural.whisper_attention import FrameAttention
from pyaccent.neural.whisper_token_cache import NO_PARENT, TokenCache

HEAD_COUNT = 2


def compute_attention(queries, key_values):
    """Return the (rows, width) attention and the (rows, heads, frames) probabilities."""
    queries = queries.reshape(len(queries), HEAD_COUNT, -1).astype(float)
    keys, values = key_values.reshape(len(key_values), 2, HEAD_COUNT, -1).swapaxes(0, 1)
    scores = np.einsum("rhc,fhc->rhf", queries, keys) / np.sqrt(queries.shape[2])
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    weights /= weights.sum(axis=2, keepdims=True)
    return np.einsum("rhf,fhc->rhc", weights, values).reshape(len(queries), -1), weights


@given(
    st.lists(st.tuples(st.integers(1, 200), st.integers(0, 9)), min_size=1, max_size=3),
    st.sampled_from([8, 64]),
    st.integers(0, 1000),
)
def test_frame_attention_matches_numpy_whatever_shares_the_batch(shapes, head_dim, seed):
    rng = np.random.default_rng(seed)
    width = HEAD_COUNT * head_dim
    frame_weights = [rng.integers(1, 4, frame_count) for frame_count, _ in shapes]
    key_values = [rng.normal(1, 1, (count, 2 * width)).astype("f4") for count, _ in shapes]
    queries = [rng.normal(0, 1, (row_count, width)).astype("f4") for _, row_count in shapes]
    row_offsets = np.cumsum([0, *map(len, queries)])
    batch = FrameAttention(frame_weights, HEAD_COUNT, head_dim)
    for window, projections in enumerate(key_values):
        batch.store_key_values(window, projections)
    attended, weights = batch.attend(np.vstack(queries), row_offsets, return_weights=True)

    for window, (frame_count, row_count) in enumerate(shapes):
        if not row_count:
            continue
        rows = slice(*row_offsets[window : window + 2])
        copies = np.repeat(key_values[window], frame_weights[window], axis=0)
        expected, copy_weights = compute_attention(queries[window], copies)
        np.testing.assert_allclose(attended[rows], expected, atol=0.06)
        first_copies = np.cumsum(frame_weights[window]) - frame_weights[window]
        expected_weights = np.add.reduceat(copy_weights, first_copies, axis=2)
        np.testing.assert_allclose(weights[rows, :, :frame_count], expected_weights, atol=0.02)
        alone = FrameAttention([frame_weights[window]], HEAD_COUNT, head_dim)
        alone.store_key_values(0, key_values[window])
        last_row, _ = alone.attend(queries[window][-1:], np.array([0, 1]))
        np.testing.assert_array_equal(last_row, attended[rows][-1:])


def test_a_dominant_frame_does_not_round_the_others_to_zero():
    key_values = np.zeros((1500, 4 * HEAD_COUNT), np.float32)
    key_values[0, : 2 * HEAD_COUNT] = np.log(1499) / np.sqrt(2)  # half of the attention
    key_values[1:, 2 * HEAD_COUNT :] = 1
    attention = FrameAttention([np.ones(1500)], HEAD_COUNT, 2)
    attention.store_key_values(0, key_values)
    attended, _ = attention.attend(np.ones((1, 2 * HEAD_COUNT), np.float32), np.array([0, 1]))
    np.testing.assert_allclose(attended, 0.5, atol=0.02)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(0, 1000))
def test_a_token_attends_to_its_ancestors(step_sizes, seed):
    rng = np.random.default_rng(seed)
    width = HEAD_COUNT * 8
    projections = rng.normal(0, 1, (sum(step_sizes), 3 * width)).astype(np.float32)
    parents = [int(rng.integers(NO_PARENT, entry)) for entry in range(len(projections))]
    cache = TokenCache(1, HEAD_COUNT, 8)
    for step_size in step_sizes:
        entries = slice(len(cache), len(cache) + step_size)
        positions = cache.add_entries(parents[entries])
        for row, attended in enumerate(cache.attend(0, projections[entries])):
            path = [entries.start + row]
            while parents[path[-1]] != NO_PARENT:
                path.append(parents[path[-1]])
            query = projections[path[:1], :width]
            expected, _ = compute_attention(query, projections[path, width:])
            np.testing.assert_allclose(attended, expected[0], atol=1e-4)
            assert positions[row] == len(path) - 1

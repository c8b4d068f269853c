"""The intrinsics that have several implementations, against NumPy on each instruction set."""

import types

import numpy as np
import pytest

from pyaccent import jit
from pyaccent.jit.simd import (
    LANES,
    MAX_WIDE_LANES,
    add_byte_products,
    add_pair_products,
    convert_sums,
    copy_selected,
    count_set_bits,
    get_wide_lane_count,
    make_zero_pair_sums,
    make_zero_sums,
    store_vector,
)


@pytest.fixture(params=[[], ["avx512vnni", "avx512f"], ["avx512vnni", "avx512f", "avx2"]])
def compile_kernel(request, monkeypatch):
    """A function that compiles a kernel without the given CPU features, bypassing the caches."""
    from pyaccent.jit import instructions

    features = {**instructions._CPU_FEATURES, **dict.fromkeys(request.param, False)}
    monkeypatch.setattr(instructions, "_CPU_FEATURES", features)
    monkeypatch.setattr(jit, "load_or_compile", lambda name, paths, compile_code: compile_code())

    def compile_copy(function):
        copy = types.FunctionType(function.__code__, globals())
        copy.__annotations__ = function.__annotations__
        return jit.kernel(copy)

    return compile_copy


def multiply_bytes(left, right, products) -> None:
    for lane in range(0, MAX_WIDE_LANES, get_wide_lane_count()):
        sums = add_byte_products(make_zero_sums(), left[0], right, lane)
        store_vector(products, lane, convert_sums(add_byte_products(sums, left[1], right, lane)))


def test_byte_products_are_exact(compile_kernel):
    left = np.array([[255, 255, 255, 255], [0, 1, 128, 200]], np.uint8)
    right = np.random.default_rng(0).integers(-128, 128, (MAX_WIDE_LANES, 4), np.int8)
    right[:2] = [[-128], [127]]  # these would saturate sums of pairs in 16 bits
    products = np.zeros(MAX_WIDE_LANES, np.float32)
    compile_kernel(multiply_bytes)(left.view(np.int32), right.view(np.int32), products)
    np.testing.assert_array_equal(products, right.astype(int) @ left.sum(axis=0, dtype=int))


def multiply_pairs(left, right, products) -> None:
    sums = add_pair_products(make_zero_pair_sums(), left[0], right, 0)
    store_vector(products, 0, convert_sums(add_pair_products(sums, left[1], right, 0)))


def test_int16_products_are_exact(compile_kernel):
    left = np.array([[32000, -3], [-7, -12345]], np.int16)
    right = np.random.default_rng(0).integers(-32000, 32000, (LANES, 2), np.int16)
    products = np.zeros(LANES, np.float32)
    compile_kernel(multiply_pairs)(left.view(np.int32), right.view(np.int32), products)
    expected = right.astype(int) @ left.sum(axis=0, dtype=int)
    np.testing.assert_array_equal(products, expected.astype(np.float32))


def compact_in_place(values, bit_masks, mask_count) -> int:
    kept_count = 0
    for index in range(mask_count):
        copy_selected(values, index * LANES, bit_masks[index], values, kept_count)
        kept_count += count_set_bits(bit_masks[index])
    return kept_count


def test_selected_elements_are_compacted_in_order(compile_kernel):
    bit_masks = np.random.default_rng(0).permutation(1 << LANES)
    is_selected = (bit_masks[:, None] >> np.arange(LANES) & 1).ravel() > 0
    values = np.arange(len(is_selected), dtype=np.int32)
    kept_count = compile_kernel(compact_in_place)(values, bit_masks, len(bit_masks))
    np.testing.assert_array_equal(values[:kept_count], np.flatnonzero(is_selected))

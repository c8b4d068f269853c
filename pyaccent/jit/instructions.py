"""The LLVM instructions of the functions in simd.py, and the bounds checks of bounds.py.

A `lower_` function has the signature of a Numba lowering. An `emit_` function takes an LLVM builder
and LLVM values. Where x86 has a faster instruction, there is also a portable form.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir

from pyaccent.jit.bounds import ADDRESS_FIELD, BUFFER_SIZE_FIELD, FAILED_INDEX_FIELD, SIZE_FIELD
from pyaccent.jit.simd import (
    LANES,
    MAX_WIDE_LANES,
    NARROW_LANES,
)

_types: Any = numba.types
_cgutils: Any = numba.core.cgutils

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR = ir.VectorType(INT32, LANES)
_CPU_FEATURES = llvm.get_host_cpu_features()
WIDE_LANES = MAX_WIDE_LANES if _CPU_FEATURES.get("avx512f") else LANES
_WIDE_INT_VECTOR = ir.VectorType(INT32, WIDE_LANES)

_MANTISSA_BITS = 23  # of a float32
_EXPONENT_BIAS = 127


class CheckedPointerType(_types.CPointer):  # type: ignore[misc]
    """An array in a kernel with bounds checks. Its value is the address of a descriptor."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"checked_{dtype}*"


def _emit_element_address(
    context: Any,
    builder: Any,
    array_type: Any,
    array: Any,
    index: Any,
    element_count: int = 1,
    limit_field: int = SIZE_FIELD,
) -> Any:
    """Emit the address of `array[index]`.

    For a checked array, first emit a return with an error status, taken unless `element_count`
    elements from `index` lie within the size in the descriptor's `limit_field`.
    """
    if not isinstance(array_type, CheckedPointerType):
        return builder.gep(array, [index])
    limit = builder.load(builder.gep(array, [INT64(limit_field)]))
    is_negative = builder.icmp_signed("<", index, INT64(0))
    is_past_end = builder.icmp_signed(">", index, builder.sub(limit, INT64(element_count)))
    with builder.if_then(builder.or_(is_negative, is_past_end), likely=False):
        last_index = builder.add(index, INT64(element_count - 1))
        failed_index = builder.select(is_negative, index, last_index)
        builder.store(failed_index, builder.gep(array, [INT64(FAILED_INDEX_FIELD)]))
        context.call_conv.return_exc(builder)
    address = builder.load(builder.gep(array, [INT64(ADDRESS_FIELD)]))
    pointer_type = context.get_data_type(array_type.dtype).as_pointer()
    return builder.gep(builder.inttoptr(address, pointer_type), [index])


def lower_checked_getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type = signature.args[0]
    address = _emit_element_address(context, builder, array_type, *values)
    return context.unpack_value(builder, array_type.dtype, address)


def lower_checked_setitem(context: Any, builder: Any, signature: Any, values: Any) -> None:
    array_type = signature.args[0]
    array, index, value = values
    address = _emit_element_address(context, builder, array_type, array, index)
    context.pack_value(builder, array_type.dtype, value, address)


def lower_vector_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    llvm_type = signature.return_type.llvm_type
    array, start = values
    address = _emit_element_address(
        context, builder, signature.args[0], array, start, llvm_type.count, BUFFER_SIZE_FIELD
    )
    return builder.load(builder.bitcast(address, llvm_type.as_pointer()), align=4)


def lower_vector_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, start, vector = values
    address = _emit_element_address(
        context, builder, signature.args[0], array, start, vector.type.count
    )
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)
    return context.get_dummy_value()


def lower_byte_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, start, vector = values
    byte_vector = ir.VectorType(ir.IntType(8), LANES)
    truncated = builder.trunc(builder.fptosi(vector, _INT_VECTOR), byte_vector)
    return lower_vector_store(context, builder, signature, (array, start, truncated))


def lower_selected_copy(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    source, start, bit_mask, target, offset = values
    array_type = signature.args[0]
    address = _emit_element_address(
        context, builder, array_type, source, start, LANES, BUFFER_SIZE_FIELD
    )
    vector = builder.load(builder.bitcast(address, _INT_VECTOR.as_pointer()), align=4)
    address = _emit_element_address(context, builder, array_type, target, offset, LANES)
    part_lanes = LANES if _CPU_FEATURES.get("avx512f") else 8 if _CPU_FEATURES.get("avx2") else 1
    for first_lane in range(0, LANES, part_lanes):
        part = _emit_shuffle(builder, vector, vector, range(first_lane, first_lane + part_lanes))
        bits = builder.and_(builder.lshr(bit_mask, INT64(first_lane)), INT64(2**part_lanes - 1))
        if part_lanes > 1:
            part = _emit_compression(builder, part, bits)
        builder.store(part, builder.bitcast(address, part.type.as_pointer()), align=4)
        address = builder.gep(address, [builder.ctpop(bits)])
    return context.get_dummy_value()


def _emit_compression(builder: Any, vector: Any, bits: Any) -> Any:
    """Emit `vector`, of 16 or 8 int32, with the lanes that `bits` selects moved to its start."""
    if vector.type.count == LANES:
        mask_type = ir.VectorType(ir.IntType(1), LANES)
        mask = builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), mask_type)
        instruction, operands = f"avx512.mask.compress.v{LANES}i32", [vector, vector, mask]
    else:  # AVX2 permutes the lanes by a row of a table
        row_type = ir.VectorType(ir.IntType(8), 8)
        rows = [
            row_type(sorted(range(8), key=lambda lane: ~mask >> lane & 1)) for mask in range(256)
        ]
        table = ir.ArrayType(row_type, len(rows))(rows)
        variable = _cgutils.global_constant(builder, "permutations", table)
        row = builder.load(builder.gep(variable, [INT64(0), bits]))
        instruction, operands = "avx2.permd", [vector, builder.zext(row, vector.type)]
    return _emit_x86_call(builder, instruction, vector.type, operands)


def _emit_x86_call(builder: Any, instruction: str, result_type: Any, operands: list[Any]) -> Any:
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    function = builder.module.declare_intrinsic(f"llvm.x86.{instruction}", fnty=function_type)
    return builder.call(function, operands)


def emit_narrow_range(builder: Any, first: Any, step: Any) -> Any:
    llvm_type = ir.VectorType(INT32, NARROW_LANES)
    firsts = emit_broadcast(llvm_type, builder, builder.trunc(first, INT32))
    steps = emit_broadcast(llvm_type, builder, builder.trunc(step, INT32))
    return builder.add(firsts, builder.mul(steps, llvm_type(list(range(NARROW_LANES)))))


def lower_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = values
    if not isinstance(signature.args[0], CheckedPointerType):
        address = builder.bitcast(builder.gep(array, [index]), ir.IntType(8).as_pointer())
        function_type = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type)
        # For reading, into every level of cache, as data.
        builder.call(function, [address, INT32(0), INT32(3), INT32(1)])
    return context.get_dummy_value()


def emit_broadcast(llvm_type: Any, builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(llvm_type(ir.Undefined), scalar, INT32(0))
    zero_indices = ir.VectorType(INT32, llvm_type.count)(None)
    return builder.shuffle_vector(vector, vector, zero_indices)


def emit_exponent(builder: Any, vector: Any) -> Any:
    biased = builder.lshr(builder.bitcast(vector, _INT_VECTOR), _INT_VECTOR(_MANTISSA_BITS))
    return builder.sitofp(builder.sub(biased, _INT_VECTOR(_EXPONENT_BIAS)), FLOAT_VECTOR)


def emit_mantissa(builder: Any, vector: Any) -> Any:
    fraction_mask = _INT_VECTOR((1 << _MANTISSA_BITS) - 1)
    fraction = builder.and_(builder.bitcast(vector, _INT_VECTOR), fraction_mask)
    zero_exponent = _INT_VECTOR(_EXPONENT_BIAS << _MANTISSA_BITS)
    return builder.bitcast(builder.or_(fraction, zero_exponent), FLOAT_VECTOR)


def emit_power_of_two(builder: Any, vector: Any) -> Any:
    biased = builder.add(builder.fptosi(vector, _INT_VECTOR), _INT_VECTOR(_EXPONENT_BIAS))
    return builder.bitcast(builder.shl(biased, _INT_VECTOR(_MANTISSA_BITS)), FLOAT_VECTOR)


def emit_rounding(builder: Any, vector: Any) -> Any:
    function_type = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR])
    function = builder.module.declare_intrinsic(f"llvm.rint.v{LANES}f32", fnty=function_type)
    return builder.call(function, [vector])


def emit_reduction(emit_pair: Callable[..., Any], builder: Any, vector: Any) -> Any:
    """Emit the reduction of `vector` to a scalar, by combining its halves with `emit_pair`."""
    while (half := vector.type.count // 2) > 0:
        lower = _emit_shuffle(builder, vector, vector, range(half))
        upper = _emit_shuffle(builder, vector, vector, range(half, 2 * half))
        vector = emit_pair(builder, lower, upper)
    return builder.extract_element(vector, INT32(0))


def emit_less_equal(builder: Any, left: Any, right: Any) -> Any:
    bit_mask = builder.bitcast(builder.fcmp_ordered("<=", left, right), ir.IntType(LANES))
    return builder.zext(bit_mask, INT64)


def emit_select(builder: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), if_true, if_false)


def emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return emit_select(builder, right, left, left, right)


def emit_trailing_zero_count(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))  # the flag leaves the result for 0 undefined


def lower_byte_products(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    sums, word, words, start = values
    address = _emit_element_address(
        context, builder, signature.args[2], words, start, WIDE_LANES, BUFFER_SIZE_FIELD
    )
    signed = builder.load(builder.bitcast(address, _WIDE_INT_VECTOR.as_pointer()), align=4)
    unsigned = emit_broadcast(_WIDE_INT_VECTOR, builder, word)
    if _CPU_FEATURES.get("avx512vnni"):
        return _emit_in_parts(builder, "avx512.vpdpbusd.512", LANES, sums, unsigned, signed)
    # Multiply the even bytes, then the odd bytes, as pairs of int16.
    halves = ir.VectorType(ir.IntType(16), 2 * WIDE_LANES)
    for shift in (halves(8), halves(0)):
        left = builder.lshr(builder.shl(builder.bitcast(unsigned, halves), shift), halves(8))
        right = builder.ashr(builder.shl(builder.bitcast(signed, halves), shift), halves(8))
        sums = builder.add(sums, _emit_pair_products(builder, left, right))
    return sums


def lower_pair_products(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    sums, word, words, start = values
    address = _emit_element_address(
        context, builder, signature.args[2], words, start, LANES, BUFFER_SIZE_FIELD
    )
    left = builder.load(builder.bitcast(address, _INT_VECTOR.as_pointer()), align=4)
    right = emit_broadcast(_INT_VECTOR, builder, word)
    if _CPU_FEATURES.get("avx512vnni"):
        return _emit_in_parts(builder, "avx512.vpdpwssd.512", LANES, sums, left, right)
    halves = ir.VectorType(ir.IntType(16), 2 * LANES)
    left, right = builder.bitcast(left, halves), builder.bitcast(right, halves)
    return builder.add(sums, _emit_pair_products(builder, left, right))


def _emit_pair_products(builder: Any, left: Any, right: Any) -> Any:
    """Emit the int32 sums of adjacent products of the int16 vectors `left` and `right`."""
    if _CPU_FEATURES.get("avx2"):
        return _emit_in_parts(builder, "avx2.pmadd.wd", LANES, left, right)
    widened = ir.VectorType(INT32, left.type.count)
    products = builder.mul(builder.sext(left, widened), builder.sext(right, widened))
    even = _emit_shuffle(builder, products, products, range(0, widened.count, 2))
    odd = _emit_shuffle(builder, products, products, range(1, widened.count, 2))
    return builder.add(even, odd)


def _emit_in_parts(builder: Any, instruction: str, part_lanes: int, *operands: Any) -> Any:
    """Emit the x86 `instruction` for every `part_lanes` of `operands`; join the int32 results."""
    starts = range(0, operands[0].type.count, part_lanes)
    result_type = ir.VectorType(INT32, part_lanes * operands[0].type.element.width // 32)
    results = []
    for start in starts:
        lanes = range(start, start + part_lanes)
        parts = [_emit_shuffle(builder, operand, operand, lanes) for operand in operands]
        results.append(_emit_x86_call(builder, instruction, result_type, parts))
    while len(results) > 1:
        lanes = range(2 * results[0].type.count)
        pairs = zip(results[::2], results[1::2], strict=True)
        results = [_emit_shuffle(builder, left, right, lanes) for left, right in pairs]
    return results[0]


def _emit_shuffle(builder: Any, left: Any, right: Any, lanes: range) -> Any:
    """Emit the selection of `lanes` from the concatenation of `left` and `right`."""
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(lanes))(list(lanes)))


def emit_arithmetic(instruction: str, builder: Any, left: Any, right: Any) -> Any:
    return getattr(builder, instruction)(left, right, flags=["contract"])  # allows fused * and +

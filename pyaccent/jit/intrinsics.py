"""Registers the types and functions of simd.py with Numba, through its internal interfaces."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir

from pyaccent.jit.instructions import (
    FLOAT_VECTOR,
    INT32,
    INT64,
    WIDE_LANES,
    CheckedPointerType,
    emit_arithmetic,
    emit_broadcast,
    emit_exponent,
    emit_less_equal,
    emit_mantissa,
    emit_maximum,
    emit_narrow_range,
    emit_power_of_two,
    emit_reduction,
    emit_rounding,
    emit_select,
    emit_trailing_zero_count,
    lower_byte_products,
    lower_byte_store,
    lower_checked_getitem,
    lower_checked_setitem,
    lower_pair_products,
    lower_prefetch,
    lower_selected_copy,
    lower_vector_load,
    lower_vector_store,
)
from pyaccent.jit.simd import (
    NARROW_LANES,
    add_byte_products,
    add_pair_products,
    broadcast,
    broadcast_narrow,
    broadcast_wide,
    compare_less_equal,
    convert_sums,
    copy_selected,
    count_set_bits,
    count_trailing_zeros,
    get_exponent,
    get_mantissa,
    get_power_of_two,
    get_wide_lane_count,
    load_narrow,
    load_vector,
    load_wide,
    make_narrow_range,
    make_zero_pair_sums,
    make_zero_sums,
    maximum,
    prefetch,
    reduce_maximum,
    reduce_sum,
    round_to_integers,
    select_if_less,
    store_bytes,
    store_vector,
)

_types: Any = numba.types
_extending: Any = numba.extending
_templates: Any = numba.core.typing.templates


class _VectorType(_types.Type):  # type: ignore[misc]
    """A SIMD vector of LLVM's type `llvm_type`."""

    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@_extending.register_model(CheckedPointerType)  # type: ignore[untyped-decorator]
def _make_checked_pointer_model(manager: Any, numba_type: Any) -> Any:
    return _extending.models.PrimitiveModel(manager, numba_type, INT64.as_pointer())


@_extending.register_model(_VectorType)  # type: ignore[untyped-decorator]
def _make_vector_model(manager: Any, numba_type: Any) -> Any:
    return _extending.models.PrimitiveModel(manager, numba_type, numba_type.llvm_type)


def _register_lowering(function: Any, signature: Any, lower: Callable[..., Any]) -> None:
    """Make `function` callable in kernels with `signature`; `lower` is its Numba lowering."""

    class IntrinsicTemplate(_templates.ConcreteTemplate):  # type: ignore[misc]
        key = function
        cases = (signature,)

    _templates.infer_global(function)(IntrinsicTemplate)
    _extending.lower_builtin(function, *signature.args)(lower)


def _register_intrinsic(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Like `_register_lowering`, for an `emit` that takes an LLVM builder and the arguments."""

    def lower_call(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit(builder, *values)

    _register_lowering(function, signature, lower_call)


def _list_array_types(*dtypes: Any) -> list[Any]:
    """Return the Numba types of arrays of `dtypes`, without and with bounds checks."""
    pointer_classes = _types.CPointer, CheckedPointerType
    return [pointer_class(dtype) for pointer_class in pointer_classes for dtype in dtypes]


def _register_load_and_store(vector: Any, dtype: Any, load_function: Any) -> None:
    for array in _list_array_types(dtype):
        _register_lowering(load_function, vector(array, _types.int64), lower_vector_load)
        _register_lowering(
            store_vector, _types.none(array, _types.int64, vector), lower_vector_store
        )


def _register_vector_type(vector: Any, load_function: Any, broadcast_function: Any) -> None:
    """Register loading, storing, broadcasting and arithmetic for the Numba type `vector`."""
    _register_load_and_store(vector, _types.float32, load_function)
    emit = functools.partial(emit_broadcast, vector.llvm_type)
    _register_intrinsic(broadcast_function, vector(_types.float32), emit)
    for operation, instruction in (
        (operator.add, "fadd"),
        (operator.sub, "fsub"),
        (operator.mul, "fmul"),
        (operator.truediv, "fdiv"),
    ):
        emit = functools.partial(emit_arithmetic, instruction)
        _register_intrinsic(operation, vector(vector, vector), emit)


def _register_integer_products(
    vector: Any, zero_function: Any, add_function: Any, lower_addition: Callable[..., Any]
) -> None:
    """Register int32 accumulators as wide as the Numba type `vector`, and their functions."""
    llvm_type = ir.VectorType(INT32, vector.llvm_type.count)
    sums = _VectorType(f"{vector.name}_sums", llvm_type)
    _register_intrinsic(zero_function, sums(), lambda _: llvm_type(None))
    for words in _list_array_types(_types.int32):
        signature = sums(sums, _types.int32, words, _types.int64)
        _register_lowering(add_function, signature, lower_addition)
    _register_intrinsic(
        convert_sums, vector(sums), lambda builder, value: builder.sitofp(value, vector.llvm_type)
    )


@functools.cache
def register_intrinsics() -> None:
    """Make the functions of simd.py callable in kernels. Later calls do nothing."""
    vector = _VectorType("vector", FLOAT_VECTOR)
    wide_vector = _VectorType("wide_vector", ir.VectorType(ir.FloatType(), WIDE_LANES))
    _register_vector_type(vector, load_vector, broadcast)
    _register_vector_type(wide_vector, load_wide, broadcast_wide)
    narrow_vector = _VectorType("narrow_vector", ir.VectorType(ir.FloatType(), NARROW_LANES))
    _register_vector_type(narrow_vector, load_narrow, broadcast_narrow)
    narrow_integers = _VectorType("narrow_integers", ir.VectorType(INT32, NARROW_LANES))
    _register_load_and_store(narrow_integers, _types.int32, load_narrow)
    signature = narrow_integers(_types.int64, _types.int64)
    _register_intrinsic(make_narrow_range, signature, emit_narrow_range)
    _register_integer_products(wide_vector, make_zero_sums, add_byte_products, lower_byte_products)
    _register_integer_products(vector, make_zero_pair_sums, add_pair_products, lower_pair_products)
    _register_intrinsic(get_wide_lane_count, _types.int64(), lambda _: INT64(WIDE_LANES))
    _register_intrinsic(maximum, vector(vector, vector), emit_maximum)
    for function, emit_pair in (
        (reduce_maximum, emit_maximum),
        (reduce_sum, functools.partial(emit_arithmetic, "fadd")),
    ):
        emit = functools.partial(emit_reduction, emit_pair)
        _register_intrinsic(function, _types.float32(vector), emit)
    for array in _list_array_types(_types.uint8):
        _register_lowering(store_bytes, _types.none(array, _types.int64, vector), lower_byte_store)
    for array in _list_array_types(_types.float32, _types.int32):
        _register_lowering(prefetch, _types.none(array, _types.int64), lower_prefetch)
        signature = _types.none(array, _types.int64, _types.int64, array, _types.int64)
        _register_lowering(copy_selected, signature, lower_selected_copy)
    _register_intrinsic(round_to_integers, vector(vector), emit_rounding)
    _register_intrinsic(get_power_of_two, vector(vector), emit_power_of_two)
    _register_intrinsic(select_if_less, vector(vector, vector, vector, vector), emit_select)
    _register_intrinsic(get_exponent, vector(vector), emit_exponent)
    _register_intrinsic(get_mantissa, vector(vector), emit_mantissa)
    _register_intrinsic(compare_less_equal, _types.int64(vector, vector), emit_less_equal)
    _register_intrinsic(count_trailing_zeros, _types.int64(_types.int64), emit_trailing_zero_count)
    _register_intrinsic(count_set_bits, _types.int64(_types.int64), ir.IRBuilder.ctpop)
    element_types = CheckedPointerType, _types.Integer
    _extending.lower_builtin(operator.getitem, *element_types)(lower_checked_getitem)
    _extending.lower_builtin(operator.setitem, *element_types, _types.Any)(lower_checked_setitem)

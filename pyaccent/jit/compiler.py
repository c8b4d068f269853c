"""Compile a kernel to object code. Numba is imported only through this module."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np

from pyaccent.jit.instructions import CheckedPointerType
from pyaccent.jit.intrinsics import register_intrinsics

_NUMBA_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy"}
_types: Any = numba.types
_extending: Any = numba.extending


def compile_kernel(
    function: Callable[..., object],
    callees: Iterable[Callable[..., object]],
    arguments: Sequence[Any],
    type_codes: Sequence[str],
    symbol: str,
    target_machine: Any,
    check_bounds: bool,
) -> bytes:
    """Return an object file whose `symbol` calls `function` on flattened `arguments`.

    `callees` are the functions to inline, and `type_codes` has the type of each flat argument.
    With `check_bounds`, arrays are descriptors and `symbol` has Numba's calling convention, which
    returns a status.
    """
    register_intrinsics()
    for callee in callees:
        _register_inline_function(callee)
    signature = _types.int64(*(_get_numba_type(code, check_bounds) for code in type_codes))
    compiled = numba.cfunc(signature, **_NUMBA_OPTIONS)(_make_entry_point(function, arguments))
    mangled_name = compiled.native_name
    if check_bounds:  # bypass the C wrapper, which discards the status
        mangled_name = mangled_name.removeprefix("cfunc.")
    module = llvm.parse_assembly(compiled.inspect_llvm().replace(mangled_name, symbol))

    # The C wrapper calls into Numba to report exceptions. With internal linkage, LLVM can prove
    # that the kernel raises none, and removes those calls.
    for llvm_function in module.functions:
        if not llvm_function.is_declaration and llvm_function.name != symbol:
            llvm_function.linkage = "internal"
    tuning_options = llvm.create_pipeline_tuning_options(speed_level=1)
    pass_builder = llvm.create_pass_builder(target_machine, tuning_options)
    pass_builder.getModulePassManager().run(module, pass_builder)
    undefined_symbols = [
        llvm_function.name
        for llvm_function in module.functions
        if llvm_function.is_declaration and not llvm_function.name.startswith("llvm.")
    ]
    assert not undefined_symbols, f"{function.__name__} has undefined symbols: {undefined_symbols}"
    return target_machine.emit_object(module)


@functools.cache
def _register_inline_function(function: Callable[..., object]) -> None:
    options = {"forceinline": True, "no_cpython_wrapper": True, **_NUMBA_OPTIONS}
    _extending.register_jitable(**options)(function)


def _get_numba_type(type_code: str, check_bounds: bool) -> Any:
    if type_code == "int":
        return _types.int64
    if type_code == "float":
        return _types.float32
    pointer_class = CheckedPointerType if check_bounds else _types.CPointer
    return pointer_class(numba.from_dtype(np.dtype(type_code)))


def _make_entry_point(function: Callable[..., object], arguments: Sequence[Any]) -> Any:
    """Return a lambda of flat arguments that rebuilds the named tuples and calls `function`."""
    namespace: dict[str, Any] = {"function": function}
    parameter_indices = itertools.count()

    def format_argument(value: Any) -> str:
        if not isinstance(value, tuple):
            return f"a{next(parameter_indices)}"
        namespace[type(value).__name__] = type(value)
        return f"{type(value).__name__}({', '.join(map(format_argument, value))})"

    body = f"function({', '.join(map(format_argument, arguments))})"
    if function.__annotations__.get("return") not in ("int", int):
        body = f"({body}, 0)[1]"  # the C signature always returns an int
    parameters = ", ".join(f"a{index}" for index in range(next(parameter_indices)))
    return eval(f"lambda {parameters}: {body}", namespace)

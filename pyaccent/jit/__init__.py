"""Numba kernels whose machine code is cached, and loaded without importing Numba.

Importing Numba and loading its cache takes about a second, which is more than the Gaussian tools
need for an hour of speech. So a kernel's object code is stored on disk, and later runs load it
through llvmlite alone. This restricts kernels to a C interface: a kernel receives each array as a
flat pointer without a length, and can neither allocate nor raise. It may assume that no number is
infinite.

With PYACCENT_BOUNDS_CHECK=1 in the environment, kernels are compiled with a check on every array
access, and an out-of-range index raises IndexError. That is several times slower, and changes the
rounding of sums, so it is for tests and debugging.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from pyaccent.io.user_cache import get_cache_directory
from pyaccent.jit.bounds import call_with_bounds_checks
from pyaccent.jit.cache import load_or_compile

P = ParamSpec("P")
R = TypeVar("R")

FINITE_INFINITY = np.float32(1e30)  # replaces infinity in kernels

_CHECK_BOUNDS = os.environ.get("PYACCENT_BOUNDS_CHECK") == "1"
_ENTRY_SYMBOL = "kernel"
_SCALAR_CTYPES: dict[str, Any] = {"int": ctypes.c_int64, "float": ctypes.c_float}
_EMPTY_BUFFER = ctypes.c_char * 0
_load_lock = threading.Lock()
_inline_functions: set[Callable[..., object]] = set()


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` a kernel, compiled on the first call with each set of argument types.

    It takes integers, floats (as float32), C-contiguous arrays, and named tuples of those, all by
    position. It releases the GIL, and returns an int or None.
    """
    entry_points: dict[tuple[str, ...], Any] = {}

    @functools.wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        type_codes, c_values = zip(*_flatten_arguments(arguments), strict=True)
        if type_codes not in entry_points:
            with _load_lock:
                if type_codes not in entry_points:
                    entry_points[type_codes] = _load_kernel(function, arguments, type_codes)
        if _CHECK_BOUNDS:
            return call_with_bounds_checks(entry_points[type_codes], function, arguments, c_values)
        return entry_points[type_codes](*c_values)

    return call_kernel  # type: ignore[return-value]


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` callable from kernels, into which it is inlined."""
    _inline_functions.add(function)
    return function


def _flatten_arguments(arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the type code and the C value of each argument, with tuples expanded.

    The type code is "int", "float" or an array's NumPy type code. An array's value is its address.
    """
    for value in arguments:
        if isinstance(value, np.ndarray):
            yield value.dtype.char, _get_address(value)
        elif isinstance(value, tuple):
            yield from _flatten_arguments(value)
        elif isinstance(value, float | np.floating):
            yield "float", float(value)
        else:
            yield "int", int(value)


def _get_address(array: np.ndarray) -> int:
    """Return the address of the C-contiguous `array`."""
    flags = array.flags
    assert flags.c_contiguous
    if flags.writeable:  # this takes a third of the time of `array.ctypes`
        return ctypes.addressof(_EMPTY_BUFFER.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


def _find_reachable_functions(function: Callable[..., object]) -> set[Callable[..., object]]:
    """Return `function` and every `@inline` function that it calls, directly or indirectly."""
    reachable = {function}
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if callable(value) and value in _inline_functions:
            reachable |= _find_reachable_functions(value)
    return reachable


def _get_cache_paths(function: Callable[..., object], settings: Sequence[object]) -> list[Path]:
    """Return the paths for the object file of `function`: beside its source, then the user's cache.

    The file name is a hash of `settings`, this package, and the files of all reachable functions.
    """
    source_paths = set(Path(__file__).parent.glob("*.py"))
    source_paths.update(Path(inspect.getfile(f)) for f in _find_reachable_functions(function))
    cache_key = repr((sorted(path.read_bytes() for path in source_paths), settings))
    file_name = f"{function.__name__}.{hashlib.sha256(cache_key.encode()).hexdigest()[:24]}.o"
    source_directory = Path(inspect.getfile(function)).parent
    return [source_directory / "__pycache__" / file_name, get_cache_directory(file_name)]


def _load_kernel(
    function: Callable[..., object], arguments: Sequence[Any], type_codes: Sequence[str]
) -> Any:
    """Return `function` as a ctypes function of flat arguments, compiling it on a cache miss."""
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
    target_machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        **cpu, opt=3, codemodel="jitdefault", jit=True
    )
    field_names = [getattr(argument, "_fields", ()) for argument in arguments]
    settings = type_codes, field_names, cpu, llvmlite.__version__, _CHECK_BOUNDS

    def compile_object_code() -> bytes:
        from pyaccent.jit.compiler import compile_kernel

        callees = _find_reachable_functions(function)
        return compile_kernel(
            function, callees, arguments, type_codes, _ENTRY_SYMBOL, target_machine, _CHECK_BOUNDS
        )

    cache_paths = _get_cache_paths(function, settings)
    object_code = load_or_compile(function.__name__, cache_paths, compile_object_code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    c_types = [_SCALAR_CTYPES.get(type_code, ctypes.c_void_p) for type_code in type_codes]
    if _CHECK_BOUNDS:  # Numba's calling convention: status = f(&result, &exception, arguments...)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *c_types)
    else:
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *c_types)
    entry_point: Any = prototype(engine.get_function_address(_ENTRY_SYMBOL))
    entry_point.engine = engine  # the code is freed with the engine
    return entry_point

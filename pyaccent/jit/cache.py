"""The on-disk cache of kernels' object code, which is safe for concurrent processes."""

from __future__ import annotations

import fcntl
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pyaccent.io.atomic import open_atomic_file
from pyaccent.log import logger

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def load_or_compile(
    kernel_name: str, cache_paths: Sequence[Path], compile_object_code: Callable[[], bytes]
) -> bytes:
    """Return the object code in one of `cache_paths`.

    On a cache miss, compile it and store it at the first of those paths that is writable.
    """
    if object_code := _read_object_code(cache_paths):
        return object_code
    with _lock_first_writable(cache_paths) as cache_path:
        if object_code := _read_object_code(cache_paths):  # compiled while we waited for the lock
            return object_code
        _log_compilation_once(is_cached=cache_path is not None)
        logger.debug("compiling %s", kernel_name)
        object_code = compile_object_code()
        if cache_path:
            with suppress(OSError), open_atomic_file(cache_path) as stream:  # the disk may be full
                stream.write(object_code + hashlib.sha256(object_code).digest())
        return object_code


@functools.cache
def _log_compilation_once(is_cached: bool) -> None:
    if is_cached:
        frequency = "once"
    else:
        frequency = "in every run, until XDG_CACHE_HOME names a writable directory"
    logger.info("Compiling the kernels for this CPU. This takes a few seconds, %s.", frequency)


def _read_object_code(cache_paths: Sequence[Path]) -> bytes:
    """Return the first file with a valid checksum, or b"". LLVM would crash on a corrupt one."""
    for path in cache_paths:
        with suppress(OSError):
            contents = path.read_bytes()
            object_code = contents[:-_CHECKSUM_BYTES]
            if hashlib.sha256(object_code).digest() == contents[-_CHECKSUM_BYTES:]:
                return object_code
    return b""


@contextmanager
def _lock_first_writable(cache_paths: Sequence[Path]) -> Iterator[Path | None]:
    """Yield the first writable path while holding its exclusive lock, or None if there is none."""
    with ExitStack() as stack:
        for path in cache_paths:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                lock_file = stack.enter_context(open(path.with_suffix(".lock"), "wb"))
            except OSError:
                continue
            with suppress(OSError):  # on a file system without locks, every process compiles
                fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield path
            return
        yield None

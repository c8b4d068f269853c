"""Compiling a network to ONNX graphs, through a cache of their files on disk.

Quantising and transposing the weights takes seconds, and loading the cached graphs a fraction of
one. The cache is pyaccent/graphs in XDG_CACHE_HOME, and may be deleted at any time.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pyaccent.io.atomic import write_text
from pyaccent.io.user_cache import get_cache_directory
from pyaccent.log import logger
from pyaccent.neural.checkpoint import CHECKPOINT_CONFIG_FILE, Checkpoint
from pyaccent.neural.onnx_graph import (
    CompiledGraph,
    OnnxGraphBuilder,
    TensorName,
    has_gpu,
    has_vnni,
    load_graph,
)

# Adds the nodes of one graph after another to the builder, and yields each graph's outputs.
GraphGenerator = Callable[[OnnxGraphBuilder], Iterable[Sequence[TensorName]]]

MAX_CACHE_BYTES = 4 << 30  # beyond this, the least recently used networks are deleted
_MIN_CACHED_CHECKPOINT_BYTES = 8 << 20  # smaller checkpoints compile in milliseconds
_CACHE_NAME = "graphs"
_GRAPH_FILES = "[0-9]*"
_SIZE_FILE = "size"
_LOCK_FILE = "lock"


def compile_graphs(
    checkpoint: Checkpoint,
    add_graphs: GraphGenerator,
    network_name: str,
    *,
    int8: bool | None = None,
    scale_by_row: bool = False,
) -> list[CompiledGraph]:
    """Return the graphs of `add_graphs`, which `checkpoint` and `network_name` must identify.

    `int8=None` means int8 unless there is a GPU, and uses the cache. An explicit `int8` bypasses
    it, so that `checkpoint` reads the tensors and can store them.
    """
    use_int8 = not has_gpu() if int8 is None else int8
    # Weights that may be stored keep to 7 bits, as do the encoders that models were trained on.
    full_range = scale_by_row and int8 is None and has_vnni()

    def write_graphs(directory: Path) -> None:
        builder = OnnxGraphBuilder(checkpoint, use_int8, scale_by_row, full_range)
        for index, outputs in enumerate(add_graphs(builder)):
            builder.write_graph(outputs, directory / f"{index:03d}.onnx")
            if int8 is None:
                checkpoint.release_used_tensors()

    def load_graphs(directory: Path) -> list[CompiledGraph]:
        paths = sorted(directory.glob("*.onnx"))
        return [load_graph(path, use_int8, share_arena=len(paths) > 1) for path in paths]

    weight_paths = sorted(checkpoint.directory.glob("*.safetensors"))
    if checkpoint.adapter_path:
        weight_paths.append(checkpoint.adapter_path)
    if int8 is None and _sum_file_sizes(weight_paths) >= _MIN_CACHED_CHECKPOINT_BYTES:
        name = f"{network_name} {use_int8} {full_range}"
        key = _compute_cache_key(checkpoint, weight_paths, name)
        entry = get_cache_directory(_CACHE_NAME) / key
        try:
            if not _is_complete(entry):
                _write_cache_entry(entry, write_graphs)
        except OSError as error:
            logger.warning(
                "The network cannot be cached, so every run compiles it: %s. Set XDG_CACHE_HOME "
                "to a writable directory with free space.",
                error,
            )
        else:
            with suppress(OSError):  # a read-only cache is usable too
                os.utime(entry)
            return load_graphs(entry)
    with tempfile.TemporaryDirectory(prefix="pyaccent-", ignore_cleanup_errors=True) as directory:
        write_graphs(Path(directory))
        return load_graphs(Path(directory))


def _compute_cache_key(checkpoint: Checkpoint, weight_paths: Sequence[Path], name: str) -> str:
    """Return a hash of `name`, this package's code, config.json and the weight files' metadata."""
    digest = hashlib.sha256(name.encode())
    source_paths = sorted(Path(__file__).parent.glob("*.py"))
    for path in [*source_paths, checkpoint.directory / CHECKPOINT_CONFIG_FILE]:
        digest.update(path.read_bytes())
    for status in map(os.stat, weight_paths):
        identity = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        digest.update(repr(identity).encode())
    return digest.hexdigest()[:24]


def _sum_file_sizes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def _is_complete(entry: Path) -> bool:
    """Return whether the files of `entry` have the total size that was recorded with them."""
    try:
        return int((entry / _SIZE_FILE).read_text()) == _sum_file_sizes(entry.glob(_GRAPH_FILES))
    except (OSError, ValueError):
        return False


def _write_cache_entry(entry: Path, write_graphs: Callable[[Path], None]) -> None:
    """Create `entry`, unless another process does so first, and delete old entries."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with open(entry.parent / _LOCK_FILE, "wb") as lock_file:
        with suppress(OSError):  # on a file system without locks, every process writes
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        if _is_complete(entry):
            return
        _evict_entries(entry.parent)
        entry.mkdir(exist_ok=True)
        try:
            write_graphs(entry)
            write_text(entry / _SIZE_FILE, str(_sum_file_sizes(entry.glob(_GRAPH_FILES))))
        except BaseException:
            shutil.rmtree(entry, ignore_errors=True)
            raise


def _evict_entries(cache_directory: Path) -> None:
    """Delete the least recently used entries beyond a total of MAX_CACHE_BYTES."""
    entries = [path for path in cache_directory.iterdir() if path.is_dir()]
    total_bytes = 0
    for entry in sorted(entries, key=os.path.getmtime, reverse=True):
        total_bytes += _sum_file_sizes(entry.iterdir())
        if total_bytes > MAX_CACHE_BYTES:
            shutil.rmtree(entry, ignore_errors=True)

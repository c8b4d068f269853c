"""A checksum of the Python source that a module can run, found without importing anything."""

from __future__ import annotations

import ast
import functools
import hashlib
import json
import marshal
import os
import site
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pyaccent.io.user_cache import get_cache_directory

_PACKAGE_DIRECTORY = Path(__file__).absolute().parents[__name__.count(".") - 1]  # pyaccent/


@dataclass(frozen=True)
class SourceModule:
    """A module's import name, and its directory on `sys.path` (empty for pyaccent's modules)."""

    name: str
    root: str = ""


def find_source_module(function: Callable[..., object]) -> SourceModule | None:
    """Return the module that defines `function`, or None if it has no file, as in a notebook."""
    if function.__module__.partition(".")[0] == "pyaccent":
        return SourceModule(function.__module__)
    path = Path(function.__code__.co_filename).absolute()
    if path.suffix != ".py" or not path.is_file():
        return None
    spec = getattr(sys.modules.get(function.__module__), "__spec__", None)
    name = spec.name if spec else path.stem
    depth = name.count(".") + (path.stem == "__init__")
    return SourceModule(name, str(path.parents[depth]))


def compute_function_digest(function: Callable[..., object]) -> str:
    """Return the digest of the module of `function`, or of its bytecode if it has no file."""
    if module := find_source_module(function):
        return compute_code_digest(module)
    # Format 2 has no back references, which would depend on reference counts.
    return hashlib.sha256(marshal.dumps(function.__code__, 2)).hexdigest()[:32]


def compute_code_digest(module: SourceModule) -> str:
    """Hash the source of `module` and of its transitive imports, those in functions included.

    Imports are followed into pyaccent and into the modules under `module.root`, but not into
    third-party libraries.
    """
    checksums: dict[str, str] = {}
    pending, visited = [module.name], {module.name}
    while pending:
        name = pending.pop()
        if not (path := _find_source_file(name, module)):
            continue
        status = path.stat()
        checksums[name], imports = _scan_file(path, name, status.st_mtime_ns, status.st_size)
        # pyaccent/__init__.py is left out: it lazily imports every model, for library users.
        parent = name.rpartition(".")[0]
        new_names = {*imports, *([parent] if parent not in ("", "pyaccent") else [])} - visited
        visited |= new_names
        pending += new_names
    return hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()[:32]


def _find_source_file(name: str, start: SourceModule) -> Path | None:
    top_level, *submodules = name.split(".")
    if top_level == "pyaccent":
        stem = os.path.join(_PACKAGE_DIRECTORY, *submodules)
    elif start.root and (
        top_level == start.name.partition(".")[0]
        or start.root not in (*site.getsitepackages(), site.getusersitepackages())
    ):
        stem = os.path.join(start.root, top_level, *submodules)
    else:
        return None
    candidates = (os.path.join(stem, "__init__.py"), f"{stem}.py")
    return next((Path(path) for path in candidates if os.path.isfile(path)), None)


@functools.cache
def _scan_file(path: Path, name: str, mtime_ns: int, size: int) -> tuple[str, list[str]]:
    """Return the checksum of `path` and the names that it imports.

    `mtime_ns` and `size` only invalidate the in-memory cache. Parsing is slow, so the names are
    also cached on disk, by checksum.
    """
    source = path.read_bytes()
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    checksum = hashlib.sha256(f"{package}\0".encode() + source).hexdigest()
    cache_path = get_cache_directory("imports") / f"{checksum}.json"
    with suppress(OSError, ValueError):  # not cached yet, or partly written
        return checksum, json.loads(cache_path.read_bytes())
    try:
        imports = sorted(set(_list_imports(ast.parse(source), package)))
    except SyntaxError:  # importing it fails too, and correcting it changes the checksum
        imports = []
    with suppress(OSError):  # a read-only or full cache costs only time
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_text(json.dumps(imports))
    return checksum, imports


def _list_imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield possible module names: in `from a import b`, `a.b` may or may not be a module."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        prefix = package.rsplit(".", node.level - 1)[0] if node.level else ""
        module = ".".join(part for part in (prefix, node.module) if part)
        yield module
        yield from (f"{module}.{alias.name}" for alias in node.names if alias.name != "*")
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        for child in node.orelse:
            yield from _list_imports(child, package)
    else:
        for descendant in ast.iter_child_nodes(node):
            if not isinstance(descendant, ast.expr):
                yield from _list_imports(descendant, package)

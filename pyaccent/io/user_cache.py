"""The location of pyaccent's files in the user's cache."""

from __future__ import annotations

import os
from pathlib import Path


def get_cache_directory(name: str) -> Path:
    """Return the path of the file or directory `name` in pyaccent's cache. It may not exist yet."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache_home, "pyaccent", name)

"""Resources outside the Python code: the recipe's scripts, and optional source-only packages."""

import importlib
import os
import shlex
import sys
from pathlib import Path
from types import ModuleType

from pyaccent.errors import PyaccentError

_REQUIREMENT_MESSAGES = {
    "kenlm": "scoring by n-grams needs KenLM, which builds with a C++ compiler",
    "num2words": "spelling out numbers needs num2words",
    "torch": "adapting Whisper needs PyTorch",
}
_TORCH_CPU_ADVICE = (
    "\nOn Linux that is the CUDA build, of several GB. Without a GPU, add: "
    "--index-url https://download.pytorch.org/whl/cpu"
)
_TORCH_ENVIRONMENT = {
    # Each batch has new shapes, whose kernels and buffers would fill caches of 1,024 entries.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    # OpenMP's threads spin for long at a barrier, which wastes most of a busy machine's time.
    "GOMP_SPINCOUNT": "10000",
}


def import_extra(name: str, advice: str = "") -> ModuleType:
    """Import the optional package `name`, or raise PyaccentError with its install command."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        install_command = shlex.join([sys.executable, "-m", "pip", "install", name])
        raise PyaccentError(
            f"{_REQUIREMENT_MESSAGES[name]}. To install it, run: {install_command}{advice}"
        ) from None


def import_torch() -> ModuleType:
    """Import PyTorch, with defaults for the environment variables that its libraries read once."""
    for name, value in _TORCH_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    return import_extra("torch", _TORCH_CPU_ADVICE)


def get_recipe_directory() -> Path:
    """Return the directory of run.sh: inside the package in a wheel, its parent in a checkout."""
    package = Path(__file__).parent
    return package / "recipe" if (package / "recipe").is_dir() else package.parent

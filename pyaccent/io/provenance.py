"""The step.json of an exported model, which users copy to other machines."""

from __future__ import annotations

import os
from typing import Any


def redact_paths(value: Any) -> Any:
    """Return the JSON `value` with every local path, at any depth, reduced to its base name.

    A string is a local path if it contains a separator and is absolute, starts with `.` or `~`,
    or exists. A Hugging Face id such as `openai/whisper-small` is therefore kept.
    """
    if isinstance(value, dict):
        return {redact_paths(key): redact_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_paths(item) for item in value]
    is_path = (
        isinstance(value, str)
        and os.sep in value
        and (value.startswith((os.sep, ".", "~")) or os.path.exists(value))
    )
    return os.path.basename(os.path.normpath(value)) if is_path else value

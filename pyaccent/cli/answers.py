"""The options, output and error reporting that the commands on recordings share."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from pyaccent.errors import PyaccentError
from pyaccent.log import logger

AudioInputs = Annotated[
    list[str],
    "audio files, directories of them, lists of paths, corpus tables, Kaldi data directories, "
    "scp:FILE, or - for paths on standard input",
]
TableFormat = Annotated[Literal["tsv", "json"], "output format"]
ChannelIndex = Annotated[int | None, "use only this audio channel; the first is 0"]
SpeakerCount = Annotated[int | None, "the number of speakers in each channel; default: estimate it"]
JobCount = Annotated[int, "number of threads; 0: one per CPU core"]


@contextmanager
def open_json_array(is_enabled: bool) -> Iterator[Callable[[object], None]]:
    """Yield a function that prints one element of a JSON array at once.

    The array is closed on an interrupt too, so the finished elements remain valid JSON. Unless
    `is_enabled`, the brackets are not printed.
    """
    element_count = 0

    def print_element(element: object) -> None:
        nonlocal element_count
        prefix = ",\n" if element_count else "[\n"
        element_count += 1
        print(prefix + textwrap.indent(json.dumps(element, indent=2), "  "), end="", flush=True)

    try:
        yield print_element
    except PyaccentError:
        is_enabled = is_enabled and element_count > 0
        raise
    finally:
        if is_enabled:
            print("\n]" if element_count else "[]", flush=True)


def report_failures(failures: list[PyaccentError]) -> int:
    """Log each distinct error in `failures`, and return the command's exit status."""
    for message in dict.fromkeys(map(str, failures)):
        logger.error("%s", message)
    return PyaccentError.exit_status if failures else 0

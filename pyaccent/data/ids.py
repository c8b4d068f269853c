"""Reversible escaping of names as Kaldi ids, and the comparison of labels' spellings."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# The escape character is '=' because it sorts after the '-' that follows the speaker id in an
# utterance id.
_UNSAFE_CHARACTERS = r"[\s\x00-\x1f\x7f=]"
_UNSAFE_OR_LOW_CHARACTERS = r"[\s\x00-\x2d\x7f=]"  # also '-' and all that sort before it


def escape_id(name: str, pattern: str = _UNSAFE_CHARACTERS) -> str:
    """Return `name` as one token: `Speaker 1` becomes `Speaker=201`.

    Each character that matches `pattern` is replaced by =XX for each of its UTF-8 bytes.
    """

    def encode_match(match: re.Match[str]) -> str:
        return "".join(f"={byte:02X}" for byte in match[0].encode())

    return re.sub(pattern, encode_match, name)


def unescape_id(token: str) -> str:
    """Return the name that `escape_id` encoded as `token`."""

    def decode_match(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("=", "")).decode(errors="replace")

    return re.sub(r"(?:=[0-9A-F]{2})+", decode_match, token)


def make_speaker_ids(names: Iterable[str]) -> dict[str, str]:
    """Return the id of each speaker name.

    Utterance ids of the form `<speaker id>-<anything>` sort in the order of their speaker ids,
    which Kaldi requires.
    """
    speaker_ids = {name: escape_id(name) for name in names}
    for first, second in itertools.pairwise(sorted(speaker_ids.values())):
        if second.startswith(first) and second[len(first)] <= "-":
            return {name: escape_id(name, _UNSAFE_OR_LOW_CHARACTERS) for name in speaker_ids}
    return speaker_ids


def get_label_key(label: str) -> str:
    """Return a comparison key that ignores spacing, case, Unicode form and a final full stop."""
    key = unicodedata.normalize("NFKC", " ".join(label.split())).casefold()
    return key.removesuffix(".") or key


def merge_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each of `labels` to the most frequent spelling that has the same `get_label_key`."""
    spellings_by_key: dict[str, str] = {}
    canonical_spellings = {}
    for label, _ in Counter(labels).most_common():
        normalised = unicodedata.normalize("NFC", " ".join(label.split()))
        canonical_spellings[label] = spellings_by_key.setdefault(get_label_key(label), normalised)
    return canonical_spellings


# An ANSI escape sequence for colour, as in text that was copied from a terminal.
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")

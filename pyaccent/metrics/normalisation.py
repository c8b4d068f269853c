"""Whisper's English text normalisation, which published word error rates use."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from pyaccent.data.ids import COLOUR_CODE

# Whisper's rules expand only contractions with an ASCII apostrophe.
_TYPOGRAPHIC_APOSTROPHES = re.compile(r"[\u2018\u2019\u02bc]")
# Soft hyphens, zero-width and directional marks, surrogates, and controls other than white space.
_INVISIBLE_CHARACTERS = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b-\u200f\u2060\ud800-\udfff\ufeff]"
)


@functools.cache
def _load_normaliser() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    # The package's default mode has rules that OpenAI's normaliser lacks.
    return EnglishTextNormalizer(compat="whisper")


def normalise_for_scoring(text: str) -> tuple[str, ...]:
    """Return the words of `text` in lower case, with digits for numbers and American spelling.

    Contractions are expanded. Punctuation, hesitations and text in brackets are removed.
    """
    text = _INVISIBLE_CHARACTERS.sub("", COLOUR_CODE.sub("", text))
    text = _TYPOGRAPHIC_APOSTROPHES.sub("'", text)
    return tuple(_load_normaliser()(" ".join(text.split())).split())

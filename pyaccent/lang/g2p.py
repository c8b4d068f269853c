"""Grapheme-to-phoneme conversion (G2P): ARPAbet pronunciations from espeak-ng's rules."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Collection, Iterable

from pyaccent.errors import PyaccentError
from pyaccent.lang.lexicon import Lexicon, Pronunciation, lookup_pronunciations
from pyaccent.log import logger

_STRESS_DIGITS = "012"
_ARPABET_VOWELS = frozenset("AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split())
ARPABET = _ARPABET_VOWELS | frozenset(
    "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
)
_MIN_ARPABET_FRACTION = 0.8  # of a lexicon's phones: some add AX, DX or the like
# ARPAbet phones, and the phonemes of espeak-ng's American voice that they stand for.
_ESPEAK_PHONEMES = {
    "": "; r- _ _: _! _|",  # glides between vowels, and pauses
    "AA": "0 A: A~ 0# a:",
    "AA R": "A@",
    "AE": "a aa",
    "AH": "@ V a# @- @2 @5 @#",
    "AH L": "@L",
    "AH N": "n-",
    "AO": "O: O2 O O~",
    "AO R": "o@ O@",
    "AW": "aU",
    "AY": "aI",
    "AY AH": "aI@",
    "AY ER": "aI3",
    "CH": "tS",
    "DH": "D",
    "EH": "E E# E2",
    "EH R": "e@",
    "ER": "3 3:",
    "EY": "eI e",
    "HH": "h",
    "IH": "I I2 I#",
    "IH R": "i@3",
    "IY": "i i: i::",
    "IY AH": "i@",
    "JH": "dZ",
    "K": "k x C",
    "L": "l l#",
    "NG": "N",
    "OW": "oU o oU#",
    "OY": "OI",
    "SH": "S",
    "T": "t t# t2 ?",
    "TH": "T",
    "UH": "U",
    "UH R": "U@",
    "UW": "u:",
    "Y": "j",
    "ZH": "Z",
} | {consonant.upper(): consonant for consonant in "bdfgmnprsvwz"}
_ARPABET_BY_PHONEME = {
    phoneme: phones.split()
    for phones, phonemes in _ESPEAK_PHONEMES.items()
    for phoneme in phonemes.split()
}
_STRESS_BY_MARK = {"'": "1", ",": "2"}
# Only Latin letters and apostrophes reach espeak-ng, so it sees no markup and no clause boundary.
_LATIN_LETTER = "[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f]"
_PRONOUNCEABLE_WORD = re.compile(rf"{_LATIN_LETTER}(?:'?{_LATIN_LETTER}){{0,39}}")
_ROMAN_NUMERAL_PREFIX = "r ,oU m @ n _ "  # espeak-ng reads XVIII as "roman eighteen"
# espeak-ng synthesises even with -q, so the highest rate without time-stretching is the fastest.
_ESPEAK_COMMAND = ("espeak-ng", "-q", "-x", "--sep= ", "-b", "1", "-v", "en-us", "-z", "-s", "449")


def is_arpabet(phones: Collection[str]) -> bool:
    """Return whether the non-silence `phones` are ARPAbet, ignoring case and stress digits."""
    names = {phone.upper().rstrip(_STRESS_DIGITS) for phone in phones}
    has_vowel = not names.isdisjoint(_ARPABET_VOWELS)
    return has_vowel and len(names & ARPABET) >= _MIN_ARPABET_FRACTION * len(names)


def generate_pronunciations(words: Collection[str], phones: Collection[str]) -> Lexicon:
    """Return pronunciations of the upper-case `words` in a lexicon's non-silence `phones`.

    They come from CMUdict, or else from espeak-ng. A word is omitted if it needs a phone that is
    not in `phones`. If `phones` are not ARPAbet, or espeak-ng is absent, a warning says so.
    """
    if not words:
        return {}
    if not is_arpabet(phones):
        logger.warning(
            "The lexicon's phones are not ARPAbet, so no pronunciations are generated for the %d "
            "words that it lacks. Add them to the lexicon.",
            len(words),
        )
        return {}
    has_stress = any(phone[-1] in _STRESS_DIGITS for phone in phones)
    lexicon = lookup_pronunciations(set(words), keep_stress=has_stress)
    oov_words = [word for word in sorted(words) if word not in lexicon]
    lexicon |= {word: {arpabet: 1} for word, arpabet in predict_pronunciations(oov_words).items()}

    phones_by_name = _index_phones_by_arpabet(phones)
    converted_lexicon: Lexicon = {}
    for word, pronunciations in lexicon.items():
        for arpabet in pronunciations:
            if all(name in phones_by_name for name in arpabet):
                pronunciation = tuple(phones_by_name[name] for name in arpabet)
                converted_lexicon.setdefault(word, {})[pronunciation] = 1
    return converted_lexicon


def _index_phones_by_arpabet(phones: Collection[str]) -> dict[str, str]:
    """Map ARPAbet names to `phones`. A stress that `phones` lack maps to another of that vowel."""
    exact_matches = {phone.upper(): phone for phone in sorted(phones)}
    nearest_matches = {
        name.rstrip(_STRESS_DIGITS) + stress: phone
        for name, phone in reversed(exact_matches.items())
        for stress in ("", *_STRESS_DIGITS)
    }
    return nearest_matches | exact_matches


def predict_pronunciations(words: Iterable[str]) -> dict[str, Pronunciation]:
    """Return espeak-ng's pronunciation of each word in Latin letters, in ARPAbet with stress."""
    latin_words = list(filter(_PRONOUNCEABLE_WORD.fullmatch, words))
    if not latin_words:
        return {}
    if not shutil.which(_ESPEAK_COMMAND[0]):
        logger.warning(
            "espeak-ng is not installed, so %d words that CMUdict lacks get no pronunciation. "
            "Install it (apt-get install espeak-ng), or add them to the lexicon.",
            len(latin_words),
        )
        return {}
    # In lower case, since espeak-ng spells out short words in capitals.
    text = "".join(f"{word.lower()}\n" for word in latin_words)
    process = subprocess.run(
        _ESPEAK_COMMAND, input=text, capture_output=True, encoding="utf-8", errors="replace"
    )
    lines = process.stdout.splitlines()
    if process.returncode or len(lines) != len(latin_words):
        raise PyaccentError(
            f"espeak-ng exited with status {process.returncode} and {len(lines)} pronunciations "
            f"for {len(latin_words)} words: {process.stderr.strip() or 'no message'}. Install "
            "version 1.50 or later, with its voice en-us."
        )
    pronunciations = zip(latin_words, map(_convert_to_arpabet, lines), strict=True)
    return {word: phones for word, phones in pronunciations if phones}


def _convert_to_arpabet(espeak_line: str) -> Pronunciation:
    """Convert a line of `espeak-ng -x` to ARPAbet. Return () if it has an unknown phoneme."""
    tokens = espeak_line.strip().removeprefix(_ROMAN_NUMERAL_PREFIX).split()
    phones: list[str] = []
    for token, next_token in zip(tokens, [*tokens[1:], ""], strict=False):
        stress = _STRESS_BY_MARK.get(token[0], "0")
        phoneme = token.lstrip("',%=")
        if next_token == ";" and phoneme in ("I", "I2", "I#"):  # before a vowel, as in "radio"
            phoneme = "i"
        if phoneme not in _ARPABET_BY_PHONEME:
            return ()
        for phone in _ARPABET_BY_PHONEME[phoneme]:
            if phone in _ARPABET_VOWELS:
                phones.append(phone + stress)
                stress = "0"
            elif not (phone == "R" and phones and phones[-1].startswith(("R", "ER"))):
                phones.append(phone)  # espeak-ng repeats the R of an r-coloured vowel
    return tuple(phones)

"""Text normalisation: conversion of written English to spoken words, and to a lexicon's words."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pyaccent.data.directory import DataDir, Table
from pyaccent.data.ids import COLOUR_CODE
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.io.streams import open_decompressed
from pyaccent.io.text import iter_keyed_lines
from pyaccent.lang.numerals import compile_expression_pattern, verbalise_expression

ACRONYM = re.compile(r"(?:[A-Z]\.){2,}")

_APOSTROPHES = dict.fromkeys(
    map(
        ord,
        "`\x92\u00b4\u02b9\u02bb\u02bc\u02bd\u02be\u02bf\u02c8\u02ca\u02cb\u0384\u055a\u05f3\u1fbd"
        "\u1fbf\u1fef\u1ffd\u2018\u2019\u201b\u2032\u2035\u275b\u275c\ua78b\ua78c\uff07\uff40",
    ),
    "'",
)
# Applied before NFKD, which would turn these characters into letters, digits or spaces.
_REPLACEMENTS = _APOSTROPHES | {
    ord("\N{MASCULINE ORDINAL INDICATOR}"): "°",
    ord("\N{RING ABOVE}"): "°",
    ord("\N{NUMERO SIGN}"): " NUMBER ",
    ord("\N{TRADE MARK SIGN}"): " ",
    ord("\N{SERVICE MARK}"): " ",
    ord("\N{ZERO WIDTH SPACE}"): " ",
    ord("\N{SUPERSCRIPT TWO}"): " SQUARED ",
    ord("\N{SUPERSCRIPT THREE}"): " CUBED ",
    ord("\N{NON-BREAKING HYPHEN}"): "-",
    ord("\N{HYPHEN}"): "-",
    ord("\N{FIGURE DASH}"): "-",
    ord("\N{DOUBLE PRIME}"): '"',
    ord("\N{RIGHT DOUBLE QUOTATION MARK}"): '"',
}
_SYMBOLS = {
    "%": "PERCENT",
    "&": "AND",
    "+": "PLUS",
    "=": "EQUALS",
    "@": "AT",
    "°": "DEGREES",
    "±": "PLUS OR MINUS",
    "\N{MINUS SIGN}": "MINUS",
    "\N{MULTIPLICATION SIGN}": "TIMES",
    "\N{DIVISION SIGN}": "DIVIDED BY",
    "§": "SECTION",
}

_VULGAR_FRACTION = re.compile(r"(?:(?<=[0-9]) ?)?([¼-¾⅐-⅞])")
_SPACED_LETTERS = re.compile(r"(?<!\S)(?:[A-Za-z]\. )+[A-Za-z]\.(?!\w)")
# Parentheses and asterisks also enclose spoken text, so only these events are annotations there.
_EVENT = (
    r"(?:laugh(?:s|ter|ing)|chuckles|applause|music|cough(?:s|ing)|sighs|clears throat|crosstalk"
    r"|inaudible|unintelligible|(?:long )?pause|silence|(?:background )?noise)"
)
# A non-speech annotation: a noise, a hesitation or a transcriber's comment.
_ANNOTATION = re.compile(
    r"<(?![\s0-9=])[^<>]*(?<!\s)>|\[[^\[\]]*\]|\{[^{}]*\}|!SIL\b|%HESITATION\b"
    rf"|(?<![\w+])\+\+?[A-Z]+\+\+?|\({_EVENT}\)|\*{_EVENT}\*",
    re.IGNORECASE,
)
_WORD = re.compile(rf"{ACRONYM.pattern}(?![A-Z])|[^\W\d_]+(?:'[^\W\d_]+)*")
# Not a transcriber's prefix, as in %UH, nor a row of equals signs.
_SYMBOL = re.compile(rf"(?!(?<!\w)[%+][A-Z]|==|(?<==)=)[{''.join(_SYMBOLS)}]")
_MAY_SPAN_SPACES = re.compile(r"[0-9<\[{(*]")
_NUMERIC_CHARACTER = re.compile(r"[0-9]")
_SPACED_SYMBOL = re.compile(r"[0-9] ?[¼-¾⅐-⅞º˚℃℉](?: ?[CF]\b)?")
_PROTECTED_SPACE = "\0"


def tokenise_line(line: str) -> list[str]:
    """Split `line` at white space, except inside U. S. A., [long pause] or $5 million."""
    if "\x1b" in line:
        line = COLOUR_CODE.sub("", line)
    if ". " in line:
        line = _SPACED_LETTERS.sub(lambda letters: letters[0].replace(" ", ""), line)
    if not _MAY_SPAN_SPACES.search(line):
        return line.split()
    line = " ".join(line.replace(_PROTECTED_SPACE, " ").split())
    characters = list(line)
    patterns = [_ANNOTATION]
    if _NUMERIC_CHARACTER.search(line):
        patterns += [compile_expression_pattern(), _SPACED_SYMBOL]
    for pattern in patterns:
        for match in pattern.finditer(line.translate(_APOSTROPHES)):
            start, end = match.span()
            characters[start:end] = line[start:end].replace(" ", _PROTECTED_SPACE)
    return [token.replace(_PROTECTED_SPACE, " ") for token in "".join(characters).split()]


def _fold_characters(token: str) -> str:
    """Return `token` in upper case, without accents, and with one form of each symbol."""
    if token.isascii():
        return token.replace("`", "'").upper()
    token = _VULGAR_FRACTION.sub(r" \1", token.translate(_REPLACEMENTS))
    token = unicodedata.normalize("NFKD", token).upper().translate(_APOSTROPHES)
    return "".join(
        str(unicodedata.decimal(character, character))
        for character in token
        if not unicodedata.combining(character) and unicodedata.category(character) != "Cf"
    )


@functools.lru_cache(1 << 20)
def _verbalise_token(token: str) -> tuple[str, ...]:
    """Return the words and the annotations of `token`, in order."""
    text = _fold_characters(token)
    has_digits = _NUMERIC_CHARACTER.search(text)
    pieces: list[str] = []
    position = 0
    while position < len(text):
        if annotation := _ANNOTATION.match(text, position):
            pieces.append(annotation[0])
            position = annotation.end()
        elif has_digits and (expression := verbalise_expression(text, position)):
            words, position = expression
            pieces += words.split()
        elif word := _WORD.match(text, position):
            pieces.append(word[0])
            position = word.end()
        else:
            if _SYMBOL.match(text, position):
                pieces += _SYMBOLS[text[position]].split()
            position += 1
    return tuple(pieces)


@functools.lru_cache(1 << 20)
def normalise_token(token: str) -> tuple[str, ...]:
    """Return upper-case words without punctuation or accents, with numbers and signs spelt out.

    Hyphens and underscores separate words. Annotations such as <noise> are dropped.
    """
    return tuple(itertools.filterfalse(_ANNOTATION.fullmatch, _verbalise_token(token)))


def normalise_text(line: str) -> list[str]:
    """Return the spoken words of `line`, in upper case, with numbers and symbols spelt out."""
    return [word for token in tokenise_line(line) for word in normalise_token(token)]


def _normalise_case(word: str) -> str:
    return unicodedata.normalize("NFC", word.translate(_APOSTROPHES).upper())


class LexiconMatcher:
    """Maps text to a lexicon's words, ignoring case, apostrophe style and Unicode form."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = dict.fromkeys(words)
        self._words_by_upper_case = {_normalise_case(word): word for word in reversed(self._words)}
        self._token_cache: dict[str, list[str]] = {}

    def find_word(self, word: str) -> str | None:
        """Return the lexicon's spelling of `word`, or None if it is out of vocabulary."""
        if word in self._words:
            return word
        return self._words_by_upper_case.get(_normalise_case(word))

    def __call__(self, line: str) -> list[str]:
        """Return `normalise_text(line)` in the lexicon's spelling, keeping its exact tokens.

        Words that the lexicon lacks are upper-cased, and annotations that it lacks are dropped.
        """
        words = []
        for token in tokenise_line(line):
            if token not in self._token_cache:
                self._token_cache[token] = self._match_token(token)
            words += self._token_cache[token]
        return words

    def _match_token(self, token: str) -> list[str]:
        pieces: Sequence[str] = token.split()
        if not all(map(self.find_word, pieces)):
            pieces = _verbalise_token(token)
        return [
            self.find_word(piece) or piece
            for piece in pieces
            if self.find_word(piece) or not _ANNOTATION.fullmatch(piece)
        ]


def get_transcripts(data: DataDir) -> Table:
    """Return the transcript of each utterance that has one, sorted by utterance id."""
    table = data.get_table("partial_text") | data.get_table("text")
    text = {key: table[key] for key in sorted(data.utt2spk) if key in table}
    if not text:
        raise PyaccentError(f"{data.path} has no transcripts. Put them in its file `text`.")
    return text


def read_sentences(source: Path) -> Iterator[str]:
    """Yield a data directory's transcripts, or the lines of a text file, which may be gzipped."""
    if source.is_dir():
        yield from get_transcripts(read_data_dir(source)).values()
        return
    with open_decompressed(source) as stream:
        yield from (f"{first} {rest}" for _, first, rest in iter_keyed_lines(stream, source))

"""Parse time-aligned transcripts of whole shows: Hub4's SGML of 1996 and 1997, UTF, and STM."""

from __future__ import annotations

import html.parser
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyaccent.corpora.entries import parse_gender
from pyaccent.data.ids import COLOUR_CODE
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_text, read_text_bytes

# The text of an STM segment that sclite does not score.
IGNORE_SEGMENT_TOKEN = "ignore_time_segment_in_scoring"
HESITATION = "%HESITATION"
# The table of a data directory with STM references, in sclite's syntax: (UH) { I AM / I'M / @ }
REFERENCE_TABLE = "utt2ref"
# The table with each recording's STM segments that have no words: channel, start, end, and so on.
NONSPEECH_TABLE = "reco2nonspeech"
ALTERNATION_TOKENS = frozenset("{/}@")

_MAX_OVERLAP_SECONDS = 0.25
_MIN_STM_FIELDS = 5
_PSEUDO_SPEAKERS = {"inter_segment_gap", "excluded_region"}
# A segment with one of these tags is not English speech of a single speaker.
_EXCLUSION_TAGS = {"overlap", "foreign", "noscore"}
_SPELLED_LETTERS = re.compile(r"(?:_[A-Za-z](?![A-Za-z]) ?){2,}")  # _C_N_N or _C _N _N
_STM_NOISE = re.compile(r"\[[^\[\]]*\]|\{[^\s{}/][^{}/]*\}")  # [door slam] or {breath}
_SGML_NOISE = re.compile(r"\[[^\[\]<]*\]|\{[^{}<]*\}")
_PARENTHESISED = re.compile(r"(?<!\S)\(+([^(){}]*)\)+[.,?!]*(?!\S)")
# Transcribers' markup around a word, as in %uh or ^Paris, but not the signs of +5, #1 or 5%.
_WORD_MARKUP = re.compile(r"^(?:[\^@*()]|[+#](?![0-9])|%(?=[^\W\d]))+|[\^@*()#]+$")


@dataclass(frozen=True)
class AnnotatedSegment:
    """A time range of a show with its transcript: an STM line, or part of an SGML turn."""

    location: str  # "file:line", for error messages
    show: str
    speaker: str
    start: float  # seconds
    end: float  # seconds
    words: list[str] = field(default_factory=list)  # without markup, for training
    gender: str = ""
    channel: str = "1"
    is_excluded: bool = False  # overlapped, foreign, unintelligible, or marked as not scored
    reference: str = ""  # an STM's words with their markup, if any is optional or an alternative
    is_nonspeech: bool = False  # an STM segment without words, where any word is an insertion


def read_show_transcript(path: Path) -> list[AnnotatedSegment]:
    """Return the segments of `path`, in file order. Any suffix but .stm is read as SGML or UTF."""
    if path.suffix.lower() == ".stm":
        return list(_parse_stm(COLOUR_CODE.sub("", read_text(path)), path))
    parser = _Hub4Parser(path)
    try:
        parser.feed(read_text_bytes(path).decode("latin-1"))  # Hub4's encoding
        parser.close()
    except (AssertionError, ValueError):  # raised by HTMLParser, for example at <![
        line_number, _ = parser.getpos()
        raise PyaccentError(f"{path}:{line_number}: malformed SGML markup. Correct it.") from None
    return parser.segments


def _parse_seconds(value: str | None, location: str) -> float:
    if value is None or not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", value):
        raise PyaccentError(
            f"{location}: expected a time in seconds and found {value!r}. Correct it."
        )
    return float(value)


def _parse_stm(text: str, path: Path) -> Iterator[AnnotatedSegment]:
    for line_number, line in enumerate(text.splitlines(), 1):
        is_comment = line.lstrip().startswith(";;")
        if line.strip() and not is_comment:
            yield _parse_stm_line(line, f"{path}:{line_number}")


def _parse_stm_line(line: str, location: str) -> AnnotatedSegment:
    """Parse `SHOW CHANNEL SPEAKER START END [<LABEL,...>] TEXT`."""
    fields = line.split()
    if len(fields) < _MIN_STM_FIELDS:
        raise PyaccentError(
            f"{location}: expected a show, channel, speaker, start, end and words. Correct it."
        )
    show, channel, speaker, start_field, end_field, *text_fields = fields
    labels = []
    if text_fields and text_fields[0].startswith("<"):
        labels = text_fields.pop(0).strip("<>").split(",")
    tokens = parse_stm_text(" ".join(text_fields), location)
    start = _parse_seconds(start_field, location)
    end = _parse_seconds(end_field, location)
    if end < start:
        raise PyaccentError(
            f"{location}: the end {end_field} is before the start {start_field}. Correct it."
        )
    # A label of one letter, such as F, need not be a gender.
    genders = (parse_gender(label) for label in labels if len(label) > 1)
    words = select_training_words(tokens)
    may_have_speech = bool(tokens) or "((" in line or speaker.lower() == "excluded_region"
    return AnnotatedSegment(
        location,
        show,
        speaker,
        start,
        end,
        words=words,
        gender=next(filter(None, genders), ""),
        channel=channel.lower(),
        is_excluded=IGNORE_SEGMENT_TOKEN in " ".join(tokens).lower()
        or speaker.lower() in _PSEUDO_SPEAKERS,
        reference=" ".join(tokens) if tokens != words else "",
        is_nonspeech=not may_have_speech,
    )


def parse_stm_text(text: str, location: str) -> list[str]:
    """Return the tokens of an STM segment's `text`: words, (optional) words, and { / @ }.

    Noises and transcribers' markup are removed. Errors are prefixed with `location`.
    """
    text = re.sub(r"([{}])", r" \1 ", _STM_NOISE.sub(" ", text))
    text = _PARENTHESISED.sub(_format_optional_words, text)
    tokens: list[str] = []
    depth = 0  # of braces
    for word in text.split():
        depth += (word == "{") - (word == "}")
        if depth < 0:
            break
        parts = re.split("(/)", word) if depth else [word]
        for token in map(strip_nist_tags, parts):
            if token in ALTERNATION_TOKENS:
                if depth or token == "}":
                    tokens.append(token)
            elif is_optional_word(token):
                tokens += [f"({optional})" for optional in _remove_word_markup([token])]
            else:
                tokens += _remove_word_markup([token])
    if depth:
        raise PyaccentError(
            f"{location}: the braces are unbalanced. Write alternatives as {{ one / other }}."
        )
    return tokens


def _format_optional_words(match: re.Match[str]) -> str:
    """Rewrite the match of `(two words)` as `(two) (words)`."""
    return " ".join(f"({strip_nist_tags(word)})" for word in match[1].split())


def is_optional_word(token: str) -> bool:
    """Return whether `token` is in parentheses, so that omitting it is not an error."""
    return token.startswith("(") and token.endswith(")")


def select_training_words(tokens: list[str]) -> list[str]:
    """Return the first of each set of alternatives, without optional fragments and hesitations.

    `tokens` come from `parse_stm_text`. Fragments and hesitations have no pronunciation: a lexicon
    would give (TH-) the phones of the letters T H.
    """
    words: list[str] = []
    is_past_first: list[bool] = []  # for each open alternation
    for token in tokens:
        if token == "{":
            is_past_first.append(False)
        elif token == "/":
            is_past_first[-1] = True
        elif token == "}":
            is_past_first.pop()
        elif token == "@" or any(is_past_first):
            continue
        elif not is_optional_word(token):
            words.append(token)
        elif not re.fullmatch(rf"-.*|.*-|{HESITATION}", token[1:-1], re.IGNORECASE):
            words.append(token[1:-1])
    return words


def strip_nist_tags(word: str) -> str:
    """Return `word` without the tags that NIST's files put after an unescaped semicolon."""
    return re.split(r"(?<!\\);", word)[0].replace("\\", "")


def _remove_word_markup(words: list[str]) -> list[str]:
    """Return `words` without noises, which start with [ or {, and without markup such as ^."""
    stripped_words = (
        HESITATION if HESITATION in word.upper() else _WORD_MARKUP.sub("", word)
        for word in words
        if word[:1] not in "[{"
    )
    return [word for word in stripped_words if word]


def _format_abbreviation(match: re.Match[str]) -> str:
    """Rewrite the match of `_C_N_N` as `C.N.N.`, keeping a trailing space."""
    abbreviation = "".join(f"{letter}." for letter in re.findall("[A-Za-z]", match[0]))
    return f"{abbreviation} " if match[0].endswith(" ") else abbreviation


class _Hub4Parser(html.parser.HTMLParser):
    """Collects the `segments` of Hub4's SGML of 1996 or 1997, or of a UTF file.

    All three have <turn> or <segment> elements, which <time> or <sync> tags divide, and tags that
    mark overlapped speech. UTF writes a range as <b_NAME> ... <e_NAME>.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.segments: list[AnnotatedSegment] = []
        self._path = path
        self._show = path.stem
        self._current: AnnotatedSegment | None = None
        self._open_tags: set[str] = set()  # "comment", and those of _EXCLUSION_TAGS

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        line_number, _ = self.getpos()
        location = f"{self._path}:{line_number}"

        def parse_time(name: str, alternative_name: str) -> float:
            value = attributes.get(name, attributes.get(alternative_name))
            return _parse_seconds(value, location)

        if tag in ("episode", "utf"):
            filename = attributes.get("filename") or attributes.get("audio_filename") or self._show
            self._show = Path(filename).name
        elif tag in ("turn", "segment"):
            self._finish_segment()
            self._open_tags.clear()
            self._current = AnnotatedSegment(
                location,
                self._show,
                speaker=attributes.get("speaker") or location,
                start=parse_time("starttime", "s_time"),
                end=parse_time("endtime", "e_time"),
                gender=parse_gender(attributes.get("spkrtype") or ""),
                channel=(attributes.get("channel") or "1").lower(),
            )
        elif tag in ("time", "sync") and self._current:
            boundary = parse_time("sec", "time")
            if self._current.start < boundary < self._current.end:
                self.segments.append(replace(self._current, end=boundary))
                self._current = replace(
                    self._current, location=location, start=boundary, words=[], is_excluded=False
                )
        elif tag.removeprefix("b_") in _EXCLUSION_TAGS:
            self._open_tags.add(tag.removeprefix("b_"))
            self._exclude_segment()
        elif tag.startswith("e_"):
            self._open_tags.discard(tag.removeprefix("e_"))
        elif tag == "comment":
            self._open_tags.add(tag)

    def handle_endtag(self, tag: str) -> None:
        self._open_tags.discard(tag)
        if tag in ("turn", "segment"):
            self._finish_segment()

    def handle_data(self, data: str) -> None:
        if not self._current or not data.strip() or "comment" in self._open_tags:
            return
        is_unintelligible = "(( ))" in " ".join(data.split())
        if self._open_tags or is_unintelligible:
            self._exclude_segment()
        text = _SPELLED_LETTERS.sub(_format_abbreviation, data)
        text = _SGML_NOISE.sub(" ", text)
        self._current.words.extend(_remove_word_markup(text.split()))

    def close(self) -> None:
        super().close()
        self._finish_segment()

    def _exclude_segment(self) -> None:
        if self._current:
            self._current = replace(self._current, is_excluded=True)

    def _finish_segment(self) -> None:
        if self._current:
            self.segments.append(self._current)
        self._current = None


def exclude_overlaps(segments: list[AnnotatedSegment]) -> list[AnnotatedSegment]:
    """Return one channel's `segments` sorted by start, with `is_excluded` set where they overlap.

    Only an overlap of more than _MAX_OVERLAP_SECONDS between two speakers' words counts.
    """
    ordered = sorted(segments, key=lambda segment: segment.start)
    overlapped_indices = set()
    for index, segment in enumerate(ordered):
        for later_index in range(index + 1, len(ordered)):
            later = ordered[later_index]
            if later.start >= segment.end - _MAX_OVERLAP_SECONDS:
                break
            if later.speaker != segment.speaker and segment.words and later.words:
                overlapped_indices |= {index, later_index}
    return [
        replace(segment, is_excluded=segment.is_excluded or index in overlapped_indices)
        for index, segment in enumerate(ordered)
    ]


def format_nonspeech(segments: list[AnnotatedSegment], channels: list[str]) -> str:
    """Return a show's line of NONSPEECH_TABLE, with `channels` numbered from 0."""
    speech = [segment for segment in segments if not segment.is_nonspeech]
    return " ".join(
        f"{channels.index(segment.channel)} {segment.start:.3f} {segment.end:.3f}"
        for segment in segments
        if segment.is_nonspeech and not any(_is_overlapping(segment, other) for other in speech)
    )


def _is_overlapping(first: AnnotatedSegment, second: AnnotatedSegment) -> bool:
    return first.channel == second.channel and first.start < second.end and second.start < first.end

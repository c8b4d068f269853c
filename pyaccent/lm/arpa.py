"""Back-off n-gram models: read and written as ARPA, and queried through KenLM."""

from __future__ import annotations

import itertools
import os
import re
from array import array
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.extras import import_extra
from pyaccent.io.atomic import open_atomic_file
from pyaccent.io.streams import count_remaining_bytes, open_decompressed
from pyaccent.io.text import decode_utf8, iter_numbered_lines
from pyaccent.lm.backoff import BackoffModel

MAX_ORDER = 6  # the limit of KenLM's default build
_MAX_LOG10_MAGNITUDE = 99  # in ARPA files, -99 stands for a probability of 0

# The leading bytes of formats that are mistaken for ARPA, and the error message for each.
_UNSUPPORTED_FORMATS = {
    b"mmap lm http://kheafield.com/code": (
        "a KenLM binary model. A decoding graph needs the list of n-grams, which KenLM cannot "
        "export from a binary. Give the ARPA file that build_binary read; it may be gzipped"
    ),
    b"Trie Language Model": (
        "a CMU Sphinx binary model. Convert it with: sphinx_lm_convert -i FILE -o lm.arpa"
    ),
    b"SRILM_BINARY_NGRAM": (
        "an SRILM binary model. Convert it with: ngram -order N -lm FILE -write-lm lm.arpa"
    ),
    b"\xd6\xfd\xb2\x7e": "an OpenFst file. Give the ARPA file that it was compiled from",
    b"\x1f\x8b": "compressed with gzip. Decompress it, or give it the suffix .gz",
    b"BZh91AY&SY": "compressed with bzip2. Decompress it with bunzip2",
    b"\xfd7zXZ": "compressed with xz. Decompress it with unxz",
}


def _reject_unsupported_format(stream: BufferedReader, path: Path) -> None:
    for magic, description in _UNSUPPORTED_FORMATS.items():
        if stream.peek(len(magic)).startswith(magic):
            raise PyaccentError(f"{path} is {description}.")


def require_arpa_header(path: Path) -> None:
    """Raise unless `path` starts as an ARPA model. The n-grams are not read."""
    with open_decompressed(path) as stream:
        _read_header(stream, path)


def is_arpa(path: Path) -> bool:
    """Return whether `path` is an ARPA model and not text. Raise for a known binary format."""
    with open_decompressed(path) as stream:
        _reject_unsupported_format(stream, path)
        return bool(re.search(rb"(?m)^(\xef\xbb\xbf)?\\data\\\s*$", stream.read(1 << 16)))


def _read_header(
    stream: BufferedReader, path: Path
) -> tuple[list[int], Iterator[tuple[int, bytes]]]:
    """Return each order's n-gram count, and the numbered lines from the first section on."""
    _reject_unsupported_format(stream, path)
    available_bytes = count_remaining_bytes(stream)
    lines = iter_numbered_lines(stream, path)
    if not any(line.strip().endswith(b"\\data\\") for _, line in lines):
        raise PyaccentError(f"{path} is not an ARPA model: it has no \\data\\ line.")
    ngram_counts: list[int] = []
    for line_number, line in lines:
        if line.lstrip().startswith(b"\\"):
            # A line has order + 1 fields, each of at least one byte and a separator.
            min_bytes = sum(count * 2 * (order + 1) for order, count in enumerate(ngram_counts, 1))
            has_unigrams = any(ngram_counts[:1])
            if has_unigrams and (available_bytes is None or min_bytes <= available_bytes):
                return ngram_counts, itertools.chain([(line_number, line)], lines)
            break
        if match := re.fullmatch(rb"\s*ngram\s+[0-9]+\s*=\s*([0-9]{1,18})\s*", line):
            ngram_counts.append(int(match[1]))
        elif line.strip():
            raise PyaccentError(f"{path}:{line_number}: expected ngram N=COUNT. Correct the line.")
    raise _make_truncation_error(path)


def _make_truncation_error(path: Path) -> PyaccentError:
    return PyaccentError(
        f"{path} does not contain the n-grams that its \\data\\ section declares. "
        "Check whether the file was cut off."
    )


def read_arpa(path: Path, max_order: int = 0) -> BackoffModel:
    """Read an ARPA file, which may be gzipped. If `max_order` is positive, skip higher orders."""
    word_ids: dict[bytes, int] = {}
    # By order: the n-grams' word ids, concatenated, and their log10 probabilities and back-offs.
    sections: list[tuple[array[int], array[float], array[float]]] = []
    with open_decompressed(path) as stream:
        ngram_counts, lines = _read_header(stream, path)
        order = 0
        for line_number, line in lines:
            fields = line.split()
            if not fields:
                continue
            try:
                if fields[0].startswith(b"\\"):
                    if fields[0] == b"\\end\\" or order == max_order > 0:
                        break
                    sections.append((array("i"), array("f"), array("f")))
                    ngram_words, probabilities, backoffs = sections[-1]
                    order += 1
                elif order < len(fields) <= order + 2:
                    if order == 1:
                        word_ids.setdefault(fields[1], len(word_ids))
                    ngram_words.extend([word_ids[word] for word in fields[1 : order + 1]])
                    probabilities.append(float(fields[0]))
                    backoffs.append(float(fields[-1]) if len(fields) > order + 1 else 0)
                else:
                    raise ValueError
            except (ValueError, KeyError):
                raise PyaccentError(
                    f"{path}:{line_number}: expected a log probability, {order} words that are "
                    "among the unigrams, and an optional back-off weight. Correct the line."
                ) from None
        else:  # no \end\
            raise _make_truncation_error(path)
    if [len(probabilities) for _, probabilities, _ in sections] != ngram_counts[
        : max_order or None
    ]:
        raise _make_truncation_error(path)

    model = BackoffModel([decode_utf8(word, path) for word in word_ids], [])
    for order, (ngram_words, probabilities, backoffs) in enumerate(sections, 1):
        weights = np.maximum(np.array([probabilities, backoffs], float), -_MAX_LOG10_MAGNITUDE)
        if not weights.max(initial=0) <= _MAX_LOG10_MAGNITUDE:
            raise PyaccentError(
                f"{path}: a log probability or back-off weight of its {order}-grams is NaN or "
                f"above {_MAX_LOG10_MAGNITUDE}. Correct it."
            )
        ngrams = np.array(ngram_words, np.int64).reshape(-1, order)
        with add_error_context(path):
            model = model.add_order(ngrams, *weights)
    return model


def write_arpa(model: BackoffModel, path: Path) -> None:
    """Write `model` atomically, with five decimal places."""
    with open_atomic_file(path) as stream:
        stream.write(b"\\data\\\n")
        for order, level in enumerate(model.levels, 1):
            stream.write(b"ngram %d=%d\n" % (order, len(level.word)))
        words = [word.encode() for word in model.words]
        ngrams = words
        for order, level in enumerate(model.levels, 1):
            if order > 1:
                pairs = zip(level.prefix.tolist(), level.word.tolist(), strict=True)
                ngrams = [ngrams[prefix] + b" " + words[word] for prefix, word in pairs]
            columns = [level.log10_probability.tolist(), ngrams]
            line_format = b"%.5f\t%b\n"
            if order < len(model.levels):
                columns.append(level.log10_backoff.tolist())
                line_format = b"%.5f\t%b\t%.5f\n"
            stream.write(b"\n\\%d-grams:\n" % order)
            stream.writelines(map(line_format.__mod__, zip(*columns, strict=True)))
        stream.write(b"\n\\end\\\n")


class NgramScorer:
    """The ARPA model at `path`, loaded into KenLM."""

    def __init__(self, path: Path) -> None:
        kenlm = import_extra("kenlm")
        require_arpa_header(path)  # KenLM allocates whatever the header declares
        self._state_class = kenlm.State
        config = kenlm.Config()
        config.show_progress = False
        config.arpa_complain = kenlm.ARPALoadComplain.NONE
        try:
            self._model = kenlm.Model(os.fsencode(path), config)
        except (OSError, UnicodeDecodeError):
            raise PyaccentError(
                f"KenLM cannot load {path}: it is missing, truncated or not an ARPA model. "
                "Rerun the step that wrote it."
            ) from None

    def score_sentence(self, sentence: str) -> float:
        """Return the log10 probability of the space-separated words, followed by </s>."""
        # KenLM's own total is a float32, which loses precision over a long recording.
        return float(sum(score[0] for score in self._model.full_scores(sentence)))

    def get_start_state(self) -> Any:
        """Return KenLM's state after <s>. States are hashable."""
        state = self._state_class()
        self._model.BeginSentenceWrite(state)
        return state

    def score_word(self, state: Any, word: str) -> tuple[float, Any]:
        """Return the log10 probability of `word` in `state`, and the next state."""
        next_state = self._state_class()
        return self._model.BaseScore(state, word, next_state), next_state

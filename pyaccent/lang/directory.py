"""Reader for a lang directory made by steps/prepare_lang.sh or by Kaldi."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets
from pyaccent.errors import PyaccentError, convert_parse_errors
from pyaccent.hmm.topology import Topology, count_pdf_classes, read_topology
from pyaccent.io.tables import read_file
from pyaccent.io.text import read_text
from pyaccent.lang.text import LexiconMatcher
from pyaccent.tree.build import TreeRoot

COMPOUNDS_FILE = "compounds"  # each line has a compound word, then its parts
PRONUNCIATION_PROBABILITIES_FILE = (
    "phones/align_probabilities.txt"  # one for each line of align_lexicon.int
)
# These two exist only if G.fst is pruned: the pruned model, and the model before pruning.
DECODING_LM_FILE = "G.arpa"
FULL_LM_FILE = "full.arpa"
_MAX_SYMBOL_ID_DIGITS = 7  # bounds the length of the list that is indexed by symbol id


@dataclass(frozen=True)
class PronunciationTable:
    """A lexicon as flat arrays, sorted by word id. Word id 0 is the optional silence."""

    word_ids: Ints  # (pronunciations,)
    costs: Floats  # (pronunciations,) negative log probabilities
    phone_offsets: Ints  # (pronunciations + 1,) offsets into `phones`
    phones: Ints  # the phone ids of all pronunciations, concatenated

    @classmethod
    def from_entries(cls, entries: list[tuple[int, float, list[int]]]) -> PronunciationTable:
        """Build the arrays from one (word id, probability, phone ids) entry per pronunciation."""
        sorted_entries = sorted(entries, key=lambda entry: entry[0])
        word_ids, probabilities, phone_sequences = zip(*sorted_entries, strict=True)
        phone_ids = np.array([phone for sequence in phone_sequences for phone in sequence])
        phone_offsets = compute_offsets(np.array([*map(len, phone_sequences)]))
        return cls(np.array(word_ids), -np.log(probabilities), phone_offsets, phone_ids)

    @property
    def no_silence_cost(self) -> float:
        """The negative log probability of skipping the optional silence."""
        return -float(np.log1p(-np.exp(-self.costs[0])))


def read_symbol_table(path: Path) -> list[str]:
    """Read an OpenFst symbol table into a list indexed by id. An unused id has an empty string."""
    symbols: dict[int, str] = {}
    for line_number, fields in enumerate(map(str.split, read_text(path).split("\n")), 1):
        if len(fields) == 2 and fields[1].isdecimal() and len(fields[1]) <= _MAX_SYMBOL_ID_DIGITS:
            symbols[int(fields[1])] = fields[0]
        elif fields:
            raise PyaccentError(
                f"{path}:{line_number}: expected a symbol and its number, an integer of at most "
                f"{_MAX_SYMBOL_ID_DIGITS} digits. Correct the line."
            )
    return [symbols.get(symbol_id, "") for symbol_id in range(max(symbols, default=0) + 1)]


class Lang:
    """A lang directory, whose files are read on first use.

    A graph directory can be opened too: it has the files that decoding needs.
    """

    def __init__(self, path: Path) -> None:
        if not (path / "words.txt").is_file():
            raise PyaccentError(
                f"{path} is not a lang or graph directory: it has no words.txt. Check the order "
                "of the arguments."
            )
        self.path = path

    def read_fields(self, name: str) -> list[list[str]]:
        """Return the fields of each non-empty line of the file `name`."""
        return [*filter(None, map(str.split, read_text(self.path / name).split("\n")))]

    @contextmanager
    def _parse_file(self, name: str) -> Iterator[list[list[str]]]:
        """Yield the lines' fields, and report a parsing error in the block against the file."""
        with convert_parse_errors(self.path / name):
            yield self.read_fields(name)

    def read_integers(self, name: str) -> list[list[int]]:
        """Return the integers of each line of the file `name`, such as phones/sets.int."""
        with self._parse_file(name) as lines:
            return [[*map(int, line)] for line in lines]

    @cached_property
    def words(self) -> list[str]:
        """The word symbols, indexed by word id."""
        return read_symbol_table(self.path / "words.txt")

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: word_id for word_id, word in enumerate(self.words)}

    @cached_property
    def phones(self) -> list[str]:
        """The phone symbols, indexed by phone id."""
        return read_symbol_table(self.path / "phones.txt")

    @cached_property
    def topology(self) -> Topology:
        return read_file(self.path / "topo", read_topology)

    @cached_property
    def silence_phone_ids(self) -> list[int]:
        """The ids of the silence and noise phones."""
        with self._parse_file("phones/silence.csl") as lines:
            return [*map(int, lines[0][0].split(":"))]

    @cached_property
    def tree_roots(self) -> list[TreeRoot]:
        """The roots of the phonetic decision tree."""
        roots = []
        with self._parse_file("phones/roots.int") as lines:
            for sharing, splitting, *phone_fields in lines:
                phone_ids = [*map(int, phone_fields)]
                class_count = max(count_pdf_classes(self.topology[phone]) for phone in phone_ids)
                roots.append(
                    TreeRoot(phone_ids, class_count, sharing == "shared", splitting == "split")
                )
        return roots

    @cached_property
    def pronunciations(self) -> PronunciationTable:
        """The lexicon of phones/align_lexicon.int.

        Kaldi stores pronunciation probabilities only in L.fst, so in its directories every
        pronunciation gets probability 1, and the optional silence 0.5.
        """
        with self._parse_file("phones/align_lexicon.int") as lines:
            word_ids = [int(line[0]) for line in lines]
            phone_sequences = [[*map(int, line[2:])] for line in lines]
            if not 0 <= min(word_ids) <= max(word_ids) < len(self.words):
                raise ValueError("word id out of range")
            if not all(0 < min(ids) <= max(ids) < len(self.phones) for ids in phone_sequences):
                raise ValueError("phone id out of range")
        if 0 not in word_ids:
            raise PyaccentError(
                f"{self.path} has no optional silence: phones/align_lexicon.int has no entry for "
                "<eps>. Rebuild it with steps/prepare_lang.sh."
            )
        probabilities = [1.0 if word_id else 0.5 for word_id in word_ids]
        if (self.path / PRONUNCIATION_PROBABILITIES_FILE).exists():
            with self._parse_file(PRONUNCIATION_PROBABILITIES_FILE) as lines:
                probabilities = [float(line[0]) for line in lines]
                if len(probabilities) != len(word_ids):
                    raise ValueError("expected one probability per pronunciation")
                if not all(0 < probability <= 1 for probability in probabilities):
                    raise ValueError("probability out of range")
        return PronunciationTable.from_entries(
            [*zip(word_ids, probabilities, phone_sequences, strict=True)]
        )

    @cached_property
    def word_positions(self) -> dict[int, str]:
        """The word position of each phone id: begin, internal, end, singleton or nonword."""
        if not (self.path / "phones/word_boundary.int").exists():
            raise PyaccentError(
                f"{self.path} has no phones/word_boundary.int. Rebuild it with "
                "position-dependent phones."
            )
        with self._parse_file("phones/word_boundary.int") as lines:
            positions = {int(phone_id): position for phone_id, position in lines}
            if not positions.keys() >= set(self.pronunciations.phones.tolist()):
                raise ValueError("a phone of the lexicon has no word position")
        return positions

    @cached_property
    def _matcher(self) -> LexiconMatcher:
        word_ids = np.unique(self.pronunciations.word_ids)
        return LexiconMatcher(self.words[word_id] for word_id in word_ids if word_id)

    @cached_property
    def _part_ids_by_compound(self) -> dict[int, list[int]]:
        if not (self.path / COMPOUNDS_FILE).exists():
            return {}
        with self._parse_file(COMPOUNDS_FILE) as lines:
            return {
                self.word_ids[compound]: [self.word_ids[part] for part in parts]
                for compound, *parts in lines
            }

    @cached_property
    def oov_word_id(self) -> int:
        """The word id that replaces out-of-vocabulary words."""
        with self._parse_file("oov.int") as lines:
            return int(lines[0][0])

    def normalise_transcript(self, line: str) -> list[str]:
        """Return the normalised words of the transcript `line`, in the lexicon's spelling."""
        return self._matcher(line)

    def encode_transcript(self, line: str) -> tuple[Ints, list[str]]:
        """Return the int32 word ids of the transcript `line`, and its out-of-vocabulary words."""
        words = self._matcher(line)
        oov_words = [word for word in words if not self._matcher.find_word(word)]
        word_ids = [
            self.oov_word_id if word in oov_words else self.word_ids[word] for word in words
        ]
        return np.array(word_ids, np.int32), oov_words

    def split_compound(self, word_id: int) -> list[int]:
        """Return the ids of the parts of a compound word, or `[word_id]` for any other word."""
        if word_id >= len(self.words) or not self.words[word_id]:
            raise PyaccentError(
                f"{self.path / 'words.txt'} has no word {word_id}. Use the words.txt that the "
                "graph was built with."
            )
        return self._part_ids_by_compound.get(word_id, [word_id])

    def require_same_phones(self, directory: Path) -> None:
        """Raise PyaccentError if `directory` has a phones.txt with different phones.

        Disambiguation symbols may differ, as they do between Kaldi's lang directories.
        """
        if not (directory / "phones.txt").exists():
            return
        expected, actual = (
            [phone for phone in phones if not phone.startswith("#")]
            for phones in (self.phones, read_symbol_table(directory / "phones.txt"))
        )
        if expected != actual:
            raise PyaccentError(
                f"{self.path} and {directory} have different phones. Build both from the same "
                "dictionary."
            )

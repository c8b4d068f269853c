"""Kaldi's dictionary directory: a lexicon and its phone sets."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.atomic import write_text
from pyaccent.io.text import read_text
from pyaccent.lang.lexicon import (
    NON_SPEECH_PHONES,
    SILENCE_PHONE,
    SPOKEN_NOISE_PHONE,
    Lexicon,
    is_probability_literal,
    read_lexicon,
)

OOV_WORD = "<UNK>"


@dataclass(frozen=True)
class Dictionary:
    """The contents of a Kaldi dictionary directory.

    Each inner list of `silence_phones` and `nonsilence_phones` holds the variants of one phone,
    such as its stresses, which share a root of the decision tree.
    """

    lexicon: Lexicon
    silence_phones: list[list[str]]
    nonsilence_phones: list[list[str]]
    optional_silence: str
    extra_questions: list[list[str]]  # phone sets that the decision tree may also ask about
    silence_probability: float = 0.5  # of optional silence after a word

    @classmethod
    def from_lexicon(cls, lexicon: Lexicon) -> Dictionary:
        """Infer the phone sets of `lexicon`. Trailing digits of a phone mark its stress or tone."""
        phones = sorted(_collect_phones(lexicon))
        silence_phones = [phone for phone in phones if phone.upper() in NON_SPEECH_PHONES]
        optional_silence = next(
            (phone for phone in silence_phones if phone.upper() == SILENCE_PHONE), SILENCE_PHONE
        )
        phones_by_base = defaultdict(list)
        phones_by_stress = defaultdict(list)
        for phone in phones:
            if phone not in silence_phones:
                base_phone = phone.rstrip("0123456789")
                phones_by_base[base_phone].append(phone)
                phones_by_stress[phone[len(base_phone) :]].append(phone)
        questions = list(phones_by_stress.values()) if len(phones_by_stress) > 1 else []
        silence_sets = [[phone] for phone in dict.fromkeys([optional_silence, *silence_phones])]
        return cls(
            lexicon, silence_sets, list(phones_by_base.values()), optional_silence, questions
        )

    @classmethod
    def read(cls, directory: Path) -> Dictionary:
        """Read and validate a dictionary directory. lexiconp.txt takes precedence if it exists."""
        lexicon_path = directory / "lexiconp.txt"
        if not lexicon_path.exists():
            lexicon_path = directory / "lexicon.txt"
        lexicon = read_lexicon(lexicon_path)
        silence_sets = _read_phone_sets(directory / "silence_phones.txt")
        nonsilence_sets = _read_phone_sets(directory / "nonsilence_phones.txt")
        optional_silence = "".join(read_text(directory / "optional_silence.txt").split())
        questions_path = directory / "extra_questions.txt"
        questions = _read_phone_sets(questions_path) if questions_path.exists() else []

        declared_phones = list(itertools.chain(*silence_sets, *nonsilence_sets))
        has_duplicates = len(set(declared_phones)) < len(declared_phones)
        if has_duplicates or optional_silence not in itertools.chain(*silence_sets):
            raise PyaccentError(
                f"{directory}: list each phone once, in silence_phones.txt or "
                "nonsilence_phones.txt, and name a silence phone in optional_silence.txt."
            )
        used_phones = _collect_phones(lexicon).union(*questions)
        if undeclared_phones := sorted(used_phones - set(declared_phones)):
            raise PyaccentError(
                f"{lexicon_path} or extra_questions.txt uses the undeclared phones "
                f"{format_truncated_list(undeclared_phones)}. Add them to nonsilence_phones.txt."
            )
        dictionary = cls(lexicon, silence_sets, nonsilence_sets, optional_silence, questions)

        probability_path = directory / "silence_probability.txt"
        if not probability_path.exists():
            return dictionary
        probability = read_text(probability_path).strip()
        if not (is_probability_literal(probability) and 0 < float(probability) < 1):
            raise PyaccentError(
                f"{probability_path}: expected a number between 0 and 1. Correct the file, or "
                "delete it to use 0.5."
            )
        return replace(dictionary, silence_probability=float(probability))

    def write(self, directory: Path) -> None:
        """Write Kaldi's dictionary files, and silence_probability.txt, into `directory`."""
        entries = [
            (word, probability, phones)
            for word in sorted(self.lexicon)
            for phones, probability in self.lexicon[word].items()
        ]
        lines_by_file: dict[str, Iterable[Iterable[str]]] = {
            "lexicon": ([word, *phones] for word, _, phones in entries),
            "lexiconp": (
                [word, f"{probability:.4g}", *phones] for word, probability, phones in entries
            ),
            "silence_phones": self.silence_phones,
            "nonsilence_phones": self.nonsilence_phones,
            "optional_silence": [[self.optional_silence]],
            "extra_questions": self.extra_questions,
            "silence_probability": [[f"{self.silence_probability:.4g}"]],
        }
        for name, lines in lines_by_file.items():
            write_text(directory / f"{name}.txt", "".join(" ".join(line) + "\n" for line in lines))

    @property
    def oov_word(self) -> str | None:
        """The lexicon's spelling of <UNK>, or None if it has no such entry."""
        return next((word for word in self.lexicon if word.upper() == OOV_WORD), None)

    def ensure_oov_word(self) -> Dictionary:
        """Return a dictionary that has <UNK>. If it is added, it is pronounced as spoken noise."""
        if self.oov_word:
            return self
        silence_phones = itertools.chain(*self.silence_phones)
        noise_phone = next(
            (phone for phone in silence_phones if phone.upper() == SPOKEN_NOISE_PHONE), None
        )
        silence_sets = (
            self.silence_phones if noise_phone else [*self.silence_phones, [SPOKEN_NOISE_PHONE]]
        )
        unknown_entry: Lexicon = {OOV_WORD: {(noise_phone or SPOKEN_NOISE_PHONE,): 1}}
        return replace(self, lexicon=unknown_entry | self.lexicon, silence_phones=silence_sets)


def _collect_phones(lexicon: Lexicon) -> set[str]:
    return {
        phone
        for pronunciations in lexicon.values()
        for phones in pronunciations
        for phone in phones
    }


def _read_phone_sets(path: Path) -> list[list[str]]:
    return [line.split() for line in read_text(path).splitlines() if line.strip()]

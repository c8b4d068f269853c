"""Word error counts from a minimum edit distance alignment, as in Kaldi's compute-wer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kaldialign import edit_distance


@dataclass(frozen=True)
class WordErrors:
    """Error counts of one or more sentences, which `+` sums. `words` counts reference words."""

    words: int = 0
    insertions: int = 0
    deletions: int = 0
    substitutions: int = 0
    sentences: int = 0
    wrong_sentences: int = 0

    @classmethod
    def from_transcripts(cls, reference: Sequence[str], hypothesis: Sequence[str]) -> WordErrors:
        """Align the words of one sentence with unit edit costs, and count the errors."""
        if not reference:  # kaldialign would divide by its length
            return cls(0, len(hypothesis), 0, 0, 1, bool(hypothesis))
        edits = edit_distance(reference, hypothesis)
        return cls(len(reference), edits["ins"], edits["del"], edits["sub"], 1, edits["total"] > 0)

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def rate(self) -> float:
        """The word error rate, in per cent."""
        return 100 * self.errors / max(self.words, 1)

    def __add__(self, other: WordErrors) -> WordErrors:
        return WordErrors(*(count + getattr(other, name) for name, count in vars(self).items()))

"""Kaldi's tool for scoring transcripts: compute-wer."""

from __future__ import annotations

from typing import Annotated, Literal

from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.tables import read_table, read_words
from pyaccent.metrics.wer import WordErrors


def compute_wer(
    ref_rspecifier: Annotated[str, "reference transcripts, such as ark:data/test/text"],
    hyp_rspecifier: Annotated[str, "hypothesis transcripts"],
    *,
    mode: Annotated[
        Literal["strict", "present", "all"],
        "whether a missing hypothesis is an error, is skipped, or counts as empty",
    ] = "strict",
    text: Annotated[bool, "ignored, as in Kaldi's tool"] = False,
) -> None:
    """Print the word and sentence error rates of transcripts."""
    hypotheses = dict(read_table(hyp_rspecifier, read_words))
    total = WordErrors()
    missing_keys = []
    for key, reference in read_table(ref_rspecifier, read_words):
        if key not in hypotheses:
            missing_keys.append(key)
        if key in hypotheses or mode == "all":
            total += WordErrors.from_transcripts(reference, hypotheses.get(key, []))
    if missing_keys and mode == "strict":
        raise PyaccentError(
            f"{hyp_rspecifier} has no hypothesis for {format_truncated_list(missing_keys)}. Add "
            "them, or give "
            "--mode=all to count their words as deleted."
        )
    if not total.words:
        raise PyaccentError(f"{ref_rspecifier} has no words to score. Check it and its keys.")
    wer = 100 * total.errors / total.words
    breakdown = f"{total.insertions} ins, {total.deletions} del, {total.substitutions} sub"
    suffix = " [PARTIAL]" if missing_keys else ""
    print(f"%WER {wer:.2f} [ {total.errors} / {total.words}, {breakdown} ]{suffix}")
    ser = 100 * total.wrong_sentences / total.sentences
    print(f"%SER {ser:.2f} [ {total.wrong_sentences} / {total.sentences} ]")
    print(f"Scored {total.sentences} sentences, {len(missing_keys)} not present in hyp.")

"""Word error counts, against NIST's sclite."""

from dataclasses import astuple
from pathlib import Path

import numpy as np

from pyaccent.metrics.sclite import count_sclite_errors


def test_error_counts_match_sclite_where_alignments_tie(sclite):
    rng = np.random.default_rng(0)
    sentences = [rng.choice(list("abcde"), rng.integers(14)).tolist() for _ in range(1000)]
    references = sentences[0::2]
    hypotheses = sentences[1::2]
    for file_name, transcripts in {"ref": references, "hyp": hypotheses}.items():
        lines = [f"{' '.join(words)} (s-{index})\n" for index, words in enumerate(transcripts)]
        Path(file_name).write_text("".join(lines))
    counts = [astuple(errors) for errors in map(count_sclite_errors, references, hypotheses)]
    word_count, insertions, deletions, substitutions, *_ = np.sum(counts, axis=0)
    expected = sclite("-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm")
    assert [word_count, substitutions, deletions, insertions] == expected

"""Word error counts, read from the output directory of a scoring step."""

from pathlib import Path

from pyaccent.io.text import read_tsv


def read_error_counts(score_dir):
    """Return [words, substitutions, deletions, insertions], summed over the speakers."""
    rows = read_tsv(Path(score_dir, "errors.tsv"))
    columns = "words", "substitutions", "deletions", "insertions"
    return [sum(int(row[column]) for row in rows) for column in columns]


def read_wer(score_dir):
    """Return the word error rate, in per cent."""
    word_count, *error_counts = read_error_counts(score_dir)
    return 100 * sum(error_counts) / word_count

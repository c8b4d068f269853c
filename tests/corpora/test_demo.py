"""The text of the demo corpus. tests/recipe/test_run.py checks its audio, by training on it."""

from pyaccent.corpora.demo import generate_demo_entries


def collect_words(entries):
    return {word for entry in entries for word in entry.text.split()}


def test_sentences_are_distinct_and_no_word_belongs_to_one_accent_or_fold():
    entries = generate_demo_entries()
    assert len({entry.text for entry in entries}) == len(entries)
    vocabulary = collect_words(entries)
    for accent in {entry.accent for entry in entries}:
        assert collect_words(entry for entry in entries if entry.accent == accent) == vocabulary
    for fold in range(5):  # a training set has three consecutive folds
        training_folds = {str(1 + (fold + offset) % 5) for offset in range(3)}
        training_entries = (entry for entry in entries if entry.speaker[1:] in training_folds)
        assert collect_words(training_entries) == vocabulary

"""Assignment of speakers to train, dev and test sets and to folds."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.data.directory import DataDir
from pyaccent.data.splits import assign_sets_and_folds
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_text_table


def make_corpus(speaker_counts, **tables) -> DataDir:
    """Return `speaker_counts[A]` speakers of each accent A, named A.N, with two utterances each."""
    speaker_accents = {
        f"{accent}.{index}": str(accent)
        for accent, count in enumerate(speaker_counts)
        for index in range(count)
    }
    utt2spk = {f"{speaker}-{suffix}": speaker for speaker in speaker_accents for suffix in "ab"}
    utt2lang = {utterance: speaker_accents[speaker] for utterance, speaker in utt2spk.items()}
    wav_scp = dict.fromkeys(utt2spk, "a.wav")
    return DataDir({"utt2spk": utt2spk, "utt2lang": utt2lang, "wav.scp": wav_scp, **tables})


@given(st.lists(st.integers(3, 60), min_size=1, max_size=5), st.integers(0, 99))
def test_each_accent_is_split_70_15_15_and_into_even_folds(speaker_counts, seed):
    tables = assign_sets_and_folds(make_corpus(speaker_counts), seed).tables
    assert tables == assign_sets_and_folds(make_corpus(speaker_counts), seed).tables
    sets = Counter((speaker[0], name) for speaker, name in tables["spk2set"].items())
    folds = Counter((speaker[0], fold) for speaker, fold in tables["spk2fold"].items())
    for accent, speaker_count in enumerate(speaker_counts):
        train, dev, test = (sets[str(accent), name] for name in ("train", "dev", "test"))
        assert train + dev + test == speaker_count
        assert min(train, dev) >= 1
        assert dev == test == pytest.approx(0.15 * speaker_count, abs=0.6)
        assert all(abs(folds[str(accent), fold] - speaker_count / 5) < 1 for fold in "12345")


def test_the_split_depends_on_the_seed():
    assert (
        assign_sets_and_folds(make_corpus([30]), 0).tables
        != assign_sets_and_folds(make_corpus([30]), 1).tables
    )


@given(st.integers(0, 99))
def test_speakers_linked_by_utt2uniq_share_a_set_and_a_fold(seed):
    originals = {f"0.{index}": f"0.{index - index % 3}" for index in range(30)}
    utt2uniq = {f"{speaker}-a": f"{original}-a" for speaker, original in originals.items()}
    tables = assign_sets_and_folds(make_corpus([30], utt2uniq=utt2uniq), seed).tables
    for name in ("spk2set", "spk2fold"):
        table = tables[name]
        assert len(set(table.values())) >= 3
        assert all(table[speaker] == table[original] for speaker, original in originals.items())


def test_folds_that_separate_linked_speakers_are_rejected():
    folds = {f"0.{index}": str(index + 1) for index in range(3)}
    with pytest.raises(PyaccentError, match="utt2uniq links the speakers 0.0, 0.1"):
        assign_sets_and_folds(make_corpus([3], utt2uniq={"0.1-a": "0.0-a"}, spk2fold=folds), 0)


@pytest.mark.parametrize(("fold", "test", "dev"), [(0, "1", "2"), (3, "3", "4"), (5, "5", "1")])
def test_the_corpus_folds_are_kept_and_the_fold_after_test_is_dev(cli, fold, test, dev):
    Path("all").mkdir()
    folds = {f"0.{index}": str(index % 5 + 1) for index in range(20)}
    assign_sets_and_folds(make_corpus([20], spk2fold=folds), 0).write(Path("all"))
    expected_folds = {"test": {test}, "dev": {dev}, "train": set("12345") - {test, dev}}
    for name, expected in expected_folds.items():
        cli("select-set", "--fold", fold, "all", name, name)
        assert {folds[speaker] for speaker in read_text_table(Path(name, "spk2utt"))} == expected
    assert "no fold 6" in cli("select-set", "--fold", 6, "all", "dev", "dev", status=2).err

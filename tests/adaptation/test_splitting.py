"""The training and dev sets of `pyaccent adapt`."""

from pathlib import Path

import numpy as np

from pyaccent.adaptation.splitting import split_corpus
from pyaccent.corpora.registry import read_corpus
from pyaccent.data.directory import DataDir
from pyaccent.io.text import write_tsv
from tests.support import write_wav


def read_table_corpus(speaker_accents, utterance_count, **columns):
    rows = [
        [write_wav(f"{speaker}_{take}.wav", np.zeros(80)), speaker, accent, "a word"]
        + [values[speaker] for values in columns.values()]
        for speaker, accent in speaker_accents.items()
        for take in range(utterance_count)
    ]
    write_tsv(Path("list.tsv"), ["path", "speaker", "accent", "text", *columns], rows)
    return read_corpus(Path("list.tsv"), "auto")


def test_dev_has_other_speakers_of_each_accent():
    accents = {f"s{index}": "irish" if index < 17 else "welsh" for index in range(20)}
    train, dev = split_corpus(read_table_corpus(accents | {"only": "manx"}, 2), 0, 0.12, 0)
    assert sorted(accents[speaker] for speaker in dev.get_spk2utt()) == [*["irish"] * 3, "welsh"]
    assert train.get_spk2utt().keys() == {*accents, "only"} - dev.get_spk2utt().keys()


def test_a_test_fold_is_in_neither_set():
    folds = {f"s{index}": index % 3 + 1 for index in range(6)}
    data = read_table_corpus(dict.fromkeys(folds, "irish"), 1, fold=folds)
    train, dev = split_corpus(data, 3, 0.12, 0)
    assert ([*train.get_spk2utt()], [*dev.get_spk2utt()]) == (["s1", "s4"], ["s0", "s3"])


def test_a_single_speaker_is_split_by_utterance_with_a_warning(caplog):
    train, dev = split_corpus(read_table_corpus({"me": "irish"}, 20), 0, 0.12, 0)
    assert (len(train.utt2spk), len(dev.utt2spk)) == (16, 4)
    assert train.utt2spk.keys().isdisjoint(dev.utt2spk)
    assert "says nothing about other speakers" in caplog.text


def test_no_show_or_person_of_a_broadcast_corpus_is_in_both_sets():
    speakers = [f"show{show}-{role}" for show in range(10) for role in ("anchor", "a", "b")]
    tables = {
        "wav.scp": {f"show{show}": "show.wav" for show in range(10)},
        "segments": {speaker: f"{speaker.partition('-')[0]} 0 1" for speaker in speakers},
        "utt2spk": {speaker: speaker for speaker in speakers},
        "text": dict.fromkeys(speakers, "a word"),
        "spk2person": {speaker: "anchor" for speaker in speakers if speaker.endswith("anchor")},
    }
    train, dev = split_corpus(DataDir(tables, metadata={"corpus": {"kind": "bn"}}), 0, 0.12, 0)
    assert (len(train.tables["wav.scp"]), len(dev.tables["wav.scp"])) == (8, 2)
    assert (len(train.utt2spk), len(dev.utt2spk)) == (8 * 2, 2 * 3)

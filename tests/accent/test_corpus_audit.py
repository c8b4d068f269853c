"""Confounds in a corpus: duplicates, channels that predict the label, and a shared passage."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pyaccent.io.text import read_text_table
from tests.support import ACCENTS, synthesise_speech, write_wav


@pytest.mark.parametrize("is_confounded", [True, False])
def test_the_audit_finds_duplicates_and_a_channel_confound(cli, is_confounded):
    for accent_index, accent in enumerate(ACCENTS):
        for speaker_index in range(12):
            seed = [accent_index, speaker_index]
            samples = np.pad(synthesise_speech(seed, accent), 6000)
            channel_index = accent_index if is_confounded else speaker_index % 3
            hum = 60 * np.sin(np.arange(len(samples)) * (0.2 + channel_index))
            white_noise = np.random.default_rng(seed).normal(0, 5, len(samples))
            path = f"corpus/{accent}/s{accent_index}{speaker_index}/0.wav"
            write_wav(path, (samples + hum + white_noise).astype("i2"))
    shutil.copytree("corpus/east/s00", "corpus/north/twin")
    cli("prepare-corpus", "corpus", "all")
    stderr = cli("audit-corpus", "all", "audited").err
    assert read_text_table(Path("audited/copies")) == {"twin-0": "s00-0"}
    assert "twin-0" not in read_text_table(Path("audited/utt2spk"))
    assert ("the labels follow the recording channel" in stderr) == is_confounded


def test_a_model_trained_on_one_passage_warns_when_it_classifies(cli, corpus):
    lines = ["path,accent,speaker,text"]
    for path in corpus.rglob("0.wav"):
        lines.append(f"{path},{path.parts[-3]},{path.parts[-2]},Please call.")
    Path("list.csv").write_text("\n".join(lines))
    result = cli("train", "--method=ubm", "--ubm-order=4", "list.csv", "model")
    assert result.rows[0]["note"] == "one_passage"
    assert "readings of one passage" in cli("classify", "model", write_wav("a.wav")).err

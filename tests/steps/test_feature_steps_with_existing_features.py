"""The feature steps, given a Kaldi data directory that already has a feats.scp."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import save_table, write_files, write_wav

pytestmark = pytest.mark.parametrize("command", ["make-accent-feats", "make-asr-feats"])


@pytest.fixture
def imported_corpus(cli):
    """Return a function that imports a Kaldi corpus with MFCC features into `all`."""

    def import_corpus(**tables):
        write_wav("a.wav")
        write_files("kaldi", utt2spk="a a\n", **tables)
        archive = Path("raw_mfcc_kaldi.1.ark").absolute()
        save_table(f"ark,scp:{archive},kaldi/feats.scp", {"a": np.ones((198, 13), np.float32)})
        cli("prepare-corpus", "--corpus=kaldi", "kaldi", "all")

    return import_corpus


def test_unused_features_are_reported(cli, imported_corpus, command):
    imported_corpus(wav_scp="a a.wav\n")
    assert "all/feats.scp is not used: features are computed" in cli(command, "all", "out").err
    assert "is not used" not in cli(command, "out", "again").err


def test_features_without_audio_are_refused_with_a_remedy(cli, imported_corpus, command):
    imported_corpus()
    message = cli(command, "all", "out", status=1).err
    assert "has feats.scp but no wav.scp" in message
    assert "feature_type=corpus" in message

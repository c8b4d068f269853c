"""The importer's --sox-pipes, on synthetic speech."""

from pathlib import Path

import pytest

from pyaccent.io.text import read_text_table
from tests.support import load_table, synthesise_speech, write_wav


@pytest.fixture
def mixed_corpus():
    """Write a corpus of four formats, with shell metacharacters in its paths."""
    samples = synthesise_speech(rate=16000)
    write_wav("corpus/east/s1/it's $(a) [1].mp3", samples, 16000)
    write_wav("corpus/east/s1/b.flac", samples, 8000)
    write_wav("corpus/east/s2/float.wav", samples, 16000, subtype="FLOAT")
    write_wav("corpus/east/s2/plain.wav", samples, 16000)
    return "corpus"


def test_kaldi_reads_every_format(cli, kaldi, require, mixed_corpus):
    require("sox")
    cli("prepare-corpus", "--sox-pipes", "--sox-rate=16000", mixed_corpus, "all")
    entries = read_text_table(Path("all/wav.scp")).values()
    assert [Path(entry).name for entry in entries if not entry.endswith("|")] == ["plain.wav"]
    kaldi("compute-mfcc-feats", "scp:all/wav.scp", "ark:features")
    frame_counts = sorted(map(len, load_table("ark:features").values()))
    assert frame_counts == pytest.approx([198, 198, 198, 398], abs=15)  # MP3 adds padding
    cli("validate-data-dir", "all")


def test_sox_is_required_only_for_pipes(cli, monkeypatch, mixed_corpus):
    monkeypatch.setenv("PATH", "/nonexistent")
    cli("prepare-corpus", mixed_corpus, "all")
    assert "needs sox" in cli("prepare-corpus", "--sox-pipes", mixed_corpus, "all", status=1).err


def test_a_file_that_sox_cannot_read_is_named(cli, require):
    require("sox")
    Path("corpus/east/s1").mkdir(parents=True)
    Path("corpus/east/s1/a.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(100))
    stderr = cli("prepare-corpus", "--sox-pipes", "corpus", "all", status=1).err
    assert "sox cannot read" in stderr
    assert "a.m4a" in stderr

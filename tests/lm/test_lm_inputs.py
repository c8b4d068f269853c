"""Language model files in unsupported formats, and test sentences in language model text."""

import gzip
import lzma
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, write_corpus, write_files

# The first bytes of a file from KenLM's build_binary: its magic string, padding and test floats.
KENLM_HEADER = (
    b"mmap lm http://kheafield.com/code format version 5\n".ljust(60, b"\0") + b"\0\0\x80\x3f"
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (KENLM_HEADER, "is a KenLM binary model"),
        (gzip.compress(b"\\data\\\n", mtime=0), "is compressed with gzip"),
        (lzma.compress(b"\\data\\\n"), "is compressed with xz"),
    ],
    ids=["kenlm", "gzip", "xz"],
)
def test_the_format_of_an_unsupported_model_is_named(cli, content, message):
    write_files(".", lexicon="tea T IY\n", text="tea\n")
    Path("model.bin").write_bytes(content)
    error = cli("prepare-dict", "--lexicon=lexicon", "text", "model.bin", "dict", status=1).err
    assert f"model.bin {message}" in error
    cli("prepare-dict", "--lexicon=lexicon", "text", "dict")
    assert message in cli("prepare-lang", "--lm=model.bin", "dict", "lang", status=1).err


def test_the_recipe_rejects_a_kenlm_binary_before_stage_1():
    write_corpus("corpus", takes=1)
    Path("model.bin").write_bytes(KENLM_HEADER)
    options = "--corpus folders --corpus-dir corpus --lm model.bin --work-dir work --stop-stage 1"
    result = subprocess.run([ROOT / "run.sh", *options.split()], capture_output=True, text=True)
    assert result.returncode == 1
    assert "model.bin is a KenLM binary model" in result.stderr
    assert not list(Path("work").rglob("wav.scp"))


def test_test_sentences_are_excluded_from_text_files(cli):
    write_files("dev", text="u tea\n", wav_scp="u u.wav\n")
    write_files("test", text="v AT TEA\n", wav_scp="v v.wav\n")
    write_files(".", lexicon="tea T IY\nat AE T\n", clean="tea at\n", leaky="tea at\nAt tea.\n")
    cli("prepare-dict", "--lexicon=lexicon", "clean", "dict")
    cli("train-lm", "dict", "dev", "clean", "expected")
    assert "skipped 1 lines" in cli("train-lm", "--test-dir=test", "dict", "dev", "leaky", "lm").err
    assert Path("lm/lm.arpa").read_bytes() == Path("expected/lm.arpa").read_bytes()

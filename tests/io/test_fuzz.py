"""Corrupted input files give an error message, never a traceback or a crash."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pyaccent.io.tables import read_file, read_matrix, write_matrix
from tests.support import ROOT, write_wav


def test_mutated_files_are_rejected_or_used_without_a_crash():
    command = [sys.executable, "-m", "tests.io.fuzz", "300", "0"]
    process = subprocess.run(
        command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    # For each format, some mutations are rejected, and some reach the code that uses the file.
    assert re.fullmatch(r"(\S+ refused=\d+ used=\d+\n)+", process.stdout)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("graph/phones/silence.csl", "1", "x"),
        ("graph/phones/align_lexicon.int", "0 0 ", "0 0 9999"),
        ("graph/phones/align_probabilities.txt", "1", "-1"),
        ("graph/phones/word_boundary.int", "1 nonword", ""),
        ("partitioner/partitioner.json", "threshold", "other"),
    ],
)
def test_a_damaged_part_of_a_recogniser_is_named(cli, require, name, old, new):
    require("espeak-ng")
    subprocess.run(["espeak-ng", "-w", "a.wav", "the nurse bought four books"], check=True)
    shutil.copytree(ROOT / "tests/asr/stored/1", "model")
    path = Path("model", name)
    path.write_text(path.read_text().replace(old, new, 1))
    assert f"{path} is damaged" in cli("transcribe", "model", "a.wav", status=1).err


def test_a_damaged_transform_is_an_error(cli):
    shutil.copytree(ROOT / "tests/accent/stored/1", "model")
    path = Path("model/system0/hlda.mat")
    write_matrix(path, np.float32(1e25) * read_file(path, read_matrix))
    assert "no GMM can score" in cli("classify", "model", write_wav("a.wav"), status=1).err

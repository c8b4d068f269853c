"""Stored models of every released format give the output that they gave when released.

stored_answers/ has that output, for a recording of synthetic speech. Never regenerate it.
pyaccent 0.4.1 printed those up to classifier2.json and recogniser3.json; later formats are newer.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

EXPECTED_OUTPUT_DIR = ROOT / "tests/stored_answers"


def add_tolerance(value):
    """Return the JSON `value` with a tolerance on each float, for other processors' rounding."""
    if isinstance(value, dict):
        return {key: add_tolerance(item) for key, item in value.items()}
    if isinstance(value, list):
        return [add_tolerance(item) for item in value]
    return pytest.approx(value, abs=2e-3) if isinstance(value, float) else value


@pytest.mark.parametrize("version", ["1", "2", "3", "4", "5"])
def test_a_stored_classifier_gives_its_released_output(cli, monkeypatch, version):
    monkeypatch.chdir(EXPECTED_OUTPUT_DIR)
    model = ROOT / "tests/accent/stored" / version
    rows = json.loads(cli("classify", "--format=json", model, "synthetic.flac").out)
    assert rows == add_tolerance(json.loads(Path(f"classifier{version}.json").read_text()))


@pytest.mark.parametrize("version", ["1", "2", "3", "4"])
def test_a_stored_recogniser_gives_its_released_words(cli, monkeypatch, version):
    """Segments and confidences follow the installed partitioner, so they are not compared."""
    monkeypatch.chdir(EXPECTED_OUTPUT_DIR)
    model = ROOT / "tests/asr/stored" / version
    (actual,) = json.loads(cli("transcribe", "--format=json", model, "synthetic.flac").out)
    (expected,) = json.loads(Path(f"recogniser{version}.json").read_text())
    assert actual["text"] == expected["text"]
    assert list_word_times(actual) == pytest.approx(list_word_times(expected), abs=0.05)


def list_word_times(row):
    words = [word for segment in row["segments"] for word in segment["words"]]
    return [word[key] for word in words for key in ("start", "end")]


@pytest.mark.parametrize(
    ("command", "model"), [("classify", "accent/stored/2"), ("transcribe", "asr/stored/2")]
)
def test_inference_does_not_import_scipy_special(command, model):
    arguments = command, ROOT / "tests" / model, EXPECTED_OUTPUT_DIR / "synthetic.flac"
    command_line = [sys.executable, "-X", "importtime", "-m", "pyaccent", *arguments]
    subprocess.run(command_line, capture_output=True, check=True)  # Numba imports it to compile
    import_log = subprocess.run(command_line, capture_output=True, text=True, check=True).stderr
    assert "numpy" in import_log
    assert "scipy.special" not in import_log

"""Shell, HTML and spreadsheet syntax in paths, ids and labels is never interpreted.

The names contain `touch ran`, so a file `ran` shows that a shell evaluated one.
"""

import csv
import json
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from pyaccent.errors import PyaccentError
from pyaccent.io.tables import write_archive, write_matrix
from tests.support import ACCENTS, ROOT, load_table, synthesise_speech, write_files, write_wav

METACHARACTERS = """a b'c"d $(touch ran) `touch ran`;&*[1:2],%s\\ ж語 |"""
LABELS = dict(zip(ACCENTS, ["=1+1 $x$", "<img src=x>'\"", "हिन्दी $(touch ran) |"], strict=True))
STORED_MODEL = ROOT / "tests/asr/stored/1"


@pytest.fixture(autouse=True)
def assert_no_command_ran(isolated_directory):
    yield
    assert not [*Path().rglob("ran")]
    assert not (ROOT / "ran").exists()


@pytest.fixture
def special_corpus():
    for accent_index, (accent, label) in enumerate(LABELS.items()):
        for speaker_index in range(5):
            path = Path(
                f"corpus {METACHARACTERS}",
                label,
                f"@{accent_index}{speaker_index} {METACHARACTERS}",
                f"-{METACHARACTERS}.wav",
            )
            write_wav(path, synthesise_speech([accent_index, speaker_index], accent, 4.0))
    return Path(f"corpus {METACHARACTERS}")


def assert_no_formulas(text):
    for row in csv.reader(text.splitlines(), delimiter="\t"):
        for cell in row:
            assert not cell.startswith(("=", "+", "@")), row


def test_train_classify_and_evaluate_accept_metacharacters(cli, special_corpus):
    model = f"model {METACHARACTERS}"
    work_dir = f"|touch ran; {METACHARACTERS}"
    options = "--method=gmm", "--gmm-order=8", "--mmi-iters=1", f"--work-dir={work_dir}"
    cli("train", *options, special_corpus, model)
    predictions = json.loads(cli("classify", "--format=json", model, special_corpus).out)
    assert len(predictions) == 15
    for prediction in predictions:
        assert Path(prediction["recording"]).parts[1] == prediction["accent"]
    assert_no_formulas(cli("classify", model, Path(work_dir, "test")).out)
    result = json.loads(cli("evaluate", "--format=json", model, special_corpus).out)
    assert result["confusions"].keys() == {*LABELS.values()}
    assert result["accuracy"] == 100
    cli("validate-data-dir", Path(work_dir, "test"))


def test_the_recipe_accepts_metacharacters_and_escapes_them_in_reports(cli, special_corpus):
    work_dir = Path(f"|touch ran; {METACHARACTERS}")
    settings = ("gt_variants=false", "gmm_order=8", "supervector_order=0", "mmi_iters=1")
    options = ["--corpus", "folders", "--corpus-dir", special_corpus, "--work-dir", work_dir]
    options += [word for setting in settings for word in ("--set", setting)]
    process = subprocess.run([ROOT / "run.sh", *options], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    rows = cli("classify", work_dir / "exp/accent_model", special_corpus / LABELS["north"]).rows
    assert {row["accent"] for row in rows} == {LABELS["north"]}
    tables = [*work_dir.rglob("*.tsv")]
    assert len(tables) > 3
    for table in tables:
        assert_no_formulas(table.read_text())
    page_texts, image_sources = [], []
    parser = HTMLParser()
    parser.handle_data = page_texts.append
    parser.handle_starttag = lambda _, attributes: image_sources.append(dict(attributes).get("src"))
    parser.feed((work_dir / "exp/results/report.html").read_text())
    assert {*LABELS.values()} < {*page_texts}
    assert "x" not in image_sources
    assert "<img" not in (work_dir / "exp/results/RESULTS.md").read_text().replace("\\<", "")


def test_a_file_name_that_ends_in_a_pipe_symbol_is_not_a_command(cli, trained):
    name = "touch ran |"
    write_wav(name, synthesise_speech(1, "north", 3), format="WAV")
    assert cli("classify", trained / "model", name).rows[0]["accent"] == "north"
    assert "1 recordings" in cli("inspect", name).out
    cli("transcribe", STORED_MODEL, name)


def test_a_recogniser_loads_from_a_directory_named_with_metacharacters(cli):
    model = shutil.copytree(STORED_MODEL, Path(f"|touch ran; {METACHARACTERS}"))
    write_wav("a.wav")
    assert cli("transcribe", model, "a.wav").out == cli("transcribe", STORED_MODEL, "a.wav").out
    cli("inspect", model)


@pytest.mark.parametrize("name", ["cmvn_opts", "delta_opts", "splice_opts", "final.mat", "tree"])
@pytest.mark.parametrize(
    "text", ["touch ran |", "--norm-vars=$(touch ran)", "--config=`touch ran`"]
)
def test_nothing_in_a_model_is_run(cli, name, text):
    shutil.copytree(STORED_MODEL, "model")
    if name == "splice_opts":  # without final.mat, the model is rejected before this file is parsed
        write_matrix(Path("model/system/final.mat"), np.eye(42, dtype=np.float32))
    Path("model/system", name).write_text(text)
    assert name in cli("transcribe", "model", write_wav("a.wav"), status=1).err


def test_scp_files_inside_a_model_are_ignored(cli, trained):
    shutil.copytree(trained / "model", "model")
    for directory in ("model", "model/system0"):
        write_files(directory, **dict.fromkeys(("wav_scp", "feats_scp"), "a touch ran |\n"))
    cli("classify", "model", write_wav("a.wav"))
    assert "an accent model" in cli("inspect", "model").out


def test_a_written_scp_file_cannot_contain_a_command():
    directory = Path(METACHARACTERS)
    directory.mkdir()
    with write_archive(directory / "x.ark") as write:
        write("a|", np.ones((2, 2), np.float32))
    assert load_table(f"scp:{directory}/x.scp")["a|"].sum() == 4
    for name in ("x\nb touch ran |\nc", "latin-1 \udce9"):
        with pytest.raises(PyaccentError, match="an scp file cannot hold the name"):
            write_archive(Path(name, "x.ark")).__enter__()

"""`pyaccent train` protects its inputs, its outputs and its work. All speech here is synthetic."""

import os
import re
import shutil
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import pyaccent
from pyaccent import training as train_module
from pyaccent.accent.ml_training import GmmOptions
from pyaccent.accent.ubm import UbmOptions
from pyaccent.io.text import read_tsv, write_tsv
from tests.recipe.fault_injection import start_process_group
from tests.support import ACCENTS, hash_output_files, write_corpus, write_files

TRAIN_ARGUMENTS = "train", "--method=ubm", "--ubm-order=2", "--ubm-iters=1"


@pytest.fixture
def temporary_root(tmp_path, monkeypatch):
    """The directory in which `train` creates its work directory when it is given none."""
    directory = tmp_path / "temporary"
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture
def table(temporary_root):
    """The path of a TSV corpus with three speakers per accent."""
    paths = sorted(write_corpus("audio", speakers=3, takes=1).rglob("*.wav"))
    rows = [(path, path.parts[-3], path.parts[-2]) for path in paths]
    write_tsv(Path("corpus.tsv"), ("path", "accent", "speaker"), rows)
    return Path("corpus.tsv")


def assert_refused_before_any_work(cli, *arguments, message):
    files_before = hash_output_files(Path())
    outcome = cli(*TRAIN_ARGUMENTS, *arguments, status=1)
    assert message in outcome.err
    assert "utterances" not in outcome.err  # the first step's summary
    assert hash_output_files(Path()) == files_before


def test_training_twice_in_the_corpus_directory_gives_the_same_model(cli, monkeypatch):
    monkeypatch.chdir(write_corpus("corpus", speakers=3, takes=1))
    first_rows = cli(*TRAIN_ARGUMENTS, ".", "my_model").rows
    first_files = hash_output_files(Path())
    assert cli(*TRAIN_ARGUMENTS, ".", "my_model").rows == first_rows
    assert hash_output_files(Path()) == first_files


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("corpus.tsv", "is an input too"),
        ("link.tsv", "is an input too"),
        ("audio/east/e00/0.wav", "is not a table of predictions"),
        ("audio", "it is a directory"),
        ("model", "overlaps the model directory"),
        ("x" * 250, "File name too long"),
    ],
    ids=["table", "link", "recording", "directory", "model", "long name"],
)
def test_predictions_never_replace_an_input(cli, table, path, message):
    Path("link.tsv").symlink_to(table)
    assert_refused_before_any_work(cli, f"--predictions={path}", table, "model", message=message)


def test_default_predictions_never_replace_the_corpus_table(cli, table):
    table = table.rename("model.predictions.tsv")
    assert_refused_before_any_work(cli, table, "model", message="is an input too")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["corpus.tsv/model"], "cannot write corpus.tsv/model"),
        (["dangling/model"], "cannot write dangling/model"),
        (["model", "--work-dir=corpus.tsv/work"], "cannot write corpus.tsv/work"),
        (["model", "--work-dir=model/work"], "is inside the output model"),
        (["work/ubm", "--work-dir=work"], "training writes to work/ubm"),
        (["model", "--work-dir=mine"], "mine/indices exists and pyaccent did not make it"),
    ],
)
def test_unusable_outputs_are_refused_before_any_work(cli, table, arguments, message):
    Path("dangling").symlink_to("missing/target")
    write_files("mine/indices", notes="mine")
    assert_refused_before_any_work(cli, table, *arguments, message=message)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any directory")
def test_a_read_only_directory_is_refused_before_any_work(cli, table):
    Path("read_only").mkdir(mode=0o555)
    assert_refused_before_any_work(cli, table, "read_only/model", message="Permission denied")


def test_the_work_directory_never_replaces_the_corpus(cli, table, trained):
    assert_refused_before_any_work(
        cli, "--work-dir=audio", "audio", "model", message="is an input too"
    )
    shutil.copytree(trained / "train", "work/train")
    assert_refused_before_any_work(
        cli, "--work-dir=work", "work/train", "model", message="training writes to work/train"
    )


def test_the_listed_work_directories_are_those_that_training_creates(cli, table):
    cli(*TRAIN_ARGUMENTS, "--work-dir=work", table, "model")
    options = "--gmm-order=2", "--mmi-iters=1", "--supervector-order=2", "--crop-copies=1"
    for method in ("gmm", "supervector"):
        cli("train", f"--method={method}", *options, "--work-dir=work", table, "model")
    patterns = train_module.STEP_DIRECTORIES + train_module.GROUP_DIRECTORIES
    for directory in Path("work").glob("[!.]*"):
        assert any(fnmatchcase(directory.name, pattern) for pattern in patterns), directory


def test_a_second_run_in_one_work_directory_is_refused(cli, table, monkeypatch):
    relabelled_table = Path("relabelled.tsv")
    relabelled_table.write_text(table.read_text().replace("\teast\t", "\tother\t"))
    score_accents = train_module.score_accents
    second_runs = []

    def start_second_run(*arguments, **options):
        """Run the second command between two steps of the first."""
        monkeypatch.setattr(train_module, "score_accents", score_accents)
        second_runs.append(
            cli(*TRAIN_ARGUMENTS, "--work-dir=w", relabelled_table, "second", status=1)
        )
        score_accents(*arguments, **options)

    monkeypatch.setattr(train_module, "score_accents", start_second_run)
    cli(*TRAIN_ARGUMENTS, "--work-dir=w", table, "first")
    assert "another run is working in w" in second_runs[0].err
    assert {row["true_accent"] for row in read_tsv(Path("first.predictions.tsv"))} == {*ACCENTS}


def test_a_failed_run_keeps_its_list_of_dropped_utterances(cli, table):
    with open(table, "a") as stream:
        for index in range(12):
            Path(f"empty{index}.wav").touch()
            stream.write(f"empty{index}.wav\teast\te00\n")
    error_text = cli(*TRAIN_ARGUMENTS, table, "model", status=1).err
    (list_path,) = re.findall(r"The rest are in (.*)\.\n", error_text)
    assert len(Path(list_path).read_text().splitlines()) == 12


def test_a_failed_export_keeps_the_finished_work(cli, table, temporary_root, monkeypatch):
    def fail_export(*arguments, **options):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(train_module, "export_accent_model", fail_export)
        error_text = cli(*TRAIN_ARGUMENTS, table, "model", status=1).err
    (work_dir,) = temporary_root.iterdir()
    assert f"--work-dir {work_dir}" in error_text
    assert (
        "ubm is up to date" in cli(*TRAIN_ARGUMENTS, f"--work-dir={work_dir}", table, "model").err
    )


def test_the_temporary_directory_is_deleted_after_success_or_an_unreadable_corpus(
    cli, table, temporary_root
):
    cli(*TRAIN_ARGUMENTS, "missing.tsv", "model", status=1)
    cli(*TRAIN_ARGUMENTS, table, "model")
    assert not os.listdir(temporary_root)


def test_a_corpus_with_one_accent_is_refused_before_its_audio_is_read(cli, table):
    table.write_text(re.sub("\t(north|south west)\t", "\teast\t", table.read_text()))
    outcome = cli(*TRAIN_ARGUMENTS, "--work-dir=work", table, "model", status=1)
    assert "corpus.tsv has only one accent, east" in outcome.err
    assert not Path("work/audited").exists()


def test_a_failed_download_stops_training_with_the_hubs_reason(table, temporary_root):
    empty_cache = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(temporary_root / "hub")}
    process = start_process_group(
        [sys.executable, "-m", "pyaccent", "train", "--supervector-order=2", table, "model"],
        env=os.environ | empty_cache | {"TMPDIR": str(temporary_root)},
    )
    _, messages = process.communicate()
    assert process.returncode == 1
    assert re.search("error: .*openai/whisper-medium.*(offline|outgoing)", messages, re.IGNORECASE)
    assert "whisper-small" not in messages
    assert not Path("model").exists()


def test_the_python_function_returns_the_held_out_results(table):
    options = train_module.TrainOptions(ubm=UbmOptions(GmmOptions(order=2, iters=1)))
    result = pyaccent.train(table, "model", method="ubm", options=options)
    rows = read_tsv(result.predictions_path)
    assert [item.predicted_label for item in result.decisions] == [row["accent"] for row in rows]
    correct_count = sum(row["accent"] == row["true_accent"] for row in rows)
    assert result.evaluation.accuracy == pytest.approx(100 * correct_count / len(rows))
    assert result.load_classifier().accents == list(ACCENTS)
    with pytest.raises(pyaccent.PyaccentError, match="the method is 'svm'"):
        pyaccent.train(table, "model", method="svm")

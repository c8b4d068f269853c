"""`pyaccent train` and run.sh make the same models from one corpus of synthetic speech.

test_encoder.py compares the methods `encoder` and `ubm`, which need a run of every stage.
"""

import re
import shutil
from pathlib import Path

import pytest

from pyaccent import training as train_module
from pyaccent.cli.accent import train
from pyaccent.cli.parser import parse_arguments
from pyaccent.diarisation.music import find_installed_music
from pyaccent.errors import UsageError
from pyaccent.io.text import read_text_table, read_tsv, write_tsv
from pyaccent.steps.train_partitioner import PartitionerOptions
from tests.recipe.fault_injection import run_to_completion
from tests.recipe.parity import assert_same_posteriors, assert_same_system, run_train
from tests.support import ROOT, hash_output_files, write_corpus

FOLDS = 1, 2, 3
SETTINGS = "gmm_order=4", "mmi_iters=1", "supervector_order=4"
OPTIONS = [f"--{setting}" for setting in SETTINGS]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A corpus table with 3 folds, in which fold 1 has a duplicate of a recording of fold 3."""
    directory = write_corpus(tmp_path_factory.mktemp("parity"), speakers=6)
    shutil.copyfile(directory / "east/e02/0.wav", directory / "north/n00/0.wav")
    rows = [
        (path, path.parts[-3], path.parts[-2], int(path.parts[-2][-1]) % len(FOLDS) + 1)
        for path in sorted(directory.rglob("*.wav"))
    ]
    write_tsv(directory / "list.tsv", ("path", "accent", "speaker", "fold"), rows)
    return directory / "list.tsv"


@pytest.fixture(scope="module")
def recipe_command(table):
    command = [ROOT / "run.sh", "--corpus=table", f"--corpus-dir={table}", "--fold=all"]
    command += [f"--work-dir={table.parent / 'work'}"]
    return command + [f"--set={setting}" for setting in (*SETTINGS, "gt_variants=false")]


@pytest.fixture(scope="module")
def experiments(table, recipe_command):
    """The exp/ of a cross-validated run, with stage 8's model of fold 1 copied to gmm_model."""
    run_to_completion([*recipe_command, "--stop-stage=9.2"])
    directory = table.parent / "work/exp"
    shutil.copytree(directory / "accent_model", directory / "gmm_model")
    return directory


def test_cross_validation_tests_each_speaker_once(recipe_command, experiments):
    stderr = run_to_completion([*recipe_command, "--stage=9.5", "--stop-stage=10"])
    assert set(re.findall(r"== Stage ([0-9.]+)", stderr)) == {"9.5", "10"}
    rows = {
        (row["system"], row["set"]): row for row in read_tsv(experiments / "results/accent.tsv")
    }
    for system in ("gt_mmi_hlda", "supervector", "fusion"):
        assert (rows[system, "cv"]["utterances"], rows[system, "cv"]["speakers"]) == ("35", "18")
    assert "n00-0 = e02-0" in (experiments / "results/RESULTS.md").read_text()


def test_gmm_models_are_identical(table, experiments):
    run_train("--method=gmm", "--fold=1", *OPTIONS, "--work-dir=work", table, "model")
    assert "n00-0" not in read_text_table(Path("work/test/utt2spk"))
    assert_same_posteriors(Path("work/gt_mmi_hlda"), experiments / "fold1/gt_mmi_hlda")
    assert hash_output_files(Path("model")) == hash_output_files(experiments / "gmm_model")


def test_supervector_models_of_one_fold_are_identical(table, experiments):
    run_train("--method=supervector", "--fold=2", *OPTIONS, table, "model")
    assert_same_system(Path("model"), experiments / "fold2/supervector")


def test_cross_validated_supervectors_give_identical_posteriors(table, experiments):
    run_train("--method=supervector", *OPTIONS, "--work-dir=work", table, "model")
    for fold in FOLDS:
        assert_same_posteriors(
            Path(f"work/supervector_fold{fold}/supervector"),
            experiments / f"fold{fold}/supervector",
        )


def read_settings(name):
    lines = (line.partition("#")[0].strip() for line in (ROOT / name).read_text().splitlines())
    return dict(line.split("=", 1) for line in lines if line)


def parse_train_options(*options):
    return parse_arguments(train, "pyaccent train", [*options, "corpus", "model"])["options"]


def test_every_shared_setting_has_the_same_default():
    settings = read_settings("conf/default.conf")
    settings["penalty"] = settings.pop("linear_penalty")
    assert settings.pop("crop_copies") == ""
    assert parse_train_options().crop_copies is None
    default_features = parse_train_options().get_feature_options("table")
    assert float(settings.pop("max_dropped")) == default_features.max_dropped
    shared_names = set()
    for name, value in settings.items():
        try:
            options = parse_train_options(f"--{name}={value}")
        except UsageError as error:
            if "unrecognized arguments" not in str(error):
                raise
        else:
            assert options == parse_train_options(), name
            shared_names.add(name)
    assert shared_names > {"min_speakers", "vad", "gmm_order", "mmi_e", "ubm_tau", "penalty"}

    assert parse_train_options(f"--config={ROOT / settings['plp_config']}") == parse_train_options()
    assert float(settings["partition_threshold"]) == PartitionerOptions().threshold
    assert find_installed_music() in (None, Path(settings["music_dir"]))
    assert read_settings("conf/encoder.conf")["encoder"] == train_module.DEFAULT_ENCODER


@pytest.mark.parametrize("corpus_kind", ["saa", "speechocean", "bn", "common-voice"])
def test_no_corpus_configuration_changes_a_default_of_train(corpus_kind):
    settings = read_settings(f"conf/{corpus_kind}.conf")
    max_dropped = settings.pop("max_dropped", read_settings("conf/default.conf")["max_dropped"])
    assert float(max_dropped) == parse_train_options().get_feature_options(corpus_kind).max_dropped
    for name, value in settings.items():
        with pytest.raises(UsageError, match="unrecognized arguments"):
            parse_train_options(f"--{name}={value}")

"""The recipe with conf/encoder.conf, on the smallest Whisper and synthetic speech."""

import re
import shutil
from pathlib import Path

import pytest

import pyaccent
from pyaccent.asr.score_dir import SPEAKER_ERRORS_FILE
from pyaccent.io.text import read_json, read_text_table, read_tsv, write_tsv
from tests.recipe.fault_injection import SMALL_RUN_SETTINGS, run_to_completion, write_spoken_corpus
from tests.recipe.parity import assert_same_posteriors, assert_same_system, run_train
from tests.support import ROOT


@pytest.fixture(scope="module")
def work_dir(whisper, tmp_path_factory):
    """A finished run of every stage, on a corpus with a duplicate and with some genders missing."""
    directory = tmp_path_factory.mktemp("encoder_recipe")
    table = write_spoken_corpus(directory)
    shutil.copyfile(directory / "americanm1/0.wav", directory / "scottishm3/0.wav")
    rows = [row | {"gender": "m" if "_m1" in row["speaker"] else ""} for row in read_tsv(table)]
    write_tsv(table, [*rows[0]], ([*row.values()] for row in rows))
    settings = [*SMALL_RUN_SETTINGS, f"encoder={whisper}", "encoder_dim=12", "asr_speeds=0.9"]
    (directory / "small.conf").write_text("\n".join(settings))
    command = [ROOT / "run.sh", "--corpus=table", f"--corpus-dir={table}"]
    run_to_completion([*command, f"--work-dir={directory}", *get_config_options(directory)])
    return directory


def get_config_options(work_dir):
    return ["--config=conf/encoder.conf", f"--config={work_dir / 'small.conf'}"]


def run_local_script(name, work_dir, *options):
    """Run local/`name`.sh on `work_dir` without run.sh, and return its stderr."""
    command = [ROOT / f"local/{name}.sh", *get_config_options(work_dir), *options]
    return run_to_completion([*command, work_dir / "data", work_dir / "exp"])


@pytest.mark.parametrize(
    ("name", "stage", "output"),
    [
        ("run_accent_gmm", "4", "ml/decide_test"),
        ("run_accent_embeddings", "9.2", "supervector/decide_test"),
        ("run_asr_gmm", "13", "asr/tri/score_test"),
        ("run_asr_encoder", "15.2", "asr/decoder/ctm_test"),
        ("run_asr_mmi", "16", "asr/mllr/score_test"),
        ("run_accent_adaptation", "22", "asr/accent_aware/score_test"),
        ("run_broadcast", "24", "asr/partition"),
    ],
)
def test_a_script_alone_calls_the_steps_as_run_sh_does(work_dir, name, stage, output):
    links = {path: path.readlink() for path in work_dir.glob("*/asr/*") if path.is_symlink()}
    stderr = run_local_script(name, work_dir, f"--stage={stage}", f"--stop-stage={stage}")
    assert f"{work_dir}/exp/{output} is up to date" in stderr
    assert {path: path.readlink() for path in links} == links


def test_every_variant_of_accent_adaptation_runs(work_dir):
    variants = "two_step", "mmie_own", "mmie_all"
    options = "--stage=22", "--stop-stage=22", "--accent-variants", " ".join(variants)
    run_local_script("run_accent_adaptation", work_dir, *options)
    for variant in variants:
        rows = read_tsv(work_dir / f"exp/asr/aware_{variant}/score_test" / SPEAKER_ERRORS_FILE)
        substitution_count = sum(int(row["substitutions"]) for row in rows)
        assert substitution_count < 0.3 * sum(int(row["words"]) for row in rows)


@pytest.mark.parametrize("name", ["mmi_map", "pronunciations"])
def test_an_adaptation_experiment_runs_alone(work_dir, name):
    stderr = run_local_script(f"tuning/run_{name}", work_dir)
    assert float(re.findall(r"WER ([0-9.]+)%", stderr)[-1]) < 30


def test_a_setting_is_an_option_of_a_script(work_dir):
    run_local_script("tuning/run_tokenizers", work_dir, "--gt-units", "7")
    assert read_json(work_dir / "exp/gt_mmi_units/step.json")["options"]["units"] == 7
    assert (work_dir / "exp/gt_ml_ai/decide_test/hyp").exists()


def test_every_stage_runs_and_the_exported_model_has_the_decoder(work_dir, monkeypatch):
    monkeypatch.chdir(work_dir)
    wers = {row["system"]: float(row["sum"]) for row in read_tsv(Path("exp/results/wer.tsv"))}
    assert wers.keys() > {"encoder_feats", "decoder", "accent_aware", "show_id"}
    assert wers["decoder"] < 20
    assert 0 < wers["encoder_stock"] < 100
    assert wers["exported"] < 20
    assert Path("exp/asr/decoder/ctm_test/ctm").stat().st_size
    assert read_json(Path("exp/asr_model/model.json"))["format_version"] == 4
    key, path = next(iter(read_text_table(Path("data/test/wav.scp")).items()))
    reference = read_text_table(Path("data/test/text"))[key].upper()
    assert pyaccent.load("exp/asr_model").transcribe(path).text == reference


def test_gender_models_are_trained_when_only_some_genders_are_known(work_dir):
    systems = [row["system"] for row in read_tsv(work_dir / "exp/results/wer.tsv")]
    assert "gender" in systems
    genders = read_text_table(work_dir / "data/asr/groups/train_genders/spk2gender")
    assert (
        genders.keys() == read_text_table(work_dir / "data/asr/groups/train_genders/spk2utt").keys()
    )
    assert genders["american_m1"] == "m"


def test_no_features_or_embeddings_include_the_duplicate(work_dir):
    assert read_text_table(work_dir / "data/audited/copies") == {"scottish_m3-0": "american_m1-0"}
    feature_tables = [*work_dir.glob("data/**/feats.scp")]
    assert {"supervectors_crops", "encoder", "asr_plp"} < {
        path.parent.name for path in feature_tables
    }
    duplicate_key = re.compile(r"scottish_m3-0(-crop\d+)? ")
    assert [path for path in feature_tables if duplicate_key.search(path.read_text())] == []


def test_train_with_an_encoder_equals_the_recipe(work_dir, whisper):
    options = f"--encoder={whisper}", "--crop-copies=1", "--work-dir=work"
    run_train(*options, work_dir / "list.tsv", "model")
    assert_same_system(Path("model"), work_dir / "exp/encoder")
    assert_same_posteriors(Path("work/encoder_fold0/encoder"), work_dir / "exp/encoder")


def test_train_with_a_ubm_equals_the_recipe(work_dir):
    run_train("--method=ubm", work_dir / "list.tsv", "model")
    assert_same_system(Path("model"), work_dir / "exp/asr/ubm")


def test_the_whisper_stages_add_their_rows_to_the_report(work_dir, whisper, torch, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(torch.__file__).parents[1]))
    options = f"--whisper={whisper}", "--whisper-epochs=1"
    run_local_script("run_whisper_adaptation", work_dir, *options)
    run_local_script("make_report", work_dir, *options)
    rows = read_tsv(work_dir / "exp/results/wer.tsv")
    assert {"whisper_stock", "whisper_pooled", "whisper_accent"} <= {row["system"] for row in rows}
    assert pyaccent.load(work_dir / "exp/asr/whisper_accent/model").description.base_model

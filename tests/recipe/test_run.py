"""The shell scripts, run as users run them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import kaldialign
import pytest

from pyaccent.io.text import read_text_table, read_tsv
from pyaccent.lang.text import normalise_text
from tests.recipe.fault_injection import SMALL_RUN_SETTINGS, write_spoken_corpus
from tests.support import ROOT, write_files, write_wav

SETS = ("train", "dev", "test")

# Balanced accuracy, in per cent, on the demo's 100 test utterances. Chance is 20. Each bound is
# 14 to 23 points under the measured value, because another CPU's rounding trains other models.
MIN_DEMO_ACCURACIES = {
    "ml": 40,
    "ml_hlda": 40,
    "mmi_hlda": 40,
    "gt_mmi_ad": 27,
    "gt_mmi_hlda": 40,
    "supervector": 50,
    "fusion": 50,
}
DEMO_RECOGNISERS = """
tri pitch sat hlda mllr gender mmie consensus one_region equal_hours pooled_ml pooled american_adapt
caribbean_adapt lancashire_adapt scottish_adapt west_midlands_adapt accent_aware aware_no_gender
clusters chosen exported true_segments speaker_id show_id
""".split()


def run_script(script, *arguments, status=0, **options):
    command = [script, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def run_recipe(*arguments, **options):
    return run_script(ROOT / "run.sh", *arguments, **options)


def read_accent_results(exp_dir):
    """Return the rows of accent.tsv by system and set."""
    rows = read_tsv(Path(exp_dir, "results/accent.tsv"))
    return {(row["system"], row["set"]): row for row in rows}


def read_wers(exp_dir):
    """Return the test WER of each system in wer.tsv, in its order."""
    return {row["system"]: float(row["sum"]) for row in read_tsv(Path(exp_dir, "results/wer.tsv"))}


def list_stages(stderr):
    return list(dict.fromkeys(map(float, re.findall(r"^== Stage ([0-9.]+)", stderr, re.MULTILINE))))


def test_the_demo_trains_a_classifier_and_a_recogniser(cli):
    process = run_recipe("--work-dir", "my work")
    assert "synthetic" in process.stdout
    assert all(f"Table {number}. " in process.stdout for number in (1, 2, 3, 4))
    for model in ("accent_model", "asr_model"):  # each is exported once
        assert len(re.findall(rf"export_\w+\.sh .* 'my work/exp/{model}'\n", process.stderr)) == 1

    set_dirs = [Path("my work/data", name) for name in SETS]
    voices = [{speaker[-2:] for speaker in read_text_table(d / "spk2utt")} for d in set_dirs]
    sentences = [set(read_text_table(d / "text").values()) for d in set_dirs]
    for items_by_set in (voices, sentences):
        assert len(set.union(*items_by_set)) == sum(map(len, items_by_set))
    cli("validate-data-dir", "my work/data/test")

    results = read_accent_results("my work/exp")
    accuracies = {
        system: float(row["balanced_accuracy"])
        for (system, set_name), row in results.items()
        if set_name == "test"
    }
    assert accuracies.keys() == MIN_DEMO_ACCURACIES.keys()
    assert {s: a for s, a in accuracies.items() if a < MIN_DEMO_ACCURACIES[s]} == {}
    (row,) = cli("evaluate", "my work/exp/accent_model", "my work/data/test").rows
    assert float(row["balanced_accuracy"]) == accuracies["fusion"]
    assert "1 s clips" in Path("my work/exp/results/report.html").read_text()

    wers = read_wers("my work/exp")
    assert [*wers] == DEMO_RECOGNISERS
    assert wers["sat"] < 0.8 * wers["tri"]
    assert wers["pooled_ml"] < 0.5 * wers["one_region"]
    assert wers["equal_hours"] < 0.7 * wers["one_region"]
    assert wers["accent_aware"] < wers["pooled"]
    assert (wers["accent_aware"] + wers["aware_no_gender"]) / 2 < 0.9 * wers["pooled"]
    assert 4 < wers["pooled"] < 15
    assert max(wers["show_id"], wers["speaker_id"]) < 16
    assert wers["exported"] < 27  # a file of four words is too short to adapt to
    assert re.search(r"Significant gains, in points of WER: .*Pooling all regions", process.stdout)

    clip = "american_m1/01.wav"
    result = cli("transcribe", "my work/exp/asr_model", f"my work/data/demo/{clip}")
    assert "synthetic" in result.err
    paths = read_text_table(Path("my work/data/all/wav.scp"))
    (key,) = (key for key, path in paths.items() if path.endswith(clip))
    reference = normalise_text(read_text_table(Path("my work/data/all/text"))[key])
    assert kaldialign.edit_distance(reference, result.out.split("\t")[1].split())["total"] <= 2

    directories = "my work/data", "my work/exp"
    run_script(ROOT / "local/tuning/run_regional_lm.sh", *directories)
    run_script(ROOT / "local/make_report.sh", "--adaptations", "regional_lm", *directories)
    # The regions share one language, so their models should change little.
    assert read_wers("my work/exp")["regional_lm"] == pytest.approx(wers["pooled"], abs=3)

    options = "--phonotactic=true", "--stage=9.3", "--stop-stage=9.3"
    stderr = run_script(ROOT / "local/run_accent_embeddings.sh", *options, *directories).stderr
    assert float(re.findall(r"decide_test: accuracy ([0-9.]+)%", stderr)[-1]) > 27


@pytest.mark.parametrize("script", sorted(ROOT.glob("local/**/run_*.sh")), ids=lambda p: p.stem)
def test_a_script_without_arguments_prints_its_usage(script):
    assert f"Usage: {script.relative_to(ROOT)} " in run_script(script, status=2).stderr


def test_a_script_names_the_stage_that_makes_a_missing_link():
    stderr = run_script(ROOT / "local/run_asr_mmi.sh", "data", "exp", status=1).stderr
    assert "exp/asr/base, which stage 15 makes, is missing" in stderr


def test_only_selects_one_paper_and_printed_commands_can_be_pasted():
    corpus_options = "--corpus=table", f"--corpus-dir={write_spoken_corpus(Path.cwd())}"
    settings = [f"--set={setting}" for setting in [*SMALL_RUN_SETTINGS, "supervector_order=0"]]
    stderr = run_recipe(*corpus_options, *settings, "--only=asr", "--stop-stage=11").stderr
    assert list_stages(stderr) == [1, 2, 3, 11]  # the second paper's identifier needs 2 and 3

    command = next(line for line in stderr.splitlines() if line.endswith(" data/test"))
    expected = Path("data/test/feats.scp").read_text()
    shutil.rmtree("data/test")
    run_script("bash", "-c", command)
    assert Path("data/test/feats.scp").read_text() == expected

    assert list_stages(run_recipe(*settings, "--only=accent", "--stage=11").stderr) == []
    assert list_stages(
        run_recipe(*settings, "--only=accent", "--stage=4", "--stop-stage=4").stderr
    ) == [4]
    assert not Path("exp/asr").exists()


def test_a_tag_reuses_unchanged_steps_and_can_be_compared(cli, corpus):
    settings = "gmm_order=4", "mmi_iters=2", "supervector_order=0", "music_dir=none"
    options = "--corpus", "folders", "--corpus-dir", corpus, *(f"--set={s}" for s in settings)
    run_recipe(*options)

    process = run_recipe(*options, "--stage", 6, "--tag", "short", "--set", "mmi_iters=1")
    assert "exp/tag-short/ml_hlda is the same as exp/ml_hlda" in process.stderr
    assert "iters=1 e=" in Path("exp/tag-short/results/RESULTS.md").read_text()
    assert "iters=2 e=" in Path("exp/results/RESULTS.md").read_text()

    comparison = cli("compare", "exp", "short").out
    assert re.search(r"setting +A +B\nmmi_iters +2 +1\n\n", comparison)
    accuracy = read_accent_results("exp/tag-short")["mmi_hlda", "dev"]["balanced_accuracy"]
    assert re.search(
        rf"mmi_hlda +dev +balanced_accuracy +\d+ +\S+ +{float(accuracy):.2f} ", comparison
    )
    assert "no results to compare" in cli("compare", "exp", "long", status=1).err

    stderr = run_recipe(*options[4:], "--stage", 6, "--stop-stage", 6).stderr  # without the corpus
    assert "exp/mmi_hlda is up to date" in stderr
    assert "another corpus" in run_recipe("--corpus", "demo", status=1).stderr


def test_the_papers_configuration_draws_its_figures(corpus):
    settings = """gmm_order=8
        mmi_order = 4  # as people type it
        mmi_iters=2\r
        music_dir=none
        sweep_orders="4 8"
        sweep_mmi='4_e5 8_e5 4_e1'
        sweep_gt=8_5gram_ad 4_mmi_2gram_ad 8_2gram_ai"""
    Path("small.conf").write_text(settings)
    run_recipe(
        "--corpus=folders",
        f"--corpus-dir={corpus}",
        "--config",
        "conf/paper.conf",
        "--config",
        "small.conf",
    )
    assert {path.name for path in Path("exp/results").glob("figure*")} == {
        f"figure{n}.png" for n in range(1, 7)
    }
    assert {("gt_8_5gram_ad", "dev"), ("gt_8_2gram_ai", "dev"), ("mmi_hlda_4_e1", "dev")} < set(
        read_accent_results("exp")
    )
    assert "vad=false" in Path("exp/results/RESULTS.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--set", "gmm_ordr=4"], 2, "no setting 'gmm_ordr'"),
        (["--set", "PATH=x"], 2, "no setting 'path'"),
        (["--stage", "x"], 2, "whole number"),
        (["--corpus", "saa"], 2, "needs --corpus-dir"),
        (["--corpus", "saa", "--corpus-dir", "gone"], 1, "gone does not exist"),
        (["--stage", "4"], 1, "Start from --stage 1"),
        (["--lm-text", "gone"], 1, "gone does not exist"),
        (["--set", "music_dir=mistyped"], 1, "mistyped does not exist"),
        (["--only", "both"], 2, "--only takes accent or asr"),
        (["--tag", "../x"], 2, "--tag takes"),
    ],
)
def test_wrong_usage(arguments, status, message):
    assert message in run_recipe(*arguments, status=status).stderr
    assert not os.listdir()


def test_settings_are_never_run(corpus):
    options = "--corpus", "folders", "--corpus-dir", corpus
    assert (
        "whole number" in run_recipe(*options, "--set", "split_seed=$(touch ran)", status=2).stderr
    )
    assert not Path("ran").exists()


def test_a_corpus_without_labels_skips_the_accent_stages():
    write_wav("a.wav")
    write_files("mine", wav_scp="a a.wav\n")
    assert (
        "the corpus has no accent labels"
        in run_recipe("--corpus", "kaldi", "--corpus-dir", "mine").stderr
    )


def test_help_lists_the_stages():
    assert "6\tRetrain them by maximum mutual information" in run_recipe("--help").stdout


def test_steps_work_through_a_link_in_another_recipe(trained):
    Path("accent").symlink_to(ROOT / "steps")
    write_files(".", **{"path.sh": "exit 9\n"})
    minimal_environment = {"PATH": os.defpath}
    for script in Path("accent").iterdir():
        assert f"usage: {script} " in run_script(script, status=2, env=minimal_environment).stderr
    run_script(
        "accent/score_accents.sh",
        "--nj",
        2,
        trained / "test",
        trained / "ml",
        "scores",
        env=minimal_environment,
    )
    assert len(read_text_table(Path("scores/scores.scp"))) == 6
    assert Path("scores/log/score_accents.log").exists()

"""The steps that train and score accent GMMs and language models of Gaussian indices."""

import shutil
from pathlib import Path

import kenlm
import numpy as np
import pytest

from pyaccent.accent.gmms import AccentGmms
from pyaccent.io.text import read_tsv
from tests.support import assert_same_tables, load_table, save_table, write_files

LAUNCHER = """#!/usr/bin/env bash
count=${1#JOB=1:} log=$2; shift 2
for job in $(seq "$count"); do "${@//JOB/$job}" >"${log//JOB/$job}" 2>&1 || exit 1; done
"""


def write_overlapping_accents(name, seed, speaker_counts=(60, 15, 15)):
    """Write features in which dimension 0 depends on the accent, and five on the speaker only.

    Maximum likelihood training also models those five, so MMI can improve on it.
    """
    rng = np.random.default_rng(seed)
    features = {}
    for accent_index, speaker_count in enumerate(speaker_counts):
        for speaker_index in range(speaker_count):
            mean = [0.4 * accent_index, *rng.normal(0, 1, 5)]
            key = f"{accent_index}-{name}{speaker_index:02}"
            features[key] = rng.normal(mean, 1, (150, 6)).astype("f")
    write_files(name, utt2lang="".join(f"{key} a{key[0]}\n" for key in features))
    save_table(f"ark,scp:{name}/feats.ark,{name}/feats.scp", features)


@pytest.mark.parametrize("options", [[], ["--e=5"], ["--update-weights"]])
def test_mmi_raises_its_objective_and_held_out_accuracy(cli, options):
    write_overlapping_accents("train", 2)
    write_overlapping_accents("dev", 3, (60, 60, 60))
    cli("train-accent-gmms", "--order=2", "train", "ml")
    cli("train-accent-mmi", "--chunk-frames=50", *options, "train", "dev", "ml", "mmi")
    progress = read_tsv(Path("mmi/progress.tsv"))
    objectives = [float(row["objective"]) for row in progress]
    assert len(objectives) == 9
    assert np.diff(objectives).min() > 0
    assert float(progress[-1]["dev_balanced"]) > float(progress[0]["dev_balanced"])


def test_the_mmi_objective_weights_accents_equally(cli):
    write_overlapping_accents("train", 2)
    cli("train-accent-gmms", "--order=2", "train", "ml")
    cli("train-accent-mmi", "--iters=0", "--scale=7", "train", "train", "ml", "mmi")
    cli("score-accents", "train", "ml", "scores")
    log_posteriors_by_accent = [[], [], []]
    for key, scores in load_table("scp:scores/scores.scp").items():
        accent_index = int(key[0])
        log_posteriors = 7 * scores - np.logaddexp.reduce(7 * scores)
        log_posteriors_by_accent[accent_index].append(log_posteriors[accent_index])
    expected = np.mean([np.mean(values) for values in log_posteriors_by_accent])
    (row,) = read_tsv(Path("mmi/progress.tsv"))
    assert float(row["objective"]) == pytest.approx(expected, abs=1e-4)


def test_results_do_not_depend_on_job_count_or_launcher(cli, trained):
    Path("launch").write_text(LAUNCHER)
    train, dev = trained / "train", trained / "dev"
    options_by_run = {
        "serial": ["--nj=1"],
        "parallel": ["--nj=40"],
        "launched": ["--nj=2", "--cmd=bash launch"],
    }
    for run_dir, options in options_by_run.items():
        cli("train-accent-gmms", "--order=8", "--iters=1", *options, train, run_dir)
        cli("train-accent-mmi", "--iters=1", *options, train, dev, run_dir, f"{run_dir}/mmi")
        assert Path(run_dir, "mmi/2.gmm").read_bytes() == Path("serial/mmi/2.gmm").read_bytes()
    assert Path("launched/log/job.2.log").exists()


def test_a_failed_launcher_is_reported_with_its_log(cli, trained):
    error = cli("train-accent-gmms", "--cmd=false", trained / "train", "out", status=1).err
    assert "job.JOB.log" in error


def test_kaldi_reproduces_the_scores_and_gaussian_indices(kaldi, trained):
    model = trained / "mmi_hlda"
    kaldi("transform-feats", model / "hlda.mat", f"scp:{trained}/dev/feats.scp", "ark:dev")
    kaldi("gmm-global-get-frame-likes", "--average", model / "1.gmm", "ark:dev", "ark,t:likes")
    score_table = load_table(f"scp:{model}/scores_dev/scores.scp")
    actual = {key: scores[1:2] for key, scores in score_table.items()}
    assert_same_tables(actual, load_table("ark:likes"), atol=1e-3)

    kaldi("transform-feats", model / "hlda.mat", f"scp:{trained}/train/feats.scp", "ark:train")
    gselect = kaldi("gmm-gselect", "--n=1", model / "0.gmm", "ark:train", "ark,t:-")
    key, *expected_indices = gselect.splitlines()[0].replace(";", "").split()
    indices = load_table(f"scp:{trained}/indices/indices.scp")[key]
    assert indices.tolist() == [int(index) for index in expected_indices]


def test_index_lm_scores_match_kenlm(cli, trained):
    scores = load_table(f"scp:{trained}/gt/scores_dev/scores.scp")
    cli("make-index-seqs", "--accent=North", trained / "dev", trained / "mmi_hlda", "indices")
    model = kenlm.Model(str(trained / "gt/1.arpa"))
    for key, indices in load_table("scp:indices/indices.scp").items():
        expected = model.score(" ".join(map(str, indices))) * np.log(10) / len(indices)
        assert scores[key][1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("shared", ["--shared=true", "--shared=false"])
@pytest.mark.parametrize("units", ["--units=0", "--units=20"])
def test_index_lms_separate_the_accents_with_every_tokeniser(cli, trained, shared, units):
    train, dev = trained / "train", trained / "dev"
    cli("train-accent-gmms", "--order=32", shared, train, "gmms")
    cli("make-index-seqs", train, "gmms", "indices")
    cli("train-index-lms", "--ngram=3", units, train, "indices", "lms")
    cli("score-accents", dev, "lms", "scores")
    accent_initials = "ens"  # an utterance id starts with its accent's
    table = load_table("scp:scores/scores.scp")
    is_correct = [accent_initials[scores.argmax()] == key[0] for key, scores in table.items()]
    assert np.mean(is_correct) > 0.8


def test_hlda_projects_52_dimensions_to_39(trained):
    models = AccentGmms.read(trained / "ml_hlda")
    assert models.transform.shape == (39, 52)
    assert {gmm.dim for gmm in models.gmms} == {39}


def test_mismatched_inputs_are_rejected_with_the_reason(cli, trained):
    train, dev = trained / "train", trained / "dev"
    error = cli("train-accent-gmms", "--order=2048", train, "out1", status=1).err
    assert "frames, too few for 2048 Gaussians" in error
    cli("make-accent-feats", "--vad=false", dev, "other")
    assert "--like" in cli("score-accents", "other", trained / "ml", "out2", status=1).err
    command = "train-accent-gmms", "--hlda-dir", trained / "hlda", "other", "out3"
    assert "vad is false, not true" in cli(*command, status=1).err
    cli("score-accents", dev, trained / "ml", "scores")
    error = cli(
        "decide-accents", dev, trained / "gt_mmi_hlda/backend", "scores", "out4", status=1
    ).err
    assert "tuned for other models" in error


def test_an_utterance_with_nan_features_is_named_in_the_error(cli, trained):
    shutil.copytree(trained / "dev", "data")
    records = load_table("scp:data/feats.scp")
    key = list(records)[2]
    records[key] = np.full_like(records[key], np.nan)
    save_table("ark,scp:data/feats.ark,data/feats.scp", records)
    error = cli("train-accent-gmms", "data", "out", status=1).err
    assert f"feats.scp:3: {key}: data/feats.ark" in error

"""Repeating one speaker's utterances must not change the trained models or the metrics."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pyaccent.accent.backend import Backend, BackendOptions, fit_backend
from pyaccent.accent.gmms import AccentGmms, read_hlda_transform
from pyaccent.accent.index_lms import IndexLms
from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.score_tables import AccentScores
from pyaccent.io.tables import read_features, read_file
from pyaccent.io.text import read_text_table
from pyaccent.metrics.classification import (
    LabelledDecision,
    compute_calibration_error,
    evaluate_predictions,
)
from tests.support import save_table, synthesise_speech, write_files, write_wav

SPEAKERS = [f"{accent}{index}" for accent in "ab" for index in range(5)]
COPY_COUNTS = {"plain": 1, "skewed": 40}  # of speaker a0's utterance, in each data directory


def write_speaker_tables(directory, copy_count):
    """Write the tables of a data directory, and return the speaker of each utterance."""
    speakers = {
        f"{speaker}-{take:02}": speaker
        for speaker in SPEAKERS
        for take in range(copy_count if speaker == "a0" else 1)
    }
    write_files(
        directory,
        utt2spk="".join(f"{key} {speaker}\n" for key, speaker in speakers.items()),
        utt2lang="".join(f"{key} {key[0]}\n" for key in speakers),
        spk2gender="".join(f"{speaker} f\n" for speaker in SPEAKERS),
        spk2fold="".join(f"{speaker} {1 + int(speaker[1])}\n" for speaker in SPEAKERS),
    )
    return speakers


@pytest.fixture
def frames():
    """Write both data directories with random features, and return each speaker's."""
    rng = np.random.default_rng(0)
    frames = {
        speaker: rng.normal(rng.normal(size=4), 1, (300, 4)).astype("f4") for speaker in SPEAKERS
    }
    for name, copy_count in COPY_COUNTS.items():
        speakers = write_speaker_tables(name, copy_count)
        save_table(
            f"ark,scp:{name}.ark,{name}/feats.scp",
            {key: frames[speaker] for key, speaker in speakers.items()},
        )
    return frames


@pytest.fixture
def plp_features(cli):
    """Write both data directories with PLP features of synthetic speech."""
    for index, speaker in enumerate(SPEAKERS):
        accent = "south west" if speaker == "a0" else {"a": "east", "b": "north"}[speaker[0]]
        write_wav(f"{speaker}.wav", synthesise_speech(index, accent, 1.5))
    for name, copy_count in COPY_COUNTS.items():
        speakers = write_speaker_tables(f"{name}_audio", copy_count)
        wav_scp = "".join(f"{key} {speaker}.wav\n" for key, speaker in speakers.items())
        write_files(f"{name}_audio", wav_scp=wav_scp)
        cli("make-accent-feats", "--dither=0", f"{name}_audio", name)


def read_means(directory):
    return np.array([gmm.means for gmm in AccentGmms.read(Path(directory)).gmms])


def test_an_accent_gmm_has_the_mean_of_its_speakers(cli, frames):
    cli("train-accent-gmms", "--order=1", "skewed", "gmms")
    expected = np.mean([frames[speaker] for speaker in SPEAKERS[:5]], axis=(0, 1))
    np.testing.assert_allclose(read_means("gmms")[0, 0], expected, atol=1e-4)


def test_a_long_recording_has_at_most_five_times_the_usual_weight(cli, frames):
    table = {
        f"{speaker}-00": np.tile(frames[speaker], (100 if speaker == "a0" else 1, 1))
        for speaker in SPEAKERS
    }
    save_table("ark,scp:plain.ark,plain/feats.scp", table)
    cli("train-accent-gmms", "--order=1", "plain", "gmms")
    speaker_means = [frames[speaker].mean(axis=0) for speaker in SPEAKERS[:5]]
    expected = np.average(speaker_means, axis=0, weights=[5, 1, 1, 1, 1])
    np.testing.assert_allclose(read_means("gmms")[0, 0], expected, atol=1e-4)


def test_ubm_mmi_and_hlda_are_unchanged(cli, frames):
    cli("train-accent-gmms", "--order=2", "plain", "gmms")
    for name in COPY_COUNTS:
        cli("train-ubm", "--order=1", name, f"{name}_ubm")
        cli("train-accent-mmi", "--iters=1", name, "plain", "gmms", f"{name}_mmi")
        cli("train-hlda", "--dim=2", name, "gmms", f"{name}_hlda")
    for system in ("ubm", "mmi"):
        expected = read_means(f"plain_{system}")
        np.testing.assert_allclose(read_means(f"skewed_{system}"), expected, atol=1e-3)
    expected, actual = (np.abs(read_hlda_transform(Path(f"{name}_hlda"))) for name in COPY_COUNTS)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_index_language_models_are_unchanged(cli, frames):
    cli("train-accent-gmms", "--order=4", "plain", "gmms")
    for name in COPY_COUNTS:
        cli("make-index-seqs", name, "gmms", f"{name}_indices")
        cli("train-index-lms", name, f"{name}_indices", f"{name}_lms")
    expected, actual = (
        IndexLms.read(Path(f"{name}_lms")).compute_scores(frames["a1"]) for name in COPY_COUNTS
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_the_principal_subspace_of_the_background_model_is_nearly_unchanged(cli, plp_features):
    for name in COPY_COUNTS:
        cli("train-background", "--order=2", "--dim=10", name, f"{name}_background")
    plain_components, skewed_components = (
        read_file(Path(f"{name}_background/pca.mat"), read_features) for name in COPY_COUNTS
    )
    subspace_overlap = np.square(plain_components @ skewed_components.T).sum() / 10
    assert subspace_overlap > 0.95


def test_crops_and_the_linear_classifier_weigh_speakers_equally(cli, plp_features):
    cli("train-background", "--order=2", "--dim=5", "plain", "background")
    cli("make-embeddings", "--crops=true", "--copies=2", "skewed", "background", "crops")
    for name in COPY_COUNTS:
        cli("make-embeddings", name, "background", f"{name}_embeddings")
        cli("train-linear", "background", f"{name}_embeddings", f"{name}_linear")
    expected = LinearSystem.read(Path("plain_linear"))
    actual = LinearSystem.read(Path("skewed_linear"))
    np.testing.assert_allclose(actual.matrix, expected.matrix, atol=2e-3)
    assert actual.half_weight_frames == expected.half_weight_frames
    crop_counts = Counter(read_text_table(Path("crops/utt2spk")).values())
    assert crop_counts["a0"] <= crop_counts["a1"] + 1


@pytest.mark.parametrize("is_normalised", [False, True])
def test_the_back_end_is_unchanged(is_normalised):
    labels = np.arange(30) % 3
    values = np.random.default_rng(0).normal(size=(30, 1, 3)) + np.eye(3)[labels, None]
    options = BackendOptions(priors="estimated", abstain=20)

    def fit_on_speakers(speaker_ids) -> Backend:
        scores = AccentScores(list("abc"), ["system"], values[speaker_ids], (is_normalised,))
        return fit_backend(scores, labels[speaker_ids], speaker_ids, options)

    expected = fit_on_speakers(np.arange(30))
    actual = fit_on_speakers(np.append(np.arange(30), np.zeros(300, int)))
    np.testing.assert_allclose(actual.means, expected.means, atol=1e-3)
    np.testing.assert_allclose(actual.deviations, expected.deviations, atol=1e-3)
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-3)
    np.testing.assert_allclose(actual.log_priors, expected.log_priors, atol=1e-3)
    np.testing.assert_allclose(actual.threshold, expected.threshold, atol=1e-3)


def test_scores_are_normalised_when_an_accent_has_no_dev_speaker():
    labels = np.arange(300) % 3
    offsets = np.array([5, 0, -5])
    values = (
        np.random.default_rng(0).normal(0, 0.1, (300, 1, 3)) + np.eye(3)[labels, None] + offsets
    )
    is_dev = labels < 2
    scores = AccentScores(list("abc"), ["system"], values[is_dev])
    backend = fit_backend(scores, labels[is_dev], np.arange(200), BackendOptions())
    assert (backend.compute_posteriors(values).argmax(axis=1) == labels).mean() > 0.95


def test_balanced_accuracy_and_calibration_error_count_each_speaker_once():
    speakers = ["a1", "a2", "a3", "b1"] + ["a0"] * 300
    labels = [speaker[0] for speaker in speakers]
    predictions = list("aaab") + ["b"] * 300
    assert evaluate_predictions(labels, predictions, speakers).balanced_accuracy == pytest.approx(
        87.5
    )
    rows = zip(speakers, labels, predictions, strict=True)
    decisions = [
        LabelledDecision("", speaker, label, prediction, prediction, 0.8)
        for speaker, label, prediction in rows
    ]
    assert compute_calibration_error(decisions) == pytest.approx(0)

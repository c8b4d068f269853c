"""predict-accents on synthetic features, where one accent has far more speakers than the others."""

from pathlib import Path

import numpy as np
import pytest

from pyaccent.io.text import read_text_table, write_text_table
from tests.support import save_table

DIMENSION = 24
TRAIN_SPEAKER_COUNTS = {"large": 30, "medium": 6, "small": 3}
TEST_SPEAKER_COUNTS = dict.fromkeys(TRAIN_SPEAKER_COUNTS, 20)


def write_data_dir(name, speaker_counts, seed):
    """Each speaker has one utterance, whose mean is their accent's plus a random offset."""
    rng = np.random.default_rng(seed)
    features, accents = {}, {}
    for accent_index, (accent, speaker_count) in enumerate(speaker_counts.items()):
        for speaker_index in range(speaker_count):
            mean = 2.1 * np.eye(DIMENSION)[accent_index] + rng.normal(0, 0.5, DIMENSION)
            key = f"{accent}-{name}{speaker_index:02}"
            features[key] = rng.normal(mean, 0.35, (200, DIMENSION)).astype(np.float32)
            accents[key] = accent
    Path(name).mkdir()
    save_table(f"ark,scp:{name}/feats.ark,{name}/feats.scp", features)
    write_text_table(Path(name, "utt2spk"), {key: key for key in features})
    write_text_table(Path(name, "spk2utt"), {key: key for key in features})
    write_text_table(Path(name, "utt2lang"), accents)
    return accents


def compute_recalls(directory, expected):
    predicted = read_text_table(Path(directory, "utt2lang"))
    return {
        accent: np.mean([predicted[key] == accent for key in expected if expected[key] == accent])
        for accent in set(expected.values())
    }


@pytest.fixture
def true_accents(cli):
    """Train `gmms` on `train`, and return the accents of `test`."""
    write_data_dir("train", TRAIN_SPEAKER_COUNTS, seed=0)
    cli("train-accent-gmms", "--order=4", "train", "gmms")
    return write_data_dir("test", TEST_SPEAKER_COUNTS, seed=1)


def test_small_accents_are_predicted_by_default(cli, true_accents):
    cli("predict-accents", "--everyone", "test", "gmms", "out")
    assert min(compute_recalls("out", true_accents).values()) >= 0.7


def test_unnormalised_scores_miss_small_accents(cli, true_accents):
    cli("predict-accents", "--everyone", "--score-norm=false", "test", "gmms", "out")
    recalls = compute_recalls("out", true_accents)
    assert recalls["large"] == 1
    assert recalls["small"] < 0.4


def test_a_speaker_gets_the_same_accent_alone_as_among_others(cli, true_accents):
    cli("predict-accents", "--everyone", "test", "gmms", "together")
    batch_predictions = read_text_table(Path("together/utt2lang"))
    locations = read_text_table(Path("test/feats.scp"))
    single_predictions = {}
    for key in sorted(true_accents)[-6:]:
        Path(key).mkdir()
        for name, value in {"feats.scp": locations[key], "utt2spk": key, "spk2utt": key}.items():
            write_text_table(Path(key, name), {key: value})
        cli("predict-accents", key, "gmms", f"{key}.out")
        single_predictions |= read_text_table(Path(f"{key}.out/utt2lang"))
    assert single_predictions.items() <= batch_predictions.items()
    assert list(single_predictions.values()).count("small") >= 4


def test_mmi_models_are_normalised_on_dev_speakers(cli, true_accents):
    write_data_dir("dev", dict.fromkeys(TRAIN_SPEAKER_COUNTS, 8), seed=2)
    cli("train-accent-mmi", "--iters=1", "train", "dev", "gmms", "mmi")
    cli("predict-accents", "--everyone", "test", "mmi", "out")
    assert min(compute_recalls("out", true_accents).values()) >= 0.7


def test_training_speakers_do_not_serve_as_dev_speakers(cli, true_accents):
    cli("train-accent-mmi", "--iters=1", "train", "train", "gmms", "mmi")
    assert "--backend" in cli("predict-accents", "--everyone", "test", "mmi", "out", status=1).err


def test_an_accent_of_one_speaker_cannot_be_normalised(cli):
    write_data_dir("train", {"large": 4, "small": 1}, seed=0)
    cli("train-accent-gmms", "--order=2", "train", "gmms")
    error = cli("predict-accents", "--everyone", "train", "gmms", "out", status=1).err
    assert "at least 2 speakers" in error


def test_true_regions_do_not_override_the_predictions_for_everyone(cli, true_accents):
    write_text_table(Path("test/spk2region"), true_accents)
    cli("predict-accents", "--everyone", "test", "gmms", "out")
    assert not Path("out/spk2region").exists()

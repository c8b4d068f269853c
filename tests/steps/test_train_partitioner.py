"""train-partitioner, on synthetic speech."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pyaccent.data.directory import DataDir
from pyaccent.diarisation import training
from pyaccent.diarisation.partitioner import Partitioner, load_builtin_partitioner
from pyaccent.diarisation.training_data import sample_training_utterances
from pyaccent.io.audio_signal import Audio
from pyaccent.io.text import write_text_table
from tests.espeak import synthesise_sentence
from tests.support import synthesise_speech, write_wav


@pytest.fixture
def data_dir():
    """Four speakers of synthetic vowels."""
    paths = {f"s{seed}": write_wav(f"{seed}.wav", synthesise_speech(seed)) for seed in range(4)}
    Path("data").mkdir()
    write_text_table(Path("data/wav.scp"), paths)
    write_text_table(Path("data/utt2spk"), {speaker: speaker for speaker in paths})
    return "data"


def test_the_utterances_of_one_speaker_are_capped():
    speakers = {f"a{index:03}": "a" for index in range(300)} | {name: name for name in "bcd"}
    keys = sample_training_utterances(DataDir({"utt2spk": speakers}), np.random.default_rng(0))
    assert Counter(speakers[key] for key in keys) == {"a": 30, "b": 1, "c": 1, "d": 1}


def test_without_iterations_the_builtin_models_get_the_threshold(cli, data_dir):
    audio = Audio(synthesise_sentence()[None], 8000)
    cli("train-partitioner", data_dir, "copy")
    assert Partitioner.read(Path("copy"))(audio) == load_builtin_partitioner()(audio)
    cli("train-partitioner", "--threshold=0.9", data_dir, "strict")
    assert Partitioner.read(Path("strict")).models.threshold == 0.9
    assert (
        "--embedder-iters"
        in cli("train-partitioner", "--from-scratch=true", data_dir, "x", status=2).err
    )


def test_training_from_scratch_learns_to_detect_the_corpus(cli, data_dir, monkeypatch):
    monkeypatch.setattr(training, "_DETECTOR_BATCH_SIZE", 10)
    monkeypatch.setattr(training, "_MAX_NONSPEECH_CLIPS", 16)
    options = "--from-scratch=true", "--detector-iters=80", "--embedder-iters=5"
    cli("train-partitioner", *options, data_dir, "trained")
    noise = np.random.default_rng(0).normal(0, 1000, 5 * 8000)
    samples = np.append(noise, synthesise_speech(9, seconds=5))
    turns = Partitioner.read(Path("trained"))(Audio(samples.astype("f4")[None], 8000))
    assert (turns[0].start, turns[-1].end) == pytest.approx((5, 10), abs=0.6)


def test_adaptation_changes_a_copy_of_the_builtin_models(cli, data_dir):
    builtin_weights = load_builtin_partitioner().models.embedder.weights[0]
    original_weights = builtin_weights.copy()
    cli("train-partitioner", "--embedder-iters=3", data_dir, "adapted")
    adapted_weights = Partitioner.read(Path("adapted")).models.embedder.weights[0]
    assert 0 < np.abs(adapted_weights - original_weights).max() < 0.01
    assert np.array_equal(builtin_weights, original_weights)

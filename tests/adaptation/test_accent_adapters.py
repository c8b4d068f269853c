"""Adapters of single accents: choosing one for each speaker, and keeping only those that gain."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

import pyaccent
from pyaccent.adaptation.accents import AccentAdapter, write_accent_table
from pyaccent.corpora.registry import read_corpus
from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.whisper_accents import AccentSelector
from pyaccent.inference.whisper_files import WhisperDescription
from pyaccent.inference.whisper_windows import Window
from pyaccent.io.audio_signal import Audio
from pyaccent.io.text import read_text_table
from pyaccent.runtime.jobs import Jobs
from pyaccent.whisper_adaptation import _train_accent_classifier
from tests.espeak import speak_to_file
from tests.support import ROOT, write_files

CLASSIFIER = ROOT / "tests/accent/stored/4"
TEXT = "She opened the window."


def write_random_adapter(path, deviation):
    rng = np.random.default_rng(0)
    shapes = {"lora_a": (8, 1536), "lora_b": (384, 8)}
    tensors = {
        f"encoder.layers.3.fc2.{name}": rng.normal(0, deviation, shape).astype(np.float16)
        for name, shape in shapes.items()
    }
    path.parent.mkdir(exist_ok=True)
    save_file(tensors, path)


def classify_loud_audio_as_east(self, audio, turns, threads):
    def classify(speaker):
        samples = [audio.excerpt(t.start, t.end).samples for t in turns if t.speaker == speaker]
        return SimpleNamespace(accent="east" if np.hstack(samples).max() > 10000 else "west")

    return {turn.speaker: classify(turn.speaker) for turn in turns}


@pytest.fixture
def model_of_format_1(whisper):
    """The files of format version 1, written by hand. The adapter of `east` destroys the words."""
    directory = Path("model")
    shutil.copytree(
        whisper, directory, copy_function=lambda source, link: Path(link).symlink_to(source)
    )
    shutil.copytree(CLASSIFIER, directory / "accent")
    write_random_adapter(directory / "adapters/0.safetensors", deviation=5)
    description = {
        "kind": "whisper",
        "format_version": 1,
        "task": "whisper",
        "base_model": "openai/whisper-tiny",
        "is_adapted": True,
        "padding_run_frames": 16,
        "accent_adapters": {"east": "adapters/0.safetensors"},
        "corpus": {},
    }
    (directory / "model.json").write_text(json.dumps(description))
    return pyaccent.load(directory)


def test_a_named_speaker_gets_one_adapter_for_all_utterances(
    require, model_of_format_1, monkeypatch
):
    require("espeak-ng")
    monkeypatch.setattr(AccentModel, "classify_turns", classify_loud_audio_as_east)
    loud = speak_to_file("loud.wav", TEXT, "-a", "100")
    quiet = speak_to_file("quiet.wav", TEXT, "-a", "20")
    results = model_of_format_1.transcribe_batch(
        [loud, quiet, shutil.copy(quiet, "quiet2.wav"), shutil.copy(quiet, "quiet3.wav")],
        speakers=["a", "b", "a", None],
    )
    assert ["window" in item.result.text for item in results] == [False, True, False, True]


def test_a_window_gets_the_accent_of_its_main_speaker(monkeypatch):
    monkeypatch.setattr(AccentModel, "classify_turns", classify_loud_audio_as_east)
    audio = Audio(np.repeat(np.float32([20000, 100]), 4000)[None], 1000)
    turns = [SpeakerTurn(0, 4, 0, "m"), SpeakerTurn(4, 7, 1, "f")]
    windows = [Window(0, 5), Window(3, 7), Window(7, 8)]
    accents = AccentSelector(CLASSIFIER).identify_accents([audio], [None], [(turns, windows)], 1)
    assert accents == ["east", "west", ""]


@pytest.mark.parametrize(("pooled_text", "is_kept"), [("wrong", True), (TEXT, False)])
def test_adapters_are_kept_only_if_identified_accents_lower_the_dev_wer(
    cli, require, whisper, pooled_text, is_kept
):
    require("espeak-ng")
    speak_to_file("a.wav", TEXT)
    keys = ["s1-1", "s1-2", "s1-3", "s1-4"]

    def format_table(value):
        return "".join(f"{key} {value}\n" for key in keys)

    tables = {"wav.scp": "a.wav", "utt2spk": "s1", "text": TEXT}
    write_files("dev", **{name: format_table(value) for name, value in tables.items()})
    cli("prepare-whisper-model", whisper, "dev", "pooled")
    Path("pooled/dev_text").write_text(format_table(pooled_text))
    accents = AccentModel.read(CLASSIFIER).accents
    write_random_adapter(Path("adapters/0.safetensors"), deviation=0.001)
    rows = [
        AccentAdapter(accents[0].upper(), "0.safetensors", 9, 5, is_gain=True),
        AccentAdapter(accents[1], "1.safetensors", 9, 9, is_gain=False),
    ]
    write_accent_table(Path("adapters"), rows)
    cli("select-accent-adapters", "--accent-model", CLASSIFIER, "pooled", "adapters", "dev", "out")
    description = WhisperDescription.read(Path("out/model"))
    assert [*description.accent_adapters] == (accents[:1] if is_kept else [])
    assert Path("out/model/accent").exists() == is_kept
    assert "window" in read_text_table(Path("out/dev_text"))["s1-1"]
    assert not WhisperDescription.read(Path("pooled/model")).accent_adapters


def test_adapt_trains_a_classifier_on_the_accents_of_its_training_set(corpus, whisper):
    data = read_corpus(corpus)
    held_out = {key for key, speaker in data.utt2spk.items() if speaker.endswith("0")}
    Path("work/train").mkdir(parents=True)
    data.select_utterances(data.utt2spk.keys() - held_out).write(Path("work/train"))
    model = AccentModel.read(_train_accent_classifier(Path("work"), str(whisper), Jobs()))
    accents = data.get_accents()
    assert set(model.accents) == set(accents.values())
    correct = [
        model.classify(data.tables["wav.scp"][key]).accent == accents[key] for key in held_out
    ]
    assert len(correct) == 6
    assert sum(correct) >= 4

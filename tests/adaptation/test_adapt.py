"""`pyaccent adapt` on Whisper tiny and synthetic speech."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyaccent
from pyaccent.adaptation.options import LoraOptions
from pyaccent.io.audio import FULL_SCALE, read_audio
from pyaccent.io.text import read_tsv, write_tsv
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.whisper_window_encoder import make_window_input
from pyaccent.runtime.resume import IterationCheckpoint
from pyaccent.whisper_adaptation import AdaptOptions
from tests.espeak import speak_to_file

# Whisper tiny cannot spell these names.
PHRASES = ["Siobhan", "Ngozi", "Tadhg"], ["phoned", "thanked", "met"], ["Oyelaran", "Wojtek"]
VOICE_SETS = {"m1": "train", "f1": "train", "m2": "train", "f2": "dev", "m3": "test"}
OTHER_SENTENCE = "Please remember to bring your computer to the meeting on Thursday."
COLUMNS = "path", "speaker", "split", "text"


@pytest.fixture(scope="module")
def table(require, tmp_path_factory):
    """A corpus of 5 voices x 9 sentences, transcribed in capitals without punctuation."""
    require("espeak-ng")
    directory = tmp_path_factory.mktemp("names")
    sentences = itertools.cycle(map(" ".join, itertools.product(*PHRASES)))
    rows = []
    for voice, take in itertools.product(VOICE_SETS, range(9)):
        text = next(sentences)
        path = speak_to_file(directory / f"{voice}_{take}.wav", text, variant=voice)
        rows.append([path, voice, VOICE_SETS[voice], text.upper()])
    write_tsv(directory / "list.tsv", COLUMNS, rows)
    return directory / "list.tsv"


@pytest.fixture(scope="module")
def adapted(torch, whisper, table):
    options = AdaptOptions(lora=LoraOptions(epochs=3, batch_seconds=6))
    return pyaccent.adapt(whisper, table, table.with_name("model"), options=options)


def test_adapting_halves_the_errors_on_a_new_speaker(cli, adapted, whisper, table):
    assert adapted.is_adapted
    assert adapted.evaluation.total.wer < adapted.evaluation.total.baseline.wer
    result = cli("evaluate", adapted.model_dir, table, "--baseline", whisper)
    assert "4 speakers that" in result.err  # the training and dev speakers are not scored
    (total,) = result.rows
    assert total["speakers"] == "1"
    assert float(total["wer"]) < 0.5 * float(total["baseline_wer"])


def test_the_adapted_model_keeps_other_words_capitals_punctuation_and_times(adapted, whisper):
    path = speak_to_file("other.wav", OTHER_SENTENCE)
    starts, stock_starts = (
        {word.text: word.start for word in model.transcribe(path).words}
        for model in (adapted.load_model(), pyaccent.load_whisper(whisper))
    )
    for word in ("Please", "remember", "computer", "Thursday."):
        assert starts[word] == pytest.approx(stock_starts[word], abs=0.2)


def test_the_adapted_model_writes_nothing_for_noise(adapted):
    noise = np.random.default_rng(0).normal(0, 0.03, 5 * 16000).astype(np.float32)
    assert adapted.load_model().transcribe(noise, 16000).text == ""


def test_the_model_runs_without_pytorch_and_names_no_speaker_or_path(cli, adapted, table):
    command = [sys.executable, "-X", "importtime", "-m", "pyaccent", "transcribe"]
    process = subprocess.run(
        [*command, adapted.model_dir, table.with_name("m3_0.wav")], capture_output=True, text=True
    )
    assert len(process.stdout.split("\t")[1].split()) == 3
    assert "onnxruntime" in process.stderr
    assert "torch" not in process.stderr
    assert not (adapted.model_dir / ".work").exists()
    description = (adapted.model_dir / "model.json").read_text()
    assert str(table.parent) not in description
    assert "m1_0" not in description
    assert "adapted from" in cli("inspect", adapted.model_dir).out


def test_training_computes_the_logits_of_transformers(torch, transformers, adapted, whisper, table):
    """transformers loads the merged model, and pads to 30 s. Ours has unmerged padding here."""
    from pyaccent.neural.whisper_torch import TrainableWhisper

    samples = read_audio(table.with_name("m3_0.wav")).resample(16000).samples[0] / FULL_SCALE
    np.save("samples.npy", samples)
    token_ids = [[50258, 50259, 50359, 50363, 4909, 996]]
    script = f"""
import numpy, torch, transformers
model = transformers.WhisperForConditionalGeneration.from_pretrained("{adapted.model_dir}").float()
processor = transformers.WhisperProcessor.from_pretrained("{adapted.model_dir}")
inputs = processor(numpy.load("samples.npy"), sampling_rate=16000, return_tensors="pt")
output = model(inputs.input_features, decoder_input_ids=torch.tensor({token_ids}))
numpy.save("logits.npy", output.logits.detach().numpy())
"""
    subprocess.run([transformers, "-c", script], check=True)
    checkpoint = Checkpoint(adapted.model_dir)
    model = TrainableWhisper(checkpoint, torch.device("cpu"), torch.float32)
    encoded = model.encode([make_window_input(samples, checkpoint, padding_run_frames=1)])
    logits = model.compute_logits(model.decode(torch.tensor(token_ids), *encoded))
    np.testing.assert_allclose(logits.numpy(), np.load("logits.npy"), atol=0.02)


def test_an_interrupted_run_resumes_and_a_useless_adapter_leaves_the_base_model(
    cli, torch, whisper, table, monkeypatch
):
    rows = [[*row.values()] for row in read_tsv(table)]
    write_tsv(Path("few.tsv"), COLUMNS, [*rows[:4], *rows[27:29]])
    arguments = "adapt", whisper, "few.tsv", "model", "--epochs=1", "--batch-seconds=1"
    arguments += ("--learning-rate=0.2",)
    finish_iteration = IterationCheckpoint.finish_iteration

    def save_and_interrupt(self, state):
        finish_iteration(self, state)
        raise KeyboardInterrupt

    monkeypatch.setattr("pyaccent.adaptation.training._UPDATES_PER_CHECKPOINT", 2)
    with monkeypatch.context() as patch:
        patch.setattr(IterationCheckpoint, "finish_iteration", save_and_interrupt)
        assert "Run the same command to resume" in cli(*arguments, status=130).err
    assert not Path("model/config.json").exists()

    result = cli(*arguments)
    assert "targets is up to date" in result.err
    assert "resumes after iteration 1" in result.err
    assert "did not beat" in result.err
    assert result.rows[-1]["wer"] == result.rows[-1]["baseline_wer"]
    path = table.with_name("m3_0.wav")
    assert pyaccent.load("model").transcribe(path) == pyaccent.load(whisper).transcribe(path)


def test_missing_pytorch_is_reported_before_any_work(cli, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install torch" in cli("adapt", "openai/whisper-tiny", table, "out", status=1).err
    assert not Path("out").exists()


def test_a_directory_of_the_user_is_not_replaced(cli, table):
    assert (
        "did not make it" in cli("adapt", "openai/whisper-tiny", table, table.parent, status=1).err
    )

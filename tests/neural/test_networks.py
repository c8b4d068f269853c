"""The ONNX graphs of the pretrained networks against transformers."""

import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pyaccent
from pyaccent.corpora.demo import synthesise_utterance
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.lang.text import normalise_text
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.encoder import Encoder, compile_encoder
from pyaccent.neural.whisper_decoder import WhisperDecoder
from pyaccent.neural.whisper_window_encoder import WindowEncoder
from tests.support import ROOT, synthesise_speech

SAMPLES = (synthesise_speech(1, "east", 30, 16000) / 32768).astype(np.float32)


@pytest.fixture(scope="module")
def references(transformers, tmp_path_factory):
    """Checkpoints NAME/ and their hidden states NAME.npy, written by transformers."""
    directory = tmp_path_factory.mktemp("references")
    np.save(directory / "samples.npy", SAMPLES)
    subprocess.run(
        [transformers, Path(__file__).with_name("make_references.py"), directory], check=True
    )
    return directory


@pytest.mark.parametrize("name", ["whisper", "base", "large"])
def test_hidden_states_match_transformers(cli, references, name):
    expected = np.load(references / f"{name}.npy")
    float_states = compile_encoder(Checkpoint(references / name), [1, 2], int8=False)(SAMPLES)
    np.testing.assert_allclose(float_states, expected, atol=2e-3)

    cli("prepare-encoder", "--layers=1-2", references / name, "stored")
    int8_states = pickle.loads(pickle.dumps(Encoder(Path("stored"))))(SAMPLES)
    assert np.linalg.norm(int8_states - expected) < 0.06 * np.linalg.norm(expected)
    dequantised_states = compile_encoder(Checkpoint(Path("stored")), [1, 2], int8=False)(SAMPLES)
    assert np.linalg.norm(dequantised_states - expected) < 0.06 * np.linalg.norm(expected)
    assert Encoder(Path("stored"))(SAMPLES[:8000]).shape == (2, 25, 64)


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 0.02), (True, 0.08)])
def test_whisper_logits_match_transformers(references, whisper, int8, tolerance):
    shutil.copytree(references / "whisper", "model")
    shutil.copy(whisper / "tokenizer.json", "model")
    checkpoint = Checkpoint(Path("model"))
    window = WindowEncoder(checkpoint, int8).encode(SAMPLES)
    decoder = WhisperDecoder(checkpoint, int8)
    state = decoder.create_state([window.hidden_states], [window.frame_weights])
    steps = [decoder.make_prompt_inputs(0, decoder.prompt_ids, 0), [(0, 400, 3)], [(0, 7000, 4)]]
    hidden_states = [decoder.run_step(state, inputs).hidden_states for inputs in steps]
    logits = decoder.compute_logits(np.vstack(hidden_states))
    expected = np.load(references / "logits.npy")
    assert np.linalg.norm(logits - expected) < tolerance * np.linalg.norm(expected)


def test_invalid_checkpoints_and_layers_are_rejected_with_the_reason(cli, references):
    def get_error(*arguments, status=1):
        return cli("prepare-encoder", *arguments, "out", status=status).err

    assert "from 1 to 3" in get_error("--layers=4", references / "base", status=2)
    assert "cannot be downloaded" in get_error("no such/directory/at all")
    shutil.copytree(references / "base", "model")
    config = Path("model/config.json").read_text()
    Path("model/config.json").write_text(config.replace('"wav2vec2"', '"bert"'))
    assert "is a bert model" in get_error("model")
    Path("model/config.json").write_text(config)
    Path("model/model.safetensors").write_bytes(b"junk")
    assert "model/model.safetensors" in get_error("model")
    assert "not a Whisper model" in cli("transcribe", references / "base", "a.wav", status=1).err


def test_the_whisper_transcript_matches_transformers(transformers, whisper):
    text = "The government announced a new program for university students on Thursday morning."
    seconds = synthesise_utterance(
        Path(), (0, CorpusEntry("", Path("a/a.wav"), "american", "m3", text))
    )
    Path("wav.scp").write_text("a a/a.wav\n")
    command = [
        transformers,
        ROOT / "benchmarks/stock_transformers.py",
        "transcribe",
        "openai/whisper-tiny",
        "wav.scp",
    ]
    expected_words = normalise_text(subprocess.check_output(command, text=True))[1:]
    transcript = pyaccent.load_whisper(whisper).transcribe("a/a.wav")
    assert len(set(normalise_text(transcript.text)) ^ set(expected_words)) <= 2
    assert len(set(expected_words) & set(normalise_text(text))) >= 8
    times = [time for word in transcript.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert times[0] < 0.5
    assert times[-1] == pytest.approx(seconds - 0.5, abs=0.5)

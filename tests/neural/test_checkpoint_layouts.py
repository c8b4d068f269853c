"""Whisper checkpoints that differ from OpenAI's in their files, and the choice of device."""

import ctypes
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

from pyaccent.errors import PyaccentError
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.encoder import compile_encoder
from pyaccent.neural.whisper_decoder import WhisperDecoder
from tests.neural.checkpoints import copy_tiny_whisper, shard_weights, update_json
from tests.support import synthesise_speech

SAMPLES = (synthesise_speech(1, "east", 1, 16000) / 32768).astype(np.float32)
# <|startoftranscript|>, <|en|>, <|transcribe|>, <|notimestamps|>
MULTILINGUAL_PROMPT = [50258, 50259, 50359, 50363]


@pytest.fixture
def whisper_copy(whisper):
    """A directory of symbolic links to the checkpoint's files."""
    return Path(shutil.copytree(whisper, "whisper", copy_function=os.symlink))


def get_cross_attention_weights(directory):
    decoder = WhisperDecoder(Checkpoint(directory))
    hidden = np.random.default_rng(0).normal(size=(20, decoder.width)).astype(np.float32)
    state = decoder.create_state([hidden], [np.ones(len(hidden))])
    inputs = decoder.make_prompt_inputs(0, decoder.prompt_ids[:1], 0)
    return decoder.run_step(state, inputs).cross_attention_weights[0]


def test_a_sharded_checkpoint_gives_the_same_networks(cli):
    copy_tiny_whisper("single")
    shard_weights(copy_tiny_whisper("sharded"))
    for command in ("prepare-encoder", "prepare-decoder"):
        for name in ("single", "sharded"):
            cli(command, name, f"{command}/{name}")
        expected = Path(command, "single/model.safetensors").read_bytes()
        assert Path(command, "sharded/model.safetensors").read_bytes() == expected
    Path("sharded/model-00002-of-00002.safetensors").unlink()
    assert "no model-00002-of-00002" in cli("prepare-encoder", "sharded", "out", status=1).err


@pytest.mark.parametrize("has_generation_config", [True, False])
def test_vocab_size_selects_the_multilingual_prompt(whisper_copy, has_generation_config):
    update_json(whisper_copy / "generation_config.json", is_multilingual=None)
    if not has_generation_config:
        (whisper_copy / "generation_config.json").unlink()
    decoder = WhisperDecoder(Checkpoint(whisper_copy))
    assert decoder.prompt_ids == MULTILINGUAL_PROMPT
    assert decoder.suppress_tokens[:3] == [1, 2, 7]


@pytest.mark.parametrize("added_tokens_file", ["added_tokens.json", "tokenizer_config.json"])
def test_vocab_and_merges_replace_tokenizer_json(cli, whisper_copy, added_tokens_file):
    tokenizer_path = whisper_copy / "tokenizer.json"
    expected = Tokenizer.from_file(str(tokenizer_path))
    tokens = json.loads(tokenizer_path.read_text())["added_tokens"]
    tokenizer_path.unlink()
    expected.model.save(str(whisper_copy))
    contents = {
        "added_tokens.json": {token["content"]: token["id"] for token in tokens},
        "tokenizer_config.json": {"added_tokens_decoder": {token["id"]: token for token in tokens}},
    }
    (whisper_copy / added_tokens_file).write_text(json.dumps(contents[added_tokens_file]))
    cli("prepare-decoder", whisper_copy, "decoder")
    decoder = WhisperDecoder(Checkpoint(Path("decoder")))
    assert decoder.prompt_ids == MULTILINGUAL_PROMPT
    text = "Zoë's café isn't open  until 10:45, is it?"
    token_ids = decoder.tokenizer.encode(text, add_special_tokens=False).ids
    assert token_ids == expected.encode(text, add_special_tokens=False).ids
    assert decoder.tokenizer.decode(token_ids) == text


@pytest.mark.parametrize("alignment_heads", [[[7, 0], [10, 1]], [[0, 1], [10, 1]], [[0, 9]]])
def test_alignment_heads_out_of_range_give_the_default_heads(alignment_heads):
    directory = copy_tiny_whisper("model")
    expected = get_cross_attention_weights(directory)
    update_json(directory / "generation_config.json", alignment_heads=alignment_heads)
    np.testing.assert_array_equal(get_cross_attention_weights(directory), expected)


def test_alignment_heads_in_range_are_used():
    directory = copy_tiny_whisper("model")
    expected = get_cross_attention_weights(directory)[1:]
    update_json(directory / "generation_config.json", alignment_heads=[[0, 1]])
    np.testing.assert_array_equal(get_cross_attention_weights(directory), expected)


def mock_gpu_build(monkeypatch, device_count):
    """Mock onnxruntime-gpu whose CUDA provider cannot start, and a CUDA driver."""

    def get_device_count(pointer):
        pointer.contents.value = device_count

    create_session = onnxruntime.InferenceSession
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    driver = SimpleNamespace(cuInit=lambda flags: 0, cuDeviceGetCount=get_device_count)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(
        onnxruntime,
        "InferenceSession",
        lambda model, options, _: create_session(model, options, providers[1:]),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)


def test_the_gpu_build_without_a_device_runs_in_int8(monkeypatch):
    checkpoint = Checkpoint(copy_tiny_whisper("model"))
    expected = compile_encoder(checkpoint, [1], int8=True)(SAMPLES)
    mock_gpu_build(monkeypatch, device_count=0)
    np.testing.assert_array_equal(compile_encoder(checkpoint, [1])(SAMPLES), expected)


def test_a_device_that_the_runtime_cannot_use_is_an_error(monkeypatch):
    checkpoint = Checkpoint(copy_tiny_whisper("model"))
    mock_gpu_build(monkeypatch, device_count=1)
    with pytest.raises(PyaccentError, match="cannot start its CUDAExecutionProvider"):
        compile_encoder(checkpoint, [1])

"""The cache of compiled ONNX graphs."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from pyaccent.neural import graph_cache
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.encoder import compile_encoder
from tests.neural.checkpoints import copy_tiny_whisper

SAMPLES = np.random.default_rng(0).normal(0, 0.1, 3200).astype(np.float32)
CACHE_DIRECTORY = Path("cache/pyaccent/graphs")


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(graph_cache, "_MIN_CACHED_CHECKPOINT_BYTES", 0)
    return copy_tiny_whisper("model")


def encode(model, int8=None):
    return compile_encoder(Checkpoint(model), [1], int8)(SAMPLES)


def change_weights(model):
    tensors = load_file(model / "model.safetensors")
    tensors["encoder.conv1.bias"] = tensors["encoder.conv1.bias"] + 1
    (model / "model.safetensors").unlink()
    save_file(tensors, model / "model.safetensors")


def test_a_cache_hit_reads_no_tensor_and_gives_the_same_result(model, monkeypatch):
    expected = encode(model, int8=True)
    assert not CACHE_DIRECTORY.exists()
    np.testing.assert_array_equal(encode(model), expected)
    monkeypatch.delattr(Checkpoint, "_read_tensor")
    np.testing.assert_array_equal(encode(model), expected)


def test_changed_weights_are_compiled_again_and_old_entries_are_evicted(model, monkeypatch):
    before = encode(model)
    change_weights(model)
    monkeypatch.setattr(graph_cache, "MAX_CACHE_BYTES", 1)
    after = encode(model)
    assert np.abs(after - before).max() > 0.01
    np.testing.assert_array_equal(after, encode(model, int8=True))
    assert len(list(CACHE_DIRECTORY.glob("*/*.onnx"))) == 1


def test_a_truncated_entry_is_written_again(model):
    expected = encode(model)
    next(CACHE_DIRECTORY.glob("*/*.weights")).write_bytes(b"")
    np.testing.assert_array_equal(encode(model), expected)


def test_without_a_writable_cache_it_runs_and_logs_the_remedy(model, caplog):
    Path("cache").write_text("not a directory")
    np.testing.assert_array_equal(encode(model), encode(model, int8=True))
    assert "XDG_CACHE_HOME" in caplog.text

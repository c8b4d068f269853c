"""Small checkpoints in Hugging Face's layouts."""

import json
import shutil
from pathlib import Path

from safetensors.numpy import load_file, save_file

from tests.support import ROOT


def copy_tiny_whisper(directory):
    """Join the random encoder and decoder of a stored recogniser into one checkpoint."""
    model = ROOT / "tests/asr/stored/3"
    shutil.copytree(model / "decoder", directory)
    tensors = load_file(model / "system/encoder/model.safetensors")
    tensors |= load_file(model / "decoder/model.safetensors")
    save_file(tensors, Path(directory, "model.safetensors"))
    return Path(directory)


def shard_weights(directory):
    """Split model.safetensors in two, with the names and index of `save_pretrained`."""
    tensors = load_file(directory / "model.safetensors")
    (directory / "model.safetensors").unlink()
    weight_map = {}
    for index in range(2):
        shard_name = f"model-{index + 1:05d}-of-00002.safetensors"
        names = sorted(tensors)[index::2]
        save_file({name: tensors[name] for name in names}, directory / shard_name)
        weight_map |= dict.fromkeys(names, shard_name)
    index_text = json.dumps({"metadata": {}, "weight_map": weight_map})
    (directory / "model.safetensors.index.json").write_text(index_text)


def update_json(path, **changes):
    """Set keys of the JSON object in `path`. A value of None removes its key."""
    value = json.loads(path.read_text()) | changes
    path.unlink()  # it may be a link into the hub's cache
    path.write_text(json.dumps({key: item for key, item in value.items() if item is not None}))

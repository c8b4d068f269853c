"""Downloading and reading Hugging Face checkpoints: config.json and safetensors weights."""

from __future__ import annotations

import os
import shutil
import threading
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numpy as np

from pyaccent.arrays import Array, Floats
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_json, write_json
from pyaccent.neural.lora import read_adapter

T = TypeVar("T")

CHECKPOINT_CONFIG_FILE = "config.json"
CHECKPOINT_WEIGHTS_FILE = "model.safetensors"
WEIGHTS_INDEX_FILE = "model.safetensors.index.json"
TOKENIZER_FILE = "tokenizer.json"
GENERATION_CONFIG_FILE = "generation_config.json"
DECODER_TOKEN_FILES = (TOKENIZER_FILE, GENERATION_CONFIG_FILE)
VOCABULARY_FILE = "vocab.json"
MERGES_FILE = "merges.txt"
ADDED_TOKENS_FILE = "added_tokens.json"
TOKENIZER_CONFIG_FILE = "tokenizer_config.json"

# Processors without VNNI add pairs of products in 16 bits, which 7-bit weights cannot overflow.
_MAX_PORTABLE_WEIGHT = 63
_MAX_INT8 = 127
_QUANTISED_BLOCK_ROWS = 64


def fetch_checkpoint(name: str, *, encoder_only: bool = False) -> Path:
    """Return the directory `name`, or else the cached snapshot of that Hugging Face model.

    Files that the cache lacks are downloaded. With `encoder_only`, a snapshot that has its weights
    needs no tokenizer, and so no network.
    """
    if os.path.isdir(name):
        return Path(name)
    snapshot = _HubSnapshot(name)
    config_path = snapshot.fetch_required(CHECKPOINT_CONFIG_FILE)
    weights_path = snapshot.fetch_required(CHECKPOINT_WEIGHTS_FILE, WEIGHTS_INDEX_FILE)
    if weights_path.name == WEIGHTS_INDEX_FILE:
        for shard_name in _read_shard_names(weights_path):
            snapshot.fetch_required(shard_name)
    config = read_json(config_path)
    is_whisper = isinstance(config, dict) and config.get("model_type") == "whisper"
    # Steps take the snapshot's digest, so a first download includes the files of later steps.
    if is_whisper and (snapshot.has_downloaded or not encoder_only):
        tokenizer_path = snapshot.fetch_first(TOKENIZER_FILE, VOCABULARY_FILE)
        if tokenizer_path and tokenizer_path.name == VOCABULARY_FILE:
            snapshot.fetch_first(MERGES_FILE)
            snapshot.fetch_first(ADDED_TOKENS_FILE, TOKENIZER_CONFIG_FILE)
        snapshot.fetch_first(GENERATION_CONFIG_FILE)
    return config_path.parent


class _HubSnapshot:
    """The files of one revision of a Hugging Face model, in the hub client's cache."""

    def __init__(self, repo_id: str) -> None:
        self.has_downloaded = False
        self._repo_id = repo_id
        self._revision = "main"

    def fetch_required(self, *filenames: str) -> Path:
        """Like `fetch_first`, but raise PyaccentError if the repository has none of them."""
        path = self.fetch_first(*filenames)
        if path is None:
            raise PyaccentError(
                f"{self._repo_id} has no {' or '.join(filenames)} on the hub. Give a model that "
                "transformers saved in the safetensors format."
            )
        return path

    def fetch_first(self, *filenames: str) -> Path | None:
        """Return one of the alternative `filenames`, or None if the repository has none."""
        try:
            path = self._find_or_download(filenames)
        # The client raises its HTTP library's exceptions, and that library depends on its version.
        except Exception as error:
            raise PyaccentError(
                f"{self._repo_id} is not a directory, and its {filenames[0]} cannot be "
                f"downloaded: {format_hub_error(error)}\n"
                "Check the name, the network and any proxy, or give a directory with the model."
            ) from None
        if path:
            self._revision = path.parent.name  # the commit hash
        return path

    def _find_or_download(self, filenames: tuple[str, ...]) -> Path | None:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        # An entry is a path, None if the hub was never asked, or else the marker of a 404.
        cache_entries = {
            filename: try_to_load_from_cache(self._repo_id, filename, revision=self._revision)
            for filename in filenames
        }
        for entry in cache_entries.values():
            if isinstance(entry, str):
                return Path(entry)
        for filename in (name for name, entry in cache_entries.items() if entry is None):
            try:
                path = hf_hub_download(self._repo_id, filename, revision=self._revision)
            except LocalEntryNotFoundError:  # the hub was not reached
                raise
            except EntryNotFoundError:
                continue
            self.has_downloaded = True
            return Path(path)
        return None


def format_hub_error(error: BaseException) -> str:
    """Return the reason for `error` on one line."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # the client wraps every failed request in the same advice
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _read_shard_names(index_path: Path) -> list[str]:
    """Return the files that the `weight_map` of a sharded checkpoint's index refers to."""
    index = read_json(index_path)
    weight_map = index.get("weight_map") if isinstance(index, dict) else None
    names = [*weight_map.values()] if isinstance(weight_map, dict) else []
    if not names or not all(isinstance(name, str) and "/" not in name for name in names):
        raise PyaccentError(
            f"{index_path}: 'weight_map' must map each tensor to a file in the same directory. "
            "Copy or download it again."
        )
    return sorted(set(names))


def _open_weight_files(directory: Path) -> list[Any]:
    """Open model.safetensors or, as transformers does without it, the shards of the index."""
    from safetensors import SafetensorError, safe_open

    is_sharded = (directory / WEIGHTS_INDEX_FILE).is_file() and not (
        directory / CHECKPOINT_WEIGHTS_FILE
    ).is_file()
    weight_files = []
    for name in (
        _read_shard_names(directory / WEIGHTS_INDEX_FILE)
        if is_sharded
        else [CHECKPOINT_WEIGHTS_FILE]
    ):
        path = directory / name
        if not path.is_file():
            raise PyaccentError(
                f"{directory} has no {name}. Give a complete model in the safetensors format."
            )
        try:
            weight_files.append(cast(Any, safe_open(path, "np")))
        except SafetensorError as error:
            raise PyaccentError(f"{path}: {error}. Copy or download it again.") from None
    return weight_files


def _quantise_rows(weights: Floats, max_weight: int) -> tuple[Array, Floats]:
    """Return int8 `weights` and each row's scale. Blocks of rows keep the temporaries small."""
    int8_weights = np.empty(weights.shape, np.int8)
    scales = np.empty(len(weights), np.float32)
    for start in range(0, len(weights), _QUANTISED_BLOCK_ROWS):
        rows = slice(start, start + _QUANTISED_BLOCK_ROWS)
        block = weights[rows].astype(np.float32, copy=False)
        scales[rows] = np.maximum(np.abs(block).max(axis=1), 1e-20) / max_weight
        int8_weights[rows] = np.rint(block / scales[rows, None])
    return int8_weights, scales


def remove_private_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` without transformers' bookkeeping: `_name_or_path` may be a local path."""
    return {name: value for name, value in config.items() if not name.startswith("_")}


class Checkpoint:
    """The configuration and tensors of a model directory. Index it by tensor name for float32.

    It records the tensors that are read, so that `write_used_tensors` can store only those. The
    low-rank updates in the file `adapter_path` are added to the weights as they are read.
    """

    def __init__(self, directory: Path, adapter_path: Path | None = None) -> None:
        weight_files = _open_weight_files(directory)
        self.directory = directory
        self.adapter_path = adapter_path
        self._adapter = read_adapter(adapter_path) if adapter_path else {}
        self._config = read_json(directory / CHECKPOINT_CONFIG_FILE)
        self._index_tensors(weight_files)

    def _index_tensors(self, weight_files: list[Any]) -> None:
        # A model saved with a task head prefixes the tensor names of its base model.
        base_model_prefixes = ("model", self.get_config_value("model_type"))
        self._tensor_locations: dict[str, tuple[Any, str]] = {}
        for weight_file in weight_files:
            for stored_name in weight_file.offset_keys():
                prefix, _, unprefixed_name = stored_name.partition(".")
                name = unprefixed_name if prefix in base_model_prefixes else stored_name
                self._tensor_locations[name] = (weight_file, stored_name)
        self._used_tensors: dict[str, Array] = {}

    def get_config_value(self, name: str) -> Any:
        """Return `name` from config.json, or raise PyaccentError if it is missing."""
        if not isinstance(self._config, dict) or name not in self._config:
            raise PyaccentError(
                f"{self.directory / CHECKPOINT_CONFIG_FILE}: missing key '{name}'. Copy or "
                "download it again."
            )
        return self._config[name]

    def __contains__(self, name: str) -> bool:
        return name in self._tensor_locations

    def __getitem__(self, name: str) -> Floats:
        self._used_tensors[name] = self._read_tensor(name).astype(np.float32, copy=False)
        return self._used_tensors[name]

    def get_shape(self, name: str) -> list[int]:
        """Return the shape of the tensor `name`, without reading it."""
        if name not in self:
            self._read_tensor(name)  # raises the error
        weight_file, stored_name = self._tensor_locations[name]
        return weight_file.get_slice(stored_name).get_shape()

    def read_int8_weights(self, layer: str, full_range: bool = False) -> tuple[Array, Floats]:
        """Return a linear layer's int8 (outputs, inputs) weights and its (outputs,) scales.

        Weights that are stored as floats are quantised symmetrically, row by row: to 7 bits, or
        with `full_range` to 8, which only a processor with VNNI multiplies correctly.
        """
        weight_name = f"{layer}.weight"
        scale_name = f"{layer}.scale"
        stored_weights = self._read_tensor(weight_name)
        if scale_name in self:
            scales = self[scale_name]
            int8_weights = stored_weights
        else:
            max_weight = _MAX_INT8 if full_range else _MAX_PORTABLE_WEIGHT
            int8_weights, scales = _quantise_rows(stored_weights, max_weight)
        self._used_tensors[weight_name] = int8_weights
        self._used_tensors[scale_name] = scales
        return int8_weights, scales

    def read_float_weights(self, layer: str) -> Floats:
        """Return a linear layer's float32 (outputs, inputs) weights, dequantised if necessary."""
        scale_name = f"{layer}.scale"
        weights = self._read_tensor(f"{layer}.weight").astype(np.float32, copy=False)
        return weights * self[scale_name][:, None] if scale_name in self else weights

    def release_used_tensors(self) -> None:
        """Free the tensors read so far, and the pages of the files that reading them mapped."""
        self._index_tensors(_open_weight_files(self.directory))

    def write_used_tensors(self, output_directory: Path) -> None:
        """Write config.json, and model.safetensors with the tensors read so far."""
        from safetensors.numpy import save

        (output_directory / CHECKPOINT_WEIGHTS_FILE).write_bytes(save(self._used_tensors))
        write_json(output_directory / CHECKPOINT_CONFIG_FILE, remove_private_settings(self._config))

    def write_float16_copy(self, output_directory: Path) -> None:
        """Write config.json, and every tensor in float16, the type in which Whisper was trained."""
        from safetensors.numpy import save_file

        tensors = {
            stored_name: self._read_tensor(name).astype(np.float16)
            for name, (_, stored_name) in self._tensor_locations.items()
        }
        weights_path = output_directory / CHECKPOINT_WEIGHTS_FILE
        save_file(tensors, weights_path, {"format": "pt"})  # transformers requires this metadata
        config_path = output_directory / CHECKPOINT_CONFIG_FILE
        write_json(config_path, remove_private_settings(self._config))
        shutil.copymode(config_path, weights_path)  # safetensors makes its file private

    def _read_tensor(self, name: str) -> Array:
        try:
            weight_file, stored_name = self._tensor_locations[name]
            tensor = weight_file.get_tensor(stored_name)
        except (KeyError, TypeError):  # TypeError: NumPy has no bfloat16
            raise PyaccentError(
                f"{self.directory} has no tensor {name} in float32 or float16. "
                "Give a complete model in one of those types."
            ) from None
        layer, _, tensor_kind = name.rpartition(".")
        if tensor_kind == "weight" and layer in self._adapter:
            return tensor + self._adapter[layer].compute_delta()
        return tensor


class StoredNetwork(ABC, Generic[T]):
    """A checkpoint directory that is compiled on first use. Thread-safe; pickled as its path."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self._lock = threading.Lock()
        self._network: T | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.directory,)

    @property
    def network(self) -> T:
        with self._lock:
            if self._network is None:
                self._network = self._compile_network(Checkpoint(self.fetch_weights()))
            return self._network

    def fetch_weights(self) -> Path:
        """Return the directory with the checkpoint."""
        return self.directory

    @abstractmethod
    def _compile_network(self, checkpoint: Checkpoint) -> T:
        """Return the runnable network of `checkpoint`."""


def get_public_model_name(name: str) -> str:
    """Return a Hugging Face id unchanged, or the last component of a directory's path.

    The name is recorded in exported models, which must not reveal local paths.
    """
    return Path(os.path.abspath(name)).name if os.path.isdir(name) else name

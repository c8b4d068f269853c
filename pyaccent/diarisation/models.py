"""The partitioner's models, their files, and their outputs for a recording."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from pyaccent.arrays import Floats
from pyaccent.diarisation.features import (
    DIARISATION_SAMPLE_RATE,
    FRAMES_PER_STEP,
    INPUT_DIM,
    LEVEL_CONTEXT_FRAMES,
    STEPS_PER_SECOND,
    compute_cepstra,
    compute_mel_energies,
    compute_network_input,
)
from pyaccent.diarisation.tdnn import Tdnn
from pyaccent.errors import PyaccentError, convert_parse_errors
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.io.streams import open_file
from pyaccent.io.text import read_json, write_json
from pyaccent.log import logger
from pyaccent.runtime.threads import map_threads

PARTITIONER_FILE = "partitioner.json"
# Version 1 had GMMs of PLP cepstra, and no format_version.
PARTITIONER_FORMAT_VERSION = 2
BUILTIN_DIRECTORY = Path(__file__).with_name("builtin")
STEPS_PER_WINDOW = 5  # embeddings are summed over windows, to save memory

_WEIGHTS_FILE = "weights.safetensors"
_NETWORK_NAMES = "detector", "embedder"
_SAMPLES_PER_STEP = DIARISATION_SAMPLE_RATE // STEPS_PER_SECOND
_BLOCK_STEPS = 300 * STEPS_PER_WINDOW  # analysed at a time


@dataclass(frozen=True)
class RecordingAnalysis:
    """The analysis of a recording, or of a block of it."""

    speech_logits: Floats  # (steps,): the log odds of speech
    log_energy: Floats  # (steps,): 0 for noise with an RMS of 1 in 16-bit sample units
    embeddings: Floats  # (windows, dim), float16: means over steps, weighted by P(speech)
    cepstra: Floats  # (windows, frames, dim), float16


@dataclass(frozen=True)
class PartitionerModels:
    """Everything that training estimates."""

    detector: Tdnn  # outputs the log odds of speech
    embedder: Tdnn  # its outputs, summed over a speaker's steps, are the speaker's embedding
    gender_weights: Floats  # (dim + 1,): of a unit-length embedding, then a bias; positive is f
    threshold: float  # similarity above which two clusters are one speaker

    @classmethod
    def read(cls, directory: Path) -> PartitionerModels:
        """Read the models in `directory`. The built-in ones replace the GMMs of version 1."""
        metadata_path = directory / PARTITIONER_FILE
        metadata = read_json(metadata_path)
        with convert_parse_errors(metadata_path):
            threshold = float(metadata["threshold"])
            version = int(metadata.get("format_version", 1))
            if version == 1:
                logger.info(
                    "%s has the GMMs of an older pyaccent. The built-in partitioner replaces them.",
                    directory,
                )
                return load_builtin_models()
            if version > PARTITIONER_FORMAT_VERSION:
                raise PyaccentError(
                    f"{metadata_path} has format_version {version}, and this pyaccent reads up to "
                    f"{PARTITIONER_FORMAT_VERSION}. Upgrade pyaccent."
                )
            offsets = {name: list(map(tuple, metadata["offsets"][name])) for name in _NETWORK_NAMES}
        weights_path = directory / _WEIGHTS_FILE
        with open_file(weights_path) as stream, convert_parse_errors(weights_path):
            try:
                tensors = {
                    name: tensor.astype(np.float32) for name, tensor in load(stream.read()).items()
                }
            except SafetensorError as error:
                raise ValueError(error) from None
            detector, embedder = (
                Tdnn(layers, [tensors[f"{name}.{index}"] for index in range(len(layers))])
                for name, layers in offsets.items()
            )
            models = cls(detector, embedder, tensors["gender"], threshold)
            models._require_valid_weights()
        return models

    def _require_valid_weights(self) -> None:
        """Raise ValueError unless all shapes agree and the outputs for a test input are finite."""
        features = np.ones((1, INPUT_DIM), np.float32)
        (logit,) = self.detector.compute_outputs(features)[0]
        gender_score = self.gender_weights @ np.append(self.embedder.compute_outputs(features), 1)
        if not np.isfinite([logit, gender_score]).all():
            raise ValueError("a weight is not finite")

    def write(self, directory: Path) -> None:
        networks = dict(zip(_NETWORK_NAMES, (self.detector, self.embedder), strict=True))
        tensors = {"gender": self.gender_weights.astype(np.float16)}
        for name, network in networks.items():
            for index, matrix in enumerate(network.weights):
                tensors[f"{name}.{index}"] = matrix.astype(np.float16)
        (directory / _WEIGHTS_FILE).write_bytes(save(tensors))
        metadata = {
            "kind": "partitioner",
            "format_version": PARTITIONER_FORMAT_VERSION,
            "threshold": self.threshold,
            "offsets": {name: network.offsets for name, network in networks.items()},
        }
        write_json(directory / PARTITIONER_FILE, metadata)

    def classify_gender(self, embedding: Floats) -> str:
        """Return f or m for a speaker's unit-length `embedding`."""
        return "f" if self.gender_weights @ np.append(embedding, 1) > 0 else "m"

    def analyse_audio(
        self, audio: AudioSignal, threads: int, with_speakers: bool = True
    ) -> RecordingAnalysis:
        """Run the networks over the first channel of `audio`, a block at a time.

        Silence completes the last window. Only `with_speakers` gives embeddings and cepstra.
        """
        mono = audio.select_channel(0).resample(DIARISATION_SAMPLE_RATE)
        window_count = max(1, -(-mono.sample_count // (STEPS_PER_WINDOW * _SAMPLES_PER_STEP)))
        step_count = window_count * STEPS_PER_WINDOW
        analyse_block = functools.partial(self._analyse_block, mono, step_count, with_speakers)
        blocks = list(map_threads(analyse_block, range(0, step_count, _BLOCK_STEPS), threads))
        return RecordingAnalysis(
            np.concatenate([block.speech_logits for block in blocks]),
            np.concatenate([block.log_energy for block in blocks]),
            np.concatenate([block.embeddings for block in blocks]),
            np.concatenate([block.cepstra for block in blocks]),
        )

    def _analyse_block(
        self, mono: AudioSignal, step_count: int, with_speakers: bool, start: int
    ) -> RecordingAnalysis:
        """Analyse the steps from `start`, with enough context that block boundaries do not show."""
        end = min(start + _BLOCK_STEPS, step_count)
        context = self.detector.context_frames + LEVEL_CONTEXT_FRAMES // FRAMES_PER_STEP + 2
        context_start = max(0, start - context)
        context_end = min(end + context, step_count)
        sample_range = _SAMPLES_PER_STEP * context_start, _SAMPLES_PER_STEP * context_end
        samples = mono.read_samples(*sample_range)[0]
        samples = np.pad(samples, (0, sample_range[1] - sample_range[0] - len(samples)))
        energies = compute_mel_energies(samples)
        features = compute_network_input(energies)
        block = slice(start - context_start, end - context_start)
        logits = self.detector.compute_outputs(features)[block, 0]
        log_energy = np.log(energies.reshape(len(features), -1).mean(axis=1)[block] + 1e-3)
        if not with_speakers:
            return RecordingAnalysis(logits, log_energy, np.empty(0), np.empty(0))
        window_count = len(logits) // STEPS_PER_WINDOW
        speech_probabilities = 0.5 + 0.5 * np.tanh(logits / 2)
        outputs = self.embedder.compute_outputs(features)[block] * speech_probabilities[:, None]
        embeddings = outputs.reshape(window_count, STEPS_PER_WINDOW, -1).mean(axis=1)
        cepstra = compute_cepstra(features[block]).astype(np.float16)
        window_cepstra = cepstra.reshape(window_count, -1, cepstra.shape[1])
        return RecordingAnalysis(logits, log_energy, embeddings.astype(np.float16), window_cepstra)


@functools.cache
def load_builtin_models() -> PartitionerModels:
    """Return the models that ship with the package. Callers must not change their arrays."""
    return PartitionerModels.read(BUILTIN_DIRECTORY)

"""The directory of an adapted Whisper model: a Hugging Face checkpoint, with a model.json.

The pooled adapter is merged into the weights, so other programs can load them too. Any adapters of
single accents are in adapters/, and the classifier that chooses among them is in accent/.
"""

from __future__ import annotations

import shutil
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from pyaccent.io.description import read_description, read_task, write_description
from pyaccent.io.text import write_json
from pyaccent.neural.checkpoint import (
    ADDED_TOKENS_FILE,
    DECODER_TOKEN_FILES,
    MERGES_FILE,
    TOKENIZER_CONFIG_FILE,
    VOCABULARY_FILE,
    Checkpoint,
)
from pyaccent.neural.whisper_window_encoder import PADDING_RUN_FRAMES
from pyaccent.version import VERSION

WHISPER_TASK = "whisper"
WHISPER_FORMAT_VERSION = 1
CLASSIFIER_DIRECTORY = "accent"

_TOKENIZER_FILES = (
    *DECODER_TOKEN_FILES,
    *(VOCABULARY_FILE, MERGES_FILE, ADDED_TOKENS_FILE, TOKENIZER_CONFIG_FILE),
)


@dataclass(frozen=True)
class WhisperDescription:
    """The contents of model.json. The defaults describe a checkpoint that has none."""

    base_model: str = ""  # a Hugging Face id, or a directory's name
    is_adapted: bool = False  # if false, the weights are those of `base_model`
    padding_run_frames: int = PADDING_RUN_FRAMES
    accent_adapters: dict[str, str] = field(default_factory=dict)  # relative paths, by accent
    corpus: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, directory: Path) -> WhisperDescription:
        """Read the model.json of `directory`, if it has one, and verify the model's checksums."""
        if read_task(directory) != WHISPER_TASK:
            return cls()
        values = read_description(directory, WHISPER_TASK, WHISPER_FORMAT_VERSION)
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})

    def write(self, directory: Path) -> None:
        """Finish the model in `directory`, which has all its other files."""
        header = {
            "format_version": WHISPER_FORMAT_VERSION,
            "task": WHISPER_TASK,
            "made_by": f"pyaccent {VERSION}",
        }
        write_description(directory, header | asdict(self))


def write_checkpoint(checkpoint: Checkpoint, output_directory: Path) -> None:
    """Write the weights of `checkpoint`, with its adapter merged, and its tokenizer."""
    output_directory.mkdir()
    checkpoint.write_float16_copy(output_directory)
    for name in _TOKENIZER_FILES:
        if (checkpoint.directory / name).exists():
            shutil.copyfile(checkpoint.directory / name, output_directory / name)
    preprocessor_config = {  # for transformers and faster-whisper
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": checkpoint.get_config_value("num_mel_bins"),
    }
    write_json(output_directory / "preprocessor_config.json", preprocessor_config)

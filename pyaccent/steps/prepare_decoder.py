"""Download a Whisper model, and store its decoder in int8."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.io.text import write_json
from pyaccent.neural.checkpoint import (
    GENERATION_CONFIG_FILE,
    TOKENIZER_FILE,
    Checkpoint,
    fetch_checkpoint,
    get_public_model_name,
    remove_private_settings,
)
from pyaccent.runtime.step import step


def prepare_decoder(
    name: Annotated[str, "Hugging Face id or directory of a Whisper model"],
    out_dir: Annotated[Path, "output decoder directory"],
) -> None:
    """Download a Whisper model, and store its decoder in int8."""
    store_decoder(fetch_checkpoint(name), out_dir, name=get_public_model_name(name))


@step
def store_decoder(source: Path, out_dir: Path, *, name: str) -> None:
    """Quantise the checkpoint in `source`. This is the cached part of prepare_decoder."""
    from pyaccent.neural.whisper_decoder import WhisperDecoder

    checkpoint = Checkpoint(source)
    decoder = WhisperDecoder(checkpoint, int8=True)
    checkpoint.write_used_tensors(out_dir)
    decoder.tokenizer.save(str(out_dir / TOKENIZER_FILE), pretty=False)
    write_json(out_dir / GENERATION_CONFIG_FILE, remove_private_settings(decoder.generation_config))

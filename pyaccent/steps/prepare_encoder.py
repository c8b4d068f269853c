"""Download a pretrained speech encoder, and store the required layers in int8."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.io.text import write_json
from pyaccent.log import logger
from pyaccent.neural.checkpoint import Checkpoint, fetch_checkpoint, get_public_model_name
from pyaccent.neural.encoder import (
    ENCODER_METADATA_FILE,
    EncoderLayersOption,
    import_architecture,
    parse_layers,
    write_int8_encoder,
)
from pyaccent.runtime.step import step


def prepare_encoder(
    name: Annotated[str, "Hugging Face id or directory of a Whisper or wav2vec 2.0 model"],
    out_dir: Annotated[Path, "output encoder directory"],
    *,
    layers: EncoderLayersOption = "",
) -> None:
    """Download a pretrained encoder, and store the required layers in int8."""
    source = fetch_checkpoint(name, encoder_only=True)
    store_encoder(source, out_dir, name=get_public_model_name(name), layers=layers)


@step
def store_encoder(source: Path, out_dir: Path, *, name: str, layers: str) -> None:
    """Quantise the checkpoint in `source`. This is the cached part of prepare_encoder."""
    checkpoint = Checkpoint(source)
    layer_count = checkpoint.get_config_value(import_architecture(checkpoint).LAYER_COUNT_KEY)
    layer_numbers = parse_layers(layers, layer_count)
    write_int8_encoder(checkpoint, out_dir, layers=layer_numbers)
    write_json(out_dir / ENCODER_METADATA_FILE, {"name": name, "layers": layer_numbers})
    logger.info("Stored %s, layers %s.", name, " ".join(map(str, layer_numbers)))

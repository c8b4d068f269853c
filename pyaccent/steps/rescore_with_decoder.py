"""The step that rescores lattices with Whisper's decoder."""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import Annotated

from pyaccent.asr.decoder_rescoring import DecoderRescorer
from pyaccent.asr.lattice_generation import read_lattices, write_rescored_lattices
from pyaccent.errors import add_error_context
from pyaccent.frontend.layer_archive import LayersDir, read_layers
from pyaccent.io.text import read_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.token_search import TokenSearchOptions
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import map_with_checkpoints
from pyaccent.runtime.step import step
from pyaccent.runtime.threads import group_into_batches

_LATTICES_PER_BATCH = 500  # held in memory at once


@step
def rescore_with_decoder(
    lang_dir: Annotated[Path, "lang or graph directory"],
    decode_dir: Annotated[Path, "decode directory, from steps/decode_data.sh"],
    layers_dir: LayersDir,
    decoder_dir: Annotated[Path, "from steps/prepare_decoder.sh, of the encoder's Whisper model"],
    out_dir: Annotated[Path, "output decode directory"],
    options: TokenSearchOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Add the costs of Whisper's decoder to each lattice's best paths, and prune the others.

    The words remain those of the lexicon, with their times. The stored encoder output is reused.
    """
    lang = Lang(lang_dir)
    layer_locations = read_text_table(layers_dir / "layers.scp")
    rescorer = DecoderRescorer(decoder_dir, layers_dir / "encoder", lang, options)
    rescore_task = functools.partial(_rescore_utterance, rescorer)
    tasks = (
        (key, lattice, layer_locations.get(key, ""))
        for key, lattice in read_lattices(decode_dir, lang)
    )
    rescored_lattices = itertools.chain.from_iterable(
        map_with_checkpoints(jobs, rescore_task, batch, "Rescoring")
        for batch in group_into_batches(tasks, lambda _: 1, _LATTICES_PER_BATCH)
    )
    write_rescored_lattices(rescored_lattices, decode_dir, out_dir)


def _rescore_utterance(
    rescorer: DecoderRescorer, task: tuple[str, Lattice, str]
) -> tuple[str, Lattice]:
    key, lattice, layers_location = task
    with add_error_context(key):
        return key, rescorer(lattice, read_layers(layers_location))

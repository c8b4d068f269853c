"""The step that rescores lattices with an unpruned n-gram language model."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.asr.lattice_generation import read_lattices, write_rescored_lattices
from pyaccent.lang.directory import DECODING_LM_FILE, FULL_LM_FILE, Lang
from pyaccent.lattice.rescore import rescore_with_ngram
from pyaccent.lm.arpa import NgramScorer
from pyaccent.log import logger
from pyaccent.runtime.step import step


@step
def rescore_lattices(
    lang_dir: Annotated[Path, "lang directory from which the graph was compiled"],
    decode_dir: Annotated[Path, "decode directory, from steps/decode_data.sh"],
    out_dir: Annotated[Path, "output decode directory"],
    *,
    beam: Annotated[float, "lattice pruning beam"] = 6.0,
    acoustic_scale: Annotated[float, "scale on log-likelihoods, for pruning"] = 1 / 12,
) -> None:
    """Replace the scores of a lang directory's pruned language model by those of its full one."""
    lang = Lang(lang_dir)
    lattices = read_lattices(decode_dir, lang)
    if (lang_dir / FULL_LM_FILE).exists():
        pruned_lm = NgramScorer(lang_dir / DECODING_LM_FILE)
        full_lm = NgramScorer(lang_dir / FULL_LM_FILE)
        lattices = (
            (key, rescore_with_ngram(lattice, lang.words, pruned_lm, full_lm, acoustic_scale, beam))
            for key, lattice in lattices
        )
    else:
        logger.info("The language model of %s is unpruned, so the lattices are copied.", lang_dir)
    write_rescored_lattices(lattices, decode_dir, out_dir)

"""Make a Kaldi lang directory from a dictionary directory and a language model."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.lang.writer import LangOptions, write_lang
from pyaccent.runtime.step import step


@step
def prepare_lang(
    dict_dir: Annotated[Path, "dictionary directory, from steps/prepare_dict.sh or Kaldi"],
    out_dir: Annotated[Path, "output lang directory"],
    options: LangOptions,
    *,
    lm: Annotated[Path | None, "an ARPA file, or the output of steps/train_lm.sh"] = None,
) -> None:
    """Make a lang directory with word-position-dependent phones and optional silence.

    With --lm it has G.fst too. If the language model exceeds --max-ngrams, G.fst is pruned, and
    the unpruned model is kept as full.arpa for steps/rescore_lattices.sh.
    """
    write_lang(dict_dir, out_dir, options, lm)

"""Validation of run.sh's --lexicon, --lm and --lm-text, before its first stage."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.errors import PyaccentError
from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.lexicon import read_lexicon
from pyaccent.lang.text import read_sentences
from pyaccent.lang.writer import LM_FILE
from pyaccent.lm.arpa import is_arpa, require_arpa_header


def check_lang_inputs(
    *,
    lexicon: Annotated[Path | None, "a lexicon file or a Kaldi dictionary directory"] = None,
    lm: Annotated[Path | None, "an ARPA file, or the output of steps/train_lm.sh"] = None,
    lm_text: Annotated[Path | None, "a text file with one sentence per line"] = None,
) -> None:
    """Validate a lexicon, the header of a language model and the first line of an LM text."""
    if lexicon and lexicon.is_dir():
        Dictionary.read(lexicon)
    elif lexicon:
        read_lexicon(lexicon)
    if lm:
        require_arpa_header(lm / LM_FILE if lm.is_dir() else lm)
    if lm_text and lm_text.is_file() and is_arpa(lm_text):
        raise PyaccentError(f"{lm_text} is an ARPA model, not text. Pass it with --lm.")
    if lm_text and next(read_sentences(lm_text), None) is None:
        raise PyaccentError(f"{lm_text} is empty. Pass a file with one sentence per line.")

"""The step that compiles a decoding graph for each accent."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

from pyaccent.asr.archives import ACCENT_GRAPH_FILE, GRAPH_ACCENTS_FILE, GRAPH_FILE
from pyaccent.asr.graph_dir import write_graph_dir
from pyaccent.errors import UsageError
from pyaccent.io.text import read_json, write_json
from pyaccent.lang.writer import LangOptions, write_lang
from pyaccent.runtime.step import step


@step
def make_accent_graphs(
    dict_dir: Annotated[Path, "dictionary directory, from steps/prepare_dict.sh"],
    lm: Annotated[Path, "an ARPA file, or the output of steps/train_lm.sh"],
    model_dir: Annotated[Path, "model directory"],
    out_dir: Annotated[Path, "output graph directory"],
    options: LangOptions,
    *,
    lexicons: Annotated[Path | None, "per-accent lexicons, from steps/adapt_lexicon.sh"] = None,
    lms: Annotated[Path | None, "per-accent language models, from steps/adapt_lm.sh"] = None,
) -> None:
    """Compile HCLG.fst, and HCLG.N.fst for each accent with its own lexicon or language model."""
    if not (lexicons or lms):
        raise UsageError("give --lexicons, --lms or both.")
    dict_dirs = _list_accent_dirs(lexicons)
    lm_dirs = _list_accent_dirs(lms)
    accents = sorted({*dict_dirs, *lm_dirs})
    for number, accent in enumerate(["", *accents]):  # number 0 is the accent-independent graph
        with tempfile.TemporaryDirectory(dir=out_dir) as temporary_dir:
            lang_dir = Path(temporary_dir)
            graph_dir = lang_dir / "graph" if number else out_dir
            graph_dir.mkdir(exist_ok=True)
            write_lang(dict_dirs.get(accent, dict_dir), lang_dir, options, lm_dirs.get(accent, lm))
            write_graph_dir(lang_dir, model_dir, graph_dir)
            if number:
                (graph_dir / GRAPH_FILE).rename(out_dir / ACCENT_GRAPH_FILE.format(number))
    write_json(out_dir / GRAPH_ACCENTS_FILE, accents)


def _list_accent_dirs(directory: Path | None) -> dict[str, Path]:
    """Return the numbered subdirectory of each accent in `directory`/accents.json."""
    if not directory:
        return {}
    accents = read_json(directory / "accents.json")
    return {accent: directory / str(number) for number, accent in enumerate(accents, 1)}

"""The step that compiles a decoding graph."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.asr.graph_dir import write_graph_dir
from pyaccent.runtime.step import step


@step
def make_graph(
    lang_dir: Annotated[Path, "lang directory with G.fst"],
    model_dir: Annotated[Path, "model directory"],
    out_dir: Annotated[Path, "output graph directory"],
) -> None:
    """Compile HCLG.fst from a lang directory with G.fst, and a model's tree and transitions.

    The graph is also valid for models adapted from that one, or retrained with the same tree.
    """
    write_graph_dir(lang_dir, model_dir, out_dir)

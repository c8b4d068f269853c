"""Compilation of HCLG for a GMM-HMM system, and the graph directory that holds it."""

from __future__ import annotations

import shutil
from pathlib import Path

from pyaccent.asr.archives import GRAPH_FILE
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.decoder.align import SELF_LOOP_SCALE
from pyaccent.errors import PyaccentError
from pyaccent.fst.files import encode_const_fst
from pyaccent.fst.model import Fst, read_fst
from pyaccent.graph.hclg import compile_hclg
from pyaccent.io.tables import read_file
from pyaccent.lang.directory import COMPOUNDS_FILE, PRONUNCIATION_PROBABILITIES_FILE, Lang
from pyaccent.log import logger

# Copied from the lang directory, so that decoding and scoring need only the graph directory.
_COPIED_LANG_FILES = (
    "words.txt",
    "phones.txt",
    COMPOUNDS_FILE,
    PRONUNCIATION_PROBABILITIES_FILE,
    "phones/silence.csl",
    "phones/word_boundary.int",
    "phones/align_lexicon.int",
    "phones/optional_silence.int",
)


def compile_system_graph(
    lang_dir: Path, grammar: Fst, system: GmmHmmSystem, scratch_dir: Path
) -> Fst:
    """Return HCLG from the tree and transitions of `system`, L_disambig.fst and `grammar`."""
    lexicon = read_file(lang_dir / "L_disambig.fst", read_fst)
    return compile_hclg(
        lexicon, grammar, system.tree, system.model.transition_model, SELF_LOOP_SCALE, scratch_dir
    )


def write_graph_dir(lang_dir: Path, model_dir: Path, out_dir: Path) -> None:
    """Compile HCLG.fst into `out_dir`, with copies of the tree and of the symbol tables."""
    Lang(lang_dir).require_same_phones(model_dir)
    if not (lang_dir / "G.fst").exists():
        raise PyaccentError(f"{lang_dir} has no G.fst. Make it with: steps/prepare_lang.sh --lm")
    grammar = read_file(lang_dir / "G.fst", read_fst)
    graph = compile_system_graph(lang_dir, grammar, GmmHmmSystem.read(model_dir), out_dir)
    (out_dir / GRAPH_FILE).write_bytes(encode_const_fst(graph.to_stored_fst()))
    (out_dir / "phones").mkdir()
    for name in _COPIED_LANG_FILES:
        if (lang_dir / name).exists():
            shutil.copyfile(lang_dir / name, out_dir / name)
    shutil.copyfile(model_dir / "tree", out_dir / "tree")  # lets decoding reject another model
    logger.info("The graph has %d states and %d arcs.", graph.num_states, len(graph.arcs.cost))

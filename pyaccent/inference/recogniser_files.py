"""The required files of a recogniser whose model.json (up to pyaccent 0.4.1) has no manifest.

They are inferred from the files that remain, since readers treat many of them as optional.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyaccent.asr.archives import (
    ACCENT_GRAPH_FILE,
    GRAPH_ACCENTS_FILE,
    GRAPH_FILE,
    list_accent_graphs,
)
from pyaccent.asr.system import list_system_files
from pyaccent.errors import convert_parse_errors
from pyaccent.frontend.encoding import ENCODER_PROJECTION_FILE
from pyaccent.inference.classifier_files import ENCODER_FILES, require_classifier_files
from pyaccent.io.manifest import require_files
from pyaccent.io.text import read_json
from pyaccent.lang.directory import (
    COMPOUNDS_FILE,
    DECODING_LM_FILE,
    FULL_LM_FILE,
    PRONUNCIATION_PROBABILITIES_FILE,
)
from pyaccent.neural.checkpoint import (
    CHECKPOINT_CONFIG_FILE,
    CHECKPOINT_WEIGHTS_FILE,
    DECODER_TOKEN_FILES,
)
from pyaccent.runtime.staleness import STEP_RECORD_FILE


def require_recogniser_files(directory: Path, description: dict[str, Any]) -> None:
    """Raise PyaccentError, naming the file, if the recogniser in `directory` lacks one."""
    require_files(directory, _list_recorded_files(directory))
    require_files(directory / "system", list_system_files(directory / "system"))
    require_files(directory / "graph", _list_graph_files(directory / "graph"))
    if (directory / FULL_LM_FILE).exists() or (directory / DECODING_LM_FILE).exists():
        require_files(directory, [DECODING_LM_FILE, FULL_LM_FILE])
    frontend_path = directory / "system" / "frontend.json"
    with convert_parse_errors(frontend_path):
        has_encoder = "encoder" in read_json(frontend_path)
    if has_encoder:
        require_files(directory / "system" / "encoder", [*ENCODER_FILES, ENCODER_PROJECTION_FILE])
    if "second_pass" in description:
        require_files(
            directory / "decoder",
            [CHECKPOINT_CONFIG_FILE, CHECKPOINT_WEIGHTS_FILE, *DECODER_TOKEN_FILES],
        )
    if (directory / "accent").exists():
        require_classifier_files(directory / "accent")


def _list_graph_files(directory: Path) -> Iterator[str]:
    yield from (GRAPH_FILE, "words.txt", "phones.txt")
    yield from ("phones/silence.csl", "phones/align_lexicon.int", "phones/word_boundary.int")
    if (directory / COMPOUNDS_FILE).exists() or (
        directory / PRONUNCIATION_PROBABILITIES_FILE
    ).exists():
        yield from (COMPOUNDS_FILE, PRONUNCIATION_PROBABILITIES_FILE)  # Kaldi's graphs have neither
    if (directory / ACCENT_GRAPH_FILE.format(1)).exists():
        yield GRAPH_ACCENTS_FILE
    yield from list_accent_graphs(directory).values()


def _list_recorded_files(directory: Path) -> list[str]:
    """Return the files that only the export's step.json is evidence of."""
    if not (directory / STEP_RECORD_FILE).exists():
        return []
    record = read_json(directory / STEP_RECORD_FILE)
    with convert_parse_errors(directory / STEP_RECORD_FILE):
        if _is_speaker_adaptive(record.get("history", [])):
            return [*record["files"], "system/final.alimdl"]
        return list(record["files"])


def _is_speaker_adaptive(history: list[dict[str, Any]]) -> bool:
    """Return whether the exported system was trained with `--sat`.

    `history` lists the system's steps, then its graph's, then those of its score directory.
    """
    system_steps = itertools.takewhile(lambda entry: "graph" not in entry["step"], history)
    sat_options = [
        entry["options"].get("sat", False)
        for entry in system_steps
        if entry["step"] in ("train_mono", "train_triphones")
    ]
    return bool(sat_options and sat_options[-1])

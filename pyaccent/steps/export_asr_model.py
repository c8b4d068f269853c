"""Export a recogniser as a self-contained model directory."""

from __future__ import annotations

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pyaccent.accent.audit import collect_fingerprints
from pyaccent.asr.recogniser import RecognitionOptions
from pyaccent.asr.score_dir import SCORING_WEIGHTS_FILE
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.data.validation import read_data_dir
from pyaccent.diarisation.partitioner import Partitioner
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.frontend.description import is_from_corpus
from pyaccent.frontend.frontends import AsrFrontend
from pyaccent.inference.classifier import (
    FINGERPRINTS_FILE,
    ID_HASHES_FILE,
    AccentModel,
    SegmentPoolingRule,
)
from pyaccent.inference.recogniser import RECOGNISER_FORMAT_VERSION
from pyaccent.io.description import write_description
from pyaccent.io.text import read_json, write_text_table
from pyaccent.lang.directory import DECODING_LM_FILE, FULL_LM_FILE
from pyaccent.lattice.token_search import TokenSearchOptions
from pyaccent.neural.whisper_scorer import StoredDecoder
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import copy_output, export_step
from pyaccent.version import VERSION

_BUILTIN_PARTITIONER = "builtin"


@export_step
def export_asr_model(
    system_dir: Annotated[Path, "trained acoustic model directory"],
    lang_dir: Annotated[Path, "lang directory, with the language models"],
    graph_dir: Annotated[Path, "decoding graph directory"],
    score_dir: Annotated[Path, "score directory of the dev set, with the tuned weights"],
    partitioner: Annotated[str, "`builtin`, or the output of steps/train_partitioner.sh"],
    out_dir: Annotated[Path, "output model directory"],
    options: RecognitionOptions,
    second_pass: Annotated[TokenSearchOptions, "decoder_"],
    jobs: Jobs = Jobs(),
    *,
    accent_model: Annotated[
        Path | None, "classifier that selects the accent-specific acoustic model"
    ] = None,
    accent_rule: SegmentPoolingRule = "mean",
    encoder: Annotated[Path | None, "encoder that computed the system's features"] = None,
    decoder: Annotated[Path | None, "Whisper decoder of that encoder, for rescoring"] = None,
    train_data: Annotated[
        Path | None, "training data, fingerprinted so that pyaccent evaluate excludes its speakers"
    ] = None,
    dev_data: Annotated[Path | None, "dev data, fingerprinted in the same way"] = None,
) -> None:
    """Export a system and its graph as a model for pyaccent transcribe."""
    system = GmmHmmSystem.read(system_dir)
    if not system.frontend:
        raise PyaccentError(
            f"{system_dir} was trained on features that pyaccent did not compute, so it cannot "
            "decode audio. Use steps/decode_data.sh."
        )
    if encoder or not is_from_corpus(system.frontend):
        AsrFrontend.from_directory(system_dir, encoder)  # raises unless `encoder` matches
    if decoder:
        if not encoder:
            raise UsageError("--decoder needs --encoder, whose hidden states it attends to.")
        StoredDecoder(decoder).require_encoder(encoder)
    if accent_model:
        AccentModel.read(accent_model)  # a damaged file must not get a valid checksum
    partitioner_dir = None if partitioner == _BUILTIN_PARTITIONER else Path(partitioner)
    if partitioner_dir:
        Partitioner.read(partitioner_dir)

    (out_dir / "system").mkdir()
    system.write(out_dir / "system")
    components = {
        "graph": graph_dir,
        "partitioner": partitioner_dir,
        "accent": accent_model,
        "system/encoder": encoder,
        "decoder": decoder,
    }
    for name, source in components.items():
        if source:
            copy_output(source, out_dir / name)
    (out_dir / "accent" / ID_HASHES_FILE).unlink(missing_ok=True)
    for name in (DECODING_LM_FILE, FULL_LM_FILE):
        if (lang_dir / name).exists():
            shutil.copyfile(lang_dir / name, out_dir / name)

    fingerprints: set[str] = set()
    for data_dir in filter(None, (train_data, dev_data)):
        fingerprints |= collect_fingerprints(read_data_dir(data_dir), {}, jobs)
    if fingerprints:
        write_text_table(out_dir / FINGERPRINTS_FILE, dict.fromkeys(fingerprints, ""))

    corpus_path = score_dir / "corpus.json"
    description = {
        "format_version": RECOGNISER_FORMAT_VERSION,
        "task": "asr",
        "made_by": f"pyaccent {VERSION}",
        "corpus": read_json(corpus_path) if corpus_path.exists() else {},
        "weights": read_json(score_dir / SCORING_WEIGHTS_FILE) | {"consensus": True},
        "recognition": asdict(options),
    }
    if accent_model:
        description["accent_rule"] = accent_rule
    if decoder:
        description["second_pass"] = asdict(second_pass)
    write_description(out_dir, description)

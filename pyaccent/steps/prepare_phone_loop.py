"""Build the phone-loop recogniser for phonotactic embeddings."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.accent.phonotactics import PHONE_LOOP_FILE
from pyaccent.asr.phone_recognition import compile_phone_loop
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.errors import PyaccentError
from pyaccent.frontend.feature_types import FeatureOptions
from pyaccent.fst.files import encode_const_fst
from pyaccent.inference.recogniser import RECOGNISER_FORMAT_VERSION
from pyaccent.io.description import read_description
from pyaccent.runtime.step import step


@step
def prepare_phone_loop(
    model_dir: Annotated[Path, "a trained system, such as exp/asr/tri, or an exp/asr_model"],
    out_dir: Annotated[Path, "output directory for the extractor"],
) -> None:
    """Build the phone recogniser that steps/make_embeddings.sh uses to count phone n-grams."""
    is_exported = (model_dir / "model.json").exists()
    if is_exported:
        read_description(model_dir, "asr", RECOGNISER_FORMAT_VERSION)  # verifies the checksums
    system = GmmHmmSystem.read(model_dir / "system" if is_exported else model_dir)
    frontend_description = system.frontend or {}
    is_from_audio = FeatureOptions.from_description(frontend_description) is not None
    if not system.phone_table or not is_from_audio or "encoder" in frontend_description:
        raise PyaccentError(
            f"{model_dir} was not trained on features that steps/make_asr_feats.sh computed from "
            "audio without an encoder. Pass a system that was."
        )
    system = replace(
        system, model=system.alignment_model or system.model, alignment_model=None, variants={}
    )
    system.write(out_dir)
    graph = compile_phone_loop(system, out_dir)
    (out_dir / PHONE_LOOP_FILE).write_bytes(encode_const_fst(graph.to_stored_fst()))

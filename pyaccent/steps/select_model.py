"""The step that makes one speaker group's model the final.mdl of a directory."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup, copy_kaldi_only_files
from pyaccent.data.ids import unescape_id
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.runtime.step import step


@step
def select_model(
    model_dir: Annotated[Path, "model directory, from steps/train_map.sh or train_mmi_map.sh"],
    out_dir: Annotated[Path, "output model directory"],
    *,
    accent: Annotated[str, "accent of the model, if the models are accent-dependent"] = "",
    gender: Annotated[str, "gender of the model, f or m, if they are gender-dependent"] = "",
) -> None:
    """Copy a system with one group's model as its final.mdl, for Kaldi's own scripts.

    The graph of the unadapted system remains valid.
    """
    system = GmmHmmSystem.read(model_dir)
    if not system.variants:
        raise PyaccentError(
            f"{model_dir} has no adapted models. Make them with steps/train_map.sh."
        )
    group = SpeakerGroup(system.find_accent_label(unescape_id(accent)) or accent, gender)
    if group not in system.variants:
        available_groups = [str(variant_group) for variant_group in system.variants]
        raise PyaccentError(
            f"{model_dir} has no model for {group}. Give --accent, --gender or both, to name one "
            f"of: {format_truncated_list(available_groups, 50)}."
        )
    replace(system, model=system.variants[group], variants={}).write(out_dir)
    copy_kaldi_only_files(model_dir, out_dir)

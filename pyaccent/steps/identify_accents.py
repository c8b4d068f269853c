"""Label speakers or shows with the accents that a classifier predicts."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pyaccent.data.ids import escape_id
from pyaccent.data.validation import read_data_dir
from pyaccent.frontend.description import is_from_corpus, read_training_description
from pyaccent.inference.classifier import AccentModel, SegmentPoolingRule
from pyaccent.inference.corpus_evidence import collect_group_evidence
from pyaccent.inference.feature_classifier import predict_group_accents
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def identify_accents(
    data_dir: Annotated[Path, "input data directory"],
    model_dir: Annotated[Path, "exported accent model"],
    out_dir: Annotated[Path, "output data directory"],
    jobs: Jobs = Jobs(),
    *,
    by: Annotated[Literal["speaker", "show"], "unit that gets one accent decision"] = "speaker",
    rule: SegmentPoolingRule = "mean",
) -> None:
    """Copy a data directory, with a classifier's predicted accents as its spk2region."""
    data = read_data_dir(data_dir)
    utterance_groups = {
        utterance_id: data.get_recording_id(utterance_id) if by == "show" else speaker
        for utterance_id, speaker in data.utt2spk.items()
    }
    if is_from_corpus(read_training_description(model_dir)):
        group_accents = predict_group_accents(model_dir, data, utterance_groups, rule, jobs)
    else:
        model = AccentModel.read(model_dir)
        evidence_by_group = collect_group_evidence(model, data, utterance_groups, jobs)
        group_accents = {
            group: model.classify_segments(evidence, rule).accent
            for group, evidence in evidence_by_group.items()
            if evidence
        }
    speaker_regions = {
        data.utt2spk[utterance_id]: escape_id(group_accents[group])
        for utterance_id, group in utterance_groups.items()
        if group in group_accents
    }
    tables = {
        name: table for name, table in data.tables.items() if name not in ("utt2lang", "spk2lang")
    }
    replace(data, tables=tables | {"spk2region": speaker_regions}).write(out_dir)

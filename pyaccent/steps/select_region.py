"""Select one region's utterances, or a sample of equal duration from all regions."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.corpora.regions import (
    group_utterances_by_region,
    sample_across_regions,
    sum_utterance_seconds,
)
from pyaccent.data.ids import get_label_key
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.log import logger
from pyaccent.runtime.step import step


@step
def select_region(
    data_dir: Annotated[Path, "input data directory, with features"],
    out_dir: Annotated[Path, "output data directory"],
    *,
    region: Annotated[str, "region to select; empty: the one with the most speech"] = "",
    mixed: Annotated[bool, "sample the same duration from all regions instead"] = False,
) -> None:
    """Copy one region's utterances from a data directory."""
    data = read_data_dir(data_dir)
    groups = {name: ids for name, ids in group_utterances_by_region(data).items() if name}
    candidates = [
        name for name in groups if not region or get_label_key(name) == get_label_key(region)
    ]
    if not candidates:
        raise PyaccentError(
            f"{data_dir} has no region '{region}'. Its regions are: "
            f"{format_truncated_list(list(groups), 30)}."
        )
    selected_region = max(candidates, key=lambda name: sum_utterance_seconds(data, groups[name]))
    utterance_ids = groups[selected_region]
    if mixed:
        utterance_ids = sample_across_regions(data, sum_utterance_seconds(data, utterance_ids))
    data.select_utterances(utterance_ids).write(out_dir)
    hours = sum_utterance_seconds(data, utterance_ids) / 3600
    if mixed:
        logger.info("Selected %.2f hours from all regions, to match %s.", hours, selected_region)
    else:
        logger.info("Selected %.2f hours of %s.", hours, selected_region)

"""Score automatic speaker turns, genders and accents against a reference."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.corpora.nist import write_rttm
from pyaccent.data.validation import read_data_dir
from pyaccent.diarisation.scoring import (
    SCORING_FRAMES_PER_SECOND,
    compute_diarisation_errors,
    count_region_confusions,
)
from pyaccent.io.report_tables import write_report_tables
from pyaccent.log import logger
from pyaccent.runtime.step import step


@step
def score_partition(
    data_dir: Annotated[Path, "reference data directory, with segments"],
    found_dir: Annotated[Path, "output of steps/partition_shows.sh or steps/identify_accents.sh"],
    out_dir: Annotated[Path, "output score directory"],
) -> None:
    """Score automatic speakers, genders and accents. The reference is written to `rttm`."""
    reference = read_data_dir(data_dir)
    hypothesis = read_data_dir(found_dir)
    percentages = compute_diarisation_errors(reference, hypothesis)
    cells = [f"{percentage:.1f}" for percentage in percentages.values()]
    title = "The partitioner, in per cent of speech time"
    tables = {"partition": (title, list(percentages), [cells])}
    confusion_frames = count_region_confusions(reference, hypothesis)
    if confusion_frames:
        tables["region_confusions"] = _make_confusion_table(confusion_frames)
    write_report_tables(out_dir, {**tables})
    write_rttm(reference, out_dir / "rttm")
    logger.info("; ".join(f"{name} {value:.1f}%" for name, value in percentages.items()))


def _make_confusion_table(
    confusion_frames: Counter[tuple[str, str]],
) -> tuple[str, list[str], list[list[str]]]:
    """Return the title, header and rows for frame counts by (reference, hypothesis) region."""
    regions = sorted({region for pair in confusion_frames for region in pair})
    frame_counts = [[confusion_frames[row, column] for column in regions] for row in regions]
    seconds = np.array(frame_counts) / SCORING_FRAMES_PER_SECOND
    precision = seconds.diagonal() / np.maximum(seconds.sum(axis=0), 1e-9)
    recall = seconds.diagonal() / np.maximum(seconds.sum(axis=1), 1e-9)
    rows = []
    for index, region in enumerate(regions):
        cells = [f"{value:.0f}" for value in seconds[index]]
        rows.append([region, *cells, f"{precision[index]:.2f}", f"{recall[index]:.2f}"])
    title = "Table 3. Accent confusions of speaker clusters, in seconds"
    return title, ["true \\ found", *regions, "precision", "recall"], rows

"""Tabulate the recordings, duration, words and speakers of each region."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.corpora.regions import group_utterances_by_region, sum_utterance_seconds
from pyaccent.data.directory import DataDir
from pyaccent.data.ids import escape_id
from pyaccent.data.validation import read_data_dir
from pyaccent.io.report_tables import write_report_tables
from pyaccent.io.text import write_text_table
from pyaccent.lang.text import get_transcripts, normalise_text
from pyaccent.runtime.step import step


@step
def count_regions(
    train_dir: Annotated[Path, "training data directory, with features"],
    test_dir: Annotated[Path, "test data directory, with features"],
    out_dir: Annotated[Path, "output directory for the table"],
) -> None:
    """Tabulate each region's data (the paper's Table 1); list the training regions in `regions`."""
    train_data = read_data_dir(train_dir)
    test_data = read_data_dir(test_dir)
    train_groups = group_utterances_by_region(train_data)
    regions = sorted({*train_groups, *group_utterances_by_region(test_data)})
    rows = _make_region_rows("training", train_data, regions, "hours", 3600)
    rows += _make_region_rows("test", test_data, regions, "minutes", 60)
    header = ["", *(region or "no region" for region in regions), "all"]
    write_report_tables(out_dir, {"regions": ("Table 1. The speech of each region", header, rows)})
    write_text_table(
        out_dir / "regions", {escape_id(region): "" for region in train_groups if region}
    )


def _make_region_rows(
    set_name: str, data: DataDir, regions: list[str], time_unit: str, seconds_per_unit: int
) -> list[list[object]]:
    """Return the four rows of `data`, with a column for each of `regions` and one for the total."""
    groups = group_utterances_by_region(data)
    texts = get_transcripts(data)
    columns = [*(groups.get(region, []) for region in regions), list(texts)]
    recording_counts = [len(data.collect_keys(ids)["recording"]) for ids in columns]
    durations = [f"{sum_utterance_seconds(data, ids) / seconds_per_unit:.2f}" for ids in columns]
    word_counts = [sum(len(normalise_text(texts[key])) for key in ids) for ids in columns]
    speaker_counts = [len(data.collect_keys(ids)["speaker"]) for ids in columns]
    return [
        [f"{set_name} recordings", *recording_counts],
        [f"{set_name} {time_unit}", *durations],
        [f"{set_name} words", *word_counts],
        [f"{set_name} speakers", *speaker_counts],
    ]

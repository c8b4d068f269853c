"""The adapters of single accents: their settings, and the table of their dev results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from pyaccent.adaptation.options import LoraOptions
from pyaccent.corpora.labels import is_missing_label
from pyaccent.data.directory import DataDir, Table
from pyaccent.io.text import read_tsv, write_tsv
from pyaccent.options import require_between

_TABLE_FILE = "accents.tsv"
_LEARNING_RATE_FACTOR = 0.5  # relative to that of the pooled adapter


@dataclass(frozen=True)
class AccentAdapterOptions:
    tau: Annotated[float, "weight of the pooled model, in minutes of an accent's speech"] = 15.0
    min_minutes: Annotated[float, "training speech that an accent needs for its own adapter"] = 5.0

    def __post_init__(self) -> None:
        require_between(self, 0, 1e6, "tau")
        require_between(self, 0, float("inf"), "min_minutes", exclusive_minimum=True)

    def get_lora_options(self, pooled: LoraOptions, minutes: float) -> LoraOptions:
        """Return the settings for `minutes` of one accent, given those of the `pooled` adapter."""
        return replace(
            pooled,
            epochs=1,
            learning_rate=_LEARNING_RATE_FACTOR * pooled.learning_rate,
            scale=minutes / (minutes + self.tau),
        )


class AccentAdapter(NamedTuple):
    """An accent's adapter, and its result on the dev speakers who have that accent."""

    accent: str
    file_name: str
    pooled_wer: float
    wer: float
    is_gain: bool


def get_region_labels(data: DataDir) -> Table:
    """Return the label that each utterance is adapted by: its region, or else its accent."""
    return {key: label for key, label in data.get_regions().items() if not is_missing_label(label)}


def write_accent_table(directory: Path, adapters: Sequence[AccentAdapter]) -> None:
    rows = [
        (
            item.accent,
            item.file_name,
            f"{item.pooled_wer:.2f}",
            f"{item.wer:.2f}",
            int(item.is_gain),
        )
        for item in adapters
    ]
    write_tsv(directory / _TABLE_FILE, AccentAdapter._fields, rows)


def read_gaining_adapters(directory: Path) -> dict[str, Path]:
    """Return the files of the adapters in `directory` that lowered the dev WER, by accent."""
    rows = read_tsv(directory / _TABLE_FILE)
    return {row["accent"]: directory / row["file_name"] for row in rows if row["is_gain"] == "1"}

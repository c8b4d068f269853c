"""A recogniser's result on a corpus, and its tables by accent, gender and speaker."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pyaccent.errors import PyaccentError
from pyaccent.metrics.wer_breakdown import (
    GroupWer,
    ScoredUtterance,
    compute_group_wer,
    group_utterances,
)
from pyaccent.report.caveats import list_caveat_names
from pyaccent.report.tables import ReportTable

Grouping = Literal["accent", "gender", "speaker"]

UNLABELLED = "unlabelled"  # the accent or gender of a speaker who has none
TOTAL_ROW_NAME = "all"

_DECIMALS_BY_COLUMN = {"p_value": 4}
_RATE_DECIMALS = 2


@dataclass(frozen=True)
class RecogniserEvaluation:
    """The result of `pyaccent.evaluate` for a recogniser or for stored hypotheses."""

    system_name: str
    baseline_name: str | None
    utterances: Sequence[ScoredUtterance] = field(repr=False)
    hypotheses: Mapping[str, str] = field(repr=False)  # by utterance id, not normalised
    corpus_metadata: dict[str, Any]  # corpus.json, with the flags of any caveats
    warnings: list[str]
    failures: list[PyaccentError]  # audio that was not transcribed, and missing hypotheses

    @cached_property
    def total(self) -> GroupWer:
        """The result on all utterances."""
        return compute_group_wer(self.utterances, self.baseline_name is not None)

    @cached_property
    def accents(self) -> dict[str, GroupWer]:
        return self._compute_groups(lambda utterance: utterance.accent)

    @cached_property
    def genders(self) -> dict[str, GroupWer]:
        return self._compute_groups(lambda utterance: utterance.gender)

    @cached_property
    def speakers(self) -> dict[str, GroupWer]:
        return self._compute_groups(lambda utterance: utterance.speaker)

    def _compute_groups(self, get_key: Callable[[ScoredUtterance], str]) -> dict[str, GroupWer]:
        groups = group_utterances(self.utterances, get_key)
        names = sorted(groups, key=lambda name: name == UNLABELLED)
        has_baseline = self.baseline_name is not None
        return {name: compute_group_wer(groups[name], has_baseline) for name in names}

    def list_groups(self, grouping: Grouping) -> list[tuple[str, GroupWer]]:
        """Return the named rows of a table: each group, unless none is labelled, then the total."""
        groups: dict[str, GroupWer] = getattr(self, f"{grouping}s")
        named_groups = [
            (f"{name} ({grouping})" if name == TOTAL_ROW_NAME else name, group)
            for name, group in groups.items()
            if groups.keys() != {UNLABELLED}
        ]
        return [*named_groups, (TOTAL_ROW_NAME, self.total)]

    def compute_rows(self, grouping: Grouping) -> list[dict[str, object]]:
        """Return the rows of `list_groups` by column name. An undefined value is None."""
        rows = []
        for name, group in self.list_groups(grouping):
            row: dict[str, object] = {grouping: name}
            is_one_speaker = grouping == "speaker" and group is not self.total
            if grouping == "speaker":
                for attribute in ("accent", "gender"):
                    values = {getattr(utterance, attribute) for utterance in group.utterances}
                    row[attribute] = ", ".join(sorted(values)) if is_one_speaker else None
            row |= self._compute_columns(group)
            if is_one_speaker:
                statistics = "wer_low", "wer_high", "difference_low", "difference_high", "p_value"
                row |= dict.fromkeys(filter(row.__contains__, statistics))
            rows.append({column: _round_value(column, value) for column, value in row.items()})
        return rows

    def _compute_columns(self, group: GroupWer) -> dict[str, object]:
        low, high = group.interval or (None, None)
        columns: dict[str, object] = {
            "speakers": group.speaker_count,
            "utterances": len(group.utterances),
            "words": group.errors.words,
            "wer": group.wer,
            "wer_low": low,
            "wer_high": high,
            "substitutions": group.errors.substitutions,
            "deletions": group.errors.deletions,
            "insertions": group.errors.insertions,
            "missing": group.missing_count,
            "predicted_speakers": group.predicted_speaker_count,
        }
        if self.baseline_name is not None:
            comparison = group.baseline
            columns |= {
                "baseline_wer": comparison and comparison.wer,
                "baseline_missing": comparison and comparison.missing_count,
                "difference": comparison and comparison.difference,
                "difference_low": comparison and comparison.interval[0],
                "difference_high": comparison and comparison.interval[1],
                "p_value": comparison and comparison.p_value,
            }
        return columns | {"note": " ".join(list_caveat_names(self.corpus_metadata))}

    def build_table(self, grouping: Grouping) -> ReportTable:
        """Return `compute_rows` as the cells of a TSV file."""
        rows = self.compute_rows(grouping)
        cells = [[_format_cell(*item) for item in row.items()] for row in rows]
        return ReportTable(list(rows[0]), cells)


def _round_value(column: str, value: object) -> object:
    decimals = _DECIMALS_BY_COLUMN.get(column, _RATE_DECIMALS)
    return round(value, decimals) if isinstance(value, float) else value


def _format_cell(column: str, value: object) -> object:
    if isinstance(value, float):
        return f"{value:z.{_DECIMALS_BY_COLUMN.get(column, _RATE_DECIMALS)}f}"
    return "" if value is None else value

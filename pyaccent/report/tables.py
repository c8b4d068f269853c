"""Tables formatted as plain text, Markdown or HTML, with any markup in their cells escaped."""

from __future__ import annotations

import html
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from unicodedata import east_asian_width

from pyaccent.metrics.classification import Evaluation

# An underscore inside a word, as in ml_hlda, is not syntax.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# A number, or several as in "62.2 (52.1 to 71.6)" and "< 0.001".
_NUMERIC_CELL = re.compile(r"(?:[-+<(/)., 0-9]|to)*")
# The widths below are in characters. This many fit on a page of 1,024 pixels, in a wide font.
_MAX_TABLE_WIDTH = 112
_CELL_PADDING = 2
_MAX_WORD_WIDTH = 20  # a longer word may be broken, by the page's style for the class `long`


@dataclass(frozen=True)
class ReportTable:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    highlighted_rows: Collection[int] = ()  # indices into `rows`; only HTML shows them

    def as_text(self) -> str:
        """Return the table in left-aligned columns, separated by two spaces."""
        rows = [[str(cell) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def as_markdown(self) -> str:
        lines = []
        for row in [self.header, ["---"] * len(self.header), *self.rows]:
            cells = " | ".join(escape_markdown(str(cell)) for cell in row)
            lines.append(f"| {cells} |")
        return "\n".join(lines)

    def as_html(self) -> str:
        """Return the table, split into several that repeat its first column if it is too wide."""
        columns = [
            _HtmlColumn([str(cell) for cell in cells])
            for cells in zip(self.header, *self.rows, strict=True)
        ]
        blocks = [columns[:2]]
        for column in columns[2:]:
            if sum(item.min_width for item in blocks[-1]) + column.min_width > _MAX_TABLE_WIDTH:
                blocks.append(columns[:1])
            blocks[-1].append(column)
        return "\n".join(map(self._format_html_block, blocks))

    def _format_html_block(self, columns: Sequence[_HtmlColumn]) -> str:
        lines = []
        rows = zip(*(column.format_cells() for column in columns), strict=True)
        for row_index, cells in enumerate(rows, -1):  # the header is row -1
            attribute = " class=highlight" if row_index in self.highlighted_rows else ""
            lines.append(f"<tr{attribute}>{''.join(cells)}</tr>")
        return "\n".join(["<div class=wide><table>", *lines, "</table></div>"])


@dataclass(frozen=True)
class _HtmlColumn:
    """A header and its cells. Numeric cells are aligned right and never wrapped."""

    texts: list[str]

    @cached_property
    def is_numeric(self) -> bool:
        return all(map(_NUMERIC_CELL.fullmatch, self.texts[1:]))

    @cached_property
    def min_width(self) -> float:
        """The width when every line that can be broken is."""
        words = [word for text in self.texts for word in text.split()]
        widths = [_estimate_width(word[:_MAX_WORD_WIDTH]) for word in words]
        if self.is_numeric:
            widths += map(len, self.texts[1:])
        return max(widths, default=0) + _CELL_PADDING

    def format_cells(self) -> list[str]:
        cells = []
        for index, text in enumerate(self.texts):
            tag = "td" if index else "th"
            classes = ["number"] if self.is_numeric else []
            if any(len(word) > _MAX_WORD_WIDTH for word in text.split()):
                classes.append("long")
            attribute = f' class="{" ".join(classes)}"' if classes else ""
            cells.append(f"<{tag}{attribute}>{html.escape(text)}</{tag}>")
        return cells


def _estimate_width(word: str) -> float:
    """Return the width of `word` in a proportional font, in average characters."""
    wide_count = sum(character.isupper() or character in "mw" for character in word)
    full_width_count = sum(east_asian_width(character) in "WF" for character in word)
    return len(word) + 0.4 * wide_count + 0.8 * full_width_count


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character of Markdown's syntax."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def format_with_interval(value: float, interval: tuple[float, float], unit: str = "") -> str:
    """Return text such as "62.2 (52.1 to 71.6)"."""
    low, high = interval
    return f"{value:.1f}{unit} ({low:.1f} to {high:.1f})"


def build_confusion_table(evaluation: Evaluation) -> ReportTable:
    """Return the confusion matrix, with a row per true label and a column per predicted label."""
    rows = [
        [true_label, *counts]
        for true_label, counts in zip(
            evaluation.labels, evaluation.confusion_matrix.tolist(), strict=False
        )
    ]
    return ReportTable(["true \\ predicted", *evaluation.labels], rows)

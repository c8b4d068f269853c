"""Parse accent labels: markers of a missing value, and lists of several accents."""

from __future__ import annotations

from collections.abc import Collection

from pyaccent.data.ids import get_label_key
from pyaccent.errors import PyaccentError

_MISSING_LABELS = ("", "-", "?", "#n/a", "n/a", "null", "unknown", "unlabelled", "unlabeled")
# R's and Python's missing values, but also North America and the ISO 639-3 code of Min Nan.
_AMBIGUOUS_LABELS = ("na", "nan")


def is_missing_label(label: str) -> bool:
    """Return whether `label` marks a missing value, as "unknown" and "#N/A" do."""
    return get_label_key(label) in _MISSING_LABELS or label.strip() == "NaN"


def parse_label(cell: str, location: str) -> str:
    """Return the label in `cell`, or "" if the cell marks a missing value."""
    if is_missing_label(cell):
        return ""
    if get_label_key(cell) in _AMBIGUOUS_LABELS:
        raise PyaccentError(
            f"{location}: the label '{cell}' is either a missing value or an abbreviation. Write "
            "'unknown' for a missing value, or the name in full, such as 'North America'."
        )
    return cell


def split_accents(label: str, separators: str = ",|") -> list[str]:
    """Return the distinct accents of `label`, split at `separators`.

    A comma inside parentheses does not separate, but a bar always does.
    """
    parts = [""]
    depth = 0  # of parentheses
    for character in label:
        depth = max(0, depth + (character == "(") - (character == ")"))
        if character in separators and (depth == 0 or character == "|"):
            parts.append("")
        else:
            parts[-1] += character
    accents = {get_label_key(part): part.strip() for part in parts if not is_missing_label(part)}
    return list(accents.values())


def parse_accent_lists(labels: Collection[str], is_list_column: bool) -> dict[str, list[str]]:
    """Return the accents that each of a column's `labels` names.

    In a list column, such as Common Voice's, commas and bars separate accents. In any other, a
    label such as "Korea, South" is one accent, unless each of its parts is itself a label.
    """
    label_keys = {get_label_key(label) for label in labels}
    accent_lists = {}
    for label in labels:
        accents = split_accents(label)
        is_list = is_list_column or all(get_label_key(accent) in label_keys for accent in accents)
        accent_lists[label] = accents if is_list else split_accents(label, "|")
    return accent_lists

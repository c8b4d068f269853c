"""Result tables that a step writes and the report includes unchanged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from pyaccent.io.text import write_json, write_tsv

REPORT_TABLES_FILE = "tables.json"

Tables = Mapping[str, tuple[str, Sequence[str], Sequence[Sequence[object]]]]


def write_report_tables(directory: Path, tables: Tables) -> None:
    """Write `tables`, {name: (title, header, rows)}, to tables.json and to a NAME.tsv for each."""
    write_json(directory / REPORT_TABLES_FILE, tables)
    for name, (_, header, rows) in tables.items():
        write_tsv(directory / f"{name}.tsv", header, rows)

"""`pyaccent inspect`: a summary, and optionally a plot, of a file or directory."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

from pyaccent.io.description import BUILTIN_PREFIX, resolve_model_path
from pyaccent.report.directory_summaries import find_table_to_plot, summarise_directory
from pyaccent.report.file_summaries import read_values_to_plot, summarise_file


def inspect(
    target: Annotated[str, "an ark, scp, rspecifier, GMM, matrix, audio file, model or directory"],
    *,
    plot: Annotated[Path | None, "plot an utterance's features to this PNG, SVG or PDF"] = None,
    key: Annotated[str, "id of the utterance to plot; default: the first"] = "",
) -> None:
    """Print a summary of the contents of a file or directory."""
    if target.startswith(BUILTIN_PREFIX):
        target = str(resolve_model_path(target))
    is_directory = os.path.isdir(target)
    lines = summarise_directory(Path(target)) if is_directory else summarise_file(target)
    for line in lines:
        print(line)
    if plot:
        from pyaccent.report.plots import plot_matrix

        table = str(find_table_to_plot(Path(target))) if is_directory else target
        title, values = read_values_to_plot(table, key)
        plot_matrix(title, values, plot)

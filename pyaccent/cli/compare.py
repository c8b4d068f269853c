"""`pyaccent compare`: paired differences between the results of two experiments."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.text import read_json
from pyaccent.report.comparison import SETTINGS_FILE, compare_results
from pyaccent.report.tables import ReportTable

_MAX_LISTED_SYSTEMS = 20

Experiment = Annotated[str, "a --tag of run.sh, or a directory such as exp (the untagged run)"]


def compare(
    a: Experiment,
    b: Experiment,
    *,
    work_dir: Annotated[Path, "the --work-dir of run.sh that holds the tagged runs"] = Path(),
) -> None:
    """Print the settings in which two experiments differ, and each system's change from A to B.

    Values are percentages, over the speakers that both experiments tested. The 95% interval and
    the p-value are paired by speaker.
    """
    results_dir_a = _find_results_dir(a, work_dir)
    results_dir_b = _find_results_dir(b, work_dir)
    settings_a = read_json(results_dir_a / SETTINGS_FILE)
    settings_b = read_json(results_dir_b / SETTINGS_FILE)
    changed_settings = [
        [name, settings_a.get(name, ""), settings_b.get(name, "")]
        for name in settings_a | settings_b
        if settings_a.get(name, "") != settings_b.get(name, "")
    ]
    differences, unpaired_systems = compare_results(results_dir_a, results_dir_b)

    print(f"A is {results_dir_a}, and B is {results_dir_b}.\n")
    if changed_settings:
        print(ReportTable(["setting", "A", "B"], changed_settings).as_text())
    else:
        print("A and B have the same settings.")
    if not differences.rows:
        raise PyaccentError(
            "A and B have no system that was tested on the same speakers. Compare two runs on the "
            "same corpus and folds."
        )
    print(f"\n{differences.as_text()}")
    if unpaired_systems:
        names = format_truncated_list(unpaired_systems, _MAX_LISTED_SYSTEMS)
        print(f"\nNot compared (in only one experiment, or tested on different data): {names}.")


def _find_results_dir(experiment: str, work_dir: Path) -> Path:
    """Return the results directory of `experiment`, which is a tag or a path."""
    experiment_dirs = [
        work_dir / "exp" / f"tag-{experiment}",
        work_dir / experiment,
        Path(experiment),
        Path(experiment, "exp"),
    ]
    candidates = [*(directory / "results" for directory in experiment_dirs), Path(experiment)]
    for candidate in candidates:
        if (candidate / SETTINGS_FILE).is_file():
            return candidate
    raise PyaccentError(
        f"there are no results to compare in {experiment_dirs[0]} or {experiment_dirs[1]}. Check "
        "the name and --work-dir, or finish that run with ./run.sh."
    )

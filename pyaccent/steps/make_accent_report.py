"""Write the results of scored systems as TSV files, RESULTS.md and report.html."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.accent.result_files import AUDIT_FILE
from pyaccent.errors import PyaccentError
from pyaccent.io.report_tables import REPORT_TABLES_FILE
from pyaccent.io.text import read_json, read_text, write_json, write_tsv
from pyaccent.report.accent import write_accent_chapter, write_accent_results
from pyaccent.report.caveats import format_corpus_name
from pyaccent.report.classifier_results import ClassifierResult
from pyaccent.report.comparison import SETTINGS_FILE
from pyaccent.report.conclusions import list_corpus_metadata, write_conclusions
from pyaccent.report.page import (
    ReportPart,
    ReportSection,
    TableOfContents,
    format_as_text,
    write_html,
    write_markdown,
)
from pyaccent.report.recogniser_results import ScoredRecogniser
from pyaccent.report.recognition import build_recognition_chapter, write_recognition_results
from pyaccent.report.system_key import describe_classifier, describe_recogniser
from pyaccent.report.tables import ReportTable
from pyaccent.runtime.step import read_step_history, uncached_step
from pyaccent.version import VERSION


@uncached_step
def make_accent_report(
    system_dirs: Annotated[list[Path], "directories of scored classifiers and recognisers"],
    out_dir: Annotated[Path, "output directory for the report"],
    *,
    settings_file: Annotated[
        Path | None, "the recipe's settings as key=value lines, stored for pyaccent compare"
    ] = None,
) -> None:
    """Print the papers' tables, and write them as TSV files, RESULTS.md and report.html.

    The report opens with its conclusions; in the terminal, they come last.

    A classifier's directory has decide_dev and optionally decide_test. A recogniser's directory
    has score_test and optionally score_dev. Its optional file `.row` may set the recogniser's
    `name`, its `table`, and the system to compare it `against` (default: the previous one).
    Directories with the same name are pooled as folds. If the output of steps/audit_corpus.sh is
    among the directories, its findings are included.
    """
    settings = _read_settings(settings_file) if settings_file else {}
    recogniser_dirs = [path for path in system_dirs if (path / "score_test").is_dir()]
    table_dirs = [path for path in system_dirs if (path / REPORT_TABLES_FILE).is_file()]
    audit_dirs = [path for path in system_dirs if (path / AUDIT_FILE).is_file()]
    other_dirs = {*recogniser_dirs, *table_dirs, *audit_dirs}
    classifier_dirs = [path for path in system_dirs if path not in other_dirs]

    classifiers = write_accent_results(classifier_dirs, out_dir) if classifier_dirs else []
    recognisers = write_recognition_results(recogniser_dirs, out_dir) if recogniser_dirs else []
    write_json(out_dir / SETTINGS_FILE, {"version": VERSION} | settings)

    chapters = []  # for each paper, its section and the details that are not printed
    if classifiers:
        chapters.append(write_accent_chapter(classifiers, out_dir))
    if recognisers or table_dirs:
        step_sections = _write_step_tables(table_dirs, out_dir)
        chapters.append(build_recognition_chapter(recognisers, step_sections))
    audit_sections = [
        ReportSection("Corpus audit", read_json(audit_dir / AUDIT_FILE)["findings"])
        for audit_dir in audit_dirs
    ]
    conclusions = write_conclusions(classifiers, recognisers, out_dir)
    corpus_metadata = list_corpus_metadata(classifiers, recognisers)
    corpus_name = format_corpus_name(next(filter(None, corpus_metadata), {}))
    sections = [
        ReportSection(f"Results on {corpus_name}", []),
        conclusions,
        ReportSection("Contents", [TableOfContents()]),
        *(
            replace(chapter, subsections=[*chapter.subsections, *details])
            for chapter, details in chapters
        ),
        _build_key_section(classifiers, recognisers),
        *audit_sections,
        _build_options_section(system_dirs),
    ]
    write_markdown(sections, out_dir / "RESULTS.md")
    write_html(sections, out_dir / "report.html")
    print(format_as_text([*(chapter for chapter, _ in chapters), *audit_sections, conclusions]))


def _write_step_tables(table_dirs: Sequence[Path], out_dir: Path) -> dict[str, ReportSection]:
    """Copy the tables that steps wrote to NAME.tsv, and return a section for each name.

    Tables of one name are those of successive folds, and go to NAME_1.tsv and so on.
    """
    tables_by_name = defaultdict(list)
    for table_dir in table_dirs:
        for name, table in read_json(table_dir / REPORT_TABLES_FILE).items():
            tables_by_name[name].append(table)
    sections = {}
    for name, tables in tables_by_name.items():
        parts: list[ReportPart] = []
        for number, (title, header, rows) in enumerate(tables, 1):
            stem = name
            if len(tables) > 1:
                stem = f"{name}_{number}"
                parts.append(f"Fold {number} of {len(tables)}:")
            write_tsv(out_dir / f"{stem}.tsv", header, rows)
            parts.append(ReportTable(header, rows))
            sections[name] = ReportSection(title, parts)
    return sections


def _build_key_section(
    classifiers: Sequence[ClassifierResult], recognisers: Sequence[ScoredRecogniser]
) -> ReportSection:
    """Return a table of the classifiers' names and one of the recognisers'."""
    classifier_names = dict.fromkeys(result.system for result in classifiers)
    classifier_rows = [[name, describe_classifier(name).description] for name in classifier_names]
    recogniser_rows = []
    for system in recognisers:
        model_note = f" It is {system.stock_model}." if system.stock_model else ""
        description = describe_recogniser(system.name).description
        recogniser_rows.append([system.name, description + model_note])
    tables = [
        ReportTable([kind, "what it is"], rows)
        for kind, rows in (("classifier", classifier_rows), ("recogniser", recogniser_rows))
        if rows
    ]
    return ReportSection("Key to the systems' names", tables)


def _read_settings(path: Path) -> dict[str, str]:
    """Read key=value lines, skipping blank ones. A value may be empty, or contain `=`."""
    settings = {}
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        key, separator, value = line.partition("=")
        if key and separator:
            settings[key] = value
        elif line.strip():
            raise PyaccentError(f"{path}:{line_number}: expected key=value. Correct the line.")
    return settings


def _build_options_section(system_dirs: Sequence[Path]) -> ReportSection:
    """Return a table of the options of every step that led to the systems' results.

    They come from the steps' records, since the configuration may have changed after they ran.
    If a step ran with several values of an option, they are joined with slashes.
    """
    result_dirs = [
        system_dir / name
        for system_dir in system_dirs
        for name in ("decide_dev", "decide_test", "score_dev", "score_test")
    ]
    values_by_option: dict[tuple[str, str], list[str]] = defaultdict(list)
    for record in read_step_history(*result_dirs):
        for option, value in record["options"].items():
            values_by_option[record["step"], option].append(json.dumps(value).strip('"'))
    options_by_step: dict[str, list[str]] = defaultdict(list)
    for (step_name, option), values in values_by_option.items():
        options_by_step[step_name].append(f"{option}={'/'.join(dict.fromkeys(values))}")
    rows = [[step_name, " ".join(options)] for step_name, options in options_by_step.items()]
    note = f"The options of the steps behind these results, in pyaccent {VERSION}."
    return ReportSection("Settings", [note, ReportTable(["step", "options"], rows)])

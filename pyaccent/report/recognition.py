"""The report on speech recognition: word error rates, significance tests and failure counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from pyaccent.asr.lattice_generation import DECODING_PROBLEMS
from pyaccent.io.text import read_text_table, write_tsv
from pyaccent.report.comparison import WORD_ERRORS_FILE, write_error_counts
from pyaccent.report.page import ReportPart, ReportSection
from pyaccent.report.recogniser_results import RecognitionResult, ScoredRecogniser, read_recognisers
from pyaccent.report.tables import ReportTable

# Keyed by the `table` of a system's .row file.
_TABLE_TITLES = {
    "": "The accent-independent recogniser, one technique at a time",
    "2": "Table 2. Accent-independent and accent-adapted models on each region",
    "4": "Table 4. Whole shows, with automatic accent identification",
    "5": "Adaptation methods beyond the paper",
}
# The paper's order. An entry is a key of `_TABLE_TITLES`, or the name of a table of a step.
_SECTION_ORDER = ("regions", "", "2", "region_confusions", "4", "partition", "5")
# The paper's WERs on broadcast news: over all words, then the mean of its six regions.
_PAPER_RATES = {
    "one_region": "21.44 / 41.43",
    "pooled": "16.07 / 20.12",
    "accent_aware": "15.39 / 18.96",
    "speaker_id": "16.01 / 19.18",
    "show_id": "15.39 / 18.96",
}
_TRAINING_PROBLEMS = ("unaligned", "missing_words", "unseen_phones")
_SIGNIFICANCE_NOTE = (
    "sub, del and ins are the substitution, deletion and insertion rates on the test set. p_value "
    "is from a two-sided permutation test, paired by test speaker, against the system in the "
    "column 'against'. The scoring weights are tuned on dev, so dev results are not held out."
)
_PROBLEMS_NOTE = (
    "Training skips unaligned utterances, maps words without a pronunciation to spoken noise, and "
    "gives unseen phones a global model of all speech. The counts of unadapted speakers and of "
    "incomplete and failed searches are from the test set; all of those are still scored."
)


def write_recognition_results(system_dirs: Sequence[Path], out_dir: Path) -> list[ScoredRecogniser]:
    """Write wer.tsv, wer_*.tsv and word_errors.tsv, and return the results in `system_dirs`."""
    systems = read_recognisers(system_dirs)
    tables_by_file = {
        "wer.tsv": _build_rates_table(systems),
        "wer_details.tsv": _build_significance_table(systems),
        "wer_speakers.tsv": _build_speakers_table(systems),
        "wer_problems.tsv": _build_problems_table(systems),
    }
    for file_name, table in tables_by_file.items():
        write_tsv(out_dir / file_name, table.header, table.rows)
    error_counts = (
        count
        for system in systems
        for set_name, result in (("dev", system.dev), ("test", system.test))
        for count in result.list_error_counts(system.name, set_name)
    )
    write_error_counts(out_dir / WORD_ERRORS_FILE, error_counts)
    return systems


def build_recognition_chapter(
    systems: Sequence[ScoredRecogniser], step_sections: Mapping[str, ReportSection]
) -> tuple[ReportSection, list[ReportSection]]:
    """Return the second paper's section with its tables in order, and the sections of details.

    `step_sections` has the tables that steps wrote, by name.
    """
    sections = dict(step_sections)
    for table_id in dict.fromkeys(system.table_id for system in systems):
        members = [system for system in systems if system.table_id == table_id]
        title = _TABLE_TITLES.get(table_id, f"Table {table_id}")
        parts: list[ReportPart] = [_build_rates_table(members), *_format_paper_rates(members)]
        sections[table_id] = ReportSection(title, parts)
    keys = [key for key in dict.fromkeys([*_SECTION_ORDER, *sections]) if key in sections]
    title = "Recognition of accented speech, after Vergyri, Lamel and Gauvain (2010)"
    if not systems:
        return ReportSection(title, [], [sections[key] for key in keys]), []
    total = systems[0].test.sum_errors()
    introduction = (
        f"The test set has {total.words} words in {total.sentences} utterances of "
        f"{systems[0].test.speaker_count} speakers. Values are word error rates (WER), in per "
        "cent. 'sum' is the WER over all words, and 'ave' is the unweighted mean of the regions' "
        "WERs."
    )
    details = [
        ReportSection(
            "Error types and significance", [_build_significance_table(systems), _SIGNIFICANCE_NOTE]
        ),
        ReportSection(
            "Training and decoding failures", [_build_problems_table(systems), _PROBLEMS_NOTE]
        ),
    ]
    return ReportSection(title, [introduction], [sections[key] for key in keys]), details


def _format_rates(result: RecognitionResult) -> list[str]:
    """Return the WER of each region, the WER over all words, and the mean of the regions."""
    region_rates = [result.sum_errors(region).rate for region in result.regions]
    mean_rate = sum(region_rates) / len(region_rates)
    return [f"{rate:.2f}" for rate in (*region_rates, result.sum_errors().rate, mean_rate)]


def _build_rates_table(systems: Sequence[ScoredRecogniser]) -> ReportTable:
    """Return each system's test WER by region, over all words (sum), and over regions (ave)."""
    rows = [[system.name, *_format_rates(system.test)] for system in systems]
    return ReportTable(["system", *systems[0].test.regions, "sum", "ave"], rows)


def _format_paper_rates(systems: Sequence[ScoredRecogniser]) -> list[str]:
    """Return a paragraph with the paper's WERs for those of `systems` that it has, if any."""
    names = [system.name for system in systems if system.name in _PAPER_RATES]
    rates = "; ".join(f"{name} {_PAPER_RATES[name]}" for name in names)
    return [f"The paper's sum / ave, on its own broadcast news: {rates}."] if names else []


def _build_significance_table(systems: Sequence[ScoredRecogniser]) -> ReportTable:
    """Return each system's WERs, its rate of each error type, and its p-value."""
    rows = []
    for system in systems:
        total = system.test.sum_errors()
        dev_rate = f"{system.dev.sum_errors().rate:.2f}" if system.dev.errors else ""
        type_rates = [
            f"{100 * count / max(total.words, 1):.2f}"
            for count in (total.substitutions, total.deletions, total.insertions)
        ]
        baseline = system.baseline.name if system.baseline else ""
        p_value = f"{system.change.p_value:.4f}" if system.change else ""
        rows.append([system.name, dev_rate, f"{total.rate:.2f}", *type_rates, baseline, p_value])
    return ReportTable(["system", "dev", "test", "sub", "del", "ins", "against", "p_value"], rows)


def _build_speakers_table(systems: Sequence[ScoredRecogniser]) -> ReportTable:
    """Return each test speaker's WER under each system."""
    rows = []
    for (speaker, region), errors in systems[0].test.errors.items():
        rates = [f"{system.test.errors[speaker, region].rate:.2f}" for system in systems]
        rows.append([speaker, region, errors.words, *rates])
    return ReportTable(["speaker", "region", "words", *(system.name for system in systems)], rows)


def _build_problems_table(systems: Sequence[ScoredRecogniser]) -> ReportTable:
    """Return the number of entries in each system's lists of training and decoding failures.

    A cell is empty unless every fold has that list.
    """
    file_names = [*_TRAINING_PROBLEMS, *(f"score_test/{name}" for name in DECODING_PROBLEMS)]
    rows = []
    for system in systems:
        row: list[object] = [system.name]
        for file_name in file_names:
            paths = [directory / file_name for directory in system.fold_dirs]
            is_complete = all(path.exists() for path in paths)
            row.append(sum(len(read_text_table(path)) for path in paths) if is_complete else "")
        rows.append(row)
    return ReportTable(["system", *_TRAINING_PROBLEMS, *DECODING_PROBLEMS], rows)

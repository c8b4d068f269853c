"""The report of `pyaccent evaluate --output-dir`: an HTML page, and its data as TSV files."""

from __future__ import annotations

import heapq
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyaccent.io.text import write_text_table, write_tsv
from pyaccent.metrics.wer_breakdown import GroupWer, ScoredUtterance
from pyaccent.metrics.word_alignment import WordConfusion, WordPair, align_words, count_confusions
from pyaccent.report.caveats import format_caveats, format_corpus_name
from pyaccent.report.page import PreformattedText, ReportPart, ReportSection, write_html
from pyaccent.report.plots import plot_word_error_rates
from pyaccent.report.tables import ReportTable, format_with_interval
from pyaccent.report.wer_results import Grouping, RecogniserEvaluation
from pyaccent.version import VERSION

_MAX_CONFUSIONS = 10  # of each accent
_MAX_UTTERANCES = 20
_MAX_SPEAKERS = 20
_MAX_PLOTTED_ACCENTS = 40
_MAX_FAILURES = 10
_ALIGNMENT_WIDTH = 100  # characters
_MAX_ALIGNMENT_BLOCKS = 5  # of each utterance

_METHOD_NOTE = (
    "Values are word error rates (WER) in per cent, after Whisper's English normalisation of both "
    "sides. Intervals are 95%, over speakers."
)
_BASELINE_NOTE = (
    "A negative difference means fewer errors than the baseline. p is from a two-sided permutation "
    "test, paired by speaker, and is not corrected for the number of rows."
)


def write_wer_report(result: RecogniserEvaluation, directory: Path) -> Path:
    """Write the page, plot and tables of `result` into `directory`, and return the page's path."""
    for grouping in typing.get_args(Grouping):
        table = result.build_table(grouping)
        write_tsv(directory / f"{grouping}s.tsv", table.header, table.rows)
    _write_utterances(result.utterances, directory / "utterances.tsv")
    hypotheses = {key: " ".join(text.split()) for key, text in result.hypotheses.items()}
    write_text_table(directory / "hypotheses.txt", hypotheses)
    accent_groups = result.list_groups("accent")
    confusions = {
        name: count_confusions(group.utterances)
        for name, group in accent_groups[:-1] or accent_groups
    }
    _write_confusions(confusions, directory / "confusions.tsv")

    plot_path = _plot_accents(result, directory / "accents.png")
    sections = [
        _build_introduction(result),
        ReportSection("WER by accent", [plot_path, _build_wer_table(result, "accent")]),
        ReportSection("WER by gender", [_build_wer_table(result, "gender")]),
        _build_speakers_section(result),
        *(
            ReportSection(f"Commonest confusions: {name}", [_build_confusions_part(items)])
            for name, items in confusions.items()
        ),
        _build_utterances_section(result.utterances),
    ]
    write_html(sections, directory / "report.html")
    return directory / "report.html"


def _write_utterances(utterances: Sequence[ScoredUtterance], path: Path) -> None:
    header = "utterance speaker accent words errors missing reference hypothesis".split()
    rows = (
        [
            item.utterance_id,
            item.speaker,
            item.accent,
            item.errors.words,
            item.errors.errors,
            int(item.hypothesis is None),
            " ".join(item.reference),
            " ".join(item.hypothesis or ()),
        ]
        for item in utterances
    )
    write_tsv(path, header, rows)


def _write_confusions(confusions: dict[str, list[WordConfusion]], path: Path) -> None:
    header = "accent reference hypothesis speakers errors reference_count".split()
    rows = (
        [accent, *item.pair, item.speaker_count, item.error_count, item.reference_count]
        for accent, items in confusions.items()
        for item in items
    )
    write_tsv(path, header, rows)


def _build_introduction(result: RecogniserEvaluation) -> ReportSection:
    """Return the title, the overall result, and everything that qualifies it."""
    total = result.total
    paragraphs = [
        f"WER {_format_wer(total)} on {total.errors.words} words in {len(total.utterances)} "
        f"utterances of {total.speaker_count} speakers."
    ]
    if total.baseline:
        difference = format_with_interval(total.baseline.difference, total.baseline.interval)
        paragraphs.append(
            f"The baseline, {result.baseline_name}, has {total.baseline.wer:.1f}. The difference "
            f"is {difference}, with p = {total.baseline.p_value:.4f}. {_BASELINE_NOTE}"
        )
    paragraphs += format_caveats(result.corpus_metadata)
    paragraphs += [f"Warning: {warning}" for warning in result.warnings]
    failures = list(dict.fromkeys(map(str, result.failures)))
    paragraphs += [f"Error: {failure}" for failure in failures[:_MAX_FAILURES]]
    paragraphs.append(f"{_METHOD_NOTE} pyaccent {VERSION}.")
    title = f"{result.system_name} on {format_corpus_name(result.corpus_metadata)}"
    return ReportSection(title, [*paragraphs])


def _format_wer(group: GroupWer) -> str:
    if group.wer is None or group.interval is None:
        return ""
    return format_with_interval(group.wer, group.interval)


def _format_speaker_count(group: GroupWer) -> str:
    predicted_count = group.predicted_speaker_count
    return f"{group.speaker_count}" + (f", {predicted_count} predicted" if predicted_count else "")


def _plot_accents(result: RecogniserEvaluation, path: Path) -> Path:
    """Plot the accents that have the most speakers, in order of WER, and then the total."""
    *accent_groups, total = result.list_groups("accent")
    largest = heapq.nlargest(
        _MAX_PLOTTED_ACCENTS, accent_groups, key=lambda item: item[1].speaker_count
    )
    largest.sort(key=lambda item: item[1].errors.rate)
    rows = [(name, _format_speaker_count(group), group) for name, group in [*largest, total]]
    return plot_word_error_rates(rows, path)


def _build_wer_table(result: RecogniserEvaluation, grouping: Grouping) -> ReportTable:
    header = [grouping, "speakers", "words", "WER", "sub / del / ins"]
    if result.baseline_name is not None:
        header += ["baseline", "difference", "p"]
    rows = []
    for name, group in result.list_groups(grouping):
        errors = group.errors
        row = [name, _format_speaker_count(group), errors.words, _format_wer(group)]
        row.append(f"{errors.substitutions} / {errors.deletions} / {errors.insertions}")
        if comparison := group.baseline:
            difference = format_with_interval(comparison.difference, comparison.interval)
            row += [f"{comparison.wer:.1f}", difference, f"{comparison.p_value:.4f}"]
        rows.append(row + [""] * (len(header) - len(row)))
    return ReportTable(header, rows)


def _format_accent(utterance: ScoredUtterance) -> str:
    return utterance.accent + (" (predicted)" if utterance.is_accent_predicted else "")


def _build_speakers_section(result: RecogniserEvaluation) -> ReportSection:
    speakers = [(name, group) for name, group in result.speakers.items() if group.errors.words]
    worst_speakers = heapq.nlargest(_MAX_SPEAKERS, speakers, key=lambda item: item[1].errors.rate)
    rows = [
        [
            name,
            ", ".join(sorted(set(map(_format_accent, group.utterances)))),
            group.utterances[0].gender,
            group.errors.words,
            f"{group.errors.rate:.1f}",
        ]
        for name, group in worst_speakers
    ]
    table = ReportTable(["speaker", "accent", "gender", "words", "WER"], rows)
    return ReportSection("Speakers with the highest WER", [table, "speakers.tsv has all speakers."])


def _build_confusions_part(confusions: Sequence[WordConfusion]) -> ReportPart:
    if not confusions:
        return "No errors."
    rows = [
        [
            item.pair.reference or "(inserted)",
            item.pair.hypothesis or "(deleted)",
            item.speaker_count,
            f"{item.error_count} of {item.reference_count}"
            if item.pair.reference
            else item.error_count,
        ]
        for item in confusions[:_MAX_CONFUSIONS]
    ]
    return ReportTable(["reference", "hypothesis", "speakers", "occurrences"], rows)


def _build_utterances_section(utterances: Sequence[ScoredUtterance]) -> ReportSection:
    candidates = [item for item in utterances if item.hypothesis is not None and item.errors.errors]
    worst_utterances = heapq.nlargest(
        _MAX_UTTERANCES, candidates, key=lambda item: (item.errors.errors, item.errors.rate)
    )
    parts: list[ReportPart] = [
        "The utterances with the most errors, after normalisation. S marks a substitution, D a "
        "deletion and I an insertion. utterances.tsv has all utterances."
    ]
    for item in worst_utterances:
        parts.append(
            f"{item.utterance_id}, {_format_accent(item)}: {item.errors.errors} errors in "
            f"{item.errors.words} words"
        )
        alignment = align_words(item.reference, item.hypothesis or ())
        parts.append(PreformattedText(format_alignment(alignment)))
    return ReportSection("Worst utterances", parts)


def format_alignment(alignment: Sequence[WordPair]) -> str:
    """Return `alignment` as blocks of a REF line, a HYP line and a line of error types.

    Of a long alignment, only the blocks with the most errors are kept, in their original order.
    """
    blocks = list(_split_into_blocks(alignment))
    error_counts = [sum(pair.is_error for pair in block) for block in blocks]
    indices = heapq.nlargest(_MAX_ALIGNMENT_BLOCKS, range(len(blocks)), error_counts.__getitem__)
    texts = [_format_block(blocks[index]) for index in sorted(indices)]
    if len(indices) < len(blocks):
        texts.append(f"(the {len(indices)} of {len(blocks)} lines with the most errors)")
    return "\n\n".join(texts)


def _split_into_blocks(alignment: Sequence[WordPair]) -> Iterator[list[WordPair]]:
    block: list[WordPair] = []
    block_width = 0
    for pair in alignment:
        pair_width = 1 + max(map(len, pair))
        if block and block_width + pair_width > _ALIGNMENT_WIDTH:
            yield block
            block = []
            block_width = 0
        block.append(pair)
        block_width += pair_width
    yield block


def _format_block(block: Sequence[WordPair]) -> str:
    columns = [["REF", "HYP", "   "]]
    for pair in block:
        width = max(map(len, pair))
        cells = [word or "*" * width for word in pair] + [_get_error_code(pair)]
        columns.append([cell.ljust(width) for cell in cells])
    return "\n".join(" ".join(line).rstrip() for line in zip(*columns, strict=True))


def _get_error_code(pair: WordPair) -> str:
    if not pair.is_error:
        return ""
    if pair.reference and pair.hypothesis:
        return "S"
    return "D" if pair.reference else "I"

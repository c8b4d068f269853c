"""The opening of the recipe's report: the best systems, and what each technique gained."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyaccent.io.text import write_tsv
from pyaccent.report.caveats import format_caveats
from pyaccent.report.classifier_results import ClassifierResult
from pyaccent.report.comparison import PairedChange, compare_balanced_accuracies
from pyaccent.report.page import Notice, ReportPart, ReportSection
from pyaccent.report.plots import plot_intervals, plot_rate_bars
from pyaccent.report.recogniser_results import ScoredRecogniser
from pyaccent.report.system_key import describe_classifier, describe_recogniser
from pyaccent.report.tables import ReportTable, format_with_interval

_SIGNIFICANCE_LEVEL = 0.05
_MIN_SIGNIFICANT_SPEAKERS = 6  # with n speakers, the two-sided p-value is at least 2 ** (1 - n)
_MAX_PLOTTED_REGIONS = 24
_ADAPTED_WHISPER_SYSTEMS = ("whisper_pooled", "whisper_accent")
_TRUE_REGION_PREFIXES = ("accent_aware", "aware_", "mmi_map", "pronunciations", "regional_lm")
_PLOTTED_SYSTEMS = ("one_region", "pooled_ml", "pooled", "accent_aware")
_TSV_HEADER = "technique system against measure before after change low high p_value verdict"
_METHOD_NOTE = (
    "Each change is in percentage points, with its 95% interval. p is from a two-sided permutation "
    f"test, paired by speaker. A change is significant if p < {_SIGNIFICANCE_LEVEL}, with no "
    "correction for the number of rows. The interval is conservative with few speakers or errors, "
    "so it can include 0 even then. The best systems are picked by their test results, which "
    "biases those results optimistically."
)


@dataclass(frozen=True)
class _TechniqueEffect:
    technique: str
    system: str
    baseline: str
    change: PairedChange

    @property
    def is_significant(self) -> bool:
        return self.change.p_value < _SIGNIFICANCE_LEVEL

    @property
    def verdict(self) -> str:
        if not self.is_significant:
            return "not significant"
        is_gain = (self.change.difference < 0) == (self.change.measure == "wer")
        return "gain" if is_gain else "loss"


def write_conclusions(
    classifiers: Sequence[ClassifierResult], recognisers: Sequence[ScoredRecogniser], out_dir: Path
) -> ReportSection:
    """Write techniques.tsv and a plot for each paper, and return the section of conclusions."""
    corpus_metadata = list_corpus_metadata(classifiers, recognisers)
    caveats = dict.fromkeys(text for item in corpus_metadata for text in format_caveats(item))
    parts: list[ReportPart] = [*map(Notice, [*_list_stock_warnings(recognisers), *caveats])]
    subsections = []
    all_effects = []
    if classifiers:
        dev_results = [result for result in classifiers if result.set_name == "dev"]
        results = [result for result in classifiers if result.set_name != "dev"] or dev_results
        effects = list(_compare_classifiers(results))
        all_effects += effects
        parts.append(_summarise_classifiers(results))
        evaluations = {result.system: result.evaluation for result in results}
        plot_path = plot_intervals(evaluations, out_dir / "systems.png")
        subsections.append(
            ReportSection(
                "What each technique gained in accent classification",
                [*_describe_effects(effects, "balanced accuracy"), plot_path],
            )
        )
    if recognisers:
        effects = list(_compare_recognisers(recognisers))
        all_effects += effects
        parts.append(_summarise_recognisers(recognisers))
        plot_path = _plot_recognisers(recognisers, out_dir / "wer.png")
        subsections.append(
            ReportSection(
                "What each technique gained in speech recognition",
                [*_describe_effects(effects, "WER"), plot_path],
            )
        )
    write_tsv(out_dir / "techniques.tsv", _TSV_HEADER.split(), map(_format_tsv_row, all_effects))
    if all_effects:
        last = subsections.pop()
        subsections.append(ReportSection(last.title, [*last.parts, _METHOD_NOTE]))
    return ReportSection("Conclusions", parts, subsections)


def list_corpus_metadata(
    classifiers: Sequence[ClassifierResult], recognisers: Sequence[ScoredRecogniser]
) -> list[dict[str, Any]]:
    """Return the corpus.json of the first classifier and of the first recogniser, if any."""
    classifier_metadata = [result.corpus_metadata for result in classifiers[:1]]
    return classifier_metadata + [system.corpus_metadata for system in recognisers[:1]]


def _compare_classifiers(results: Sequence[ClassifierResult]) -> Iterator[_TechniqueEffect]:
    """Compare each classifier with its baseline, and a user's own with the one before it."""
    results_by_name = {result.system: result for result in results}
    previous_name = ""
    for result in results:
        entry = describe_classifier(result.system)
        baseline = results_by_name.get(entry.baseline or previous_name)
        if entry.technique and baseline:
            change = compare_balanced_accuracies(baseline.error_counts, result.error_counts)
            if change:
                yield _TechniqueEffect(entry.technique, result.system, baseline.system, change)
        previous_name = result.system


def _compare_recognisers(systems: Sequence[ScoredRecogniser]) -> Iterator[_TechniqueEffect]:
    for system in systems:
        technique = describe_recogniser(system.name).technique
        if technique and system.baseline and system.change:
            yield _TechniqueEffect(technique, system.name, system.baseline.name, system.change)


def _summarise_classifiers(results: Sequence[ClassifierResult]) -> str:
    # Of equals, the later system is preferred, since the last is the one that is exported.
    best = max(reversed(results), key=lambda result: round(result.evaluation.balanced_accuracy, 6))
    evaluation = best.evaluation
    accuracy = format_with_interval(evaluation.balanced_accuracy, evaluation.balanced_interval, "%")
    set_name = {"cv": "cross-validated"}.get(best.set_name, best.set_name)
    text = (
        f"The best accent classifier is {best.system}, with a balanced accuracy of {accuracy} on "
        f"{evaluation.speaker_count} {set_name} speakers. Chance is "
        f"{evaluation.chance_accuracy:.1f}%."
    )
    if evaluation.balanced_interval[0] <= evaluation.chance_accuracy:
        text += " The interval includes that, so it may be no better than guessing."
    for result in results:
        if result.system == "fusion" and result is not best:
            text += f" The exported one, fusion, has {result.evaluation.balanced_accuracy:.1f}%."
    return text


def _select_trained(systems: Sequence[ScoredRecogniser]) -> list[ScoredRecogniser]:
    """Return the trained systems that decode the test utterances, and so can be ranked."""
    return [system for system in systems if not system.stock_model and system.table_id != "4"]


def _find_best(systems: Sequence[ScoredRecogniser]) -> ScoredRecogniser:
    return min(systems, key=lambda system: system.wer)


def _summarise_recognisers(systems: Sequence[ScoredRecogniser]) -> str:
    trained = _select_trained(systems)
    # One region's model for every speaker is a control, not a candidate.
    candidates = [system for system in trained if not system.name.endswith("_adapt")]
    best = _find_best(candidates or systems)
    text = (
        f"The best recogniser{' trained here' if candidates else ''} is {best.name}, with a WER of "
        f"{best.wer:.1f}% on {best.test.speaker_count} test speakers."
    )
    if best.name.startswith(_TRUE_REGION_PREFIXES):
        text += " It is given each speaker's true region."
    regions = sorted(best.test.regions, key=lambda region: best.test.sum_errors(region).rate)
    if len(regions) > 1:
        lowest, highest = (
            f"{best.test.sum_errors(region).rate:.1f}% ({region})"
            for region in (regions[0], regions[-1])
        )
        text += f" By region, it ranges from {lowest} to {highest}."
    for system in systems:
        if system.name == "exported" and system is not best:
            text += f" The exported model has {system.wer:.1f}% on single files."
    stock_rates = {system.stock_model: system.wer for system in systems if system.stock_model}
    for model_name, wer in stock_rates.items():
        text += f" Stock {model_name} has {wer:.1f}%."
    if not stock_rates and not best.corpus_metadata.get("synthetic"):
        text += (
            " No stock model was scored, and one may do better. To check, run pyaccent evaluate "
            "openai/whisper-small on the test set's data directory."
        )
    return text


def _list_stock_warnings(systems: Sequence[ScoredRecogniser]) -> Iterator[str]:
    """Yield a warning if a stock model has a lower WER than a model that the run produced.

    Those are the last adapted Whisper model, and the exported HMM recogniser, or else the best one.
    """
    stock_systems = [system for system in systems if system.stock_model]
    trained = _select_trained(systems)
    if not stock_systems or not trained:
        return
    stock = _find_best(stock_systems)
    prefix = f"The stock model {stock.stock_model} has a lower WER ({stock.wer:.2f}%) than"

    def format_system_wer(system: ScoredRecogniser) -> str:
        p_value = _format_p_value(system.test.compare_with(stock.test).p_value)
        relation = "" if p_value.startswith("<") else "= "
        return f"{system.name} ({system.wer:.2f}%, p {relation}{p_value})"

    best = _find_best(trained)
    if stock.wer < best.wer:
        yield f"{prefix} every system trained here. The best of those is {format_system_wer(best)}."
        return
    adapted = [system for system in trained if system.name in _ADAPTED_WHISPER_SYSTEMS]
    hmm_systems = [system for system in trained if system.name not in _ADAPTED_WHISPER_SYSTEMS]
    exported = [system for system in hmm_systems if system.name == "exported"]
    final_systems = [
        _find_best(group) for group in (exported or hmm_systems, adapted[-1:]) if group
    ]
    if worse_systems := [
        format_system_wer(system) for system in final_systems if stock.wer < system.wer
    ]:
        yield f"{prefix} {' and '.join(worse_systems)}."


def _plot_recognisers(systems: Sequence[ScoredRecogniser], path: Path) -> Path:
    """Plot the second paper's main comparison by region, or without regions each system's WER."""
    names = (*_PLOTTED_SYSTEMS, *_ADAPTED_WHISPER_SYSTEMS)
    plotted = [system for system in systems if system.name in names or system.stock_model]
    test = systems[0].test
    if len(test.regions) < 2 or len(plotted) < 2:
        rates = {"": [system.wer for system in systems]}
        return plot_rate_bars([system.name for system in systems], rates, path)
    by_size = sorted(test.regions, key=lambda region: -test.sum_errors(region).words)
    regions = sorted(by_size[:_MAX_PLOTTED_REGIONS])
    rates = {
        system.name: [*(system.test.sum_errors(region).rate for region in regions), system.wer]
        for system in plotted
    }
    return plot_rate_bars([*regions, "all regions"], rates, path)


def _describe_effects(effects: Sequence[_TechniqueEffect], measure: str) -> list[ReportPart]:
    """Return a paragraph that names the significant `effects`, and a table of all of them."""
    if not effects:
        return ["No system has a baseline to be compared with."]
    sentences = []
    for verdict, label in (("gain", "Significant gains"), ("loss", "Significant losses")):
        items = [
            f"{effect.technique} ({effect.change.difference:+.1f})"
            for effect in effects
            if effect.verdict == verdict
        ]
        if items:
            sentences.append(f"{label}, in points of {measure}: {'; '.join(items)}.")
    if not sentences:
        sentences.append(f"No technique changed the {measure} significantly.")
    speaker_count = max(effect.change.speaker_count for effect in effects)
    if speaker_count < _MIN_SIGNIFICANT_SPEAKERS:
        sentences.append(f"None can, with fewer than {_MIN_SIGNIFICANT_SPEAKERS} speakers.")
    rows = []
    for effect in effects:
        change = effect.change
        low, high = change.interval
        rows.append(
            [
                effect.technique,
                effect.system,
                effect.baseline,
                f"{change.before:.1f} to {change.after:.1f}",
                f"{change.difference:+z.1f} ({low:+z.1f} to {high:+z.1f})",
                _format_p_value(change.p_value),
                effect.verdict,
            ]
        )
    header = ["technique", "system", "against", f"{measure} (%)", "change", "p", "verdict"]
    significant_rows = [index for index, effect in enumerate(effects) if effect.is_significant]
    return [" ".join(sentences), ReportTable(header, rows, significant_rows)]


def _format_p_value(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _format_tsv_row(effect: _TechniqueEffect) -> list[str]:
    change = effect.change
    values = change.before, change.after, change.difference, *change.interval
    return [
        effect.technique,
        effect.system,
        effect.baseline,
        change.measure,
        *(f"{value:z.2f}" for value in values),
        f"{change.p_value:.4f}",
        effect.verdict,
    ]

"""Feature extraction for a whole data directory: feats.ark, CMVN statistics and dropped entries."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.feat.bandwidth import FrequencyBand, measure_band
from pyaccent.frontend.description import FeatureDescription
from pyaccent.frontend.feature_types import FeatureOptions
from pyaccent.frontend.frontends import AccentFrontend, AsrFrontend
from pyaccent.io.atomic import get_final_path
from pyaccent.io.tables import write_archive
from pyaccent.io.text import read_text_table, write_text_table
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.threads import group_into_batches

EXTRACTION_SHARD_UTTERANCES = 8
_MAX_REASONS_IN_ERROR = 10
_TELEPHONE_RATE_HZ = 8000
_CORPUS_TYPE_OPTION = "--feature-type=corpus (in run.sh: --set feature_type=corpus)"

AnyFrontend = AccentFrontend | AsrFrontend
AudioDataDir = Annotated[Path, "input data directory, with wav.scp"]
AsrFeatureDataDir = Annotated[Path, "input data directory, from steps/make_asr_feats.sh"]
FeatureOutputDir = Annotated[Path, "output data directory, which gets feats.scp and feats.ark"]
EncoderDir = Annotated[
    Path | None, "output of steps/train_encoder_lda.sh, whose encoder features to append"
]
LikeModelDir = Annotated[
    Path | None, "model or data directory whose feature options to use instead of those given"
]
MaxDroppedPercent = Annotated[float, "maximum percentage of unusable utterances to drop"]


@dataclass(frozen=True)
class ExtractionResult:
    """One utterance's features, or the reason why it has none."""

    key: str
    features: Floats | None = None
    drop_reason: str = ""


@dataclass
class FeatureArchiveSummary:
    """What one pass of feature extraction found. All but `cmvn_stats` are keyed by utterance."""

    frame_counts: Table = field(default_factory=dict)
    drop_reasons: Table = field(default_factory=dict)
    bands: dict[str, FrequencyBand] = field(default_factory=dict)
    cmvn_stats: dict[str, Floats] = field(default_factory=dict)  # by speaker


def read_audio_data_dir(data_dir: Path) -> DataDir:
    """Read `data_dir`, and report a feats.scp from another tool, since it will not be used."""
    data = read_data_dir(data_dir)
    if "feats.scp" in data.tables and "wav.scp" not in data.tables:
        raise PyaccentError(
            f"{data_dir} has feats.scp but no wav.scp, and this step computes features from audio. "
            f"Add wav.scp to the corpus, or use its features with {_CORPUS_TYPE_OPTION}."
        )
    if "feats.scp" in data.tables and "frontend" not in data.metadata:
        logger.warning(
            "%s is not used: features are computed from wav.scp, so that the models can take "
            "audio. To train on that feats.scp, give %s.",
            data_dir / "feats.scp",
            _CORPUS_TYPE_OPTION,
        )
    return data


def guess_sample_rate(data: DataDir, max_rate: int) -> int:
    """Return the first recording's sample rate, clipped to the range from 8000 Hz to `max_rate`."""
    for _, _, audio in list_recordings(data)[0].read_utterances_or_errors():
        if not isinstance(audio, PyaccentError):
            return min(max(audio.rate, _TELEPHONE_RATE_HZ), max_rate)
    return max_rate


def write_feature_archive(
    data: DataDir, out_dir: Path, frontend: AnyFrontend, jobs: Jobs, measure_spectra: bool = False
) -> FeatureArchiveSummary:
    """Write feats.ark and feats.scp. Without `measure_spectra`, a band is its file's whole band."""
    shards = list(
        group_into_batches(
            list_recordings(data),
            lambda recording: len(recording.segments),
            EXTRACTION_SHARD_UTTERANCES,
        )
    )
    extract_shard = functools.partial(_extract_shard, frontend, measure_spectra)
    bands: dict[str, FrequencyBand] = {}

    def generate_results() -> Iterator[ExtractionResult]:
        for results, shard_bands in jobs.map(extract_shard, shards, "Extracting features"):
            bands.update(shard_bands)
            yield from results

    compute_stats = (
        frontend.compute_speech_cmvn_stats if isinstance(frontend, AsrFrontend) else None
    )
    summary = write_feature_results(data, out_dir, generate_results(), compute_stats)
    return replace(summary, bands=bands)


def write_feature_results(
    data: DataDir,
    out_dir: Path,
    results: Iterable[ExtractionResult],
    compute_cmvn_stats: Callable[[Floats], Floats] | None,
) -> FeatureArchiveSummary:
    """Write `results` to feats.ark and feats.scp, and sum any CMVN statistics by speaker."""
    summary = FeatureArchiveSummary()
    with write_archive(out_dir / "feats.ark") as write_matrix:
        for result in results:
            if result.features is None:
                summary.drop_reasons[result.key] = " ".join(result.drop_reason.split())
                continue
            write_matrix(result.key, result.features)
            summary.frame_counts[result.key] = str(len(result.features))
            if compute_cmvn_stats:
                speaker = data.utt2spk[result.key]
                stats = compute_cmvn_stats(result.features)
                summary.cmvn_stats[speaker] = stats + summary.cmvn_stats.get(speaker, 0)
    return summary


def _extract_shard(
    frontend: AnyFrontend, measure_spectra: bool, shard: Sequence[Recording]
) -> tuple[list[ExtractionResult], dict[str, FrequencyBand]]:
    """Return a result for each utterance in `shard`, and the bands of the readable ones by key."""
    results = []
    bands = {}
    for recording in shard:
        for key, error_context, audio in recording.read_utterances_or_errors():
            if isinstance(audio, PyaccentError):
                results.append(ExtractionResult(key, drop_reason=str(audio)))
                continue
            if not measure_spectra:
                bands[key] = FrequencyBand(audio.rate, audio.rate / 2, math.inf, 0.0)
            elif band := measure_band(audio.samples, audio.rate):
                bands[key] = band
            features_by_channel = frontend(audio)
            if len(features_by_channel) == 1:
                (features,) = features_by_channel.values()
                results.append(ExtractionResult(key, features))
                continue
            if features_by_channel:
                reason = (
                    "its channels carry different speech. Name one in segments, or split the file."
                )
            else:
                reason = f"no speech in its {audio.seconds:.2f} s. Replace it, or leave it out."
            results.append(ExtractionResult(key, drop_reason=f"{error_context}: {reason}"))
    return results, bands


def write_feature_tables(
    data: DataDir,
    out_dir: Path,
    description: FeatureDescription,
    summary: FeatureArchiveSummary,
    outliers: Table,
    max_dropped: float,
) -> None:
    """Complete the data directory `out_dir` for the utterances in its feats.ark.

    Raise if more than `max_dropped` per cent were unusable. `outliers` has the reason for each
    utterance that was excluded for its bandwidth, and those do not count towards the limit.
    """
    inlier_count = len(data.utt2spk) - len(outliers)
    _check_dropped_utterances(summary.drop_reasons, inlier_count, max_dropped, out_dir)
    outlier_reasons = {
        key: f"{data.format_location('utt2spk', key)}: {reason}" for key, reason in outliers.items()
    }
    if outlier_reasons:
        logger.warning(
            "dropped %d utterances with a narrower band than the corpus's. To keep them, lower "
            "--sample-frequency to twice their bandwidth:\n%s",
            len(outlier_reasons),
            "\n".join(outlier_reasons.values()),
        )
    drop_reasons = summary.drop_reasons | outlier_reasons
    write_text_table(out_dir / "dropped", drop_reasons)

    kept_data = data.select_utterances(summary.frame_counts)
    stale_tables = "cmvn.scp", "vad.scp"  # they describe the input's features
    tables = {name: table for name, table in kept_data.tables.items() if name not in stale_tables}
    tables["feats.scp"] = read_text_table(out_dir / "feats.scp")
    tables["utt2num_frames"] = summary.frame_counts
    if summary.cmvn_stats:
        write_cmvn_archive(out_dir, summary.cmvn_stats)
    metadata = kept_data.metadata | {"frontend": description}
    corpus_notes = {"dropped": len(drop_reasons)}
    rate_phrase = ""
    if features := FeatureOptions.from_description(description):
        corpus_notes["rate"] = round(features.frames.sample_frequency)
        rate_phrase = f", at {corpus_notes['rate']} Hz"
    if "corpus" in metadata:
        metadata["corpus"] = metadata["corpus"] | corpus_notes
    replace(kept_data, tables=tables, metadata=metadata).write(out_dir)
    frame_count = sum(map(int, summary.frame_counts.values()))
    logger.info("%d utterances, %d frames%s.", len(summary.frame_counts), frame_count, rate_phrase)


def write_cmvn_archive(out_dir: Path, stats_by_speaker: dict[str, Floats]) -> None:
    """Write cmvn.ark and cmvn.scp, sorted by speaker."""
    with write_archive(out_dir / "cmvn.ark") as write_matrix:
        for speaker in sorted(stats_by_speaker):
            write_matrix(speaker, stats_by_speaker[speaker])


def _check_dropped_utterances(
    drop_reasons: Table, utterance_count: int, max_percent: float, out_dir: Path
) -> None:
    """Log `drop_reasons`, or raise if they cover all utterances or over `max_percent` of them."""
    if not drop_reasons:
        return
    list_path = get_final_path(out_dir / "log" / "dropped")  # log/ is kept when a step fails
    write_text_table(list_path, drop_reasons)
    reasons = list(dict.fromkeys(drop_reasons.values()))
    headline = f"{len(drop_reasons)} of {utterance_count} utterances are unusable"
    has_usable_utterances = len(drop_reasons) < utterance_count
    if has_usable_utterances and 100 * len(drop_reasons) <= max_percent * utterance_count:
        logger.warning("%s, and were dropped:\n%s", headline, "\n".join(reasons))
        return
    lines = [f"{headline}:", *reasons[:_MAX_REASONS_IN_ERROR]]
    if len(reasons) > _MAX_REASONS_IN_ERROR:
        lines.append(f"The rest are in {list_path}.")
    if has_usable_utterances:
        lines.append(
            f"That is over {max_percent:g}%. Fix them, or raise --max-dropped (in run.sh: "
            "--set max_dropped=PERCENT) to continue without them."
        )
    raise PyaccentError("\n".join(lines))

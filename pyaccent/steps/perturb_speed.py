"""Speed perturbation of the recogniser's training data (Ko et al., 2015)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import UsageError
from pyaccent.frontend.feature_archive import (
    AsrFeatureDataDir,
    EncoderDir,
    FeatureOutputDir,
    write_cmvn_archive,
)
from pyaccent.frontend.frontends import AsrFrontend
from pyaccent.io.audio_signal import Audio
from pyaccent.io.tables import write_archive
from pyaccent.io.text import read_text_table
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step

_LABEL_TABLES = ("text", "partial_text", "utt2lang", "spk2lang", "spk2region", "spk2gender")


@step
def perturb_speed(
    data_dir: AsrFeatureDataDir,
    out_dir: FeatureOutputDir,
    jobs: Jobs = Jobs(),
    *,
    speeds: Annotated[
        str, "speed factors from 0.5 to 2, separated by spaces or commas"
    ] = "0.9 1.1",
    encoder: EncoderDir = None,
) -> None:
    """Copy a data directory's features, and add those of its audio at other speeds.

    Pitch and formants change too, so each copy counts as a new speaker, named as in Kaldi:
    sp0.9-ID. The audio is resampled with SoX's resampler and is not stored.
    """
    factors = _parse_speed_factors(speeds)
    data = read_data_dir(data_dir)
    frontend = AsrFrontend.from_directory(data_dir, encoder)
    frame_counts: Table = {}
    stats_by_speaker: dict[str, Floats] = {}
    extract_recording = functools.partial(_extract_perturbed_features, frontend, factors)
    with write_archive(out_dir / "feats.ark") as write_matrix:
        for results in jobs.map(extract_recording, list_recordings(data), "Extracting features"):
            for prefix, key, features in results:
                write_matrix(prefix + key, features)
                frame_counts[prefix + key] = str(len(features))
                speaker = prefix + data.utt2spk[key]
                stats = frontend.compute_speech_cmvn_stats(features)
                stats_by_speaker[speaker] = stats + stats_by_speaker.get(speaker, 0)
    write_cmvn_archive(out_dir, stats_by_speaker)
    _write_perturbed_tables(data, out_dir, factors, frame_counts)


def _parse_speed_factors(speeds: str) -> list[str]:
    """Return the distinct factors in `speeds`, sorted. They stay strings, since ids hold them."""
    factors = speeds.replace(",", " ").split()
    is_valid = all(
        factor.replace(".", "", 1).isdecimal() and 0.5 <= float(factor) <= 2 for factor in factors
    )
    if not factors or not is_valid:
        raise UsageError(f"--speeds is '{speeds}'; give numbers from 0.5 to 2.")
    return sorted(set(factors))


def _format_prefix(factor: str) -> str:
    return f"sp{factor}-"


def _extract_perturbed_features(
    frontend: AsrFrontend, factors: Sequence[str], recording: Recording
) -> list[tuple[str, str, Floats]]:
    """Return (id prefix, original key, features) for each utterance at each speed factor."""
    results = []
    for key, audio in recording.read_utterances():
        for factor in factors:
            # The frontend resamples, so relabelling the sample rate changes the speed.
            features_by_channel = frontend(Audio(audio.samples, round(audio.rate * float(factor))))
            features = features_by_channel[min(features_by_channel)]
            results.append((_format_prefix(factor), key, features))
    return results


def _write_perturbed_tables(
    data: DataDir, out_dir: Path, factors: Sequence[str], frame_counts: Table
) -> None:
    """Write the tables for the utterances of `data` and for their copies, in `frame_counts`."""
    prefixes = ["", *map(_format_prefix, factors)]
    label_tables = {name: data.tables[name] for name in _LABEL_TABLES if name in data.tables}
    label_tables["utt2uniq"] = {key: key for key in data.utt2spk} | data.get_table("utt2uniq")
    tables = {}
    for name, table in label_tables.items():
        tables[name] = {prefix + key: value for prefix in prefixes for key, value in table.items()}
    tables["utt2spk"] = {
        prefix + key: prefix + speaker
        for prefix in prefixes
        for key, speaker in data.utt2spk.items()
    }
    tables["utt2num_frames"] = data.get_table("utt2num_frames") | frame_counts
    for name in ("feats.scp", "cmvn.scp"):
        tables[name] = data.get_table(name) | read_text_table(out_dir / name)
    replace(data, tables=tables).write(out_dir)

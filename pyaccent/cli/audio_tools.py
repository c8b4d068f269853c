"""Kaldi's tools that compute features from audio, with its rules for sample rates and channels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from pyaccent.cli.streaming import (
    FeatsWspecifier,
    ThreadCount,
    Utt2SpkRspecifier,
    map_records,
    write_records,
)
from pyaccent.errors import PyaccentError, UsageError, add_error_context
from pyaccent.feat.filterbank import (
    FbankComputer,
    FbankOptions,
    MfccComputer,
    MfccOptions,
    SpectralComputer,
)
from pyaccent.feat.pitch import PitchOptions, PitchTracker
from pyaccent.feat.plp import PlpComputer, PlpOptions
from pyaccent.feat.resample import resample_like_kaldi
from pyaccent.io.audio import read_audio_entry, read_wave_record
from pyaccent.io.audio_signal import Audio
from pyaccent.io.htk_sphinx import (
    HTK_FBANK,
    HTK_MFCC,
    HTK_PLP,
    HTK_WITH_C0,
    HTK_WITH_ENERGY,
    encode_htk,
)
from pyaccent.io.input_protection import protect_inputs
from pyaccent.io.records import EncodedRecord, Record, read_number
from pyaccent.io.tables import RandomAccessTable, read_table, write_table
from pyaccent.log import logger

WavRspecifier = Annotated[str, "input audio, such as scp:wav.scp"]

_BATCH_SAMPLES = 1 << 20
_MAX_CACHED_WARP_FACTORS = 64  # each has a filter bank


@dataclass(frozen=True)
class ExtractionOptions:
    """The options of Kaldi's three spectral tools that do not define the features of a frame."""

    channel: Annotated[int, "channel index, from 0; -1: the first, with a warning if not mono"] = -1
    allow_downsample: Annotated[bool, "resample audio that is above --sample-frequency"] = False
    allow_upsample: Annotated[bool, "resample audio that is below --sample-frequency"] = False
    min_duration: Annotated[float, "skip recordings shorter than this, in seconds"] = 0.0
    subtract_mean: Annotated[bool, "subtract each utterance's mean"] = False
    vtln_warp: Annotated[float, "VTLN warp factor for all utterances"] = 1.0
    vtln_map: Annotated[str, "rspecifier of a VTLN warp factor per utterance or speaker"] = ""
    utt2spk: Utt2SpkRspecifier = ""
    output_format: Annotated[Literal["kaldi", "htk"], "format of the output matrices"] = "kaldi"
    write_utt2dur: Annotated[str, "wspecifier for each recording's duration in seconds"] = ""
    debug_mel: Annotated[bool, "ignored; accepted for compatibility with Kaldi"] = False
    max_feature_vectors: Annotated[int, "ignored, as in Kaldi's tool"] = -1
    num_threads: ThreadCount = 0

    def __post_init__(self) -> None:
        if self.utt2spk and not self.vtln_map:
            raise UsageError("--utt2spk is only for --vtln-map. Give both or neither.")


@protect_inputs()
def compute_plp_feats(
    wav_rspecifier: WavRspecifier,
    feats_wspecifier: FeatsWspecifier,
    options: PlpOptions,
    extraction: ExtractionOptions,
) -> None:
    """Compute PLP features. The audio may be in any common format."""
    make_computer = functools.partial(PlpComputer, options)
    htk_kind = HTK_PLP | HTK_WITH_C0
    _extract_features(wav_rspecifier, feats_wspecifier, make_computer, htk_kind, extraction)


@protect_inputs()
def compute_mfcc_feats(
    wav_rspecifier: WavRspecifier,
    feats_wspecifier: FeatsWspecifier,
    options: MfccOptions,
    extraction: ExtractionOptions,
) -> None:
    """Compute mel-frequency cepstral coefficients. The audio may be in any common format."""
    make_computer = functools.partial(MfccComputer, options)
    htk_kind = HTK_MFCC | (HTK_WITH_ENERGY if options.use_energy else HTK_WITH_C0)
    _extract_features(wav_rspecifier, feats_wspecifier, make_computer, htk_kind, extraction)


@protect_inputs()
def compute_fbank_feats(
    wav_rspecifier: WavRspecifier,
    feats_wspecifier: FeatsWspecifier,
    options: FbankOptions,
    extraction: ExtractionOptions,
) -> None:
    """Compute mel filter bank features. The audio may be in any common format."""
    make_computer = functools.partial(FbankComputer, options)
    htk_kind = HTK_FBANK | (HTK_WITH_ENERGY if options.use_energy else HTK_WITH_C0)
    _extract_features(wav_rspecifier, feats_wspecifier, make_computer, htk_kind, extraction)


def _extract_features(
    wav_rspecifier: str,
    feats_wspecifier: str,
    make_computer: Callable[[float], SpectralComputer],
    htk_kind: int,
    extraction: ExtractionOptions,
) -> None:
    """Write the features of each recording. `make_computer` takes a VTLN warp factor."""
    warp_factors = None
    if extraction.vtln_map:
        warp_factors = RandomAccessTable(extraction.vtln_map, read_number, extraction.utt2spk)
    get_computer = functools.lru_cache(_MAX_CACHED_WARP_FACTORS)(make_computer)

    def compute_features(job: tuple[Audio, SpectralComputer]) -> Record:
        audio, computer = job
        frame_options = computer.options.frames
        target_rate = frame_options.sample_frequency
        samples = audio.samples[0]
        if audio.rate != target_rate:
            is_downsampling = audio.rate > target_rate
            if not (extraction.allow_downsample if is_downsampling else extraction.allow_upsample):
                option = "--allow-downsample" if is_downsampling else "--allow-upsample"
                raise PyaccentError(
                    f"the audio is at {audio.rate} Hz and --sample-frequency is {target_rate:g}. "
                    f"Change that, or give {option}."
                )
            samples = resample_like_kaldi(samples, audio.rate, round(target_rate))
        features, _ = computer(samples)
        if extraction.subtract_mean and len(features):
            features -= features.mean(axis=0, dtype=float).astype(np.float32)
        if extraction.output_format == "htk":
            return EncodedRecord(encode_htk(features, frame_options.frame_shift, htk_kind))
        return features

    with ExitStack() as stack:
        write_duration = None
        if extraction.write_utt2dur:
            write_duration = stack.enter_context(write_table(extraction.write_utt2dur))

        def generate_jobs() -> Iterator[tuple[str, tuple[Audio, SpectralComputer]]]:
            for key, audio in read_table(wav_rspecifier, read_wave_record, read_audio_entry):
                if audio.seconds < extraction.min_duration:
                    logger.warning("%s: skipped: %g s is under --min-duration.", key, audio.seconds)
                    continue
                if write_duration:
                    write_duration(key, audio.seconds)
                with add_error_context(key):
                    mono_audio = _select_channel(key, audio, extraction.channel)
                    computer = get_computer(
                        warp_factors[key] if warp_factors else extraction.vtln_warp
                    )
                yield key, (mono_audio, computer)

        records = map_records(
            compute_features,
            generate_jobs(),
            lambda job: job[0].samples.size,
            _BATCH_SAMPLES,
            extraction.num_threads,
        )
        write_records(records, feats_wspecifier, wav_rspecifier)


@protect_inputs()
def compute_kaldi_pitch_feats(
    wav_rspecifier: WavRspecifier,
    feats_wspecifier: FeatsWspecifier,
    options: PitchOptions,
    *,
    num_threads: ThreadCount = 0,
) -> None:
    """Compute two features per frame: the normalised cross-correlation, and the pitch in Hz."""
    pitch_tracker = PitchTracker(options)

    def compute_features(audio: Audio) -> Record:
        if audio.rate != options.sample_frequency:
            raise PyaccentError(
                f"the audio is at {audio.rate} Hz. Give that as --sample-frequency."
            )
        return pitch_tracker(audio.samples[0])

    table = read_table(wav_rspecifier, read_wave_record, read_audio_entry)
    mono_table = ((key, _select_channel(key, audio)) for key, audio in table)
    records = map_records(
        compute_features, mono_table, lambda audio: audio.samples.size, _BATCH_SAMPLES, num_threads
    )
    write_records(records, feats_wspecifier, wav_rspecifier)


def _select_channel(key: str, audio: Audio, channel: int = -1) -> Audio:
    """Return `channel` of `audio`. As in Kaldi, -1 is the first, with a warning if it has more."""
    if channel == -1 and len(audio.samples) > 1:
        logger.warning("%s: using the first of %d channels.", key, len(audio.samples))
    return audio.select_channel(0 if channel == -1 else channel)

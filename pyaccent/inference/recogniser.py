"""An exported recogniser: partitioning, accent identification, adaptation and decoding."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pyaccent.arrays import Floats
from pyaccent.asr.decoder_rescoring import DecoderRescorer
from pyaccent.asr.lattice_scoring import ScoringWeights
from pyaccent.asr.recogniser import Recogniser, RecognitionOptions
from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup
from pyaccent.asr.word_times import compute_word_frame_ranges
from pyaccent.diarisation.partitioner import Partitioner, load_builtin_partitioner
from pyaccent.frontend.description import get_frame_shift_seconds
from pyaccent.frontend.frontends import AsrFrontend
from pyaccent.inference.aligner import Aligner
from pyaccent.inference.alignment import Alignment
from pyaccent.inference.classifier import AccentModel, SegmentScores
from pyaccent.inference.recogniser_files import require_recogniser_files
from pyaccent.inference.recogniser_turns import (
    MAX_UTTERANCE_SECONDS,
    RecordingTurn,
    assign_speaker_keys,
    close_short_gaps,
    find_majority_gender,
    split_turns_evenly,
)
from pyaccent.inference.transcriber import AccentBy, Transcriber, TranscriptionOptions
from pyaccent.inference.transcript import (
    Transcript,
    TranscriptSegment,
    Word,
    find_skipped_intervals,
    format_speaker,
)
from pyaccent.io.audio import AudioSource
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.io.description import read_description
from pyaccent.lang.directory import DECODING_LM_FILE, FULL_LM_FILE, Lang
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.rescore import rescore_with_ngram
from pyaccent.lattice.token_search import TokenSearchOptions
from pyaccent.lm.arpa import NgramScorer
from pyaccent.log import logger, report_fraction_done
from pyaccent.options import restore_options
from pyaccent.runtime.threads import map_threads
from pyaccent.transform.affine import apply_transform

# Version 2 adds encoder features, confidences and accent-specific graphs. Version 3 adds a decoder.
# Version 4 adds priors for CMVN and CMLLR and `accent_rule`, and makes the partitioner optional.
RECOGNISER_FORMAT_VERSION = 4


@dataclass(frozen=True)
class _SpeakerBatch:
    """Turns of one speaker that share an adaptation transform and are decoded on one thread."""

    turns: list[RecordingTurn]
    gender: str
    accent: str | None


def read_recogniser_description(directory: Path) -> dict[str, Any]:
    """Return the model.json of the recogniser in `directory`, after checking its files."""
    description = read_description(directory, "asr", RECOGNISER_FORMAT_VERSION)
    if "files" not in description:
        require_recogniser_files(directory, description)
    return description


class AsrModel(Transcriber):
    """The output of export_asr_model in `directory`. `description` is its model.json."""

    pools_speakers = True

    def __init__(self, directory: Path, description: dict[str, Any]) -> None:
        self.directory = directory
        self.description = description
        if (directory / "partitioner").exists():
            self.partitioner = Partitioner.read(directory / "partitioner")
        else:
            self.partitioner = load_builtin_partitioner()
        has_classifier = (directory / "accent").exists()
        self.classifier = AccentModel(directory / "accent", {}) if has_classifier else None
        self.frontend = AsrFrontend.from_directory(directory / "system")
        self.rate = self.frontend.options.sample_rate
        self._warned_rates: set[int] = set()
        self._lang = Lang(directory / "graph")
        self._weights = ScoringWeights(**description["weights"])
        options = restore_options(RecognitionOptions, description["recognition"])
        self._recogniser = Recogniser(
            GmmHmmSystem.read(directory / "system"), directory / "graph", options
        )
        lm_paths = [directory / DECODING_LM_FILE, directory / FULL_LM_FILE]
        self._language_models = [NgramScorer(path) for path in lm_paths if path.exists()]
        self._second_pass = None
        if "second_pass" in description:
            search_options = restore_options(TokenSearchOptions, description["second_pass"])
            self._second_pass = DecoderRescorer(
                directory / "decoder", directory / "system" / "encoder", self._lang, search_options
            )

    @classmethod
    def read(cls, model_dir: str | os.PathLike[str]) -> AsrModel:
        return cls(Path(model_dir), read_recogniser_description(Path(model_dir)))

    def _check_audio(self, audio: AudioSignal) -> None:
        """Warn once for each sample rate below the model's."""
        if audio.rate < self.rate and audio.rate not in self._warned_rates:
            self._warned_rates.add(audio.rate)
            logger.warning(
                "audio at %d Hz lacks part of the band of this %d Hz model. For such audio, make "
                "the training features with --sample-frequency=%d.",
                audio.rate,
                self.rate,
                audio.rate,
            )

    @property
    def aligner(self) -> Aligner:
        return Aligner(self.frontend, self._recogniser.system, self._lang, self.partitioner)

    def align(
        self,
        audio: AudioSource | ArrayLike,
        text: str | os.PathLike[str],
        *,
        channel: int | None = None,
        threads: int = 0,
    ) -> Alignment:
        """Align `text`, words or a transcript file, with a file or `(samples, sample_rate)`.

        The result has what matches, and lists the rest as `mismatches`; if little matches, a
        warning is logged. `channel`, from 0, is required if the channels have different speech.
        """
        return self.aligner.align_source(audio, text, channel, threads)

    def _transcribe_mono_batch(
        self,
        signals: Sequence[AudioSignal],
        options: TranscriptionOptions,
        threads: int,
        speaker_ids: Sequence[str | None],
    ) -> list[Transcript]:
        """Transcribe `signals`, adapting to each named speaker on all of their recordings.

        A short recording among several of a named speaker is taken to have no other speaker.
        """
        turns: list[RecordingTurn] = []
        for index, (signal, speaker_id) in enumerate(zip(signals, speaker_ids, strict=True)):
            is_pooled = speaker_id is not None and speaker_ids.count(speaker_id) > 1
            is_one_voice = is_pooled and signal.seconds <= MAX_UTTERANCE_SECONDS
            num_speakers = options.num_speakers or (1 if is_one_voice else None)
            detected = self.partitioner(signal, threads, num_speakers, for_recognition=True)
            extended = close_short_gaps(detected, signal.seconds)
            turns += assign_speaker_keys(index, signal, extended, speaker_id)
        batches = self._make_batches(turns, options.accent_by, threads)

        segments_by_recording: list[list[TranscriptSegment]] = [[] for _ in signals]
        total_seconds = sum(item.seconds for item in turns)
        decoded_seconds = 0.0
        results = map_threads(self._decode_batch, batches, threads)
        for batch, segments in zip(batches, results, strict=True):
            for item, segment in zip(batch.turns, segments, strict=True):
                segments_by_recording[item.recording_index].append(segment)
                decoded_seconds += item.seconds
            report_fraction_done(min(1.0, decoded_seconds / total_seconds))

        transcripts = []
        for signal, segments in zip(signals, segments_by_recording, strict=True):
            segments.sort(key=lambda segment: segment.start)
            intervals = [(segment.start, segment.end) for segment in segments]
            skipped = find_skipped_intervals(intervals, signal.seconds)
            transcripts.append(Transcript(segments, signal.seconds, skipped=skipped))
        return transcripts

    def _make_batches(
        self, turns: Sequence[RecordingTurn], accent_by: AccentBy, threads: int
    ) -> list[_SpeakerBatch]:
        """Group `turns` by speaker and accent, and split each group to bound its memory."""
        accents = self._identify_accents(turns, accent_by, threads)
        groups = defaultdict(list)
        for item, accent in zip(turns, accents, strict=True):
            groups[item.speaker_key, accent].append(item)
        return [
            _SpeakerBatch(batch_turns, find_majority_gender(group), accent)
            for (_, accent), group in groups.items()
            for batch_turns in split_turns_evenly(group)
        ]

    def _identify_accents(
        self, turns: Sequence[RecordingTurn], accent_by: AccentBy, threads: int
    ) -> list[str | None]:
        """Return each turn's accent: that of its speaker or recording, or None if there is none."""
        classifier = self.classifier
        if not classifier:
            return [None] * len(turns)
        units = [
            item.recording_index if accent_by == "show" else item.speaker_key for item in turns
        ]
        turn_scores = map_threads(
            lambda item: classifier.score_channels(item.read_audio(), item.turn.gender),
            turns,
            threads,
        )
        scores_by_unit = defaultdict[object, list[SegmentScores]](list)
        for unit, scores_by_channel in zip(units, turn_scores, strict=True):
            scores_by_unit[unit].extend(scores_by_channel.values())
        rule = self.description.get("accent_rule", "mean")
        accents = {
            unit: classifier.classify_segments(scores, rule).accent
            for unit, scores in scores_by_unit.items()
            if scores
        }
        return [accents.get(unit) for unit in units]

    def _decode_batch(self, batch: _SpeakerBatch) -> list[TranscriptSegment]:
        """Adapt to the batch's speaker, decode each turn, and align the words for their times."""
        recogniser = self._recogniser
        system = recogniser.system
        accent = batch.accent or ""
        turn_features, turn_hidden_states = self._compute_turn_features(batch)
        adapted = recogniser.adapt_to_speaker(turn_features, SpeakerGroup(accent, batch.gender))
        hypotheses = []
        for features, hidden_states in zip(turn_features, turn_hidden_states, strict=True):
            result = recogniser.decode_utterance(adapted, features, accent)
            lattices = (
                self._rescore_lattice(result.determinise_lattice(), hidden_states) if result else []
            )
            hypotheses.append(self._weights.decode_lattices(lattices, self._lang))

        turn_word_frames = compute_word_frame_ranges(
            adapted.model,
            system.tree,
            self._lang,
            [hypothesis.words for hypothesis in hypotheses],
            [apply_transform(features, adapted.transform) for features in turn_features],
        )
        frame_shift = get_frame_shift_seconds(system.frontend)
        segments = []
        for item, hypothesis, frames in zip(batch.turns, hypotheses, turn_word_frames, strict=True):
            turn = item.turn
            word_times = (turn.start + frame_shift * frames).round(3).tolist()
            words = [
                Word(text, start, end, round(confidence, 3))
                for text, (start, end), confidence in zip(
                    hypothesis.words, word_times, hypothesis.confidences, strict=True
                )
            ]
            speaker = format_speaker(turn.speaker)
            segments.append(
                TranscriptSegment(turn.start, turn.end, speaker, batch.gender, batch.accent, words)
            )
        return segments

    def _compute_turn_features(
        self, batch: _SpeakerBatch
    ) -> tuple[list[Floats], list[Floats | None]]:
        """Return each turn's features, with the batch's CMVN, and any encoder hidden states."""
        clips = [item.read_audio() for item in batch.turns]
        turn_hidden_states = [self.frontend.compute_layers(clip) for clip in clips]
        raw_features = [
            self.frontend(clip, hidden_states)[0]
            for clip, hidden_states in zip(clips, turn_hidden_states, strict=True)
        ]
        turn_stats = [
            self.frontend.compute_speech_cmvn_stats(features) for features in raw_features
        ]
        batch_stats = sum(turn_stats[1:], turn_stats[0])
        system = self._recogniser.system
        if system.cmvn_prior:
            batch_stats = system.cmvn_prior.smooth_stats(batch_stats)
        turn_features = [
            system.feature_pipeline(features, batch_stats) for features in raw_features
        ]
        return turn_features, turn_hidden_states

    def _rescore_lattice(self, lattice: Lattice, hidden_states: Floats | None) -> list[Lattice]:
        """Rescore with the full LM and the decoder, if any. Return the lattices to combine."""
        if self._language_models:
            decoding_lm, full_lm = self._language_models
            options = self._recogniser.options.search
            lattice = rescore_with_ngram(
                lattice,
                self._lang.words,
                decoding_lm,
                full_lm,
                options.acoustic_scale,
                options.lattice_beam,
            )
        if self._second_pass and hidden_states is not None:
            rescored = self._second_pass(lattice, hidden_states)
            return [rescored, lattice] if self._weights.first_pass else [rescored]
        return [lattice]

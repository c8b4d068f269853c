"""Alignment of a known text with a recording, giving word and phone times and confidences."""

from __future__ import annotations

import copy
import math
import os
from dataclasses import dataclass, replace

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.asr.partial_alignment import PartialAligner
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.asr.transcript_lexicon import POSITION_SUFFIX_LENGTH, build_transcript_lexicon
from pyaccent.corpora.transcript_files import resolve_transcript
from pyaccent.decoder.filler_search import FillerPath, segment_path
from pyaccent.diarisation.partitioner import Partitioner
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.feat.vad import detect_speech_frames
from pyaccent.frontend.channels import find_speech_channels
from pyaccent.frontend.description import get_frame_shift_seconds
from pyaccent.frontend.frontends import AsrFrontend
from pyaccent.frontend.recording_features import RecordingFeatures, compute_raw_features
from pyaccent.inference.alignment import AlignedUnit, Alignment
from pyaccent.inference.mismatches import MIN_CONFIDENCE, SoundTrack, find_mismatches
from pyaccent.io.audio import open_audio
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.lang.directory import Lang
from pyaccent.log import logger

_MIN_DIARISED_SECONDS = 20.0  # a shorter recording is treated as one speaker's
_MIN_SPEAKER_SECONDS = 10.0  # speakers with less speech are normalised and adapted together
_POOLED_SPEAKER = 0
# Speakers and levels are estimated in windows. Over a long recording, clustering merges speakers,
# and one who gets another's normalisation may not be aligned at all.
_MAX_WINDOW_SECONDS = 240.0
_MIN_RETRY_SECONDS = 10.0
_MIN_RETRY_WORDS = 15

# A confidence is a logistic function of the mean of the clipped frame scores. It was fitted on dev
# speakers of speechocean762, with a tenth of their words substituted.
_FRAME_SCORE_RANGE = -1.5, 0.0
_CONFIDENCE_BIAS = 5.6
_CONFIDENCE_SLOPE = 14.0
_UNKNOWN_WORD_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Aligner:
    """Aligns texts with recordings, given the parts of a recogniser. It is thread-safe."""

    frontend: AsrFrontend
    system: GmmHmmSystem
    lang: Lang
    partitioner: Partitioner

    def align_source(
        self, source: object, text: str | os.PathLike[str], channel: int | None, threads: int
    ) -> Alignment:
        """Like `align`, for audio that `open_audio` takes, and words or a transcript's path."""
        transcript = resolve_transcript(text)
        audio = open_audio(source, self.frontend.options.sample_rate)
        alignment = self.align(audio, transcript, channel, threads)
        if alignment.unknown_words:
            logger.warning("%s", alignment.describe_unknown_words())
        if not alignment.is_match:
            logger.warning("%s", alignment.describe_failure())
        return alignment

    def align(
        self, audio: AudioSignal, text: str, channel: int | None = None, threads: int = 1
    ) -> Alignment:
        """Align `text` with `audio`, whose channels need `channel` if their speech differs."""
        words = self.lang.normalise_transcript(" ".join(text.split()))
        if not words:
            raise PyaccentError("the text has no words. Give the transcript of the audio.")
        vocabulary, vocabulary_indices = np.unique(words, return_inverse=True)
        word_ids = vocabulary_indices + 1  # 0 is epsilon
        lexicon = build_transcript_lexicon(self.lang, vocabulary.tolist())
        if len(lexicon.unknown_words) == len(vocabulary):
            raise PyaccentError(
                f"no word of the text has a pronunciation: {format_truncated_list(words)}. Give "
                "an English transcript, or the path of one."
            )

        mono_audio = _select_channel(audio, channel).resample(self.frontend.options.sample_rate)
        raw_features = compute_raw_features(self.frontend, mono_audio, threads)
        aligner = PartialAligner(
            self.system, self.lang, lexicon.pronunciations, lexicon.unknown_phone_ids, threads
        )
        path = self._find_path(aligner, mono_audio, raw_features, word_ids)
        path = self._retry_long_gaps(aligner, mono_audio, raw_features, word_ids, path)

        is_loud = self._find_loud_frames(raw_features)
        unknown_words = set(lexicon.unknown_words)
        aligned_words, phones = self._list_words_and_phones(path, words, unknown_words)
        sound = SoundTrack(is_loud & ~path.is_silence, self._frame_shift)
        # An unknown word matches any sound, so it is no evidence that the text is right.
        known_word_count = sum(word not in unknown_words for word in words)
        matched_words = [
            word
            for word in aligned_words
            if word.confidence >= MIN_CONFIDENCE and word.text not in unknown_words
        ]
        return Alignment(
            words=aligned_words,
            phones=phones,
            seconds=audio.seconds,
            mismatches=find_mismatches(aligned_words, words, sound, audio.seconds),
            transcript_words=words,
            unknown_words=lexicon.unknown_words,
            matched_text_fraction=len(matched_words) / known_word_count if is_loud.any() else 0.0,
            matched_audio_fraction=sound.compute_coverage(matched_words),
            channel=channel,
        )

    @property
    def _frame_shift(self) -> float:
        return get_frame_shift_seconds(self.system.frontend)

    def _find_path(
        self, aligner: PartialAligner, audio: AudioSignal, raw_features: Floats, word_ids: Ints
    ) -> FillerPath:
        """Find the speakers of `audio`, normalise its `raw_features`, and align `word_ids`."""
        turn_frames, turn_speakers = self._find_turns(audio, len(raw_features), aligner.threads)
        features = self._normalise_by_speaker(raw_features, turn_frames, turn_speakers)
        is_in_turn = np.zeros(len(raw_features), bool)
        for start, end in turn_frames:
            is_in_turn[start:end] = True
        return aligner.align(features, word_ids, is_in_turn & self._find_loud_frames(raw_features))

    def _retry_long_gaps(
        self,
        aligner: PartialAligner,
        audio: AudioSignal,
        raw_features: Floats,
        word_ids: Ints,
        path: FillerPath,
    ) -> FillerPath:
        """Align each long gap of `path` as a recording of its own, in case it was misnormalised.

        The result replaces the gap if it has at least half of the gap's words.
        """
        if not len(path.nodes):
            return path
        transitions = self.system.model.transition_model
        word_frames = segment_path(transitions, self.lang, path.transition_ids).word_frames
        frame_ranges = np.r_[0, word_frames.ravel(), len(raw_features)].reshape(-1, 2)
        word_ranges = np.column_stack([np.r_[0, path.nodes + 1], np.r_[path.nodes, len(word_ids)]])
        gap_seconds = np.diff(frame_ranges)[:, 0] * self._frame_shift
        gap_word_counts = np.diff(word_ranges)[:, 0]
        is_long = (gap_seconds >= _MIN_RETRY_SECONDS) & (gap_word_counts >= _MIN_RETRY_WORDS)
        nodes = [path.nodes]
        result = copy.deepcopy(path)
        for (start, end), (first_word, end_word) in zip(
            frame_ranges[is_long], word_ranges[is_long], strict=True
        ):
            excerpt = audio.crop(start * self._frame_shift, end * self._frame_shift)
            gap_word_ids = word_ids[first_word:end_word]
            gap_path = self._find_path(aligner, excerpt, raw_features[start:end], gap_word_ids)
            if 2 * len(gap_path.nodes) >= len(gap_word_ids):
                nodes.append(first_word + gap_path.nodes)
                result.transition_ids[start:end] = gap_path.transition_ids
                result.frame_scores[start:end] = gap_path.frame_scores
                result.is_silence[start:end] = gap_path.is_silence
        return replace(result, nodes=np.sort(np.concatenate(nodes)))

    def _split_into_windows(self, frame_count: int) -> list[slice]:
        """Return equal ranges of frames, each at most _MAX_WINDOW_SECONDS long."""
        window_count = math.ceil(frame_count * self._frame_shift / _MAX_WINDOW_SECONDS)
        boundaries = np.linspace(0, frame_count, window_count + 1).astype(int).tolist()
        return list(map(slice, boundaries, boundaries[1:]))

    def _find_loud_frames(self, raw_features: Floats) -> Mask:
        log_power = self.frontend.options.features.estimate_log_power(raw_features)
        windows = self._split_into_windows(len(raw_features))
        return np.concatenate([detect_speech_frames(log_power[window]) for window in windows])

    def _find_turns(self, audio: AudioSignal, frame_count: int, threads: int) -> tuple[Ints, Ints]:
        """Return the frames, (turns, 2), and the speaker of each turn. There is at least one.

        No speaker is in two windows.
        """
        window_frames = []
        window_speakers = []
        speaker_count = 0
        is_diarised = audio.seconds >= _MIN_DIARISED_SECONDS
        for window in self._split_into_windows(frame_count):
            excerpt = audio.crop(window.start * self._frame_shift, window.stop * self._frame_shift)
            turns = self.partitioner(excerpt, threads) if is_diarised else []
            frames = np.array([[window.start, window.stop]])
            speakers = np.array([_POOLED_SPEAKER])
            if turns:
                times = np.array([(turn.start, turn.end) for turn in turns])
                frames = window.start + np.round(times / self._frame_shift).astype(int)
                speakers = np.array([1 + turn.speaker for turn in turns])
                speaker_seconds = np.bincount(speakers, times[:, 1] - times[:, 0])
                speakers[speaker_seconds[speakers] < _MIN_SPEAKER_SECONDS] = _POOLED_SPEAKER
            window_frames.append(frames)
            window_speakers.append(speaker_count + speakers)
            speaker_count += 1 + speakers.max()
        return np.concatenate(window_frames), np.concatenate(window_speakers)

    def _normalise_by_speaker(
        self, raw_features: Floats, frames: Ints, speakers: Ints
    ) -> RecordingFeatures:
        """Give each frame the speaker of the nearest turn, and each speaker CMVN statistics.

        Only the turns' `frames` contribute to the statistics, so that music does not shift them.
        """
        cmvn_stats: dict[int, Floats] = {}
        for speaker, (start, end) in zip(speakers.tolist(), frames, strict=True):
            stats = self.frontend.compute_speech_cmvn_stats(raw_features[start:end])
            cmvn_stats[speaker] = cmvn_stats.get(speaker, 0) + stats
        if prior := self.system.cmvn_prior:
            cmvn_stats = {key: prior.smooth_stats(stats) for key, stats in cmvn_stats.items()}
        turn_starts = np.append(0, (frames[:-1, 1] + frames[1:, 0]) // 2)
        return RecordingFeatures(
            raw_features, self.system.feature_pipeline, turn_starts, speakers.tolist(), cmvn_stats
        )

    def _list_words_and_phones(
        self, path: FillerPath, words: list[str], unknown_words: set[str]
    ) -> tuple[list[AlignedUnit], list[AlignedUnit]]:
        """Return the aligned units of `path`, whose nodes are indices in `words`."""
        segmentation = segment_path(
            self.system.model.transition_model, self.lang, path.transition_ids
        )
        score_sums = np.append(0, path.frame_scores.clip(*_FRAME_SCORE_RANGE).cumsum(dtype=float))

        def list_fields(frames: Ints) -> list[list[float]]:
            """Return the start, the end and the confidence of each range in `frames`."""
            starts, ends = frames.T
            mean_scores = (score_sums[ends] - score_sums[starts]) / (ends - starts)
            confidences = 1 / (1 + np.exp(-_CONFIDENCE_BIAS - _CONFIDENCE_SLOPE * mean_scores))
            return np.column_stack([frames * self._frame_shift, confidences]).round(3).tolist()

        phone_fields = list_fields(segmentation.phone_frames)
        aligned_words = []
        phones = []
        for word_index, (start, end, confidence), phone_range in zip(
            path.nodes.tolist(),
            list_fields(segmentation.word_frames),
            segmentation.word_phones.tolist(),
            strict=True,
        ):
            text = words[word_index]
            max_confidence = _UNKNOWN_WORD_CONFIDENCE if text in unknown_words else 1.0
            confidence = min(confidence, max_confidence)
            aligned_words.append(AlignedUnit(start, end, text, confidence, word_index))
            for index in range(*phone_range):
                start, end, confidence = phone_fields[index]
                confidence = min(confidence, max_confidence)
                name = self.lang.phones[segmentation.phone_ids[index]][:-POSITION_SUFFIX_LENGTH]
                phones.append(AlignedUnit(start, end, name, confidence, word_index))
        return aligned_words, phones


def _select_channel(audio: AudioSignal, channel: int | None) -> AudioSignal:
    """Return `channel` of `audio`, or else its only channel with distinct speech."""
    if channel is None:
        channel, *other_channels = find_speech_channels(audio)
        if other_channels:
            raise PyaccentError("the channels carry different speech. Specify the channel.")
    return audio.select_channel(channel)

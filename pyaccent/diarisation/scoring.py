"""Diarisation error rate, gender accuracy and region confusions of automatic speaker turns."""

from __future__ import annotations

from collections import Counter

import numpy as np

from pyaccent.arrays import Ints, Mask
from pyaccent.corpora.nist import TrackInterval, list_track_intervals
from pyaccent.data.directory import DataDir

SCORING_FRAMES_PER_SECOND = 100

_COLLAR_SECONDS = 0.25  # not scored on each side of a reference boundary


def compute_diarisation_errors(reference: DataDir, hypothesis: DataDir) -> dict[str, float]:
    """Return percentages of the reference's speech time, as NIST's md-eval counts them.

    The keys are `missed`, `false alarm`, `confused`, their sum `diarisation error`, and, if the
    reference has genders, `right gender`.
    """
    reference_genders = reference.get_table("spk2gender")
    hypothesis_genders = hypothesis.get_table("spk2gender")
    frame_counts = Counter[str]()
    for overlaps in _count_utterance_overlaps(reference, hypothesis, scored_only=True):
        speaker_overlaps = Counter[tuple[str, str]]()
        for (reference_id, hypothesis_id), frame_count in overlaps.items():
            if reference_id:
                frame_counts["speech"] += frame_count
            if reference_id and hypothesis_id:
                reference_speaker = reference.utt2spk[reference_id]
                hypothesis_speaker = hypothesis.utt2spk[hypothesis_id]
                speaker_overlaps[reference_speaker, hypothesis_speaker] += frame_count
                gender = reference_genders.get(reference_speaker, "")
                if gender:
                    frame_counts["gendered"] += frame_count
                if gender and gender == hypothesis_genders.get(hypothesis_speaker, ""):
                    frame_counts["right gender"] += frame_count
            elif reference_id:
                frame_counts["missed"] += frame_count
            elif hypothesis_id:
                frame_counts["false alarm"] += frame_count
        frame_counts["confused"] += speaker_overlaps.total() - _count_matched_frames(
            speaker_overlaps
        )

    percentages = {
        error_type: 100 * frame_counts[error_type] / max(frame_counts["speech"], 1)
        for error_type in ("missed", "false alarm", "confused")
    }
    percentages["diarisation error"] = sum(percentages.values())
    if frame_counts["gendered"]:
        percentages["right gender"] = 100 * frame_counts["right gender"] / frame_counts["gendered"]
    return percentages


def count_region_confusions(reference: DataDir, hypothesis: DataDir) -> Counter[tuple[str, str]]:
    """Return the frame count of each (reference region, hypothesis region), with no collar."""
    reference_regions = reference.get_regions()
    hypothesis_regions = hypothesis.get_regions()
    confusions = Counter[tuple[str, str]]()
    for overlaps in _count_utterance_overlaps(reference, hypothesis, scored_only=False):
        for (reference_id, hypothesis_id), frame_count in overlaps.items():
            if reference_id in reference_regions and hypothesis_id in hypothesis_regions:
                region_pair = (reference_regions[reference_id], hypothesis_regions[hypothesis_id])
                confusions[region_pair] += frame_count
    return confusions


def _count_utterance_overlaps(
    reference: DataDir, hypothesis: DataDir, scored_only: bool
) -> list[Counter[tuple[str, str]]]:
    """Count the frames of each (reference, hypothesis) utterance id pair, for each track.

    The id "" is non-speech. `scored_only` excludes collars and unscored reference intervals.
    """
    reference_tracks = list_track_intervals(reference)
    hypothesis_tracks = list_track_intervals(hypothesis)
    track_overlaps = []
    for track, reference_intervals in reference_tracks.items():
        hypothesis_intervals = hypothesis_tracks.get(track, [])
        all_intervals = [*reference_intervals, *hypothesis_intervals]
        end_time = max(interval.end for interval in all_intervals if interval.utterance_id)
        frame_count = _convert_to_frame(end_time) + 1
        reference_indices = _label_frames(reference_intervals, frame_count)
        hypothesis_indices = _label_frames(hypothesis_intervals, frame_count)
        if scored_only:
            is_scored = _find_scored_frames(reference_intervals, frame_count)
            reference_indices = reference_indices[is_scored]
            hypothesis_indices = hypothesis_indices[is_scored]
        # The index -1, for non-speech, selects the appended "".
        reference_ids = [*(interval.utterance_id for interval in reference_intervals), ""]
        hypothesis_ids = [*(interval.utterance_id for interval in hypothesis_intervals), ""]
        index_pairs = zip(reference_indices.tolist(), hypothesis_indices.tolist(), strict=True)
        overlaps = Counter[tuple[str, str]]()
        for (reference_index, hypothesis_index), count in Counter(index_pairs).items():
            overlaps[reference_ids[reference_index], hypothesis_ids[hypothesis_index]] += count
        track_overlaps.append(overlaps)
    return track_overlaps


def _convert_to_frame(seconds: float) -> int:
    return max(0, round(SCORING_FRAMES_PER_SECOND * seconds))


def _convert_to_frame_range(start: float, end: float) -> slice:
    return slice(_convert_to_frame(start), _convert_to_frame(end))


def _label_frames(intervals: list[TrackInterval], frame_count: int) -> Ints:
    """Return the index of each frame's interval, or -1. Where they overlap, the later one wins."""
    interval_indices = np.full(frame_count, -1)
    for index, interval in enumerate(intervals):
        interval_indices[_convert_to_frame_range(interval.start, interval.end)] = index
    return interval_indices


def _find_scored_frames(intervals: list[TrackInterval], frame_count: int) -> Mask:
    is_scored = np.ones(frame_count, bool)
    for interval in intervals:
        if not interval.utterance_id:
            is_scored[_convert_to_frame_range(interval.start, interval.end)] = False
            continue
        for boundary in (interval.start, interval.end):
            collar = _convert_to_frame_range(boundary - _COLLAR_SECONDS, boundary + _COLLAR_SECONDS)
            is_scored[collar] = False
    return is_scored


def _count_matched_frames(speaker_overlaps: Counter[tuple[str, str]]) -> int:
    """Return the overlap under the best one-to-one mapping of speakers, as md-eval finds it."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    if not speaker_overlaps:
        return 0
    reference_speakers = {reference for reference, _ in speaker_overlaps}
    hypothesis_speakers = {hypothesis for _, hypothesis in speaker_overlaps}
    overlaps = np.array(
        [
            [speaker_overlaps[reference, hypothesis] for hypothesis in hypothesis_speakers]
            for reference in reference_speakers
        ]
    )
    return int(overlaps[linear_sum_assignment(overlaps, maximize=True)].sum())

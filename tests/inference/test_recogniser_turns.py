"""How an exported recogniser extends a partitioner's turns and pools their speakers."""

import itertools

import numpy as np
import pytest

from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.inference.recogniser_turns import assign_speaker_keys, close_short_gaps
from pyaccent.inference.transcript import find_skipped_intervals


def test_a_sentence_with_a_pause_becomes_one_turn_over_the_whole_file():
    turns = [SpeakerTurn(0.9, 2.0, 0, "f"), SpeakerTurn(3.0, 4.0, 0, "f")]
    assert close_short_gaps(turns, 5.0) == [SpeakerTurn(0.0, 5.0, 0, "f")]


@pytest.mark.parametrize("seed", range(20))
def test_only_long_gaps_stay_and_no_speech_changes_its_speaker(seed):
    rng = np.random.default_rng(seed)
    durations = rng.uniform([0, 0.1], [3, 20], (30, 2))  # of each gap, and of the turn after it
    intervals = durations.cumsum().round(2).reshape(-1, 2).tolist()
    turns = [SpeakerTurn(start, end, int(rng.integers(2)), "m") for start, end in intervals]
    duration_seconds = round(turns[-1].end + rng.uniform(0, 3), 2)

    closed = close_short_gaps(turns, duration_seconds)
    assert all(left.end <= right.start for left, right in itertools.pairwise(closed))
    assert all(turn.end - turn.start <= 30 + 1.5 for turn in closed)
    for turn in turns:
        (container,) = (item for item in closed if item.start <= turn.start < item.end)
        assert (container.speaker, container.end >= turn.end) == (turn.speaker, True)
    gaps = find_skipped_intervals(intervals, duration_seconds)
    skipped = find_skipped_intervals([(item.start, item.end) for item in closed], duration_seconds)
    assert skipped == [(start, end) for start, end in gaps if end - start > 1.5]


def test_a_named_speaker_is_the_one_with_the_most_speech():
    turns = [SpeakerTurn(0, 3, 0, "f"), SpeakerTurn(3, 5, 1, "m"), SpeakerTurn(8, 10, 1, "m")]
    named_keys = [item.speaker_key for item in assign_speaker_keys(7, None, turns, "ann")]
    assert named_keys == [(7, 0), "ann", "ann"]
    unnamed_keys = [item.speaker_key for item in assign_speaker_keys(7, None, turns, None)]
    assert unnamed_keys == [(7, 0), (7, 1), (7, 1)]

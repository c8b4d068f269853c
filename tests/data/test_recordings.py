"""Extraction of utterances from a recording by its `segments` table."""

import numpy as np

from pyaccent.data.recordings import list_recordings
from pyaccent.data.validation import read_data_dir
from tests.support import synthesise_speech, write_files, write_wav


def test_segments_select_times_and_channels_and_report_errors_separately():
    samples = synthesise_speech()
    write_wav("a.wav", np.column_stack([0 * samples, samples]))
    lines = "a r 0 1 1\nb r 1.0 -1 1\nc r 1.5 2.4 1\nd r 1.5 9 1\ne r 0 1 2\n"
    data = read_data_dir(write_files("data", wav_scp="r a.wav\n", segments=lines))
    (recording,) = list_recordings(data)
    results = {utterance: result for utterance, _, result in recording.read_utterances_or_errors()}
    assert list(results) == list("abcde")
    assert (np.hstack([results["a"].samples, results["b"].samples]) == samples).all()
    assert results["c"].seconds == 0.5
    assert "segments:4: d: the segment from 1.5 to 9 s runs past the end" in str(results["d"])
    assert "segments:5: e: there is no channel 2" in str(results["e"])

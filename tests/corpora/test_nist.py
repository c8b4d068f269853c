"""The intervals from which STM and RTTM files are written."""

import numpy as np

from pyaccent.corpora.nist import list_track_intervals
from pyaccent.data.validation import read_data_dir
from tests.support import write_files, write_wav


def test_a_segment_that_ends_at_minus_one_ends_with_its_recording():
    write_wav("show.wav", np.zeros(5 * 8000, np.int16))
    segments = "a show 0 2\nb show 3 -1\n"
    directory = write_files(
        "data", wav_scp="show show.wav\n", segments=segments, utt2spk="a s\nb s\n"
    )
    (intervals,) = list_track_intervals(read_data_dir(directory)).values()
    assert [(interval.start, interval.end) for interval in intervals] == [(0, 2), (3, 5)]

"""Audio fingerprints, by which duplicate recordings are found."""

import numpy as np
import soundfile

from pyaccent.feat.fingerprint import compute_audio_fingerprint, find_matching_fingerprints
from pyaccent.io.audio import read_audio
from tests.espeak import synthesise_sentence


def test_a_transcoded_copy_matches_its_source_and_no_other_rendition():
    delayed_samples = np.pad(synthesise_sentence(0, 16000), (999, 0))
    soundfile.write("copy.ogg", 0.5 * delayed_samples / 32768, 16000)
    query = compute_audio_fingerprint(read_audio("copy.ogg").resample(8000).samples[0])
    candidates = [compute_audio_fingerprint(synthesise_sentence(seed)) for seed in (1, 0, 2)]
    assert list(find_matching_fingerprints([query], candidates)) == [(0, 1)]

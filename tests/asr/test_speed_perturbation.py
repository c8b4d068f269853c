"""perturb-speed against sox."""

from pathlib import Path

import numpy as np

from pyaccent.io.text import read_text_table
from tests.support import load_table, write_files


def test_perturbed_features_match_those_of_sox_speed(cli, asr_dir, require):
    require("sox")
    cli("subset-data-dir", "--num-utts=1", asr_dir / "test", "original")
    cli("perturb-speed", "--speeds=0.9", "original", "perturbed")
    ((key, path),) = read_text_table(Path("original/wav.scp")).items()
    write_files("sox_audio", wav_scp=f"{key} sox -D {path} -t wav - speed 0.9 |\n")
    cli("make-asr-feats", "--like=original", "sox_audio", "sox")
    actual = load_table("scp:perturbed/feats.scp")[f"sp0.9-{key}"]
    expected = load_table("scp:sox/feats.scp")[key]
    assert np.median(np.abs(actual - expected)) < 0.02

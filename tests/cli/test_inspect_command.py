"""`pyaccent inspect`, on the files of an accent classifier trained on synthetic speech."""

from pathlib import Path

import pytest

from tests.support import write_wav


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("model", "east, north, south west"),
        ("train", "30 utterances and 15 speakers"),
        ("plp/feats.ark", "42 float32 matrices of 52 columns"),
        ("dev/feats.scp", "6 float32 matrices"),
        ("dev/wav.scp", "6 recordings at 8000 Hz; 18 seconds"),
        ("indices/indices.ark", "30 int32 vectors"),
        ("hlda/hlda.mat", "39 x 52"),
        ("mmi_hlda", "Gaussians in 39 dimensions, after HLDA"),
        ("ml/0.gmm", "in 52 dimensions"),
        ("gt/0.arpa", "2-grams"),
        ("gt/scores_dev", "made by score_accents"),
    ],
)
def test_inspect_summarises_each_kind_of_file(cli, trained, name, expected):
    assert expected in cli("inspect", trained / name).out


def test_inspect_plots_and_rejects_other_files(cli, trained):
    for target in (trained / "train", trained / "plp/feats.ark", write_wav("a.wav")):
        cli("inspect", target, "--plot", "x.png")
        assert Path("x.png").read_bytes().startswith(b"\x89PNG")
        Path("x.png").unlink()
    Path("notes").write_text("some words\n")
    assert "notes" in cli("inspect", "notes", status=1).err

"""Each interrupted training loop resumes from its last iteration and gives identical files."""

import pytest


@pytest.mark.parametrize("interrupt_after", [1, 3, 6])
def test_speaker_adaptive_training_resumes(assert_resumes, asr_dir, interrupt_after):
    options = "--iters=6", "--states=150", "--gaussians=400", "--sat"
    assert_resumes(
        "train-triphones",
        *options,
        asr_dir / "train",
        asr_dir / "lang",
        asr_dir / "tri",
        interrupt_after=interrupt_after,
    )


def test_monophone_training_resumes(assert_resumes, asr_dir):
    assert_resumes(
        "train-mono",
        "--iters=4",
        "--gaussians=200",
        asr_dir / "train",
        asr_dir / "lang",
        interrupt_after=3,
    )


def test_mmi_map_resumes_within_the_second_group(cli, assert_resumes, asr_dir):
    inputs = asr_dir / "train", asr_dir / "lang", asr_dir / "tri"
    cli("make-denlats", "--acoustic-scale=0.005", *inputs, "denlats")
    assert_resumes("train-mmi-map", "--map-by=gender", *inputs, "denlats", interrupt_after=4)


def test_accent_gmm_training_resumes(assert_resumes, trained):
    assert_resumes("train-accent-gmms", "--iters=3", trained / "train", interrupt_after=2)


def test_accent_mmi_training_resumes(assert_resumes, trained):
    inputs = (trained / name for name in ("train", "dev", "ml"))
    assert_resumes("train-accent-mmi", "--iters=3", *inputs, interrupt_after=2)

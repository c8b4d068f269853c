from pathlib import Path

import numpy as np
import pytest

from tests.support import assert_same_tables, load_table, save_table, synthesise_speech, write_wav

PLP_OPTIONS = [
    "",
    "--use-energy=false",
    "--raw-energy=false --energy-floor=1e7",
    "--htk-compat --num-ceps=9",
    "--lpc-order=16 --num-ceps=17 --cepstral-lifter=0 --cepstral-scale=2",
    "--compress-factor=0.25 --num-mel-bins=30 --low-freq=100 --high-freq=-400",
    "--frame-length=20 --frame-shift=12.5 --round-to-power-of-two=false",
    "--snip-edges=false --remove-dc-offset=false --preemphasis-coefficient=0.5",
    "--window-type=hamming",
    "--window-type=hanning",
    "--window-type=sine",
    "--window-type=rectangular",
    "--window-type=blackman --blackman-coeff=0.45",
    "--vtln-warp=0.9",
    "--vtln-map=ark:warps --vtln-low=200 --vtln-high=-700",
    "--subtract-mean --min-duration=1.5",
]
SHARED_OPTIONS = [  # of MFCCs and filter banks
    "",
    "--sample-frequency=8000",
    "--use-energy=false --htk-compat",
    "--use-energy=true --htk-compat",
    "--use-energy=true --raw-energy=false --energy-floor=1e7",
    "--frame-length=20 --frame-shift=12.5 --round-to-power-of-two=false",
    "--snip-edges=false --frame-length=50 --window-type=hamming --vtln-warp=0.9 --subtract-mean",
]


@pytest.fixture
def compare_with_kaldi(cli, kaldi):
    """Return a function that runs a tool and Kaldi's tool of that name, and compares the output."""

    def run_and_compare(tool, *arguments, **tolerances):
        cli(tool, *arguments, "ark:actual")
        kaldi(tool, *arguments, "ark:expected")
        assert_same_tables(load_table("ark:actual"), load_table("ark:expected"), **tolerances)

    return run_and_compare


def write_wavs(rate):
    for index, seconds in enumerate((2.0, 1.003)):
        write_wav(f"{index}.wav", synthesise_speech(index, seconds=seconds, rate=rate), rate)
    Path("wav.scp").write_text("a 0.wav\nb sox 1.wav -t wav - |\n")
    Path("warps").write_text("a 1.1\nb 0.93\n")


@pytest.fixture
def feats():
    """Write features, frame weights and speaker maps, and return the features' rspecifier."""
    rng = np.random.default_rng(0)
    lengths = {"s1-a": 50, "s1-b": 3, "s2-a": 20}
    matrices = {key: rng.normal(3, 4, (length, 6)).astype("f") for key, length in lengths.items()}
    save_table("ark:feats", matrices)
    save_table("ark:weights", {key: rng.random(length, "f") for key, length in lengths.items()})
    Path("spk2utt").write_text("s1 s1-a s1-b\ns2 s2-a\n")
    Path("utt2spk").write_text("s1-a s1\ns1-b s1\ns2-a s2\n")
    return "ark:feats"


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("options", PLP_OPTIONS)
def test_plp(compare_with_kaldi, rate, options):
    write_wavs(rate)
    Path("plp.conf").write_text(f"--dither=0  # for exact values\n--sample_frequency={rate}\n")
    compare_with_kaldi(
        "compute-plp-feats", "--config=plp.conf", *options.split(), "scp:wav.scp", atol=1e-3
    )


@pytest.mark.parametrize(
    ("tool", "options"),
    [(tool, options) for tool in ("mfcc", "fbank") for options in SHARED_OPTIONS]
    + [
        ("mfcc", "--num-mel-bins=40 --num-ceps=40 --low-freq=40 --high-freq=-200"),
        ("mfcc", "--cepstral-lifter=0 --num-ceps=7"),
        ("mfcc", "--cepstral-lifter=12.5"),
        ("fbank", "--num-mel-bins=80"),
        ("fbank", "--use-power=false --use-log-fbank=false"),
        ("fbank", "--use-power=false --round-to-power-of-two=false"),
    ],
)
def test_mfcc_and_fbank(compare_with_kaldi, tool, options):
    write_wavs(8000 if "8000" in options else 16000)
    arguments = "--dither=0", *options.split(), "scp:wav.scp"
    compare_with_kaldi(f"compute-{tool}-feats", *arguments, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("tool", ["compute-mfcc-feats", "compute-fbank-feats"])
@pytest.mark.parametrize("use_energy", ["true", "false"])
def test_htk_header_and_digital_silence(cli, kaldi, compare_with_kaldi, tool, use_energy):
    write_wav("a.wav", np.zeros(4000, np.int16), 16000)
    Path("wav.scp").write_text("a a.wav\n")
    options = "--dither=0", f"--use-energy={use_energy}"
    compare_with_kaldi(tool, *options, "scp:wav.scp", atol=1e-3)
    cli(tool, *options, "--output-format=htk", "scp:wav.scp", "ark:actual")
    kaldi(tool, *options, "--output-format=htk", "scp:wav.scp", "ark:expected")
    assert Path("actual").read_bytes()[:14] == Path("expected").read_bytes()[:14]


@pytest.mark.parametrize(
    ("rate", "option"), [(22050, "--allow-downsample"), (15000, "--allow-upsample")]
)
def test_plp_resamples_only_when_allowed(compare_with_kaldi, cli, rate, option):
    write_wavs(rate)
    compare_with_kaldi("compute-plp-feats", "--dither=0", option, "scp:wav.scp", atol=2e-3)
    assert option in cli("compute-plp-feats", "scp:wav.scp", "ark:x", status=1).err


def test_plp_channels_durations_and_htk(compare_with_kaldi, cli, kaldi):
    write_wav(
        "a.wav",
        np.column_stack([synthesise_speech(0, rate=16000), synthesise_speech(1, rate=16000)]),
        16000,
    )
    Path("wav.scp").write_text("a a.wav\n")
    kaldi("wav-copy", "scp:wav.scp", "ark:wav.ark")
    compare_with_kaldi("compute-plp-feats", "--dither=0", "--channel=1", "ark:wav.ark", atol=1e-3)
    compare_with_kaldi("compute-plp-feats", "--dither=0", "scp:wav.scp", atol=1e-3)
    options = "--dither=0", "--output-format=htk", "--write-utt2dur=ark,t:dur"
    cli("compute-plp-feats", *options, "scp:wav.scp", "ark:htk")
    assert Path("dur").read_text().split() == ["a", "2"]
    compare_with_kaldi("copy-feats", "--htk-in", "ark:htk")
    assert load_table("ark:expected")["a"].shape == (198, 13)


def test_dither_has_kaldis_level_and_is_reproducible(cli, kaldi):
    write_wav("a.wav", np.zeros(160_000, np.int16), 16000)
    Path("wav.scp").write_text("a a.wav\n")
    for name in ("actual", "repeated"):
        cli("compute-plp-feats", "scp:wav.scp", f"ark:{name}")
    kaldi("compute-plp-feats", "scp:wav.scp", "ark:expected")
    assert Path("actual").read_bytes() == Path("repeated").read_bytes()
    actual = load_table("ark:actual")["a"]
    expected = load_table("ark:expected")["a"]
    np.testing.assert_allclose(actual.mean(axis=0), expected.mean(axis=0), atol=0.05)


def test_digital_silence_stays_finite(cli):
    write_wav("a.wav", np.zeros(16000, np.int16), 16000)
    Path("wav.scp").write_text("a a.wav\n")
    cli("compute-plp-feats", "--dither=0", "scp:wav.scp", "ark:actual")
    assert load_table("ark:actual")["a"].shape == (98, 13)  # the reader rejects NaN


@pytest.mark.parametrize("rate", [8000, 22050])
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--snip-edges=false --frame-length=30 --frame-shift=12",
        "--min-f0=70 --max-f0=300 --soft-min-f0=20 --delta-pitch=0.02 --penalty-factor=1",
        "--nccf-ballast=100 --preemphasis-coefficient=0.5 --upsample-filter-width=3",
        "--resample-frequency=6000 --lowpass-cutoff=1500 --lowpass-filter-width=3",
    ],
)
def test_pitch(cli, kaldi, rate, options):
    write_wavs(rate)
    arguments = f"--sample-frequency={rate}", *options.split(), "scp:wav.scp"
    cli("compute-kaldi-pitch-feats", *arguments, "ark:actual")
    kaldi("compute-kaldi-pitch-feats", *arguments, "ark:expected")
    actual, expected = (
        np.vstack([*load_table(f"ark:{name}").values()]) for name in ("actual", "expected")
    )
    # Between vowels many paths cost the same to within Kaldi's float32 rounding.
    assert np.isclose(actual, expected, 1e-4, 1e-3).all(axis=1).mean() > 0.9
    np.testing.assert_allclose(actual[:, 1], expected[:, 1], rtol=0.025)


@pytest.mark.parametrize("sample_count", [0, 300, 16000])
def test_pitch_of_silence_is_finite(cli, sample_count):
    write_wav("a.wav", np.zeros(sample_count, np.int16), 16000)
    Path("wav.scp").write_text("a a.wav\n")
    cli("compute-kaldi-pitch-feats", "scp:wav.scp", "ark:actual")
    assert np.isfinite(load_table("ark:actual")["a"]).all()
    assert len(load_table("ark:actual")["a"]) == (98 if sample_count > 400 else 0)


@pytest.mark.parametrize("options", ["", "--delta-order=3", "--delta-window=4 --truncate=2"])
def test_deltas(compare_with_kaldi, feats, options):
    compare_with_kaldi("add-deltas", *options.split(), feats, atol=1e-5)


@pytest.mark.parametrize(
    "options", ["", "--delta-window=3 --num-blocks=2 --block-shift=5", "--truncate=2"]
)
def test_shifted_deltas(compare_with_kaldi, feats, options):
    compare_with_kaldi("add-deltas-sdc", *options.split(), feats, atol=1e-5)


@pytest.mark.parametrize("options", ["", "--spk2utt=ark:spk2utt", "--weights=ark:weights"])
def test_cmvn_stats(compare_with_kaldi, feats, options):
    compare_with_kaldi("compute-cmvn-stats", *options.split(), feats, rtol=1e-5)


@pytest.mark.parametrize(
    "options", ["", "--norm-vars", "--norm-vars --reverse", "--skip-dims=0:3", "--norm-means=false"]
)
def test_apply_cmvn(compare_with_kaldi, cli, feats, options):
    cli("compute-cmvn-stats", "--spk2utt=ark:spk2utt", feats, "ark:by_speaker")
    compare_with_kaldi(
        "apply-cmvn", *options.split(), "--utt2spk=ark:utt2spk", "ark:by_speaker", feats, atol=1e-4
    )
    cli("compute-cmvn-stats", "--binary=false", feats, "overall")
    compare_with_kaldi("apply-cmvn", *options.split(), "overall", feats, atol=1e-4)


@pytest.mark.parametrize("columns", [6, 7])
def test_transform_feats(compare_with_kaldi, feats, columns):
    rng = np.random.default_rng(1)
    save_table("ark:matrices", {speaker: rng.random((4, columns), "f") for speaker in ("s1", "s2")})
    compare_with_kaldi("transform-feats", "--utt2spk=ark:utt2spk", "ark:matrices", feats, atol=1e-4)
    compare_with_kaldi("transform-feats", "matrices:3", feats, atol=1e-4)


def test_lengths(cli, kaldi, feats):
    for output in ([], ["ark,t:-"]):
        assert cli("feat-to-len", feats, *output).out == kaldi("feat-to-len", feats, *output)
    cli("copy-feats", "--write-num-frames=ark:actual", feats, "ark:/dev/null")
    kaldi("feat-to-len", feats, "ark:expected")
    assert Path("actual").read_bytes() == Path("expected").read_bytes()

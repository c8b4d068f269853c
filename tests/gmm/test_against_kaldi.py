import re
from pathlib import Path

import numpy as np
import pytest

from pyaccent.gmm.files import encode_gmm, encode_gmm_stats, read_gmm
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import update_ebw, update_ebw_weights, update_ml
from pyaccent.io.records import read_integer_lists
from pyaccent.io.tables import read_location, read_table
from tests.support import (
    assert_same_tables,
    load_table,
    make_random_gmm,
    sample_gmm_frames,
    save_table,
)

ONE_STATE_TOPOLOGY = """<Topology> <TopologyEntry> <ForPhones> 1 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>
</TopologyEntry> </Topology>"""


@pytest.fixture(params=[16, 1024])
def gmm(request, kaldi):
    """Write a GMM, with features, frame weights and Gaussian selections for it, and return it."""
    rng = np.random.default_rng(0)
    gmm = make_random_gmm(rng, request.param, 13)
    Path("gmm").write_bytes(encode_gmm(gmm))
    lengths = {"a": 3000, "b": 1, "c": 400}
    save_table(
        "ark:feats", {key: sample_gmm_frames(gmm, count, rng) for key, count in lengths.items()}
    )
    save_table("ark:weights", {key: rng.random(count, "f") for key, count in lengths.items()})
    kaldi("gmm-gselect", "--n=3", "gmm", "ark:feats", "ark:best_first")
    # Kaldi mistakes a list such as 3 9 5 for the range 3 to 5, so it is given sorted ones.
    lines = []
    for key, rows in read_table("ark:best_first", read_integer_lists):
        sorted_rows = "".join(" ".join(map(str, sorted(row))) + " ; " for row in rows)
        lines.append(f"{key} {sorted_rows}\n")
    Path("gselect").write_text("".join(lines))
    return gmm


def assert_same_gmms(actual, expected, tolerance):
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(
            getattr(actual, name), getattr(expected, name), tolerance, tolerance
        )


def parse_numbers(text):
    return np.array(re.sub(r"<[^>]*>|[][]", " ", text).split(), float)


@pytest.mark.parametrize("binary", [True, False])
def test_gmm_files_round_trip_through_kaldi(kaldi, gmm, binary):
    Path("actual").write_bytes(encode_gmm(gmm, binary))
    kaldi("gmm-global-copy", f"--binary={binary}".lower(), "actual", "expected")
    assert_same_gmms(read_location("expected", read_gmm), gmm, 1e-5)


@pytest.mark.parametrize("options", ["", "--average", "--gselect=ark:gselect"])
def test_likelihoods(cli, kaldi, gmm: DiagGmm, options):
    cli("gmm-global-get-frame-likes", *options.split(), "gmm", "ark:feats", "ark,t:actual")
    kaldi("gmm-global-get-frame-likes", *options.split(), "gmm", "ark:feats", "ark,t:expected")
    assert_same_tables(load_table("ark:actual"), load_table("ark:expected"), atol=1e-3)


@pytest.mark.parametrize(
    "options",
    ["", "--binary=false", "--update-flags=m", "--weights=ark:weights", "--gselect=ark:gselect"],
)
def test_statistics(cli, kaldi, gmm: DiagGmm, options):
    cli("gmm-global-acc-stats", *options.split(), "gmm", "ark:feats", "actual")
    kaldi("gmm-global-acc-stats", *options.split(), "gmm", "ark:feats", "expected")
    actual = kaldi("gmm-global-sum-accs", "--binary=false", "-", "actual")
    expected = kaldi("gmm-global-sum-accs", "--binary=false", "-", "expected")
    np.testing.assert_allclose(parse_numbers(actual), parse_numbers(expected), 1e-3, 5e-3)


def test_statistics_do_not_depend_on_threads(cli):
    rng = np.random.default_rng(0)
    gmm = make_random_gmm(rng)
    Path("gmm").write_bytes(encode_gmm(gmm))
    save_table("ark:feats", {str(index): sample_gmm_frames(gmm, 9000, rng) for index in range(9)})
    for threads in ("1", "3"):
        cli("gmm-global-acc-stats", "--num-threads", threads, "gmm", "ark:feats", threads)
    assert Path("1").read_bytes() == Path("3").read_bytes()


def test_ml_update(kaldi):
    rng = np.random.default_rng(1)
    gmm = make_random_gmm(rng)
    stats = GmmScorer([gmm]).accumulate_stats([(sample_gmm_frames(gmm, 3000, rng), None, None)])
    Path("gmm").write_bytes(encode_gmm(gmm))
    Path("stats").write_bytes(encode_gmm_stats(stats))
    kaldi("gmm-global-est", "gmm", "stats", "new")
    assert_same_gmms(update_ml(gmm, stats, 1e-3), read_location("new", read_gmm), 1e-4)


def run_kaldi_ebw(kaldi, program, options, gmm, numerator, denominator):
    """Kaldi has EBW only for an HMM, so the GMM is wrapped in a one-state HMM."""
    Path("topo").write_text(ONE_STATE_TOPOLOGY)
    kaldi("gmm-init-mono", "--binary=false", "topo", gmm.dim, "flat.mdl", "tree")
    header = Path("flat.mdl").read_bytes().partition(b"<DiagGMM>")[0]
    Path("old.mdl").write_bytes(header + encode_gmm(gmm, binary=False))
    for name, stats in (("num", numerator), ("den", denominator)):
        body = encode_gmm_stats(stats, "a", binary=False)
        Path(name).write_bytes(b" [ 0 1 1 ]\n<NUMPDFS> 1 %b<total_like> 0 <total_frames> 1 " % body)
    kaldi(program, "--binary=false", *options, "old.mdl", "num", "den", "new.mdl")
    start = Path("new.mdl").read_bytes().index(b"<DiagGMM>")
    return read_location(f"new.mdl:{start}", read_gmm)


def make_ebw_inputs(denominator_scale) -> tuple[DiagGmm, GmmStats, GmmStats]:
    """Return a GMM, numerator statistics, and denominator statistics of scaled samples."""
    rng = np.random.default_rng(2)
    gmm = make_random_gmm(rng)
    scorer = GmmScorer([gmm])
    numerator = scorer.accumulate_stats([(sample_gmm_frames(gmm, 4000, rng), None, None)])
    denominator = scorer.accumulate_stats(
        [(denominator_scale * sample_gmm_frames(gmm, 4000, rng) + 0.1, None, None)]
    )
    return gmm, numerator, denominator


@pytest.mark.parametrize(("e", "tau"), [(2, 0), (5, 0), (2, 100)])
def test_ebw_where_e_sets_d(kaldi, e, tau):
    inputs = make_ebw_inputs(1.05)
    expected = run_kaldi_ebw(kaldi, "gmm-est-gaussians-ebw", [f"--E={e}", f"--tau={tau}"], *inputs)
    assert np.abs(expected.means - inputs[0].means).max() > 0.02
    assert_same_gmms(update_ebw(*inputs, e, tau), expected, 1e-4)


def test_ebw_where_positive_variances_set_d(kaldi):
    """Kaldi searches for the minimum D in steps of 10%, so its D is up to 10% larger."""
    gmm, numerator, denominator = inputs = make_ebw_inputs(2.0)
    expected = run_kaldi_ebw(kaldi, "gmm-est-gaussians-ebw", ["--E=0.5"], *inputs)
    stats = numerator - denominator
    # These sums equal (occupancy + D) times the change in the mean.
    centred_sums = stats.mean_accumulator - stats.occupancy[:, None] * gmm.means
    actual_d, kaldi_d = (
        np.median(centred_sums / (updated.means - gmm.means), axis=1) - stats.occupancy
        for updated in (update_ebw(*inputs, 0.5), expected)
    )
    assert (actual_d > 0.6 * denominator.occupancy).all()
    assert (kaldi_d / actual_d).min() > 0.999
    assert (kaldi_d / actual_d).max() < 1.101


def test_ebw_weights(kaldi):
    inputs = make_ebw_inputs(1.3)
    expected = run_kaldi_ebw(kaldi, "gmm-est-weights-ebw", [], *inputs)
    np.testing.assert_allclose(update_ebw_weights(*inputs).weights, expected.weights, 1e-3, 1e-6)

"""A recogniser's feature pipeline: splicing, and Kaldi's option files."""

from pathlib import Path

import numpy as np
import pytest

from pyaccent.errors import PyaccentError
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from tests.support import load_table, save_table, write_files


def test_a_long_recording_is_spliced_as_kaldi_splices_it(kaldi):
    features = np.random.default_rng(0).normal(size=(40_000, 2)).astype(np.float32)
    save_table("ark:long", {"a": features})
    kaldi("splice-feats", "--left-context=3", "--right-context=2", "ark:long", "ark:spliced")
    pipeline = FeaturePipeline(norm_means=False, context=(3, 2))
    spliced = pipeline(features, np.zeros((2, 3)))
    np.testing.assert_array_equal(spliced, load_table("ark:spliced")["a"])


def test_options_are_written_in_kaldis_files_and_read_back(tmp_path):
    pipeline = FeaturePipeline(norm_vars=False, deltas=(3, 1))
    pipeline.write(tmp_path)
    assert (tmp_path / "cmvn_opts").read_text() == "--norm-means=true --norm-vars=false\n"
    assert (tmp_path / "delta_opts").read_text() == "--delta-order=3 --delta-window=1\n"
    assert (tmp_path / "splice_opts").read_text() == "\n"
    assert FeaturePipeline.read(tmp_path) == pipeline


def test_an_unsupported_option_is_rejected():
    write_files("model", cmvn_opts="--skip-dims=13\n")
    with pytest.raises(PyaccentError, match="cmvn_opts: unsupported option --skip-dims=13"):
        FeaturePipeline.read(Path("model"))

"""ali-to-phones and final.occs, against Kaldi's programs."""

from pathlib import Path

import numpy as np
import pytest

from pyaccent.io.records import read_record
from pyaccent.io.tables import read_file


@pytest.fixture
def alignment_arguments(asr_dir):
    return asr_dir / "tri/final.mdl", f"ark:gunzip -c {asr_dir}/tri/ali.1.gz|"


@pytest.mark.parametrize("option", ["--per-frame=false", "--per-frame", "--write-lengths"])
@pytest.mark.parametrize("table_type", ["ark", "ark,t"])
def test_phone_tables_are_kaldis(cli, kaldi, alignment_arguments, option, table_type):
    cli("ali-to-phones", option, *alignment_arguments, f"{table_type}:actual")
    kaldi("ali-to-phones", option, *alignment_arguments, f"{table_type}:expected")
    assert Path("actual").read_bytes() == Path("expected").read_bytes()


@pytest.mark.parametrize("frame_shift", [0.01, 0.03])
def test_the_ctm_is_kaldis(cli, kaldi, alignment_arguments, frame_shift):
    arguments = "--ctm-output", f"--frame-shift={frame_shift}", *alignment_arguments, "-"
    assert cli("ali-to-phones", *arguments).out == kaldi("ali-to-phones", *arguments)


def test_alignments_with_leading_self_loops(cli, kaldi, asr_dir, alignment_arguments):
    model, alignments = alignment_arguments
    tree = asr_dir / "tri/tree"
    kaldi("convert-ali", "--reorder=false", model, model, tree, alignments, "ark:ali")
    arguments = "--write-lengths", model, "ark:ali", "ark,t:-"
    assert cli("ali-to-phones", *arguments).out == kaldi("ali-to-phones", *arguments)


def test_the_ctm_can_name_phones(cli, asr_dir, alignment_arguments):
    options = "--ctm-output", f"--phone-symbol-table={asr_dir}/tri/phones.txt"
    lines = cli("ali-to-phones", *options, *alignment_arguments, "-").out.splitlines()
    assert {"DH_B", "N_B"} <= {line.split()[4] for line in lines}


def test_alignments_of_another_model_are_refused(cli, asr_dir, alignment_arguments):
    arguments = asr_dir / "mono/final.mdl", alignment_arguments[1], "ark:out"
    assert "the model that made" in cli("ali-to-phones", *arguments, status=1).err


def test_occupancies_are_kaldis_and_let_it_split_gaussians(kaldi, asr_dir, alignment_arguments):
    model, alignments = alignment_arguments
    kaldi("ali-to-pdf", model, alignments, "ark:pdfs")
    kaldi("analyze-counts", "ark:pdfs", "counts")
    occupancy = read_file(asr_dir / "tri/final.occs", read_record)
    np.testing.assert_allclose(occupancy, read_file(Path("counts"), read_record), atol=0.5)
    kaldi("gmm-mixup", "--mix-up=700", model, asr_dir / "tri/final.occs", "larger.mdl")
    assert "number of gaussians 7" in kaldi("gmm-info", "larger.mdl")

"""No command overwrites a file that it reads."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pyaccent.gmm.files import encode_gmm
from pyaccent.io.text import read_text_table
from tests.support import ROOT, load_table, make_random_gmm, save_table, write_files, write_wav


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def sources():
    rng = np.random.default_rng(0)
    save_table("ark,scp:f.ark,f.scp", {"a": rng.normal(size=(30, 5)).astype(np.float32)})
    save_table("ark:cmvn.ark", {"a": np.array([[0.0] * 5 + [9], [9] * 5 + [0]])})
    Path("gmm").write_bytes(encode_gmm(make_random_gmm(rng)))
    Path("link.ark").symlink_to("f.ark")
    write_wav("a.wav", rate=16000)
    write_files(".", lat="a \n0 1 5 1,2,\n1\n\n", mat="[ 1 1 1 1 1 ]\n", wav_scp="a a.wav\n")
    for name in ("one", "two"):
        tables = {"wav_scp": "{}-1 a.wav\n", "utt2spk": "{0}-1 {0}\n", "utt2lang": "{}-1 x\n"}
        write_files(name, **{table: line.format(name) for table, line in tables.items()})
    write_files("one/split1/1", notes="someone's")
    write_files("corpus", **{"t.csv": "path,accent\n../a.wav,x\n"})
    return read_all_files()


@pytest.mark.parametrize(
    "command",
    [
        "copy-feats --compress ark:f.ark ark:f.ark",
        "copy-feats scp:f.scp ark,t:./f.ark",
        "copy-feats scp:f.scp ark,scp:new.ark,f.scp",
        "copy-feats ark:link.ark ark:f.ark",
        "copy-feats ark,p:f.ark ark:link.ark",
        "copy-feats --write-num-frames=ark,t:f.ark ark:f.ark ark:/dev/null",
        "copy-feats mat mat",
        "feat-to-len scp:f.scp ark,t:f.scp",
        "add-deltas scp:f.scp ark:f.ark",
        "compute-cmvn-stats ark:f.ark f.ark",
        "apply-cmvn ark:cmvn.ark ark:f.ark ark:cmvn.ark",
        "transform-feats mat ark:f.ark ark:mat",
        "compute-plp-feats scp:wav.scp scp:wav.scp",
        "compute-plp-feats scp:wav.scp ark:a.wav",
        "compute-kaldi-pitch-feats scp:wav.scp ark:wav.scp",
        "gmm-global-acc-stats gmm ark:f.ark gmm",
        "gmm-global-get-frame-likes gmm ark:f.ark ark:f.ark",
        "lattice-mbr-decode ark:lat ark:lat",
        "subset-data-dir --num-utts=1 one one/",
        "combine-data-dirs one two two",
        "select-set one train one",
        "prepare-corpus one one",
        "prepare-corpus corpus corpus",
    ],
)
def test_an_output_that_is_an_input_is_refused(cli, sources, command):
    assert "is an input too" in cli(*command.split(), status=1).err
    assert {
        path: data for path, data in read_all_files().items() if path.name != "new.ark"
    } == sources


def test_the_decoder_does_not_overwrite_its_model(cli):
    stored = ROOT / "tests/asr/stored/1"
    shutil.copy(stored / "system/final.mdl", ".")
    before = read_all_files()
    inputs = ("final.mdl", stored / "graph/HCLG.fst", "ark:/dev/null")
    assert "is an input too" in cli("gmm-latgen-faster", *inputs, "ark:final.mdl", status=1).err
    assert read_all_files() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("copy-feats scp:f.scp scp:f.scp", "cannot write into the middle of an archive"),
        ("subset-data-dir --num-utts=1 one two", "pyaccent did not make it"),
        ("combine-data-dirs one two .", "pyaccent did not make it"),
        ("split-data-dir one 1", "pyaccent did not make it"),
        ("prepare-corpus corpus/t.csv corpus", "pyaccent did not make it"),
    ],
)
def test_other_user_files_are_not_overwritten(cli, sources, command, message):
    assert message in cli(*command.split(), status=1).err
    assert read_all_files() == sources


def test_an_earlier_output_is_replaced(cli, sources):
    cli("copy-feats", "ark:f.ark", "ark:out")
    cli("feat-to-len", "ark:out")
    cli("add-deltas", "ark:f.ark", "ark:out")
    assert load_table("ark:out")["a"].shape == (30, 15)


def test_fixing_does_not_write_through_a_link(cli, sources):
    shared_lines = "two-1 a.wav\none-1 a.wav\n"
    Path("shared.scp").write_text(shared_lines)
    Path("one/wav.scp").unlink()
    Path("one/wav.scp").symlink_to("../shared.scp")
    cli("fix-data-dir", "one")
    assert read_text_table(Path("one/wav.scp")) == {"one-1": "a.wav"}
    assert (
        Path("shared.scp").read_text() == Path("one/.backup/1/wav.scp").read_text() == shared_lines
    )

"""Input past the limits in docs/corpora.md, and headers that claim more than there is."""

import gzip
import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pyaccent.errors import PyaccentError
from pyaccent.fst.files import OPENFST_MAGIC
from pyaccent.io import audio, text
from pyaccent.io.audio import read_audio, read_audio_entry
from pyaccent.io.audio_signal import Audio
from pyaccent.io.records import read_record
from pyaccent.io.tables import read_archive
from tests.support import ROOT, save_table, synthesise_speech, write_wav

# Runs commands under a memory limit, and prints each one's status and messages.
MEMORY_LIMITED_RUNNER = """
import contextlib, io, json, sys
import av, kenlm, soundfile
import pyaccent.cli.audio_tools, pyaccent.cli.decoding_tools, pyaccent.cli.inspect
from pyaccent.cli.main import run_command
from pyaccent.log import logger
sys.path.insert(0, sys.argv[1])
from tests.support import limit_address_space
limit_address_space(400 << 20)
for command in json.loads(sys.argv[2]):
    logger.handlers.clear()
    with contextlib.redirect_stderr(output := io.StringIO()), contextlib.redirect_stdout(output):
        status = run_command(command)
    print(json.dumps([status, output.getvalue()]))
"""
MAX_INT32 = 2**31 - 1


def encode_integers(*values):
    return b"".join(struct.pack("<Bi", 4, value) for value in values)


def make_fst_header(fst_type, arc_type, state_count, arc_count):
    names = b"".join(struct.pack("<i", len(name)) + name for name in (fst_type, arc_type))
    return OPENFST_MAGIC + names + struct.pack("<iiQqqq", 2, 0, 0, 0, state_count, arc_count)


def make_sphere_header(sample_count, channel_count=1):
    fields = (
        f"sample_count -i {sample_count}\nchannel_count -i {channel_count}\nsample_n_bytes -i 2\n"
    )
    header = f"NIST_1A\n   1024\n{fields}sample_rate -i 8000\nsample_byte_format -s2 01\nend_head\n"
    return header.encode().ljust(1024)


def write_sparse_file(name, header, size):
    with open(name, "wb") as stream:
        stream.write(header)
        stream.truncate(len(header) + size)


def assert_refused_with_little_memory(cases):
    """`cases` are pairs of a command and a part of its message."""
    commands = json.dumps([command for command, _ in cases])
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_RUNNER, ROOT, commands],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    for (command, message), line in zip(cases, process.stdout.splitlines(), strict=True):
        status, output = json.loads(line)
        assert status == 1 and message in output, (command, output)


def test_a_header_that_claims_too_much_is_refused_in_a_file_or_a_pipe():
    model = ROOT / "tests/asr/stored/1/system/final.mdl"
    as_features = ["feat-to-len", "ark:{}"]
    as_lattices = ["lattice-mbr-decode", "ark:{}", "ark:out"]
    as_model = ["gmm-latgen-faster", "{}", "none", "ark:none", "ark:out"]
    as_graph = ["gmm-latgen-faster", str(model), "{}", "ark:none", "ark:out"]
    as_gmm = ["gmm-global-acc-stats", "{}", "ark:none", "out"]
    start = model.read_bytes().partition(b"<Triples> ")[0]
    claims = [
        (b"a \0BFM " + encode_integers(20_000, 20_000), as_features),
        (b"a \0BDM " + encode_integers(MAX_INT32, MAX_INT32), as_features),
        (b"a \0BFV " + encode_integers(2**28), as_features),
        (b"a \0B" + encode_integers(2**28), as_features),
        (b"a \0BCM " + struct.pack("<ffii", 0, 1, 2**24, 30), as_features),
        (b"a RIFF" + struct.pack("<I", MAX_INT32), ["compute-plp-feats", "ark:{}", "ark:out"]),
        (
            b"a " + struct.pack(">iihH", 2**25, 1, 52, 9),
            ["copy-feats", "--htk-in", "ark:{}", "ark:out"],
        ),
        (b"\0B<DiagGMM> <WEIGHTS> FV " + encode_integers(2**28), as_gmm),
        (b"\0B<TransitionModel> <Topology> " + encode_integers(2**28), as_model),
        (start + b"<Triples> " + encode_integers(MAX_INT32), as_model),
        (make_fst_header(b"vector", b"standard", MAX_INT32, 0), as_graph),
        (make_fst_header(b"const", b"standard", 1, 2**60), as_graph),
        (OPENFST_MAGIC + struct.pack("<i", MAX_INT32), as_graph),
        (b"a " + make_fst_header(b"vector", b"compactlattice44", MAX_INT32, 0), as_lattices),
    ]
    cases = []
    for index, (header, command) in enumerate(claims):
        name = f"claim{index}"
        Path(name).write_bytes(header + bytes(100))
        for source in (name, f"cat {name} |"):
            cases.append(([word.replace("{}", source) for word in command], name))
    Path("tree").write_bytes(
        b"\0BContextDependency " + encode_integers(3, 1) + b"ToPdf SE " + encode_integers(0, 2**28)
    )
    Path("a.sph").write_bytes(make_sphere_header(2**40) + bytes(100))
    Path("b.sph").write_bytes(make_sphere_header(10, 500) + bytes(10_000))
    Path("lm").write_text(f"\\data\\\nngram 1={10**11}\n\\1-grams:\n-1 a\n\\end\\\n")
    Path("lang").mkdir()
    for name in ("G.arpa", "full.arpa"):
        Path("lang", name).symlink_to("../lm")
    Path("lang/words.txt").write_text("<eps> 0\n")
    cases += [
        (["inspect", "tree"], "tree: the header claims 1,073,741,824 bytes and 0 follow"),
        (["inspect", "a.sph"], "a.sph has or claims over 2^31 samples"),
        (["inspect", "b.sph"], "b.sph has 500 channels"),
        (["prepare-dict", "lm", "dict"], "lm does not contain the n-grams that its"),
        (["rescore-lattices", "lang", "lang", "new"], "G.arpa does not contain the n-grams"),
    ]
    assert_refused_with_little_memory(cases)


def test_input_past_the_limits_is_refused_unread():
    """The files are sparse, so they use no disk space."""
    write_sparse_file("big.ark", b"a \0BFM " + encode_integers(2**24, 33), 2**24 * 33 * 4)
    write_sparse_file(
        "packed.ark", b"a \0BCM3 " + struct.pack("<ffii", 0, 1, 2**24, 33), 2**24 * 33
    )
    format_chunk = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, 8000, 8000, 1, 8)
    size = 2**31 + 8000
    header = b"RIFF" + struct.pack("<I", size + 36) + b"WAVE" + format_chunk + b"data"
    write_sparse_file("long.wav", header + struct.pack("<I", size), size)
    write_sparse_file("line.csv", b"a b\n", 2**31)
    Path("data").mkdir()
    Path("data/wav.scp").symlink_to("../line.csv")
    assert_refused_with_little_memory(
        [
            (["feat-to-len", "ark:big.ark"], "big.ark: a: a record of 2,214,592,512 bytes is over"),
            (["feat-to-len", "ark:packed.ark"], "over the limit of 2 GiB"),
            (["inspect", "long.wav"], "long.wav has or claims over 2^31 samples"),
            (["prepare-corpus", "line.csv", "out"], "line.csv: a line is over 64 MiB"),
            (["validate-data-dir", "data"], "wav.scp: a line is over 64 MiB"),
            (["prepare-dict", "line.csv", "dict"], "line.csv: a line is over 64 MiB"),
        ]
    )


def test_the_limit_on_a_line_is_exact(monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 200_000)
    Path("text").write_text("a b\nc " + "d" * 199_997 + "\ne f")
    assert [*map(len, text.read_text_table(Path("text")).values())] == [1, 199_997, 1]
    Path("text").write_text("a b\nc " + "d" * 199_998 + "\ne f")
    with pytest.raises(PyaccentError, match="text: a line is over"):
        text.read_text_table(Path("text"))


def test_an_endless_pipe_and_oversized_resampling_are_refused(monkeypatch):
    monkeypatch.setattr(audio, "MAX_PIPED_BYTES", 1 << 22)
    with pytest.raises(PyaccentError, match="the output of 'yes .' is over 4 GiB"):
        read_audio_entry("yes |")
    with pytest.raises(PyaccentError, match="at 768000 Hz, has or claims over"):
        Audio(np.zeros((1, 3_000_000), np.float32), 1000).resample(768_000)


@pytest.mark.parametrize("suffix", ["wav", "sph"])
@pytest.mark.parametrize("source", ["{}", "cat {} |"])
def test_a_truncated_recording_gives_its_remaining_samples(suffix, source):
    samples = synthesise_speech()
    path = write_wav(f"a.{suffix}", samples, format={"wav": "WAV", "sph": "NIST"}[suffix])
    path.write_bytes(path.read_bytes()[:-12_000])
    np.testing.assert_array_equal(read_audio_entry(source.format(path)).samples[0], samples[:-6000])


@pytest.mark.parametrize("claimed_size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_that_was_streamed_has_no_true_length_in_its_header(claimed_size):
    samples = synthesise_speech()
    data = bytearray(write_wav("a.wav", samples).read_bytes())
    data[4:8] = data[40:44] = struct.pack("<I", claimed_size)
    Path("a.wav").write_bytes(data)
    np.testing.assert_array_equal(read_audio("a.wav").samples[0], samples)


def test_a_zipped_record_may_be_larger_than_its_file():
    save_table("ark:x.ark", {"a": np.ones((100_000, 52), np.float32)})
    Path("x.gz").write_bytes(gzip.compress(Path("x.ark").read_bytes(), 1))
    assert dict(read_archive(Path("x.gz"), read_record))["a"].sum() == 5_200_000

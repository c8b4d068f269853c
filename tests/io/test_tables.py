"""Kaldi archives and script files, against Kaldi, kaldi_io and kaldi_native_io."""

import struct
import tracemalloc
from pathlib import Path

import kaldi_io
import kaldi_native_io
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pyaccent.errors import PyaccentError, UsageError
from pyaccent.io.records import CompressedMatrix, read_record
from pyaccent.io.tables import RandomAccessTable, read_table, write_table
from tests.support import assert_same_tables, load_table, load_with_kaldi_reader, save_table

RNG = np.random.default_rng(0)
MATRICES = {
    key: RNG.normal(0, 5, (rows, 13)).astype(np.float32)
    for key, rows in [("a", 248), ("b", 7), ("c", 1), ("é", 3)]
}
floats = st.floats(-1e6, 1e6, width=32, allow_subnormal=False)
matrices = arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=floats)


@given(st.dictionaries(st.text("abcXYZ019_-é", min_size=1), matrices, min_size=1, max_size=4))
def test_written_tables_are_read_identically_by_pyaccent_and_kaldi_native_io(records):
    save_table("ark,scp:x.ark,x.scp", records)
    assert_same_tables(load_table("ark:x.ark"), records)
    assert_same_tables(load_table("scp:x.scp"), records)
    assert_same_tables(load_with_kaldi_reader("scp:x.scp"), records)
    save_table("ark,t:x.txt", records)
    assert_same_tables(load_table("ark:x.txt"), records, rtol=1e-6)


def test_kaldi_io_reads_written_archives():
    records = {key: MATRICES[key] for key in "abc"}
    save_table("ark,scp:x.ark,x.scp", records)
    assert_same_tables(dict(kaldi_io.read_mat_scp("x.scp")), records)


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
@pytest.mark.parametrize(
    ("program", "value"),
    [
        ("copy-matrix", MATRICES["b"]),
        ("copy-matrix", MATRICES["b"].astype(float)),
        ("copy-vector", MATRICES["b"][0]),
        ("copy-vector", MATRICES["b"][0].astype(float)),
        ("copy-int-vector", np.array([3, 3, -7, 2**31 - 1], np.int32)),
        ("copy-int-vector", np.array([], np.int32)),
    ],
)
def test_records_round_trip_through_kaldi(kaldi, mode, program, value):
    records = {"a": value, "b": value}
    save_table(f"{mode}:ours", records)
    kaldi(program, "ark:ours", f"{mode}:theirs")
    assert_same_tables(load_table("ark:theirs"), records, rtol=1e-6 * (value.dtype.kind == "f"))


@pytest.mark.parametrize("method", range(1, 8))
def test_compression_agrees_with_kaldi_both_ways(kaldi, method):
    save_table("ark:plain", MATRICES)
    kaldi("copy-feats", "--compress", f"--compression-method={method}", "ark:plain", "ark:theirs")
    expected = load_with_kaldi_reader("ark:theirs")
    assert_same_tables(load_table("ark:theirs"), expected, atol=1e-5)
    save_table(
        "ark:ours", {key: CompressedMatrix(matrix, method) for key, matrix in MATRICES.items()}
    )
    kaldi("copy-feats", "ark:ours", "ark:back")
    assert Path("ours").stat().st_size == Path("theirs").stat().st_size
    differs = (
        np.abs(np.vstack([*load_table("ark:back").values()]) - np.vstack([*expected.values()]))
        > 1e-3
    )
    assert differs.mean() < 0.002  # a value on the edge between two codes may round either way


def test_pipes_offsets_and_ranges():
    save_table("ark:| gzip > x.gz", MATRICES)
    assert_same_tables(load_table("ark:gunzip -c x.gz |"), MATRICES)
    save_table("ark:x.ark", MATRICES)
    Path("x.scp").write_text("r x.ark:2[0:9]\nc x.ark:2[:,3:4]\np tail -c +3 x.ark |\n")
    matrix = MATRICES["a"]
    assert_same_tables(
        load_table("scp:x.scp"), {"r": matrix[:10], "c": matrix[:, 3:5], "p": matrix}
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a x.ark:2\na x.ark:2\n", "x.scp:2: a: this key comes twice"),
        ("a gone.ark:2\n", "x.scp:1: a: gone.ark does not exist"),
        ("a x.ark:2[0:900]\n", "x.scp:1: a: the range .* does not fit 248 x 13"),
        ("a\n", "x.scp:1: a: no file or command"),
        ("a echo test error >&2; false |\n", "x.scp:1: a: the command .* status 1: test error"),
    ],
)
def test_bad_script_lines_are_named(lines, message):
    save_table("ark:x.ark", MATRICES)
    Path("x.scp").write_text(lines)
    with pytest.raises(PyaccentError, match=message):
        load_table("scp:x.scp")


@given(st.integers(1, 380))
def test_an_archive_truncated_anywhere_is_an_error(size):
    save_table("ark:x.ark", {"b": MATRICES["b"]})
    Path("cut.ark").write_bytes(Path("x.ark").read_bytes()[:size])
    with pytest.raises(PyaccentError, match="cut.ark: b: "):
        load_table("ark:cut.ark")


@given(st.integers(0, 40), st.integers(0, 255), st.booleans())
def test_a_damaged_byte_never_gives_a_traceback(offset, byte, compress):
    save_table(
        "ark:x.ark", {"b": CompressedMatrix(MATRICES["b"], 2) if compress else MATRICES["b"]}
    )
    data = bytearray(Path("x.ark").read_bytes())
    data[offset] = byte
    Path("x.ark").write_bytes(data)
    try:
        assert all(np.isfinite(value).all() for value in load_table("ark:x.ark").values())
    except PyaccentError as error:
        assert "x.ark" in str(error)


def test_nan_oversized_headers_and_unsorted_keys_are_refused():
    save_table("ark:nan.ark", {"a": np.array([[0, 1], [np.nan, 2]], np.float32)})
    with pytest.raises(PyaccentError, match="nan.ark: a: row 1 holds a NaN"):
        load_table("ark:nan.ark")
    Path("huge.ark").write_bytes(b"a \0BFM " + struct.pack("<BiBi", 4, 2**30, 4, 2**30))
    with pytest.raises(PyaccentError, match="huge.ark: a: the header claims"):
        load_table("ark:huge.ark")
    save_table("ark:x.ark", {"b": MATRICES["b"], "a": MATRICES["c"]})
    with pytest.raises(PyaccentError, match="a: comes after b"):
        load_table("ark,s:x.ark")
    with pytest.raises(UsageError, match="not a table specifier"):
        load_table("x.ark")


def test_a_failed_write_leaves_the_old_files():
    save_table("ark,scp:x.ark,x.scp", MATRICES)
    with pytest.raises(RuntimeError), write_table("ark,scp:x.ark,x.scp") as write:
        write("z", MATRICES["b"])
        raise RuntimeError
    assert_same_tables(load_table("scp:x.scp"), MATRICES)
    assert sorted(path.name for path in Path().iterdir()) == ["x.ark", "x.scp"]


def test_memory_does_not_grow_with_the_archive():
    save_table("ark:x.ark", {f"{index:04}": MATRICES["a"] for index in range(1000)})
    tracemalloc.start()
    assert sum(len(value) for _, value in read_table("ark:x.ark", read_record)) == 248_000
    table = RandomAccessTable("ark,s,cs:x.ark", read_record)
    assert table["0999"].shape == (248, 13)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("x.ark").stat().st_size / 10


def test_tables_that_kaldi_wrote(formats, monkeypatch):
    monkeypatch.chdir(formats / "tables")
    plain = load_table("ark:plain.ark")
    assert [value.shape for value in plain.values()] == [(248, 13), (28, 13)]
    assert_same_tables(load_table("ark:text.ark"), plain, rtol=1e-5)
    for name in ("scp:plain.scp", "scp:ranges.scp", "ark:cm.ark", "ark:cm2.ark", "ark:cm3.ark"):
        assert_same_tables(load_table(name), load_with_kaldi_reader(name), atol=1e-4)
    doubles = kaldi_native_io.SequentialDoubleMatrixReader
    assert_same_tables(
        load_table("ark:double.ark"), load_with_kaldi_reader("ark:double.ark", doubles)
    )
    assert [value.tolist() for value in load_table("ark:integers.ark").values()] == [[3, 3, 7, 0]]
    for name in ("cut-off.ark", "huge-claim.ark"):
        with pytest.raises(PyaccentError, match=f"{name}: a: "):
            load_table(f"ark:{name}")

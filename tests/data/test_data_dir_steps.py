"""The steps that validate, fix, split, subset and combine data directories."""

from pathlib import Path

import numpy as np
import pytest

from pyaccent.data.validation import read_data_dir
from pyaccent.io.text import read_text_table
from tests.support import write_files, write_wav

FILES = {
    "wav_scp": "s1-a a.wav\ns1-b sox a.wav -t wav - |\ns2-a a.wav\ns3-a a.wav\n",
    "utt2spk": "s1-a s1\ns1-b s1\ns2-a s2\ns3-a s3\n",
    "spk2utt": "s1 s1-a s1-b\ns2 s2-a\ns3 s3-a\n",
    "utt2lang": "s1-a x\ns1-b x\ns2-a y\ns3-a y\n",
    "spk2gender": "s1 f\ns2 m\ns3 m\n",
    "text": "s1-a one\ns1-b two words\ns2-a\ns3-a three\n",
}


def read_table_files(directory):
    """Return the bytes of each file of `directory`, except hidden and JSON files."""
    return {
        path.name: path.read_bytes()
        for path in Path(directory).glob("[!.]*")
        if path.is_file() and path.suffix != ".json"
    }


@pytest.fixture
def valid_directory():
    write_wav("a.wav")
    return write_files("valid", **FILES)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text.replace("\n", " \r\n"), "utt2spk:1: Kaldi would reject"),
        (lambda text: "\ufeff" + text + "\n", "byte order mark"),
        (lambda text: "".join(reversed(text.splitlines(True))), "utt2spk:2: s2-a: not sorted"),
        (lambda text: text + text.splitlines(True)[-1], "utt2spk:5: s3-a: this line repeats"),
    ],
)
def test_validation_reports_the_error_and_fixing_repairs_it(cli, valid_directory, corrupt, message):
    cli("validate-data-dir", valid_directory)
    write_files("data", **{name: corrupt(text) for name, text in FILES.items()})
    before = read_table_files("data")
    assert message in cli("validate-data-dir", "data", status=1).err
    assert read_table_files("data") == before
    cli("fix-data-dir", "data")
    cli("fix-data-dir", "data")
    assert read_table_files("data") == read_table_files(valid_directory)
    assert read_table_files("data/.backup/1") == before


def test_fixing_drops_unreadable_audio_and_keeps_unlabelled_speech(cli, valid_directory):
    Path("empty.wav").touch()
    write_files(
        valid_directory,
        wav_scp=FILES["wav_scp"].replace("s2-a a", "s2-a empty"),
        utt2lang="s1-a x\n",
    )
    assert (
        "wav.scp:3: s2-a: empty.wav is empty"
        in cli("validate-data-dir", valid_directory, status=1).err
    )
    assert "s2-a: empty.wav is empty" in cli("fix-data-dir", valid_directory).err
    assert read_text_table(valid_directory / "spk2gender") == {"s1": "f", "s3": "m"}
    assert read_text_table(valid_directory / "spk2lang") == {"s1": "x"}
    assert not (valid_directory / "utt2lang").exists()
    cli("validate-data-dir", valid_directory)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"utt2lang": FILES["utt2lang"] + "s3-a x\n"}, "utt2lang:5: s3-a: this key is also at"),
        ({"wav_scp": "s1-a gone.wav\n"}, "no utterance would remain"),
        ({"utt2spk": "s1-a s 1\n"}, "utt2spk:1: s1-a: expected one speaker"),
    ],
)
def test_fixing_leaves_an_unrepairable_directory_unchanged(cli, valid_directory, files, message):
    before = read_table_files(write_files(valid_directory, **files))
    assert message in cli("fix-data-dir", valid_directory, status=1).err
    assert read_table_files(valid_directory) == before


def test_unsortable_speaker_ids_fail_validation_but_can_be_read(cli):
    write_wav("a.wav")
    write_files("data", wav_scp="13_1 a.wav\n1_2 a.wav\n", utt2spk="13_1 13\n1_2 1\n")
    assert "Rename the utterances" in cli("validate-data-dir", "data", status=1).err
    assert len(read_data_dir(Path("data")).utt2spk) == 2


def test_split_subset_and_combine_preserve_the_tables(cli, valid_directory):
    cli("split-data-dir", valid_directory, 3)
    parts = [valid_directory / "split3" / str(number) for number in (3, 1, 2)]
    assert [list(read_text_table(part / "spk2utt")) for part in parts] == [["s3"], ["s1"], ["s2"]]
    cli("combine-data-dirs", *parts, "joined")
    assert read_table_files("joined") == read_table_files(valid_directory)
    Path("list").write_text("s1\n")
    cli("subset-data-dir", "--spk-list", "list", valid_directory, "subset")
    assert read_table_files("subset") == read_table_files(parts[1])
    cli("subset-data-dir", "--num-utts", 3, valid_directory, "subset")
    assert len(read_text_table(Path("subset/text"))) == 3
    assert "into 4 parts" in cli("split-data-dir", valid_directory, 4, status=2).err


def test_combining_rejects_conflicting_ids(cli, valid_directory):
    write_files("other", wav_scp="s1-a b.wav\n", utt2spk="s1-a s1\n")
    assert (
        "other/wav.scp:1: s1-a"
        in cli("combine-data-dirs", valid_directory, "other", "out", status=1).err
    )


def test_the_shared_invalid_directories_fail_validation(cli, formats, monkeypatch):
    monkeypatch.chdir(formats)
    assert set(read_data_dir(Path("data/windows")).get_accents().values()) == {"mandarin"}
    for name, message in [
        ("windows", "Kaldi would reject"),
        ("unsorted", "prefix"),
        ("segments", "r-4: the segment from 2 to 9 s runs past the end"),
        ("failing-pipe", "a: the command 'sox audio/missing.flac -t wav -' failed"),
    ]:
        assert message in cli("validate-data-dir", f"data/{name}", status=1).err


@pytest.mark.parametrize(
    ("option", "count", "expected"),
    [  # the outputs of Kaldi's utils/subset_data_dir.sh
        (None, 4, "a1 a4 b1 c0"),
        ("--first", 2, "a0 a1"),
        ("--last", 2, "b3 c0"),
        ("--per-spk", 2, "a0 a2 b0 b2 c0"),
        ("--shortest", 4, "a0 a3 b1 c0"),
    ],
)
def test_subset_takes_kaldis_arguments(cli, option, count, expected):
    keys = "a0 a1 a2 a3 a4 b0 b1 b2 b3 c0".split()
    for index, key in enumerate(keys):
        write_wav(f"{key}.wav", np.ones(800 * (1 + index % 3), np.int16))
    wav_scp = "".join(f"{key} {key}.wav\n" for key in keys)
    write_files("data", wav_scp=wav_scp, utt2spk="".join(f"{key} {key[0]}\n" for key in keys))
    cli("subset-data-dir", *filter(None, [option]), "data", count, "subset")
    assert list(read_text_table(Path("subset/utt2spk"))) == expected.split()


def test_subset_keeps_whole_speakers_and_checks_its_count(cli, valid_directory):
    cli("subset-data-dir", "--speakers", valid_directory, 3, "subset")
    assert {"s1-a", "s1-b"} < read_text_table(Path("subset/utt2spk")).keys()
    assert "from 1 to 4" in cli("subset-data-dir", valid_directory, 5, "out", status=2).err
    assert "<count>" in cli("subset-data-dir", "--shortest", valid_directory, "out", status=2).err


def test_validation_takes_kaldis_switches(cli, valid_directory):
    write_files(valid_directory, text=FILES["text"].replace("two", "t\x07wo"))
    assert "text:2: s1-b" in cli("validate-data-dir", valid_directory, status=1).err
    cli("validate-data-dir", "--non-print", "--no-feats", valid_directory)
    tables = {"utt2spk": "a s2\nb s1\n", "spk2utt": "s1 b\ns2 a\n"}
    write_files("unordered", wav_scp="a a.wav\nb a.wav\n", **tables)
    cli("validate-data-dir", "unordered", status=1)
    cli("validate-data-dir", "--no-spk-sort", "unordered")


def test_fixing_filters_extra_files(cli, valid_directory):
    write_files(valid_directory, scores="s3-a 1\ngone 2\ns1-a 3\n", ages="s9 4\ns1 5\n")
    options = "--utt-extra-files", "scores absent", "--spk-extra-files", "ages"
    cli("fix-data-dir", *options, valid_directory)
    assert (valid_directory / "scores").read_text() == "s1-a 3\ns3-a 1\n"
    assert (valid_directory / "ages").read_text() == "s1 5\n"
    assert "gone" in (valid_directory / ".backup/1/scores").read_text()

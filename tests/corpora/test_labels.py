"""Accents, genders, splits and transcripts, as importers read them. All audio is synthetic."""

from pathlib import Path

import numpy as np
import pytest

from pyaccent.data.directory import DataDir
from pyaccent.data.validation import read_data_dir
from pyaccent.io.text import read_text_table
from tests.support import write_files, write_transcript, write_wav

COMMON_VOICE = (
    "client_id\tpath\tsentence\tgender\taccents\n"
    "ann\t1.wav\tOne.\tfemale_feminine\tWelsh English\n"
    "bob\t2.wav\tTwo.\t\tWelsh English,Filipino\n"
    "cat\t3.wav\tThree.\tfemale\tFilipino,Welsh English\n"
    "dan\t4.wav\tFour.\tmale_masculine\tWelsh English|Filipino\n"
    "eve\t5.wav\tFive.\tdo_not_wish_to_say\tWest Indies (Bahamas, Jamaica)\n"
    "fay\t6.wav\tSix.\tfemale\tWest Indies (Bahamas, Jamaica),Filipino\n"
)
TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n1\n<exists>\n1\n'
    '"IntervalTier"\n"words"\n0\n1\n2\n0\n0.5\n"good"\n0.5\n1\n"evening"\n'
)
SIDECARS = {
    "a.txt": "good\nevening\n",
    "a.lab": "0 5000000 good\n5000000 10000000 evening\n",
    "a.SRT": "1\n00:00:00,000 --> 00:00:01,000\ngood evening\n",
    "a.vtt": "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\ngood evening\n",
    "a.TextGrid": TEXTGRID,
}


def write_silence(*paths):
    for path in paths:
        write_wav(path, np.zeros(8000, np.int16))


def import_table(cli, text) -> tuple[DataDir, str]:
    """Import `text` as a corpus table, and return the data directory and the log."""
    write_files(".", **{"table.tsv": text})
    messages = cli("prepare-corpus", "table.tsv", "out").err
    return read_data_dir(Path("out")), messages


def get_speaker_accents(data: DataDir):
    return {data.utt2spk[utterance]: accent for utterance, accent in data.get_accents().items()}


def test_speakers_who_list_several_accents_are_counted_and_unlabelled(cli):
    data, messages = import_table(cli, COMMON_VOICE)
    assert get_speaker_accents(data) == {
        "ann": "Welsh English",
        "eve": "West Indies (Bahamas, Jamaica)",
    }
    assert len(data.get_table("text")) == 6
    assert "4 speakers name several accents" in messages


@pytest.mark.parametrize("later_accents", ["Filipino", "Welsh English,Filipino"])
def test_a_common_voice_speaker_who_changed_accents_is_unlabelled(cli, later_accents):
    data, _ = import_table(cli, COMMON_VOICE + f"ann\t7.wav\tSeven.\t\t{later_accents}\n")
    assert get_speaker_accents(data).keys() == {"eve"}


def test_a_comma_in_another_table_makes_a_list_only_of_known_accents(cli):
    labels = ["Korea, South", "Scots", "Irish", "Scots, Irish", "Irish|Manx"]
    rows = "".join(f"{index}.wav\t{label}\n" for index, label in enumerate(labels))
    data, _ = import_table(cli, "path\taccent\n" + rows)
    assert get_speaker_accents(data) == {"0": "Korea, South", "1": "Scots", "2": "Irish"}


def test_known_genders_are_kept_in_a_file_that_kaldi_ignores(cli):
    data, _ = import_table(cli, COMMON_VOICE)
    expected = {"ann": "f", "cat": "f", "dan": "m", "fay": "f"}
    assert data.get_table("spk2gender") == expected
    assert read_text_table(Path("out/partial_spk2gender")) == expected
    assert not Path("out/spk2gender").exists()
    cli("validate-data-dir", "--no-wav", "out")
    Path("speakers").write_text("ann\ndan\n")
    cli("subset-data-dir", "--spk-list", "speakers", "out", "subset")
    assert read_text_table(Path("subset/spk2gender")) == {"ann": "f", "dan": "m"}
    assert not Path("subset/partial_spk2gender").exists()


def test_only_speakers_without_a_gender_are_grouped_by_pitch(cli):
    times = np.arange(32000) / 16000
    low_voice = sum(np.sin(2 * np.pi * 110 * harmonic * times) for harmonic in range(1, 9))
    for name in ("1.wav", "2.wav"):
        write_wav(name, 0.05 * low_voice * np.sin(2 * np.pi * times) ** 2, 16000)
    import_table(cli, "path\taccent\tspeaker\tgender\n1.wav\tx\tann\tf\n2.wav\tx\tbob\t\n")
    cli("label-groups", "out", "groups")
    assert read_text_table(Path("groups/spk2gender")) == {"ann": "f", "bob": "m"}


def test_a_speaker_with_two_genders_has_neither(cli):
    rows = "1.wav\tx\tann\tf\n2.wav\tx\tbob\tm\n3.wav\tx\tbob\tf\n"
    data, messages = import_table(cli, "path\taccent\tspeaker\tgender\n" + rows)
    assert data.get_table("spk2gender") == {"ann": "f"}
    assert "two genders, so theirs is unknown: table.tsv:4" in messages


def test_broadcast_news_keeps_known_genders(cli):
    write_silence("bn/one.wav", "bn/two.wav")
    write_transcript(Path("bn"), "one", "stm", [("Al", "m", 0, 1, "yes")])
    write_transcript(Path("bn"), "two", "1996", [("Bo", "f", 0, 1, "no")])  # has no genders
    cli("prepare-corpus", "--corpus=bn", "bn", "out")
    assert read_data_dir(Path("out")).get_table("spk2gender") == {"one-Al": "m"}


def test_fixing_keeps_speakers_without_a_gender(cli):
    write_files("data", wav_scp="a a.wav\nb b.wav\n", spk2gender="a f\n")
    cli("fix-data-dir", "--no-wav", "data")
    assert read_text_table(Path("data/utt2spk")) == {"a": "a", "b": "b"}
    assert read_text_table(Path("data/partial_spk2gender")) == {"a": "f"}
    cli("validate-data-dir", "--no-wav", "data")
    Path("data/spk2gender").write_text("b m\n")
    error = cli("validate-data-dir", "--no-wav", "data", status=1).err
    assert "spk2gender: Kaldi would reject this file: it has no line for a." in error
    cli("fix-data-dir", "--no-wav", "data")
    assert read_text_table(Path("data/spk2gender")) == {"a": "f", "b": "m"}
    assert not Path("data/partial_spk2gender").exists()


def test_combining_keeps_genders_and_transcripts_that_one_directory_lacks(cli):
    write_files("first", wav_scp="a a.wav\n", spk2gender="a f\n", text="a yes\n")
    write_files("second", wav_scp="b b.wav\n")
    cli("combine-data-dirs", "first", "second", "out")
    data = read_data_dir(Path("out"))
    assert (data.get_table("spk2gender"), data.get_table("partial_text")) == (
        {"a": "f"},
        {"a": "yes"},
    )
    cli("validate-data-dir", "--no-wav", "out")


@pytest.mark.parametrize("name", ["unknown", "Unknown", "unlabeled"])
def test_a_directory_named_unknown_is_unlabelled(cli, name):
    write_silence("corpus/NA/ann/a.wav", f"corpus/{name}/bob/b.wav")
    assert "1 unlabelled" in cli("prepare-corpus", "corpus", "out").err
    data = read_data_dir(Path("out"))
    assert get_speaker_accents(data) == {"ann": "NA"}
    assert len(data.utt2spk) == 2


def test_unknown_in_a_kaldi_corpus_is_unlabelled(cli):
    write_files("data", wav_scp="a a.wav\nb b.wav\n", utt2lang="a Scots\nb unknown\n")
    write_files("data", spk2gender="a Female\nb unknown\n")
    cli("prepare-corpus", "data", "out")
    assert read_data_dir(Path("out")).get_table("spk2gender") == {"a": "f"}
    assert get_speaker_accents(read_data_dir(Path("out"))) == {"a": "Scots"}


@pytest.mark.parametrize("label", ["NA", "nan"])
def test_a_label_that_may_be_a_missing_value_is_rejected(cli, label):
    write_files(".", **{"table.csv": f"path,accent\na.wav,UK\nb.wav,{label}\n"})
    error = cli("prepare-corpus", "table.csv", "out", status=1).err
    assert f"table.csv:3: the label '{label}' is either a missing value or" in error


def test_directories_named_after_sets_are_not_accents(cli):
    write_silence("corpus/train/ann/a.wav", "corpus/val/bob/b.wav")
    assert "are sets, not accents" in cli("prepare-corpus", "corpus", "out", status=1).err


def test_a_table_without_accents_is_a_corpus_of_transcripts(cli):
    data, messages = import_table(cli, "path\tspeaker\ttext\n1.wav\tann\tOne.\n2.wav\tbob\tTwo.\n")
    assert data.get_table("text") == {"ann-1": "One.", "bob-2": "Two."}
    assert data.get_accents() == {}
    assert "has no accent labels" in messages


def test_a_table_without_accents_or_speakers_is_unverified(cli):
    data, _ = import_table(cli, "path\ttext\n1.wav\tOne.\n2.wav\tTwo.\n")
    assert not data.metadata["corpus"]["speakers_verified"]


def test_folds_counted_from_zero_are_renumbered(cli):
    data, _ = import_table(cli, "path\taccent\tfold\na\tx\t0\nb\tx\t1\nc\tx\t2\n")
    assert data.get_table("spk2fold") == {"a": "1", "b": "2", "c": "3"}
    assert data.get_table("spk2set") == {"a": "test", "b": "dev", "c": "train"}


def test_common_voice_spontaneous_speech(cli):
    rows = [
        ("ann", "train"),
        ("bob", "unassigned"),
        ("bob", "test"),
        ("cat", "dev"),
        ("dan", "unassigned"),
        ("eve", ""),
    ]
    header = "client_id\taudio_id\taudio_file\tprompt\ttranscription\taccents\tsplit\n"
    lines = [
        f"{speaker}\t{index}\t{index}.wav\tWhy?\tBecause.\t\t{split}\n"
        for index, (speaker, split) in enumerate(rows)
    ]
    tables = {
        "ss-corpus-en.tsv": header + "".join(lines),
        "ss-reported-audios-en.tsv": "client_id\taudio_id\taudio_file\tprompt\treason\n",
    }
    write_files("corpus", **tables)
    write_silence(*(f"corpus/audios/{index}.wav" for index in range(len(rows))))
    cli("prepare-corpus", "corpus", "out")
    data = read_data_dir(Path("out"))
    assert data.get_table("spk2set") == {
        "ann": "train",
        "bob": "test",
        "cat": "dev",
        "dan": "train",
        "eve": "train",
    }
    assert [*data.get_table("text").values()] == ["Because."] * len(rows)
    cli("validate-data-dir", "out")


def test_a_table_with_only_unassigned_rows_is_split_by_speaker(cli):
    rows = "".join(f"{name}\tx\tunassigned\n" for name in "abc")
    data, _ = import_table(cli, "path\taccent\tsplit\n" + rows)
    assert sorted(data.get_table("spk2set").values()) == ["dev", "test", "train"]


@pytest.mark.parametrize("name", SIDECARS)
@pytest.mark.parametrize("source", ["corpus", "table.csv"])
def test_a_transcript_beside_a_recording_gives_its_words(cli, source, name):
    write_silence("corpus/Scots/ann/a.wav")
    write_files("corpus/Scots/ann", **{name: SIDECARS[name]})
    Path("table.csv").write_text("path,accent,speaker\ncorpus/Scots/ann/a.wav,Scots,ann\n")
    cli("prepare-corpus", source, "out")
    assert read_data_dir(Path("out")).get_table("text") == {"ann-a": "good evening"}


def test_the_first_transcript_with_text_is_used(cli):
    write_silence("corpus/Scots/ann/a.wav")
    sidecars = {"a.txt": "\n", "a.lab": "Good evening!", "a.TextGrid": TEXTGRID}
    write_files("corpus/Scots/ann", **sidecars)
    cli("prepare-corpus", "corpus", "out")
    assert read_data_dir(Path("out")).get_table("text") == {"ann-a": "Good evening!"}


@pytest.mark.parametrize(
    ("second_audio", "message"),
    [("disc2/one.wav", "have the same name"), ("disc2/two.wav", "are different transcripts")],
)
def test_two_shows_with_one_name_are_rejected(cli, second_audio, message):
    write_silence("bn/disc1/one.wav", f"bn/{second_audio}")
    for disc in ("disc1", "disc2"):
        write_transcript(Path("bn", disc), "one", "stm", [("Al", "m", 0, 1, disc)])
    assert message in cli("prepare-corpus", "--corpus=bn", "bn", "out", status=1).err


def test_the_archive_needs_three_speakers_of_an_accent_by_default(cli):
    names = ["dutch1", "dutch2", "dutch3", "thai1"]
    write_silence(*(f"saa/recordings/{name}.wav" for name in names))
    rows = "".join(f"{name},{name[:-1]}\n" for name in names)
    Path("saa/speakers_all.csv").write_text("filename,native_language\n" + rows)
    cli("prepare-corpus", "saa", "out")
    assert [*read_text_table(Path("out/utt2lang"))] == names[:3]


def test_invisible_characters_and_number_formats_make_no_new_values(cli):
    rows = "1\tScots\tann\t1\n2\tScots\x00\tann\t01\n3\t\u200bScots\tbob\t2\n4\tScots\tcat\t3E+00\n"
    data, _ = import_table(cli, "path\taccent\tspeaker\tfold\n" + rows)
    assert set(data.get_accents().values()) == {"Scots"}
    assert data.get_table("spk2fold") == {"ann": "1", "bob": "2", "cat": "3"}


def test_an_invalid_set_is_reported_with_its_row_in_the_table_of_regions(cli):
    write_silence("bn/one.wav")
    write_transcript(Path("bn"), "one", "stm", [("Al", "m", 0, 1, "yes")])
    write_files("bn", **{"regions.csv": "show,region,set\none,North,tran\n"})
    error = cli("prepare-corpus", "--corpus=bn", "bn", "out", status=1).err
    assert "regions.csv:2: expected train, dev or test" in error

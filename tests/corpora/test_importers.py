"""The importer of each corpus layout, and their registry."""

import shutil
from pathlib import Path

import pytest

from pyaccent.corpora.entries import CorpusEntry
from pyaccent.corpora.registry import IMPORTERS, Importer, read_corpus
from pyaccent.data.ids import unescape_id
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_json, read_text_table
from tests.support import write_files, write_wav

TABLE = "path,accent,speaker\na.wav,Português,Ana Luz\nb.wav,Scots,Bo\n"


def read_speaker_accents(source, kind="auto"):
    data = read_corpus(Path(source), kind)
    return sorted(
        (unescape_id(data.utt2spk[utterance]), accent)
        for utterance, accent in data.get_accents().items()
    )


def test_a_registered_importer_is_used(monkeypatch):
    def read_entries(root):
        return [CorpusEntry("list:1", root / "a.wav", "Scots", "ann")]

    monkeypatch.setitem(IMPORTERS, "custom", Importer(read_entries))
    assert read_speaker_accents(".", "custom") == [("ann", "Scots")]


def test_every_importer_is_a_choice_of_the_corpus_option(cli):
    error = cli("prepare-corpus", "--corpus=unregistered", ".", "out", status=2).err
    assert [kind for kind in IMPORTERS if kind not in error] == []


def test_fae_accents_and_genders_come_from_file_names_and_inf_files(cli):
    for name in ("AR/FAR00013", "AR/FAR00014", "BP/fbp00001"):
        write_wav(f"fae/speech/{name}.wav", subtype="ULAW")
    write_files(
        "fae/misc",
        **{"FAR00013.inf": "145 general gender male", "AR00014.inf": "1 general gender female"},
    )
    write_files("fae/misc", **{"FBP00001.INF": "9 general gender female"})
    cli("prepare-corpus", "fae", "out")
    assert read_speaker_accents("out") == [
        ("FAR00013", "Arabic"),
        ("FAR00014", "Arabic"),
        ("FBP00001", "Brazilian Portuguese"),
    ]
    assert list(read_text_table(Path("out/spk2gender")).values()) == ["m", "f", "f"]
    assert read_json(Path("out/corpus.json"))["speakers_verified"]
    cli("validate-data-dir", "out")


def test_saa_with_and_without_folds(cli):
    for name in ("dutch1", "dutch10", "thai1"):
        write_wav(f"saa/recordings/{name}.mp3")
    rows = "dutch1,dutch,male\ndutch10,dutch,famale\nthai1,thai,male\nabsent1,thai,male\n"
    Path("saa/speakers_all.csv").write_text("filename,native_language,sex\n" + rows)
    assert read_speaker_accents("saa") == [
        ("dutch1", "dutch"),
        ("dutch10", "dutch"),
        ("thai1", "thai"),
    ]
    rows = "dutch1\tdutch\t3\ndutch10\tdutch\t1\nthai1\tthai\t2\n"
    Path("saa/folds.tsv").write_text("recording\taccent\tfold\n" + rows)
    cli("prepare-corpus", "--min-speakers=1", "saa", "out")
    assert read_text_table(Path("out/spk2set")) == {
        "dutch1": "train",
        "dutch10": "test",
        "thai1": "dev",
    }


def test_directory_names_give_accents_and_speakers(cli):
    for name in (
        "Café/s/x.wav",
        "cafe\u0301/s-1/x.wav",
        "cafe\u0301/s-1/x.flac",
        "Thai/s 2/deep/x.wav",
    ):
        write_wav(f"c/{name}")
    Path("c/Café/s/x.lab").write_text("some\nwords\n")
    Path("c/Thai/.DS_Store").touch()
    cli("prepare-corpus", "c", "out")
    assert read_speaker_accents("out") == [
        ("s", "café"),
        ("s 2", "Thai"),
        ("s-1", "café"),
        ("s-1", "café"),
    ]
    assert read_text_table(Path("out/partial_text")) == {"s-x": "some words"}
    cli("validate-data-dir", "out")


def test_accent_directories_without_speakers_are_unverified(cli):
    for name in ("a/1.wav", "a/2.wav", "b/1.wav"):
        write_wav(f"c/{name}")
    assert "unverified" in cli("prepare-corpus", "c", "out").err
    assert len(set(read_speaker_accents("out"))) == 3


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n").replace(",", ";"),
        TABLE.replace(",", "\t").replace("path", "File Name").replace("speaker", "Speaker_ID"),
        "My study, 2024\n\n" + TABLE.replace("\n", "\n,,\n"),
        TABLE.replace(",", " , "),
        '"' + TABLE.strip().replace(",", '"\t"').replace("\n", '"\n"') + '"',
        TABLE + TABLE,
    ],
)
def test_table_format_variants_give_the_same_corpus(text):
    write_files(".", **{"t.csv": text})
    assert read_speaker_accents("t.csv") == [("Ana Luz", "Português"), ("Bo", "Scots")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,speaker\na.wav,x\n", "t.csv has no header row with the columns path and accent"),
        (TABLE + "c.wav,Hindi, Urdu,Cy\n", "t.csv:4: the row has 4 cells"),
        (TABLE + 'c.wav,"Hindi,Cy\n', "t.csv:4: .* quotation marks"),
        (TABLE + "a.wav,Scots,Bo\n", "t.csv:4: a.wav is also at t.csv:2"),
        (TABLE + "c.wav,Scots,\n", "t.csv:4: the row has no speaker"),
        (TABLE + "touch ran |,Scots,Bo\n", "t.csv:4: .* would be read as a command"),
        ("path,accent,speaker,set\na,x,s,train\nb,x,s,test\n", "t.csv:3: the speaker s is in sets"),
    ],
)
def test_a_malformed_or_inconsistent_table_is_rejected(text, message):
    write_files(".", **{"t.csv": text})
    with pytest.raises(PyaccentError, match=message):
        read_speaker_accents("t.csv")


def test_a_missing_audio_file_is_reported_with_its_row(cli):
    write_wav("a.wav")
    write_files(".", **{"t.csv": TABLE})
    assert "Bo-b (from t.csv:3): " in cli("train", "--method=gmm", "t.csv", "model", status=1).err
    assert not Path("model").exists()


def test_common_voice_keeps_quotation_marks_and_unlabelled_rows(cli):
    write_wav("cv/clips/a.mp3")
    rows = 'c1\ta.mp3\t"Hard, he said.\tIndia (North, South)\nc2\tb.mp3\tNone\t\n'
    Path("cv/validated.tsv").write_text("client_id\tpath\tsentence\taccents\n" + rows)
    assert "1 unlabelled" in cli("prepare-corpus", "cv", "out").err
    assert read_speaker_accents("out") == [("c1", "India (North, South)")]
    assert list(read_text_table(Path("out/text")).values()) == ['"Hard, he said.', "None"]
    assert Path(read_text_table(Path("out/wav.scp"))["c1-a"]).exists()
    assert not Path("out/utt2lang").exists()


def test_kaldi_sets_are_kept_and_dev_comes_from_train(cli):
    line_formats = {"wav_scp": "{0}-1 a.wav\n", "utt2spk": "{0}-1 {0}\n", "utt2lang": "{0}-1 x\n"}
    for set_name, speakers in (("train", "abcd"), ("test", "z")):
        tables = {name: "".join(map(line.format, speakers)) for name, line in line_formats.items()}
        write_files(f"k/{set_name}", **tables)
    cli("prepare-corpus", "k", "out")
    sets = read_text_table(Path("out/spk2set"))
    assert sets.pop("z") == "test"
    assert sorted(sets.values()) == ["dev", "train", "train", "train"]
    shutil.copytree("k/test", "k/dev")
    assert "shares speakers" in cli("prepare-corpus", "k", "out", status=1).err


def test_the_shared_spreadsheet_and_common_voice_tables(formats):
    expected = [("Speaker 1", "Português"), ("Speaker 2", "Português")]
    assert read_speaker_accents(formats / "lists/spreadsheet.csv") == expected
    common_voice = read_corpus(formats / "lists/common-voice.tsv")
    assert (len(common_voice.utt2spk), len(common_voice.get_accents())) == (3, 2)

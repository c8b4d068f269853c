"""The importer of Common Voice, on generated tables with the columns of Mozilla's releases."""

import hashlib
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from pyaccent.corpora.registry import detect_corpus_kind, read_corpus
from pyaccent.data.validation import read_data_dir
from tests.support import ROOT, write_files

RELEASE = "downloads/cv-corpus-17.0-2024-03-15"
OLD_HEADER = "client_id path sentence up_votes down_votes age gender accent"
NEW_HEADER = (
    "client_id path sentence_id sentence sentence_domain up_votes down_votes age gender accents "
    "variant locale segment"
)
SOUTH_ASIA = "India and South Asia (India, Pakistan, Sri Lanka)"


def write_release(rows, header=NEW_HEADER, directory=f"{RELEASE}/en", suffix=".mp3"):
    """Write validated.tsv with a clip for each (client id, accent) of `rows`."""
    lines = [header.split()]
    for index, (client_id, accent) in enumerate(rows):
        cells = {"client_id": client_id, "path": f"{index}{suffix}", "sentence": '"Hard, he said.'}
        cells |= {"accent": accent, "accents": accent, "gender": "female_feminine"}
        lines.append([cells.get(heading, "") for heading in header.split()])
    table = "".join("\t".join(cells) + "\n" for cells in lines)
    write_files(directory, **{"validated.tsv": table, "other.tsv": table})
    write_files(f"{directory}/clips", **{f"{index}.mp3": "" for index in range(len(rows))})


def get_speaker_accents(data):
    return {data.utt2spk[utterance]: accent for utterance, accent in data.get_accents().items()}


def list_speakers(**speaker_counts):
    return [
        (f"{code}{index}", code) for code, count in speaker_counts.items() for index in range(count)
    ]


@pytest.mark.parametrize("source", ["downloads", RELEASE, f"{RELEASE}/en"])
def test_a_release_is_detected_from_each_of_its_directories(source):
    write_release([("ann", "Canadian English"), ("bob", SOUTH_ASIA), ("cat", "")])
    data = read_corpus(Path(source))
    assert data.metadata["corpus"]["kind"] == "common-voice"
    assert get_speaker_accents(data) == {"ann": "north-american", "bob": "south-asian"}
    assert [*data.get_table("text").values()] == ['"Hard, he said.'] * 3
    assert data.get_table("spk2gender") == dict.fromkeys(["ann", "bob", "cat"], "f")
    assert data.get_table("wav.scp")["bob-1"] == os.path.abspath(f"{RELEASE}/en/clips/1.mp3")


def test_old_codes_and_new_descriptions_give_the_same_labels():
    accents = {
        "north-american": ("us", "United States English"),
        "english": ("england", "England English"),
        "australian": ("australia", "Australian English"),
        "south-asian": ("indian", SOUTH_ASIA),
        "southern-african": ("african", "Southern African (South Africa, Zimbabwe, Namibia)"),
        "south-atlantic": ("southatlandtic", "South Atlantic (Falkland Islands, Saint Helena)"),
        "filipino": ("philippines", "Filipino"),
    }
    old_rows = [(label, code) for label, (code, _) in accents.items()]
    write_release([*old_rows, ("ann", "other")], OLD_HEADER, "old", suffix="")
    write_release([(label, description) for label, (_, description) in accents.items()])
    for source in ("old", RELEASE):
        data = read_corpus(Path(source))
        assert get_speaker_accents(data) == {label: label for label in accents}
        assert all(map(os.path.isfile, data.get_table("wav.scp").values()))


def test_a_speaker_has_a_label_only_if_all_their_accents_have_it(cli):
    rows = [
        ("both", "United States English,Canadian English"),
        ("bar", "Canadian English|United States English"),
        ("late", ""),
        ("late", "Welsh English"),
        ("two", f"{SOUTH_ASIA},England English"),
        ("edited", "Welsh English"),
        ("edited", "Irish English"),
        ("mixed", "United States English,German"),
        ("free", "english"),
        ("abbreviation", "NA"),
    ]
    write_release(rows)
    messages = cli("prepare-corpus", RELEASE, "out").err
    data = read_data_dir(Path("out"))
    expected = {"both": "north-american", "bar": "north-american", "late": "welsh"}
    assert get_speaker_accents(data) == expected
    assert len(data.utt2spk) == len(rows)
    assert "3 speakers name several accents" in messages
    assert "2 speakers are unlabelled" in messages and "'english', 'NA'" in messages


def test_the_table_importer_keeps_mozillas_labels_and_ids():
    client_id = hashlib.sha512(b"ann").hexdigest()
    write_release([(client_id, SOUTH_ASIA)], directory="en")
    assert get_speaker_accents(read_corpus(Path("en"), "table")) == {client_id: SOUTH_ASIA}
    assert get_speaker_accents(read_corpus(Path("en/validated.tsv"))) == {client_id: SOUTH_ASIA}
    for source in ("en", "en/other.tsv"):
        data = read_corpus(Path(source), "common-voice")
        assert get_speaker_accents(data) == {client_id[:16]: "south-asian"}


def test_client_ids_with_the_same_prefix_stay_distinct():
    client_ids = [f"{index:0128x}" for index in range(2)]
    write_release([(client_id, "us") for client_id in client_ids])
    assert [*read_corpus(Path(RELEASE)).utt2spk.values()] == client_ids


def test_a_release_in_another_language_is_detected_as_a_table():
    write_release([("ann", "france"), ("bob", "belgium"), ("cat", "canada")], OLD_HEADER, "fr")
    assert detect_corpus_kind(Path("fr")) == "table"


def test_accents_with_few_speakers_are_dropped_with_a_message(cli):
    write_release(list_speakers(us=6, canada=4, england=10, wales=9), OLD_HEADER)
    assert "under 10 speakers: welsh (9)" in cli("prepare-corpus", RELEASE, "out").err
    accents = read_data_dir(Path("out")).get_accents()
    assert Counter(accents.values()) == {"north-american": 10, "english": 10}
    assert "3 accents" in cli("prepare-corpus", "--min-speakers=9", RELEASE, "out").err


def test_the_default_minimum_is_lower_in_a_small_corpus(cli):
    write_release(list_speakers(us=10, england=4, wales=2), OLD_HEADER)
    messages = cli("prepare-corpus", RELEASE, "out").err
    assert "under 3 speakers: welsh (2)" in messages and "2 accents" in messages
    assert "1 accents" in cli("prepare-corpus", "--min-speakers=10", RELEASE, "out").err


def test_sampling_limits_speakers_and_utterances_and_depends_on_the_seed(cli):
    unlabelled = [(f"none{index}", "") for index in range(6)]
    write_release((list_speakers(us=20, england=10) + unlabelled) * 3, OLD_HEADER)
    samples = []
    for seed in (0, 0, 1):
        options = "--max-speakers=5", "--max-utterances=2", f"--split-seed={seed}"
        cli("prepare-corpus", *options, RELEASE, "out")
        data = read_data_dir(Path("out"))
        assert [*map(len, data.get_spk2utt().values())] == [2] * 15
        assert Counter(get_speaker_accents(data).values()) == {"north-american": 5, "english": 5}
        samples.append(data.utt2spk)
    assert samples[0] == samples[1] != samples[2]


def test_sampling_draws_from_each_of_the_corpus_folds(cli):
    rows = "".join(f"{index}.wav,scots,{index % 5 + 1}\n" for index in range(50))
    write_files(".", **{"table.csv": "path,accent,fold\n" + rows})
    cli("prepare-corpus", "--max-speakers=10", "table.csv", "out")
    folds = read_data_dir(Path("out")).get_table("spk2fold")
    assert Counter(folds.values()) == dict.fromkeys("12345", 2)


def test_errors_name_the_remedy(cli):
    def get_error(source):
        return cli("prepare-corpus", "--corpus=common-voice", source, "out", status=1).err

    write_files("corpus", **{"mine.tsv": "path\taccent\na.wav\tus\n"})
    assert "has neither validated.tsv nor en/validated.tsv" in get_error("corpus")
    assert "Give --corpus table" in get_error("corpus/mine.tsv")
    write_release([("ann", "us")])
    write_release([("ann", "us")], directory="downloads/cv-corpus-18.0/en")
    assert "holds several releases" in get_error("downloads")


@pytest.mark.parametrize(
    ("corpus_dir", "options", "expected"),
    [
        (RELEASE, [], f"{RELEASE}/en/lm_text.txt"),
        (f"{RELEASE}/en", [], f"{RELEASE}/en/lm_text.txt"),
        (f"{RELEASE}/en/other.tsv", [], f"{RELEASE}/en/lm_text.txt"),
        (f"{RELEASE}/en/clips", [], ""),
        (RELEASE, ["--lm-text", "mine.txt"], "mine.txt"),
        (RELEASE, ["--lm", "mine.txt"], ""),
    ],
)
def test_the_recipe_takes_the_corpus_lm_text_by_default(corpus_dir, options, expected):
    write_release([("ann", "us")])
    write_files(f"{RELEASE}/en", **{"lm_text.txt": "ONE\n"})
    write_files(".", **{"mine.txt": "TWO\n"})
    script = '. "$root/utils/parse_options.sh"; load_settings data; list_settings'
    variables = {"root": str(ROOT), "corpus": "common-voice", "corpus_dir": corpus_dir}
    output = subprocess.check_output(
        ["bash", "-euc", script, "run.sh", *options], env=os.environ | variables, text=True
    )
    assert {f"lm_text={expected}", "lm_order=3"} <= set(output.splitlines())


def test_a_spontaneous_speech_release_keeps_its_sets():
    header = "client_id\taudio_file\tprompt\ttranscription\taccents\tsplit\n"
    rows = "ann\t1.mp3\tWhy?\tBecause.\tIrish English\ttest\nbob\t2.mp3\tWhy?\tNo.\t\t\n"
    write_files("corpus", **{"ss-corpus-en.tsv": header + rows})
    write_files("corpus/audios", **{"1.mp3": "", "2.mp3": ""})
    data = read_corpus(Path("corpus"), "common-voice")
    assert get_speaker_accents(data) == {"ann": "irish"}
    assert data.get_table("spk2set") == {"ann": "test", "bob": "train"}
    assert all(map(os.path.isfile, data.get_table("wav.scp").values()))

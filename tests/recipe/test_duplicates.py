"""run.sh removes duplicate audio before it splits a corpus. All speech here is synthetic."""

import shutil
from pathlib import Path

import numpy as np

from pyaccent.io.text import read_json, read_text_table, write_tsv
from tests.recipe.fault_injection import run_to_completion
from tests.support import ROOT, synthesise_speech, write_wav

SETS = "train", "dev", "test"
SPEAKER_SETS = "train", "train", "dev", "test"


def write_table_corpus(columns):
    """Write 2 accents x 4 speakers x 2 recordings. Test's north3-0 duplicates train's east0-0."""
    rows = []
    for accent_index, accent in enumerate(("east", "north")):
        for speaker_index, set_name in enumerate(SPEAKER_SETS):
            speaker = f"{accent}{speaker_index}"
            for take in range(2):
                samples = synthesise_speech([accent_index, speaker_index, take], accent, 3.0)
                path = write_wav(f"audio/{speaker}/{take}.wav", samples)
                row = {"path": path, "speaker": speaker, "set": set_name, "accent": accent}
                rows.append(row | {"text": f"sentence of {accent}"})
    shutil.copyfile("audio/east0/0.wav", "audio/north3/0.wav")
    columns = ["path", "speaker", "set", *columns]
    write_tsv(Path("list.tsv"), columns, ([row[name] for name in columns] for row in rows))
    return [ROOT / "run.sh", "--corpus=table", "--corpus-dir=list.tsv"]


def write_kaldi_corpus(cli):
    """Convert that corpus to the data directory `kaldi_data`, without its accents."""
    write_table_corpus(["accent", "text"])
    cli("prepare-corpus", "list.tsv", "kaldi_data")
    Path("kaldi_data/utt2lang").unlink()
    return [ROOT / "run.sh", "--corpus=kaldi", "--corpus-dir=kaldi_data"]


def list_sets_with_duplicate(directory):
    duplicate_bytes = Path("audio/east0/0.wav").read_bytes()
    return [
        name
        for name in SETS
        for path in read_text_table(Path(directory, name, "wav.scp")).values()
        if Path(path).read_bytes() == duplicate_bytes
    ]


def test_a_duplicate_is_in_one_set_of_the_classifier_and_of_the_recogniser():
    command = write_table_corpus(["accent", "text"])
    run_to_completion([*command, "--stop-stage=3"])
    assert list_sets_with_duplicate("data") == ["train"]
    assert len(read_text_table(Path("data/test/utt2spk"))) == 3

    run_to_completion([*command, "--stage=9.1", "--stop-stage=9.1"])
    assert read_text_table(Path("data/audited/copies")) == {"north3-0": "east0-0"}

    run_to_completion([*command, "--stage=11", "--stop-stage=11"])
    assert list_sets_with_duplicate("data/asr/plp") == ["train"]
    assert list_sets_with_duplicate("data/asr/plp_pitch") == ["train"]


def test_a_corpus_without_accents_is_audited_for_the_recogniser(cli):
    run_to_completion([*write_kaldi_corpus(cli), "--stop-stage=11", "--set=asr_pitch=false"])
    assert list_sets_with_duplicate("data/asr/plp") == ["train"]
    assert [*read_text_table(Path("data/asr/plp/test/text"))] == ["east3-0", "east3-1", "north3-1"]


def test_the_duplicate_that_has_a_transcript_is_kept(cli):
    write_table_corpus(["accent", "text"])
    table = Path("list.tsv")
    table.write_text(table.read_text().replace("sentence of east", "", 1))
    cli("prepare-corpus", table, "all")
    cli("audit-corpus", "all", "audited")
    assert read_text_table(Path("audited/copies")) == {"east0-0": "north3-0"}


def test_a_duplicate_under_one_speaker_id_stays_in_that_speakers_set():
    command = write_table_corpus(["accent"])
    write_wav("audio/north3/0.wav", synthesise_speech(99, "north", 3.0))
    shutil.copyfile("audio/east0/0.wav", "audio/east0/1.wav")
    run_to_completion([*command, "--stop-stage=3"])
    assert list_sets_with_duplicate("data") == ["train", "train"]


def test_recordings_without_speech_do_not_change_the_audit(cli):
    write_table_corpus(["accent"])
    cli("prepare-corpus", "list.tsv", "all")
    cli("audit-corpus", "all", "expected")
    loud_noise = np.random.default_rng(0).normal(0, 3000, 24000).astype(np.int16)
    with open("list.tsv", "a") as table:
        for speaker in ("east0", "east1"):
            path = write_wav(f"audio/{speaker}/noise.wav", loud_noise)
            table.write(f"{path}\t{speaker}\ttrain\teast\n")
    cli("prepare-corpus", "list.tsv", "all")
    cli("audit-corpus", "all", "audited")
    assert read_json(Path("audited/audit.json")) == read_json(Path("expected/audit.json"))

"""score-whisper-model, with the smallest Whisper on synthetic speech."""

from pathlib import Path

from pyaccent.io.text import read_text_table, read_tsv
from tests.espeak import SENTENCE, synthesise_sentence
from tests.support import write_files


def test_whisper_is_scored_by_speaker_and_region(cli, whisper):
    synthesise_sentence()
    write_files(
        "data",
        wav_scp="a espeak/a.wav\nb espeak/a.wav\n",
        utt2spk="a s1\nb s2\n",
        utt2lang="a scottish\nb welsh\n",
        text=f"a {SENTENCE}\nb quite different\n",
    )
    cli("score-whisper-model", "--nj=2", whisper, "data", "whisper_stock/score_test")
    assert "father" in read_text_table(Path("whisper_stock/score_test/hyp"))["a"]
    rows = read_tsv(Path("whisper_stock/score_test/errors.tsv"))
    assert [(row["region"], row["words"]) for row in rows] == [("scottish", "16"), ("welsh", "2")]
    assert float(rows[0]["wer"]) < 50 < float(rows[1]["wer"])
    rerun = cli("score-whisper-model", whisper, "data", "whisper_stock/score_test")
    assert "is up to date" in rerun.err


def test_unreadable_audio_is_an_error_and_not_a_deletion(cli, whisper):
    write_files("data", wav_scp="a data/text\n", utt2spk="a s\n", text="a word\n")
    assert "wav.scp:1" in cli("score-whisper-model", whisper, "data", "score", status=1).err

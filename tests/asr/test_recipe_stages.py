"""The recogniser's stages of run.sh, on corpora in third-party layouts."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from pyaccent.io.text import read_text_table, read_tsv, write_text_table
from pyaccent.lang.text import normalise_text
from tests.support import ROOT, write_transcript, write_wav

FAST_SETTINGS = "mono_iters=8", "asr_iters=4", "asr_splice=0", "asr_pitch=false", "mmie_iters=1"
FAST_SETTINGS += "mono_gaussians=300", "music_dir=none"


def run_recipe(*arguments):
    command = [
        ROOT / "run.sh",
        *map(str, arguments),
        *(f"--set={setting}" for setting in FAST_SETTINGS),
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process


def test_every_stage_runs_on_kaldi_sets_with_a_lexicon_and_extra_lm_text(asr_dir):
    for name in ("train", "test"):
        Path("corpus", name).mkdir(parents=True)
        for table in ("wav.scp", "utt2spk", "text"):
            shutil.copy(asr_dir / name / table, Path("corpus", name))
    Path("lexicon").write_text((asr_dir / "dict/lexicon.txt").read_text().lower())
    Path("more text").write_text("My father found a pear, near the sea.\n")
    options = (
        "--lexicon",
        "lexicon",
        "--lm-text",
        "more text",
        "--set=lm_max_ngrams=60",
        "--set=asr_speeds=0.9",
        "--set=partner_splice=1",
    )
    process = run_recipe("--corpus", "kaldi", "--corpus-dir", "corpus", *options)
    assert "Skipped: the corpus names no genders" in process.stderr
    rows = read_tsv(Path("exp/results/wer.tsv"))
    assert " ".join(row["system"] for row in rows) == (
        "tri sat speed mllr mmie rescored consensus combined pooled clusters exported "
        "true_segments show_id"
    )
    assert [*rows[0]] == ["system", "all", "sum", "ave"]
    assert float(rows[-1]["sum"]) < 15
    assert read_tsv(Path("exp/results/wer_details.tsv"))[2]["against"] == "sat"
    assert len(read_tsv(Path("exp/results/wer_speakers.tsv"))) == 2
    assert " father " in Path("exp/asr/consensus/ctm_test/ctm").read_text()
    frame_counts = read_text_table(Path("data/asr/plp/train_speeds/utt2num_frames"))
    key = min(frame_counts)
    assert int(frame_counts[f"sp0.9-{key}"]) / int(frame_counts[key]) == pytest.approx(
        1 / 0.9, abs=0.01
    )


def test_a_corpus_of_one_speaker_trains_a_model_to_align_with(cli, asr_dir):
    Path("corpus").mkdir()
    for table in ("wav.scp", "utt2spk", "text"):
        shutil.copy(asr_dir / "dev" / table, "corpus")
    process = run_recipe("--corpus", "kaldi", "--corpus-dir", "corpus")
    assert "too few speakers for dev and test" in process.stderr
    key, path = next(iter(read_text_table(Path("corpus/wav.scp")).items()))
    transcript = read_text_table(Path("corpus/text"))[key]
    ctm = cli("align", "exp/align_model", path, transcript).out
    assert [line.split()[4] for line in ctm.splitlines()] == transcript.upper().split()


def test_every_stage_runs_on_broadcast_news_in_all_transcript_formats(asr_dir):
    audio_paths = read_text_table(asr_dir / "all/wav.scp")
    transcripts = read_text_table(asr_dir / "all/text")
    show_definitions = [
        ("1996", ["m1", "f1"], "train"),
        ("1997", ["m2", "f2"], "train"),
        ("utf", ["m3", "f3"], "train"),
        ("stm", ["m4"], "dev"),
        ("stm", ["m7", "f4"], "test"),
    ]
    csv_lines = ["show,region,set"]
    for show_index, (transcript_format, speakers, set_name) in enumerate(show_definitions):
        show = f"show{show_index}"
        clips, turns = [], []
        for key, path in audio_paths.items():
            speaker, gender = key[:2], key[0]
            if speaker in speakers:
                start = sum(map(len, clips)) / 16000
                clips.append(soundfile.read(path, dtype="int16")[0])
                end = start + len(clips[-1]) / 16000
                turns.append((speaker, gender, start, end, transcripts[key]))
        write_wav(f"bn/{show}.sph", np.concatenate(clips), 16000, format="NIST")
        write_transcript(Path("bn"), show, transcript_format, turns[1:])  # one is not transcribed
        csv_lines.append(f"{show},US,{set_name}")
    Path("bn/shows.csv").write_text("\n".join(csv_lines))
    process = run_recipe(
        "--corpus", "bn", "--corpus-dir", "bn", "--set=partner_splice=0", "--set=adaptations="
    )
    assert "Skipped: the training set has fewer than two regions" in process.stderr
    row = read_tsv(Path("exp/results/wer_details.tsv"))[-1]
    assert row["system"] == "show_id"
    assert float(row["test"]) < 15
    assert float(row["ins"]) < 3  # words in the untranscribed turn are not scored


@pytest.mark.parametrize("has_original_layout", [True, False])
def test_speechocean_is_imported_from_both_layouts(cli, asr_dir, has_original_layout):
    for set_name in ("train", "test"):
        set_dir = Path("corpus", set_name)
        set_dir.mkdir(parents=True)
        speakers = read_text_table(asr_dir / set_name / "utt2spk")
        transcripts = read_text_table(asr_dir / set_name / "text")
        utt2spk, text_lines = {}, []
        for key, source_path in read_text_table(asr_dir / set_name / "wav.scp").items():
            if has_original_layout:
                utterance = key.replace("-", "0")
                link = Path(f"corpus/WAVE/SPEAKER{speakers[key]}/{utterance}.WAV")
            else:
                utterance = key
                link = Path(f"corpus/audio/{utterance}.wav")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source_path)
            utt2spk[utterance] = speakers[key]
            text_lines.append(f"{utterance}\t{' '.join(normalise_text(transcripts[key]))}\n")
        write_text_table(set_dir / "utt2spk", utt2spk)
        (set_dir / "text").write_text("".join(text_lines))
        shutil.copy(asr_dir / set_name / "spk2gender", set_dir)
    cli("prepare-corpus", "corpus", "all")
    cli("validate-data-dir", "all")
    speaker_sets = read_text_table(Path("all/spk2set"))
    assert {speaker for speaker, name in speaker_sets.items() if name == "test"} == {"f4", "m7"}
    assert list(speaker_sets.values()).count("dev") == 1
    assert ("f4-f400" if has_original_layout else "f4-0") in read_text_table(Path("all/text"))


def test_inspect_describes_the_recognisers_files(cli, asr_dir):
    assert "a GMM-HMM of 200 states" in cli("inspect", asr_dir / "tri").out
    assert "20 lattices" in cli("inspect", asr_dir / "tri/decode").out
    assert "a graph of" in cli("inspect", asr_dir / "tri/graph/HCLG.fst").out
    assert "200 leaves" in cli("inspect", asr_dir / "tri/tree").out

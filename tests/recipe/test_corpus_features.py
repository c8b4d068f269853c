"""run.sh on a Kaldi corpus of synthetic speech that has features, and no audio or genders."""

from pathlib import Path

from pyaccent.io.text import read_text_table, read_tsv
from tests.recipe.fault_injection import SMALL_RUN_SETTINGS, run_to_completion, write_spoken_corpus
from tests.support import ROOT

SETTINGS = "feature_type=corpus", "adaptations=chosen"


def test_the_recipe_runs_to_its_report_without_audio(cli):
    cli("prepare-corpus", write_spoken_corpus(Path.cwd()), "corpus")
    wspecifier = f"ark,scp:{Path.cwd()}/own.ark,corpus/feats.scp"
    cli("compute-mfcc-feats", "--allow-downsample", "scp:corpus/wav.scp", wspecifier)
    for name in ("wav.scp", "reco2origin"):
        Path("corpus", name).unlink()
    settings = [f"--set={setting}" for setting in [*SMALL_RUN_SETTINGS, *SETTINGS]]
    command = [ROOT / "run.sh", "--corpus=kaldi", "--corpus-dir=corpus", *settings]
    assert "Skipped: it needs audio" in run_to_completion(command)

    classifiers = {row["system"] for row in read_tsv(Path("exp/results/accent.tsv"))}
    assert {"mmi_hlda", "supervector", "fusion"} <= classifiers
    wers = {row["system"]: float(row["sum"]) for row in read_tsv(Path("exp/results/wer.tsv"))}
    assert {"tri", "sat", "mmie", "accent_aware", "chosen"} <= wers.keys()
    assert wers["sat"] < 30

    audio_path = next(Path().glob("*/0.wav"))
    for command, model in (("classify", "exp/accent_model"), ("transcribe", "exp/asr_model")):
        assert "cannot take audio" in cli(command, model, audio_path, status=1).err
    cli("make-accent-feats", "--like=exp/accent_model", "corpus", "accent_feats")
    cli("score-accents", "accent_feats", "exp/ml", "scores")
    cli("identify-accents", "corpus", "exp/accent_model", "labelled")
    regions = read_text_table(Path("labelled/spk2region"))
    assert sum(speaker.startswith(region) for speaker, region in regions.items()) >= 7  # of 10
    cli("make-asr-feats", "--like=exp/asr_model/system", "corpus", "asr_feats")
    cli("decode-data", "exp/asr_model/graph", "asr_feats", "exp/asr_model/system", "decode")

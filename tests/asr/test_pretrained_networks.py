"""Whisper in the recogniser: its encoder's features, its decoder's rescoring, and the two alone."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import pyaccent
from pyaccent.asr.lattice_generation import read_lattices
from pyaccent.io.text import read_json, read_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_viterbi_costs
from tests.asr.scoring import read_wer
from tests.support import LOW_ACOUSTIC_SCALE_OPTION, load_table, write_wav


def read_best_graph_cost(decode_dir, key):
    lattice: Lattice = dict(read_lattices(Path(decode_dir), Lang(Path("graph"))))[key]
    return compute_viterbi_costs(lattice, lattice.compute_arc_costs(0))[-1]


def test_encoder_features_and_decoder_rescoring_work_from_training_to_export(
    cli, shows_dir, whisper
):
    lang, tri = shows_dir / "lang", shows_dir / "tri"
    cli("prepare-encoder", "--layers=top", whisper, "pretrained")
    cli("encode-data", shows_dir / "feats", "pretrained", "layers")
    cli("train-encoder-lda", "--dim=12", shows_dir / "train", lang, tri, "layers", "lda")
    for set_name in ("train", "test"):
        cli("add-encoder-feats", shows_dir / set_name, "layers", "lda", set_name)
    size_options = "--iters=3", "--states=150", "--gaussians=300", "--deltas=1"
    cli("train-triphones", "--sat", *size_options, "train", lang, tri, "sat")
    cli("train-map", "train", lang, "sat", "map")
    cli("make-graph", lang, "sat", "graph")
    cli("decode-data", LOW_ACOUSTIC_SCALE_OPTION, "graph", "test", "map", "decode")
    cli("score-lattices", "--consensus", "test", "graph", "decode", "score")
    assert read_wer("score") < 3
    stderr = cli("decode-data", "graph", shows_dir / "test", "sat", "out", status=1).err
    assert "for recognition with an encoder" in stderr

    # The exported model contains the encoder, and computes the same features from audio.
    export_arguments = "map", lang, "graph", "score", shows_dir / "partitioner", "model"
    assert "--encoder" in cli("export-asr-model", *export_arguments, status=1).err
    cli("export-asr-model", "--encoder=lda", *export_arguments)
    assert read_json(Path("model/model.json"))["format_version"] == 4
    shutil.rmtree("lda")
    key, path = next(iter(read_text_table(shows_dir / "test/wav.scp").items()))
    transcript = pyaccent.load_recogniser("model").transcribe(path)
    assert transcript.text == read_text_table(Path("score/hyp"))[key]
    Path("keys").write_text(f"{key}\n")
    cli("subset-data-dir", "--utt-list=keys", shows_dir / "test", "subset")
    cli("make-asr-feats", "--like=model/system", "subset", "recomputed")
    difference = load_table("scp:recomputed/feats.scp")[key] - load_table("scp:test/feats.scp")[key]
    assert np.abs(difference).mean() < 0.05

    # Rescoring adds the decoder's cost to the graph cost.
    cli("prepare-decoder", whisper, "decoder")
    cli("rescore-with-decoder", "graph", "decode", "layers", "decoder", "rescored")
    score_inputs = "test", "graph", "rescored"
    cli("score-lattices", "--first-pass=decode", *score_inputs, "rescore")
    stderr = cli("score-lattices", "--tuned=rescore", *score_inputs, "out", status=2).err
    assert "--first-pass" in stderr
    assert read_wer("rescore") < 3
    assert read_best_graph_cost("rescored", key) > read_best_graph_cost("decode", key) + 1

    export_arguments = "map", lang, "graph", "rescore", shows_dir / "partitioner", "full_model"
    network_options = "--encoder=model/system/encoder", "--decoder=decoder"
    cli("export-asr-model", *network_options, *export_arguments)
    shutil.rmtree("decoder")
    transcript = pyaccent.load_recogniser("full_model").transcribe(path)
    assert transcript.text == read_text_table(Path("rescore/hyp"))[key]


@pytest.mark.parametrize("use_partitioner", [False, True])
def test_whisper_transcribes_a_show_with_word_times(
    cli, shows_dir, whisper, sclite, use_partitioner
):
    options = [f"--partitioner={shows_dir / 'model'}"] if use_partitioner else []
    ctm = cli("transcribe", "--format=ctm", *options, whisper, shows_dir / "shows/show0001.wav").out
    Path("ctm").write_text(re.sub(r"[,.?!] ", " ", ctm))
    word_count, *error_counts = sclite("-r", shows_dir / "shows/stm", "stm", "-h", "ctm", "ctm")
    # On this synthetic speech, whisper-tiny's WER is 43%, or 38% with the partitioner. sclite
    # assigns words to segments by time, so wrong times would be errors too.
    assert sum(error_counts) < 0.5 * word_count


def test_whisper_gives_no_words_for_silence(cli, whisper):
    write_wav("silence.wav", np.zeros(32000), 16000)
    assert cli("transcribe", whisper, "silence.wav").out == "silence.wav\t\n"

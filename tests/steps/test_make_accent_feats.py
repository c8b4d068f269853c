"""The step make_accent_feats: agreement with Kaldi, sample rates, and unusable utterances."""

from pathlib import Path

import numpy as np

from pyaccent.io.text import read_json, read_text_table
from tests.support import assert_same_tables, load_table, write_files, write_wav


def test_the_papers_setting_equals_kaldis_pipeline(cli, kaldi):
    write_wav("a.wav")
    write_files("data", wav_scp="a a.wav\n")
    cli("make-accent-feats", "--vad=false", "--dither=0", "data", "out")
    plp_options = "--dither=0", "--sample-frequency=8000"
    kaldi("compute-plp-feats", *plp_options, "scp:data/wav.scp", "ark:plp")
    kaldi("add-deltas", "--delta-order=3", "ark:plp", "ark:deltas")
    kaldi("compute-cmvn-stats", "ark:deltas", "ark:stats")
    kaldi("apply-cmvn", "--norm-vars", "ark:stats", "ark:deltas", "ark:expected")
    expected = load_table("ark:expected")
    assert expected["a"].shape == (198, 52)
    assert_same_tables(load_table("scp:out/feats.scp"), expected, atol=5e-3)


def test_a_mixed_corpus_is_resampled_to_its_lowest_rate(cli):
    for name, rate in {"a": 44100, "b": 8000, "c": 16000}.items():
        write_wav(f"{name}.wav", rate=rate)
    write_files("data", wav_scp="a a.wav\nb b.wav\nc c.wav\n")
    cli("make-accent-feats", "data", "out")
    assert read_json(Path("out/frontend.json"))["plp"]["frames"]["sample_frequency"] == 8000

    write_files("wideband", wav_scp="a a.wav\n")
    cli("make-accent-feats", "--like", "out", "wideband", "like_out")
    expected = load_table("scp:out/feats.scp")["a"]
    np.testing.assert_array_equal(load_table("scp:like_out/feats.scp")["a"], expected)


def format_usable_entries(utterance_count):
    return "".join(f"u{index:02} a.wav\n" for index in range(utterance_count))


def test_dropped_utterances_are_listed_with_reasons(cli):
    write_wav("a.wav")
    write_wav("silent.wav", np.zeros(8000))
    write_files("data", wav_scp=format_usable_entries(40) + "x missing.wav\ny silent.wav\n")
    assert "2 of 42" in cli("make-accent-feats", "data", "out").err
    drop_reasons = read_text_table(Path("out/dropped"))
    assert "wav.scp:41: x: missing.wav does not exist" in drop_reasons["x"]
    assert "wav.scp:42: y: no speech" in drop_reasons["y"]
    assert len(read_text_table(Path("out/utt2spk"))) == 40


def test_too_many_dropped_utterances_stop_the_step(cli):
    write_wav("a.wav")
    write_files("data", wav_scp=format_usable_entries(9) + "x missing.wav\n")
    assert "over 5%" in cli("make-accent-feats", "data", "out", status=1).err
    assert [path.name for path in Path("out").glob("[!.]*")] == ["log"]

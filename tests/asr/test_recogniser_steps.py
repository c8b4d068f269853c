"""The recogniser's steps for training, adaptation, decoding and scoring, on good and bad input."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup
from pyaccent.fst.files import encode_const_fst
from pyaccent.fst.model import read_fst
from pyaccent.io.tables import read_archive, read_file, read_integers
from pyaccent.io.text import read_json, read_text_table, read_tsv, write_text_table
from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.directory import Lang
from pyaccent.lang.text import normalise_text
from pyaccent.lattice.files import read_lattice
from pyaccent.lattice.paths import find_path_with_words
from tests.asr.scoring import read_error_counts, read_wer
from tests.support import LOW_ACOUSTIC_SCALE_OPTION, compute_sentence_costs, write_files

MAX_WER = 3  # per cent, on the 175 words of the test set


def score_decode(cli, asr_dir, decode_dir, *options, data=None):
    """Score `decode_dir` against `data` (default: the test set) into score/; return the WER."""
    cli("score-lattices", *options, data or asr_dir / "test", asr_dir / "lang", decode_dir, "score")
    return read_wer("score")


def read_best_path_costs(decode_dir, acoustic_scale):
    lattices = read_archive(Path(decode_dir, "lat.1.gz"), read_lattice)
    costs = [
        min(compute_sentence_costs(lattice, acoustic_scale).values()) for _, lattice in lattices
    ]
    return np.array(costs)


def sum_best_path_costs(decode_dir):
    return read_best_path_costs(decode_dir, 1.0).sum()


def add_clips(cli, asr_dir, set_name, clips):
    """Copy a set to data/, add `clips` of (key, samples, text), and compute its features."""
    tables = {
        name: read_text_table(asr_dir / set_name / name) for name in ("wav.scp", "utt2spk", "text")
    }
    for key, samples, text in clips:
        soundfile.write(f"{key}.wav", samples, 16000)
        tables["wav.scp"][key] = f"{key}.wav"
        tables["utt2spk"][key] = key
        tables["text"][key] = text
    Path("raw").mkdir()
    for name, table in tables.items():
        write_text_table(Path("raw", name), table)
    cli("make-asr-feats", "--like", asr_dir / "tri", "raw", "data")
    return Path("data")


@pytest.mark.parametrize("system", ["tri", "sat"])
def test_unseen_speakers_and_sentences_are_recognised(cli, asr_dir, system):
    assert GmmHmmSystem.read(asr_dir / system).model.dim == 42
    assert score_decode(cli, asr_dir, asr_dir / system / "decode") < MAX_WER


def test_mllr_lowers_the_cost_of_the_best_paths(cli, asr_dir):
    cli("decode-data", "--mllr", asr_dir / "sat/graph", asr_dir / "test", asr_dir / "sat", "decode")
    assert sum_best_path_costs("decode") < sum_best_path_costs(asr_dir / "sat/decode") - 1000
    assert score_decode(cli, asr_dir, "decode") < MAX_WER


def test_the_gender_dependent_model_is_selected_with_or_without_labels(cli, asr_dir):
    cli("train-map", asr_dir / "train", asr_dir / "lang", asr_dir / "tri", "gender")
    assert [*GmmHmmSystem.read(Path("gender")).variants] == [
        SpeakerGroup("", "f"),
        SpeakerGroup("", "m"),
    ]
    shutil.copytree(asr_dir / "test", "unlabelled")
    Path("unlabelled/spk2gender").unlink()
    for data in (asr_dir / "test", "unlabelled"):
        cli("decode-data", asr_dir / "tri/graph", data, "gender", "decode")
        assert read_text_table(Path("decode/spk2variant")) == {"f4": "f", "m7": "m"}
    assert sum_best_path_costs("decode") < sum_best_path_costs(asr_dir / "tri/decode")


def test_the_mmi_objective_increases_in_every_iteration(cli, asr_dir):
    cli("train-mono", "--iters=2", "--gaussians=1", asr_dir / "train", asr_dir / "lang", "mono")
    inputs = asr_dir / "train", asr_dir / "lang", "mono"
    cli("make-denlats", "--beam=20", "--lattice-beam=15", *inputs, "denlats")
    text = read_text_table(asr_dir / "train/text")
    lang = Lang(asr_dir / "lang")
    lattices = dict(read_archive(Path("denlats/lat.1.gz"), read_lattice))
    for key, transcript in text.items():
        assert (
            find_path_with_words(lattices[key], lang.encode_transcript(transcript)[0]) is not None
        )
    cli("train-mmi", "--boost=0", "--iters=4", *inputs, "denlats", "mmie")
    objectives = [float(row["objective"]) for row in read_tsv(Path("mmie/objective.tsv"))]
    assert len(objectives) == 5
    assert (np.diff(objectives) > 0).all()


def test_the_reference_is_added_to_a_denominator_lattice_that_lacks_it(cli, asr_dir):
    shutil.copytree(asr_dir / "train", "data")
    text = read_text_table(Path("data/text"))
    key = min(key for key in text if "a pear" in text[key])
    text[key] = text[key].replace("a pear", "a sea")
    write_text_table(Path("data/text"), text)
    cli("make-denlats", "--lattice-beam=1", "data", asr_dir / "lang", asr_dir / "tri", "denlats")
    lattice = dict(read_archive(Path("denlats/lat.1.gz"), read_lattice))[key]
    costs = compute_sentence_costs(lattice, 0.1)
    reference = tuple(Lang(asr_dir / "lang").encode_transcript(text[key])[0])
    assert costs[reference] > min(costs.values()) + 1


def test_pronunciation_and_silence_probabilities_are_estimated_from_alignments(cli, asr_dir):
    cli(
        "estimate-pron-probs",
        asr_dir / "train",
        asr_dir / "dict",
        asr_dir / "lang",
        asr_dir / "tri",
        "dict",
    )
    dictionary = Dictionary.read(Path("dict"))
    assert dictionary.silence_probability < 0.3  # espeak-ng does not pause between words
    probabilities = [list(variants.values()) for variants in dictionary.lexicon.values()]
    assert set(map(max, probabilities)) == {1}
    assert min(map(min, probabilities)) < 0.3


def test_error_counts_match_sclite_for_text_and_ctm(cli, asr_dir, sclite):
    shutil.copytree(asr_dir / "test", "data")
    rng = np.random.default_rng(0)
    text = read_text_table(Path("data/text"))
    for key, line in text.items():  # references that cause all three kinds of error
        words = normalise_text(line)
        text[key] = " ".join(rng.permutation(words[: rng.integers(4, 20)] + words[:2]))
    write_text_table(Path("data/text"), text)
    score_decode(cli, asr_dir, asr_dir / "sat/decode", "--consensus", data="data")
    cli(
        "make-ctm",
        "data",
        asr_dir / "sat/graph",
        asr_dir / "sat",
        asr_dir / "sat/decode",
        "score",
        "ctm",
    )
    for name, table in (("ref", text), ("hyp", read_text_table(Path("score/hyp")))):
        Path(name).write_text("".join(f"{line} ({key})\n" for key, line in table.items()))
    Path("stm").write_text(
        "".join(f"{key} 1 {key[:2]} 0 99 {line}\n" for key, line in text.items())
    )
    assert min(read_error_counts("score")) > 5
    assert sclite("-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm") == read_error_counts("score")
    assert sclite("-r", "stm", "stm", "-h", "ctm/ctm", "ctm") == read_error_counts("score")


def read_ctm_columns(ctm_path, key):
    """Return the start times, durations and confidences of the words of recording `key`."""
    rows = [line.split() for line in Path(ctm_path).read_text().splitlines()]
    return np.array([[row[2], row[3], row[5]] for row in rows if row[0] == key], float).T


def test_ctm_times_shift_with_leading_silence(cli, asr_dir):
    key, path = next(iter(read_text_table(asr_dir / "test/wav.scp").items()))
    samples = soundfile.read(path, dtype="int16")[0]
    one_second_of_silence = np.tile(samples[:2000], 8)
    delayed_samples = np.concatenate([one_second_of_silence, samples])
    transcript = read_text_table(asr_dir / "test/text")[key]
    data = add_clips(cli, asr_dir, "test", [("delayed", delayed_samples, transcript)])
    cli("decode-data", asr_dir / "tri/graph", data, asr_dir / "tri", "decode")
    score_decode(cli, asr_dir, "decode", "--consensus", data=data)
    cli("make-ctm", data, asr_dir / "tri/graph", asr_dir / "tri", "decode", "score", "ctm")
    starts, durations, confidences = read_ctm_columns("ctm/ctm", key)
    delayed_starts, _, _ = read_ctm_columns("ctm/ctm", "delayed")
    assert 0.1 < starts[0] < 0.35  # the clip starts with 0.2 s of silence
    assert np.median(delayed_starts[-4:] - starts[-4:]) == pytest.approx(1.0, abs=0.02)
    assert (starts[1:] >= starts[:-1] + durations[:-1] - 0.011).all()
    assert 0.8 < confidences.mean() <= 1


def test_scoring_uses_the_weights_given_by_tuned(cli, asr_dir):
    weights = '{"lm_weight": 10, "penalty": 1000, "consensus": false}'
    write_files("tuned", **{"weights.json": weights})
    score_decode(cli, asr_dir, asr_dir / "tri/decode", "--tuned", "tuned")
    assert read_json(Path("score/weights.json"))["penalty"] == 1000
    penalised_word_count = len(Path("score/hyp").read_text().split())
    score_decode(cli, asr_dir, asr_dir / "tri/decode")
    assert penalised_word_count < len(Path("score/hyp").read_text().split())


def test_bad_transcripts_and_unseen_phones_are_reported_and_training_continues(cli, asr_dir):
    samples = soundfile.read(next(iter(read_text_table(asr_dir / "train/wav.scp").values())))[0]
    clips = [("x1", samples[:3000], "four books " * 20), ("x2", samples, "the zorblax of Qwyx")]
    data = add_clips(cli, asr_dir, "train", clips)
    Path("lexicon").write_text((asr_dir / "dict/lexicon.txt").read_text() + "JOY JH OY\n")
    stderr = cli("prepare-dict", "--lexicon=lexicon", "--max-g2p-words=0", data, "dict").err
    assert "2 words have no pronunciation: QWYX, ZORBLAX" in stderr
    cli("prepare-lang", "dict", "lang")
    cli("train-mono", "--iters=6", "--gaussians=200", data, "lang", "mono")
    stderr = cli("train-triphones", "--iters=3", "--sat", data, "lang", "mono", "sat").err
    assert "1 utterances would not align, and are not trained on: x1" in stderr
    assert read_text_table(Path("sat/missing_words")) == {"QWYX": "1", "ZORBLAX": "1"}
    assert {"JH", "OY"} <= read_text_table(Path("sat/unseen_phones")).keys()
    assert "x2" in dict(read_archive(Path("sat/ali.1.gz"), read_integers))


def test_short_and_silent_clips_are_reported_and_still_scored(cli, asr_dir):
    samples = soundfile.read(next(iter(read_text_table(asr_dir / "test/wav.scp").values())))[0]
    clips = [("x1", samples[:160], "four books"), ("x2", np.zeros(16000), "a pear")]
    data = add_clips(cli, asr_dir, "test", clips)
    stderr = cli(
        "decode-data", "--mllr", asr_dir / "sat/graph", data, asr_dir / "sat", "decode"
    ).err
    assert "2 speakers had too little speech to adapt on: x1, x2" in stderr
    score_decode(cli, asr_dir, "decode", "--consensus", data=data)
    rows = {row["utterance"]: row for row in read_tsv(Path("score/utterances.tsv"))}
    assert len(rows) == 22
    assert int(rows["x1"]["deletions"]) + int(rows["x1"]["substitutions"]) == 2
    cli("make-ctm", data, asr_dir / "sat/graph", asr_dir / "sat", "decode", "score", "ctm")


def test_a_search_that_reaches_no_final_state_is_reported_and_kept(cli, asr_dir):
    shutil.copytree(asr_dir / "tri/graph", "graph")
    graph = read_file(Path("graph/HCLG.fst"), read_fst)
    graph.final_costs[:] = np.inf
    Path("graph/HCLG.fst").write_bytes(encode_const_fst(graph.to_stored_fst()))
    stderr = cli("decode-data", "graph", asr_dir / "test", asr_dir / "tri", "decode").err
    assert "20 searches reached no final" in stderr
    assert score_decode(cli, asr_dir, "decode") < MAX_WER
    assert len(read_text_table(Path("score/incomplete"))) == 20


def test_a_missing_lattice_is_scored_as_an_empty_hypothesis(cli, asr_dir):
    Path("speakers").write_text("f4\n")
    cli("subset-data-dir", "--spk-list=speakers", asr_dir / "test", "subset")
    cli("decode-data", asr_dir / "tri/graph", "subset", asr_dir / "tri", "decode")
    assert 40 < score_decode(cli, asr_dir, "decode") < 60
    rows = {row["speaker"]: row for row in read_tsv(Path("score/errors.tsv"))}
    assert rows["m7"]["deletions"] == rows["m7"]["words"]

    # In a combination, the other system supplies the missing lattices.
    cli(
        "score-lattices",
        asr_dir / "test",
        asr_dir / "lang",
        "decode",
        asr_dir / "sat/decode",
        "score",
    )
    assert read_wer("score") < MAX_WER


def test_rescoring_lattices_of_a_pruned_lm_gives_the_costs_of_the_full_lm(cli, asr_dir):
    cli("prepare-lang", "--max-ngrams=40", "--lm", asr_dir / "lm", asr_dir / "dict", "lang")
    cli("make-graph", "lang", asr_dir / "tri", "graph")
    cli(
        "decode-data",
        LOW_ACOUSTIC_SCALE_OPTION,
        "graph",
        asr_dir / "test",
        asr_dir / "tri",
        "decode",
    )
    cli("rescore-lattices", "lang", "decode", "rescored")
    expected = read_best_path_costs(asr_dir / "tri/decode", 0.06)
    assert np.median(np.abs(read_best_path_costs("decode", 0.06) - expected)) > 1
    assert np.median(np.abs(read_best_path_costs("rescored", 0.06) - expected)) < 0.4


def test_compounds_are_recognised_and_written_as_their_words(cli, asr_dir):
    cli("train-lm", "--compounds=8", asr_dir / "dict", asr_dir / "dev", asr_dir / "train", "lm")
    cli("prepare-lang", "--lm", "lm", asr_dir / "dict", "lang")
    cli("make-graph", "lang", asr_dir / "tri", "graph")
    cli("decode-data", "graph", asr_dir / "test", asr_dir / "tri", "decode")
    cli("score-lattices", "--consensus", asr_dir / "test", "graph", "decode", "score")
    assert read_wer("score") < MAX_WER
    assert "_" not in Path("score/hyp").read_text()
    spellings = Lang(Path("graph")).words
    lattices = read_archive(Path("decode/lat.1.gz"), read_lattice)
    assert any("_" in spellings[word] for _, lattice in lattices for word in lattice.word)
    cli("make-ctm", asr_dir / "test", "graph", asr_dir / "tri", "decode", "score", "ctm")


def test_the_numbers_of_states_and_gaussians_respect_their_options(cli, asr_dir):
    sizes = "--states=150", "--gaussians=700", "--max-per-state=4", "--silence-gaussians=60"
    cli(
        "train-triphones",
        *sizes,
        "--iters=8",
        asr_dir / "train",
        asr_dir / "lang",
        asr_dir / "mono",
        "tri",
    )
    model = GmmHmmSystem.read(Path("tri")).model
    silence_pdfs = np.unique(model.transition_model.pdf[1:][model.transition_model.phone[1:] == 1])
    assert len(model.am_gmm) == 150
    assert 45 <= model.am_gmm.gaussians_per_pdf[silence_pdfs].sum() <= 60
    assert np.delete(model.am_gmm.gaussians_per_pdf, silence_pdfs).max() == 4


def test_results_do_not_depend_on_job_count_or_launcher(cli, asr_dir, monkeypatch):
    monkeypatch.setattr("pyaccent.asr.shards._SHARD_FRAMES", 8000)
    Path("launch.sh").write_text(
        'for job in $(seq "${1##*:}"); do words=("${@:3}"); "${words[@]//JOB/$job}" || exit; done'
    )
    options_by_run = {
        "serial": ["--nj=1"],
        "parallel": ["--nj=3"],
        "launched": ["--cmd", "bash launch.sh", "--nj=1"],
    }
    train_inputs = asr_dir / "train", asr_dir / "lang", asr_dir / "mono"
    decode_inputs = asr_dir / "sat/graph", asr_dir / "test", asr_dir / "sat"
    for run_dir, options in options_by_run.items():
        cli("train-triphones", *options, "--iters=1", *train_inputs, run_dir)
        cli("decode-data", *options, *decode_inputs, f"{run_dir}/decode")
        for name in ("final.mdl", "ali.1.gz", "decode/lat.1.gz"):
            assert Path(run_dir, name).read_bytes() == Path("serial", name).read_bytes()


def test_incompatible_inputs_are_rejected(cli, asr_dir):
    def get_error(*arguments):
        return cli(*arguments, "out", status=1).err

    graph = asr_dir / "tri/graph"
    assert "another tree" in get_error("decode-data", graph, asr_dir / "test", asr_dir / "sat")
    assert "no final.mdl" in get_error("decode-data", graph, asr_dir / "test", asr_dir / "lang")
    cli("make-asr-feats", "--pitch=false", asr_dir / "test", "plp")
    assert "--like" in get_error("decode-data", graph, "plp", asr_dir / "tri")
    Path("lexicon").write_text("four F O\n")
    cli("prepare-dict", "--lexicon", "lexicon", asr_dir / "train", "dict")
    cli("prepare-lang", "dict", "lang")
    shutil.rmtree("out")
    assert "different phones" in get_error("align-data", asr_dir / "train", "lang", asr_dir / "tri")


@pytest.mark.parametrize("name", ["final.mdl", "graph/HCLG.fst"])
@pytest.mark.parametrize("fraction", [0.0, 0.001, 0.3, 0.99])
def test_a_truncated_file_is_named_in_the_error(cli, kaldi_inputs, name, fraction):
    shutil.copytree(kaldi_inputs / "tri", "tri")
    content = Path("tri", name).read_bytes()
    Path("tri", name).write_bytes(content[: int(fraction * len(content))])
    inputs = "tri/final.mdl", "tri/graph/HCLG.fst", f"ark:{kaldi_inputs}/test.ark"
    assert f"tri/{name}: " in cli("gmm-latgen-faster", *inputs, "ark:out", status=1).err


def test_the_pruning_interval_does_not_change_the_lattices(cli, kaldi_inputs, monkeypatch):
    inputs = (
        kaldi_inputs / "tri/final.mdl",
        kaldi_inputs / "tri/graph/HCLG.fst",
        f"ark:{kaldi_inputs}/test.ark",
    )
    cli("gmm-latgen-faster", *inputs, "ark:once")
    monkeypatch.setattr("pyaccent.decoder.search._LINKS_BETWEEN_PRUNINGS", 500)
    cli("gmm-latgen-faster", *inputs, "ark:repeatedly")
    assert Path("once").read_bytes() == Path("repeatedly").read_bytes()

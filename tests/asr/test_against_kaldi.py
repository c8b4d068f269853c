"""pyaccent and Kaldi's programs, each on the other's models, graphs, alignments and lattices."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from pyaccent.asr.system import GmmHmmSystem
from pyaccent.hmm.alignment import find_phone_starts
from pyaccent.hmm.model import encode_acoustic_model, read_acoustic_model
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.io.tables import read_archive, read_file, read_integers, read_table
from pyaccent.lattice.files import read_lattice
from pyaccent.lattice.model import Lattice
from pyaccent.transform.affine import apply_transform
from pyaccent.transform.cmllr import accumulate_cmllr_stats, estimate_cmllr
from pyaccent.tree.model import encode_tree, read_tree
from tests.support import assert_same_tables, compute_sentence_costs, load_table, save_table

BEAM_OPTIONS = "--beam=16", "--lattice-beam=6"


def load_lattices(rspecifier) -> dict[str, Lattice]:
    return dict(read_table(rspecifier, read_lattice))


def compute_frame_agreement(actual, expected):
    """Return the fraction of frames on which two tables of alignments agree."""
    return np.mean(np.concatenate([actual[key] == expected[key] for key in expected]))


def assert_same_decodes(cli, kaldi, model, graph, kaldi_graph, features, scale=0.02):
    """Assert that both decoders give the same words, alignments and costs within the beam."""
    options = *BEAM_OPTIONS, f"--acoustic-scale={scale}"
    for name, run_program, graph_path in (("pyaccent", cli, graph), ("kaldi", kaldi, kaldi_graph)):
        outputs = f"ark:{name}.lat", f"ark:{name}.words", f"ark:{name}.ali"
        run_program("gmm-latgen-faster", *options, model, graph_path, f"ark:{features}", *outputs)
    assert_same_tables(load_table("ark:pyaccent.words"), load_table("ark:kaldi.words"))
    assert (
        compute_frame_agreement(load_table("ark:pyaccent.ali"), load_table("ark:kaldi.ali")) > 0.995
    )
    actual_lattices = load_lattices("ark:pyaccent.lat")
    expected_lattices = load_lattices("ark:kaldi.lat")
    assert list(actual_lattices) == list(expected_lattices)
    competitor_count = 0
    for key, expected_lattice in expected_lattices.items():
        actual_costs = compute_sentence_costs(actual_lattices[key], scale)
        expected_costs = compute_sentence_costs(expected_lattice, scale)
        max_cost = min(expected_costs.values()) + 5.5  # just inside the lattice beam
        sentences = [words for words, cost in expected_costs.items() if cost < max_cost]
        for words in sentences:
            assert actual_costs[words] == pytest.approx(expected_costs[words], abs=0.05)
        competitor_count += len(sentences) - 1
    assert competitor_count > 20


def test_decoding_a_kaldi_model_and_graph_matches_kaldi(cli, kaldi, kaldi_system, kaldi_inputs):
    model, graph = kaldi_system / "final.mdl", kaldi_system / "HCLG.fst"
    assert_same_decodes(cli, kaldi, model, graph, graph, kaldi_inputs / "test.ark")


def test_decoding_a_pyaccent_model_and_graph_matches_kaldi(cli, kaldi, kaldi_inputs):
    graph = kaldi_inputs / "tri/graph/HCLG.fst"
    assert_same_decodes(
        cli, kaldi, kaldi_inputs / "tri/final.mdl", graph, graph, kaldi_inputs / "test.ark", 0.005
    )


def test_make_graph_for_a_kaldi_model_is_equivalent_to_the_kaldi_graph(
    cli, kaldi, kaldi_system, kaldi_inputs
):
    cli("make-graph", kaldi_inputs / "lang", kaldi_system, "graph")
    model, expected = kaldi_system / "final.mdl", kaldi_system / "HCLG.fst"
    assert_same_decodes(cli, kaldi, model, "graph/HCLG.fst", expected, kaldi_inputs / "test.ark")


@pytest.mark.parametrize("binary", [True, False])
def test_models_and_trees_are_unchanged_by_reading_and_writing(kaldi, kaldi_system, binary):
    def read_tokens(program, path):
        """The topology is skipped, since its entries may be in any order."""
        return kaldi(program, "--binary=false", path, "-").rpartition("</Topology>")[2].split()

    def parse_numbers(tokens):
        return [float(token) for token in tokens if re.fullmatch(r"-?[0-9][0-9.e+-]*", token)]

    for program, name, read, encode in (
        ("gmm-copy", "final.mdl", read_acoustic_model, encode_acoustic_model),
        ("copy-tree", "tree", read_tree, encode_tree),
    ):
        kaldi(program, f"--binary={str(binary).lower()}", kaldi_system / name, "original")
        Path("rewritten").write_bytes(encode(read_file(Path("original"), read)))
        actual = read_tokens(program, "rewritten")
        expected = read_tokens(program, "original")
        assert len(actual) == len(expected)
        np.testing.assert_allclose(
            parse_numbers(actual), parse_numbers(expected), rtol=1e-4, atol=1e-3
        )


def test_transition_states_built_from_a_tree_match_kaldi(kaldi_system):
    system = GmmHmmSystem.read(kaldi_system)
    expected = system.model.transition_model
    np.testing.assert_array_equal(
        TransitionModel.from_tree(expected.topology, system.tree).triples, expected.triples
    )


def test_alignments_match_kaldi_and_ali_to_phones_reads_them(
    cli, kaldi, kaldi_system, kaldi_inputs
):
    shutil.copytree(kaldi_system, "model")
    shutil.copy(kaldi_inputs / "tri/cmvn_opts", "model")
    cli("align-data", kaldi_inputs / "train", kaldi_inputs / "lang", "model", "aligned")
    alignments = dict(read_archive(Path("aligned/ali.1.gz"), read_integers))
    assert compute_frame_agreement(alignments, load_table("ark:model/ali")) > 0.98

    kaldi("ali-to-phones", "model/final.mdl", "ark:gunzip -c aligned/ali.1.gz|", "ark:phones")
    transitions = GmmHmmSystem.read(Path("model")).model.transition_model
    phones = {}
    for key, transition_ids in alignments.items():
        start_frames = find_phone_starts(transitions, transition_ids)
        phones[key] = transitions.phone[transition_ids[start_frames]]
    assert_same_tables(phones, load_table("ark:phones"))


def test_lattice_align_words_accepts_the_lattices_and_word_boundaries(kaldi, kaldi_inputs):
    rspecifier = f"ark:gunzip -c {kaldi_inputs}/sat/decode/lat.1.gz|"
    inputs = (
        kaldi_inputs / "lang/phones/word_boundary.int",
        kaldi_inputs / "sat/final.mdl",
        rspecifier,
    )
    kaldi("lattice-align-words", "--test", *inputs, "ark:aligned")
    aligned_lattices = load_lattices("ark:aligned")
    for key, lattice in load_lattices(rspecifier).items():
        expected = compute_sentence_costs(lattice, 0.1)
        assert compute_sentence_costs(aligned_lattices[key], 0.1) == pytest.approx(
            expected, abs=0.01
        )


@pytest.mark.parametrize("table_type", ["ark", "ark,t"])
@pytest.mark.parametrize("compact", ["true", "false"])
def test_text_binary_compact_and_state_level_lattices_are_read(
    kaldi, kaldi_inputs, table_type, compact
):
    rspecifier = f"ark:gunzip -c {kaldi_inputs}/tri/decode/lat.1.gz|"
    kaldi("lattice-copy", f"--write-compact={compact}", rspecifier, f"{table_type}:copy")
    copies = load_lattices("ark:copy")
    for key, lattice in load_lattices(rspecifier).items():
        assert compute_sentence_costs(copies[key], 0.1) == pytest.approx(
            compute_sentence_costs(lattice, 0.1), abs=0.02
        )
        assert copies[key].compute_state_times()[-1] == lattice.compute_state_times()[-1]


def test_kaldi_reads_text_and_undeterminised_lattices(cli, kaldi, kaldi_inputs):
    inputs = (
        kaldi_inputs / "tri/final.mdl",
        kaldi_inputs / "tri/graph/HCLG.fst",
        f"ark:{kaldi_inputs}/test.ark",
    )
    for options in ([], ["--determinize-lattice=false", "--lattice-beam=2"]):
        cli("gmm-latgen-faster", *options, *inputs, "ark,t:text", "ark:pyaccent")
        kaldi("lattice-best-path", "--acoustic-scale=0.1", "ark:text", "ark:kaldi")
        assert_same_tables(load_table("ark:pyaccent"), load_table("ark:kaldi"))


def test_decoding_accepts_a_table_of_per_utterance_graphs(cli, kaldi, kaldi_inputs):
    model = kaldi_inputs / "tri/final.mdl"
    transcripts = f"ark:{kaldi_inputs}/test.int"
    graph_inputs = kaldi_inputs / "tri/tree", model, kaldi_inputs / "lang/L.fst", transcripts
    kaldi("compile-train-graphs", *graph_inputs, "ark:fsts")
    decode_inputs = model, "ark:fsts", f"ark:{kaldi_inputs}/test.ark"
    cli("gmm-latgen-faster", "--beam=40", *decode_inputs, "ark:/dev/null", "ark:words")
    assert_same_tables(load_table("ark:words"), load_table(transcripts))


@pytest.mark.parametrize("one_best", ["true", "false"])
@pytest.mark.parametrize("table_type", ["ark", "ark,t"])
def test_mbr_decoding_matches_kaldi(cli, kaldi, kaldi_inputs, one_best, table_type):
    rspecifier = f"ark:gunzip -c {kaldi_inputs}/tri/decode/lat.1.gz|"
    options = "--acoustic-scale=0.004", "--lm-scale=0.3", f"--one-best-times={one_best}"
    for name, run_program in (("pyaccent", cli), ("kaldi", kaldi)):
        outputs = (
            f"ark:{name}.words",
            f"ark,t:{name}.risk",
            f"{table_type}:{name}.bins",
            f"ark,t:{name}.times",
        )
        run_program("lattice-mbr-decode", *options, rspecifier, *outputs)
        kaldi("copy-post", f"ark:{name}.bins", f"ark,t:{name}.post")
    assert_same_tables(load_table("ark:pyaccent.words"), load_table("ark:kaldi.words"))
    assert sum(load_table("ark:kaldi.risk").values()) > 2
    assert_same_tables(load_table("ark:pyaccent.risk"), load_table("ark:kaldi.risk"), atol=1e-3)
    for suffix, pattern, tolerance in (
        ("post", r"\[ \d+ (\S+)", 0.01),  # the highest posterior of each bin
        ("times", r"(?<= )[0-9.]+(?= )", 0.5),
    ):
        actual = np.array(re.findall(pattern, Path(f"pyaccent.{suffix}").read_text()), float)
        expected = np.array(re.findall(pattern, Path(f"kaldi.{suffix}").read_text()), float)
        assert np.mean(np.abs(actual - expected) < tolerance) > 0.97


def test_cmllr_matches_gmm_est_fmllr(kaldi, kaldi_inputs):
    model = GmmHmmSystem.read(kaldi_inputs / "tri").model
    features = load_table(f"ark:{kaldi_inputs}/train.ark")
    alignments = dict(read_archive(kaldi_inputs / "tri/ali.1.gz", read_integers))
    keys = [key for key in features if key.startswith("f1")]
    frames = np.concatenate([features[key] for key in keys])
    transition_ids = np.concatenate([alignments[key] for key in keys])
    save_table("ark:feats", {"f1": frames})
    save_table("ark:ali", {"f1": transition_ids})
    kaldi("ali-to-post", "ark:ali", "ark:post")
    kaldi("gmm-est-fmllr", kaldi_inputs / "tri/final.mdl", "ark:feats", "ark:post", "ark:trans")
    pdf_ids = model.transition_model.pdf[transition_ids]
    posteriors = np.arange(len(frames)), pdf_ids, np.ones(len(frames))
    transform = estimate_cmllr(accumulate_cmllr_stats(model.scorer, frames, posteriors))
    actual = apply_transform(frames, transform)
    expected = apply_transform(frames, load_table("ark:trans")["f1"])
    assert np.abs(actual - expected).mean() < 0.1 * np.abs(frames - expected).mean()


def test_the_feature_pipeline_matches_kaldi(cli, kaldi, kaldi_inputs):
    def read_options(path):
        return Path(path).read_text().split()

    train_inputs = kaldi_inputs / "train", kaldi_inputs / "lang", kaldi_inputs / "tri"
    cli("train-triphones", "--iters=2", "--splice=2", "--dim=20", *train_inputs, "hlda")
    cmvn_stats, raw_features = (
        f"scp:{kaldi_inputs}/test/cmvn.scp",
        f"scp:{kaldi_inputs}/test/feats.scp",
    )
    cmvn_options = *read_options("hlda/cmvn_opts"), f"--utt2spk=ark:{kaldi_inputs}/test/utt2spk"
    kaldi("apply-cmvn", *cmvn_options, cmvn_stats, raw_features, "ark:normalised")
    kaldi(
        "add-deltas", *read_options(kaldi_inputs / "tri/delta_opts"), "ark:normalised", "ark:deltas"
    )
    assert_same_tables(
        load_table(f"ark:{kaldi_inputs}/test.ark"), load_table("ark:deltas"), atol=0.02, rtol=0.02
    )

    kaldi("splice-feats", *read_options("hlda/splice_opts"), "ark:normalised", "ark:spliced")
    kaldi("transform-feats", "hlda/final.mat", "ark:spliced", "ark:projected")
    key, expected = next(iter(load_table("ark:projected").items()))
    speaker = key.split("-")[0]
    pipeline = GmmHmmSystem.read(Path("hlda")).feature_pipeline
    actual = pipeline(load_table(raw_features)[key], load_table(cmvn_stats)[speaker])
    np.testing.assert_allclose(actual, expected, atol=0.02, rtol=0.02)

"""Acoustic models adapted to groups of speakers: MAP, MMI-MAP and speaker clusters."""

from pathlib import Path

import numpy as np
import pytest

from pyaccent.asr.archives import LATTICE_ARCHIVE, read_job_archives
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.io.text import read_text_table, read_tsv, write_text_table
from pyaccent.lattice.files import read_lattice
from pyaccent.lattice.paths import find_best_path
from tests.asr.regions import copy_with_regions
from tests.support import LOW_ACOUSTIC_SCALE_OPTION, run_pyaccent


def test_mmi_map_approaches_map_for_large_tau_and_otherwise_raises_its_objective(cli, asr_dir):
    cli("train-mono", "--iters=2", "--gaussians=1", asr_dir / "train", asr_dir / "lang", "mono")
    inputs = asr_dir / "train", asr_dir / "lang", "mono"
    cli("make-denlats", "--acoustic-scale=0.03", *inputs, "denlats")
    cli("train-map", *inputs, "map")
    cli("train-mmi-map", "--iters=1", "--tau=1e8", *inputs, "denlats", "large_tau")
    prior_means = GmmHmmSystem.read(Path("mono")).model.am_gmm.gaussians.means
    map_system = GmmHmmSystem.read(Path("map"))
    mmi_map_system = GmmHmmSystem.read(Path("large_tau"))
    assert len(map_system.variants) == 2
    for group in map_system.variants:
        map_means = map_system.variants[group].am_gmm.gaussians.means
        mmi_map_means = mmi_map_system.variants[group].am_gmm.gaussians.means
        map_shift = np.abs(prior_means - map_means).mean()
        assert np.abs(mmi_map_means - map_means).mean() < 0.2 * map_shift

    cli("train-mmi-map", "--iters=2", "--acoustic-scale=0.03", *inputs, "denlats", "mmi_map")
    objectives = [float(row["objective"]) for row in read_tsv(Path("mmi_map/objective.tsv"))]
    objectives_by_group = np.reshape(objectives, (2, 3))
    assert (np.diff(objectives_by_group) > 0).all()


def test_speakers_cluster_by_gender_and_decoding_selects_their_cluster(cli, asr_dir):
    cli(
        "cluster-speakers",
        "--clusters=2",
        asr_dir / "train",
        asr_dir / "lang",
        asr_dir / "tri",
        "clusters",
    )
    clusters = read_text_table(Path("clusters/spk2cluster"))
    assert set(clusters.values()) == {"cluster1", "cluster2"}
    gender_cluster_pairs = {(speaker[0], cluster) for speaker, cluster in clusters.items()}
    assert len(gender_cluster_pairs) == 2
    cli("train-map", "--by=cluster", "clusters", asr_dir / "lang", asr_dir / "tri", "adapted")
    cli("subset-data-dir", "--num-utts=30", asr_dir / "train", "subset")
    cli("decode-data", asr_dir / "tri/graph", "subset", "adapted", "decode")
    assert read_text_table(Path("decode/spk2variant")) == clusters


def test_an_unknown_accent_is_decoded_with_the_unadapted_model(cli, asr_dir):
    train = copy_with_regions(asr_dir / "train", "train")
    test = copy_with_regions(asr_dir / "test", "test")
    cli("train-map", "--by=accent", train, asr_dir / "lang", asr_dir / "tri", "map")
    write_text_table(test / "spk2region", {"f4": "unknown", "m7": "north"})
    cli("decode-data", asr_dir / "tri/graph", test, "map", "decode")
    assert read_text_table(Path("decode/spk2variant")) == {"f4": "all", "m7": "north"}


@pytest.fixture(scope="module")
def pooled_dir(asr_dir, tmp_path_factory):
    """A gender-dependent, MMI-trained system."""
    directory = tmp_path_factory.mktemp("pooled")
    inputs = asr_dir / "train", asr_dir / "lang"
    run_pyaccent("train-mono", "--iters=2", "--gaussians=1", *inputs, directory / "mono")
    run_pyaccent("train-map", "--tau=200", *inputs, directory / "mono", directory / "gender")
    scale_option = "--acoustic-scale=0.03"
    run_pyaccent("make-denlats", scale_option, *inputs, directory / "mono", directory / "denlats")
    lattice_inputs = directory / "gender", directory / "denlats"
    run_pyaccent("train-mmi", scale_option, *inputs, *lattice_inputs, directory / "mmie")
    return directory / "mmie"


def read_variant_means(model_dir):
    variants = GmmHmmSystem.read(Path(model_dir)).variants
    return {str(group): model.am_gmm.gaussians.means for group, model in variants.items()}


def copy_with_first_voices_in_the_north(asr_dir):
    train = copy_with_regions(asr_dir / "train", "train")
    speakers = read_text_table(train / "spk2region")
    regions = {speaker: "north" if speaker[1] == "1" else "south" for speaker in speakers}
    write_text_table(train / "spk2region", regions)
    return train


@pytest.mark.parametrize("by", ["both", "accent"])
def test_offsets_of_a_single_region_leave_the_pooled_models_unchanged(cli, asr_dir, pooled_dir, by):
    inputs = asr_dir / "train", asr_dir / "lang", pooled_dir
    cli("train-map", "--offsets", f"--by={by}", *inputs, "offsets")
    cli("train-map", "--by=both", *inputs, "map")
    pooled, offsets, plain_map = map(read_variant_means, (pooled_dir, "offsets", "map"))
    assert offsets.keys() == {"f", "m", "american f", "american m"}
    for gender in "fm":
        offset_shift = np.abs(offsets[f"american {gender}"] - pooled[gender]).mean()
        map_shift = np.abs(plain_map[f"american {gender}"] - pooled[gender]).mean()
        assert offset_shift < 0.02 * map_shift  # plain MAP moves them, with no accent to adapt to


def test_offsets_follow_a_region_and_other_speakers_get_the_pooled_models(cli, asr_dir, pooled_dir):
    train = copy_with_first_voices_in_the_north(asr_dir)
    cli("train-map", "--offsets", "--by=both", train, asr_dir / "lang", pooled_dir, "offsets")
    cli("train-map", "--by=both", train, asr_dir / "lang", pooled_dir, "map")
    offsets, plain_map = read_variant_means("offsets"), read_variant_means("map")
    differences = [(means["north f"] - means["south f"]).ravel() for means in (offsets, plain_map)]
    assert np.corrcoef(differences)[0, 1] > 0.9

    test = copy_with_regions(asr_dir / "test", "test")
    write_text_table(test / "spk2region", {"f4": "unknown", "m7": "north"})
    cli("make-graph", asr_dir / "lang", pooled_dir, "graph")
    cli("decode-data", "graph", test, "offsets", "decode")
    assert read_text_table(Path("decode/spk2variant")) == {"f4": "f", "m7": "north m"}

    arguments = "--offsets", "--by=both", train, asr_dir / "lang", "offsets", "twice"
    assert "accent-independent" in cli("train-map", *arguments, status=1).err


def test_mmi_on_all_accents_trains_on_the_speech_of_the_pooled_models(cli, asr_dir, pooled_dir):
    inputs = copy_with_first_voices_in_the_north(asr_dir), asr_dir / "lang"
    cli("train-map", "--by=both", "--tau=1e9", *inputs, pooled_dir.parent / "gender", "copies")
    options = "--acoustic-scale=0.03", "--all-accents"
    cli("train-mmi", *options, *inputs, "copies", pooled_dir.parent / "denlats", "mmie")
    expected = read_variant_means(pooled_dir)["f"]
    np.testing.assert_allclose(read_variant_means("mmie")["north f"], expected, atol=1e-2)


def read_best_path_costs(decode_dir):
    """Return the acoustic cost of each lattice's best path."""
    return {
        key: lattice.acoustic_cost[find_best_path(lattice, lattice.compute_arc_costs(0.1))].sum()
        for key, lattice in read_job_archives(Path(decode_dir), LATTICE_ARCHIVE, read_lattice)
    }


def test_rescoring_with_the_decoding_model_keeps_the_costs(cli, asr_dir):
    system_dir = asr_dir / "sat"
    inputs = system_dir / "graph", asr_dir / "test", system_dir
    cli("rescore-acoustics", *inputs, system_dir / "decode", "rescored")
    original, rescored = map(read_best_path_costs, (system_dir / "decode", "rescored"))
    assert rescored == pytest.approx(original, rel=1e-4)
    arguments = system_dir / "graph", asr_dir / "dev", system_dir, system_dir / "decode", "other"
    assert "Pass the data that was decoded" in cli("rescore-acoustics", *arguments, status=1).err


def test_rescoring_selects_the_models_of_decoding_and_approaches_its_costs(cli, asr_dir):
    train = copy_with_regions(asr_dir / "train", "train")
    cli("train-map", "--by=accent", train, asr_dir / "lang", asr_dir / "tri", "map")
    test = copy_with_regions(asr_dir / "test", "test")
    write_text_table(test / "spk2region", {"m7": "south"})  # f4 gets the likelier model
    inputs = asr_dir / "tri/graph", test, "map"
    cli("decode-data", LOW_ACOUSTIC_SCALE_OPTION, *inputs, "decode")
    cli("rescore-acoustics", *inputs, asr_dir / "tri/decode", "rescored")
    assert Path("rescored/spk2variant").read_text() == Path("decode/spk2variant").read_text()
    unadapted, decoded, rescored = (
        np.array([*read_best_path_costs(directory).values()])
        for directory in (asr_dir / "tri/decode", "decode", "rescored")
    )
    assert np.abs(rescored - decoded).mean() < 0.3 * np.abs(unadapted - decoded).mean()

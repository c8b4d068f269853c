"""pyaccent's steps on the directories of a Kaldi recipe, as Kaldi's scripts would write them."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pyaccent.asr.lattice_scoring import LatticeScorer, ScoringWeights
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.data.validation import read_data_dir
from pyaccent.hmm.model import read_acoustic_model
from pyaccent.io.tables import read_file
from pyaccent.io.text import read_json, read_text_table, read_tsv, write_text_table
from tests.support import assert_same_tables, get_kaldi_search_path, load_table, write_corpus

ACCENTS = {"m": "north", "f": "South=20West"}  # by gender, with which each id starts

# As in Kaldi's steps/decode.sh, for the system in $dir and the data in $data.
FEATURE_PIPELINE = """
opts() { cat $dir/$1_opts 2>/dev/null || true; }
feats="ark,s,cs:apply-cmvn $(opts cmvn) --utt2spk=ark:$data/utt2spk scp:$data/cmvn.scp \
  scp:$data/feats.scp ark:- |"
if [ -f $dir/final.mat ]; then
  feats="$feats splice-feats $(opts splice) ark:- ark:- |
    transform-feats $dir/final.mat ark:- ark:- |"
else feats="$feats add-deltas $(opts delta) ark:- ark:- |"; fi
adapted() { echo "$feats transform-feats --utt2spk=ark:$data/utt2spk ark:$1 ark:- ark:- |"; }
"""


def run_bash(script, **variables):
    """Run a bash script with Kaldi on PATH and `variables` exported; return its stdout."""
    environment = {name: str(value) for name, value in variables.items()}
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=os.environ | {"PATH": get_kaldi_search_path()} | environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


def make_feats(source, data, kind="mfcc", options="--use-energy=false", rate=16000):
    """Write the data directory `data` as Kaldi's make_mfcc.sh does: compressed, in two jobs."""
    for subdirectory in ("conf", "data"):
        Path(data, subdirectory).mkdir(parents=True)
    for name in {"wav.scp", "utt2spk", "spk2utt", "text", "utt2lang"} & {*os.listdir(source)}:
        shutil.copy(Path(source, name), data)
    Path(data, "conf", f"{kind}.conf").write_text(
        f"--sample-frequency={rate}  # Hz\n--allow-downsample=true\n" + options.replace(" ", "\n")
    )
    run_bash(
        """for job in 1 2; do
          stem=$data/data/raw_${kind}_set.$job
          awk "NR % 2 == $job - 1" $data/wav.scp |
            compute-$kind-feats --config=$data/conf/$kind.conf scp:- ark:- |
            copy-feats --compress=true ark:- ark,scp:$stem.ark,$stem.scp
        done
        LC_ALL=C sort $data/data/raw_*.scp >$data/feats.scp
        echo 0.01 >$data/frame_shift
        compute-cmvn-stats --spk2utt=ark:$data/spk2utt scp:$data/feats.scp \
          ark,scp:$data/data/cmvn_set.ark,$data/cmvn.scp""",
        data=Path(data).absolute(),
        kind=kind,
    )
    return Path(data)


@pytest.fixture(scope="module")
def recipe_dir(kaldi, kaldi_inputs, tmp_path_factory):
    """Sets with MFCCs, and the systems tri, lda and sat, each with alignments in two jobs."""
    recipe_dir = tmp_path_factory.mktemp("recipe")
    for name in ("train", "dev", "test"):
        data = make_feats(kaldi_inputs / name, recipe_dir / "data" / name)
        accents = {key: ACCENTS[key[0]] for key in read_text_table(data / "utt2spk")}
        write_text_table(data / "utt2lang", accents)
    train_script = f"""{FEATURE_PIPELINE}
        copy-feats "$feats" ark:feats.ark
        (cd $dir; $trainer $inputs_dir/lang $PWD/../../feats.ark $inputs_dir/train.int)
        cp $inputs_dir/lang/phones.txt $dir
        mkdir -p $dir/log $dir/graph/phones
        cp $dir/HCLG.fst $inputs_dir/lang/words.txt $dir/graph
        cp $inputs_dir/lang/phones/silence.csl $dir/graph/phones
        am-info $dir/final.mdl | awk '/pdfs/ {{print $NF}}' >$dir/graph/num_pdfs
        for job in 1 2; do
          copy-int-vector ark:$dir/ali ark,t:- | awk "NR % 2 == $job - 1" | gzip >$dir/ali.$job.gz
        done
        echo 2 >$dir/num_jobs
        echo "# gmm-acc-stats-ali scp:$data/split2/1/feats.scp" >$dir/log/acc.1.1.log
    """
    run_bash(
        f"""cd $recipe_dir; mkdir -p exp/tri exp/lda
        dir=exp/tri; echo --norm-vars=true >$dir/cmvn_opts; echo --delta-order=1 >$dir/delta_opts
        {train_script}
        dir=exp/lda; echo --left-context=2 --right-context=1 >$dir/splice_opts
        ali-to-post ark:exp/tri/ali ark:post
        apply-cmvn --utt2spk=ark:$data/utt2spk scp:$data/cmvn.scp scp:$data/feats.scp ark:- |
          splice-feats $(cat $dir/splice_opts) ark:- ark:- |
          acc-lda exp/tri/final.mdl ark:- ark:post lda.acc
        est-lda --dim=24 --write-full-matrix=$dir/full.mat $dir/final.mat lda.acc
        {train_script}
        cp -R exp/lda exp/sat; dir=exp/sat; mv $dir/final.mdl $dir/final.alimdl
        ali-to-post ark:$dir/ali ark:post
        for job in 1 2; do
          awk "NR % 2 == $job - 1" $data/spk2utt >speakers
          gmm-est-fmllr --spk2utt=ark:speakers $dir/final.alimdl "$feats" ark:post \
            ark:$dir/trans.$job
        done
        cat $dir/trans.? >$dir/trans
        gmm-acc-stats $dir/final.alimdl "$(adapted $dir/trans)" ark:post sat.acc
        gmm-est $dir/final.alimdl sat.acc $dir/final.mdl""",
        recipe_dir=recipe_dir,
        inputs_dir=kaldi_inputs,
        data="data/train",
        trainer=Path(__file__).with_name("kaldi_recipe.sh"),
    )
    return recipe_dir


def adapt_by_accent(cli, recipe_dir, asr_dir, system):
    data_dir, model_dir = recipe_dir / "data/train", recipe_dir / "exp" / system
    cli("train-map", "--by=accent", "--tau=20", data_dir, asr_dir / "lang", model_dir, "map")


def read_means(path):
    model = read_file(Path(path), read_acoustic_model)
    return model.am_gmm.gaussians.means


@pytest.mark.parametrize("system", ["tri", "lda", "sat"])
def test_map_adaptation_matches_kaldi_and_kaldi_decodes_with_the_result(
    cli, recipe_dir, asr_dir, system
):
    adapt_by_accent(cli, recipe_dir, asr_dir, system)
    cli("select-model", "--accent=south west", "map", "south")
    source = recipe_dir / "exp" / system
    run_bash(
        f"""{FEATURE_PIPELINE}
        [ ! -f $dir/trans ] || feats=$(adapted $dir/trans)
        copy-int-vector ark:$dir/ali ark,t:- | grep ^f >ali
        gmm-acc-stats-ali $dir/final.mdl "$feats" ark:ali - |
          gmm-ismooth-stats --smooth-from-model --tau=20 $dir/final.mdl - - |
          gmm-est --update-flags=m --remove-low-count-gaussians=false $dir/final.mdl - map.mdl""",
        dir=source,
        data=recipe_dir / "data/train",
    )
    actual = read_means("south/final.mdl")
    expected = read_means("map.mdl")
    prior_means = read_means(source / "final.mdl")
    assert np.abs(actual - expected).mean() < 0.02 * np.abs(prior_means - expected).mean()
    for name in ("final.alimdl", "final.mat", "full.mat"):
        assert Path("south", name).exists() == (source / name).exists()

    wer_report = run_bash(
        f"""{FEATURE_PIPELINE}
        search() {{ gmm-latgen-faster $dir/$1 $graph/HCLG.fst "$feats" ark:lat ark:words ark:ali; }}
        if [ -f $dir/final.alimdl ]; then
          search final.alimdl
          ali-to-post ark:ali ark:- |
            gmm-est-fmllr --spk2utt=ark:$data/spk2utt $dir/final.mdl "$feats" ark:- ark:trans
          feats=$(adapted trans)
        fi
        search final.mdl
        copy-int-vector ark:words ark,t:- | grep ^f | compute-wer --mode=present ark:$text ark:-""",
        dir="south",
        data=recipe_dir / "data/test",
        graph=source / "graph",
        text=asr_dir / "test.int",
    )
    assert float(wer_report.split()[1]) < 15


def test_decode_by_accent_selects_models_and_scores_both_systems(cli, recipe_dir, asr_dir):
    adapt_by_accent(cli, recipe_dir, asr_dir, "sat")
    shutil.copytree(recipe_dir / "data/test", "test")
    labels = Path("test/utt2lang")
    write_text_table(labels, {key: label.upper() for key, label in read_text_table(labels).items()})
    graph, dev = recipe_dir / "exp/sat/graph", recipe_dir / "data/dev"
    stderr = cli("decode-by-accent", f"--dev={dev}", graph, "test", "map", "both").err
    assert "The difference has p" in stderr
    variants = read_text_table(Path("both/adapted/decode_test/spk2variant"))
    assert variants == {"f4": "South West", "m7": "north"}

    cli("decode-data", graph, "test", recipe_dir / "exp/sat", "baseline")
    lattices = [
        Path(subdirectory, "lat.1.gz").read_bytes()
        for subdirectory in ("baseline", "both/unadapted/decode_test", "both/adapted/decode_test")
    ]
    assert lattices[0] == lattices[1] != lattices[2]
    rows = read_tsv(Path("both/wer.tsv"))
    assert [row["system"] for row in rows] == ["unadapted", "adapted"]
    assert all(float(row[name]) < 20 for row in rows for name in ("NORTH", "SOUTH WEST", "sum"))
    stderr = cli("decode-by-accent", graph, "test", recipe_dir / "exp/sat", "none", status=1).err
    assert "train_map.sh --by accent" in stderr


@pytest.mark.parametrize("kind", ["mfcc", "plp"])
def test_accent_gmms_train_on_kaldi_features_and_predict_missing_labels(cli, kaldi, corpus, kind):
    cli("prepare-corpus", corpus, "all")
    data = make_feats("all", "data", kind, rate=8000)
    (data / "wav.scp").unlink()
    true_accents, speakers = read_text_table(data / "utt2lang"), read_text_table(data / "utt2spk")
    unlabelled_speakers = {speaker for speaker in speakers.values() if speaker[-1] in "56"}
    labels = {
        key: label
        for key, label in true_accents.items()
        if speakers[key] not in unlabelled_speakers
    }
    labels.pop(min(labels))  # this speaker's other utterance has one
    write_text_table(data / "utt2lang", labels)
    assert "in 52 dimensions" in cli("train-accent-gmms", "--order=8", data, "gmms").err
    cli("predict-accents", data, "gmms", "out")

    assert read_text_table(Path("out/utt2lang")) == true_accents
    sources = read_text_table(Path("out/spk2lang_source"))
    predicted_speakers = {speaker for speaker, source in sources.items() if source == "predicted"}
    assert predicted_speakers == unlabelled_speakers != set()
    for name in ("feats.scp", "cmvn.scp", "utt2spk", "frame_shift", f"conf/{kind}.conf"):
        assert Path("out", name).read_bytes() == (data / name).read_bytes()
    cli("validate-data-dir", "out")
    cli("predict-accents", "out", "gmms", "again")
    assert read_text_table(Path("again/spk2lang_source")) == sources


def test_gmms_trained_without_cmvn_or_deltas_are_scored_without_them(cli, recipe_dir):
    data = recipe_dir / "data/test"
    shutil.copytree(data, "bare", ignore=shutil.ignore_patterns("cmvn.scp", "feats.scp", "data"))
    cli("copy-feats", f"scp:{data}/feats.scp", "ark,scp:bare.ark,bare/feats.scp")
    assert "in 13 dimensions" in cli("train-accent-gmms", "--order=2", "bare", "gmms").err
    cli("score-accents", "bare", "gmms", "one")
    cli("score-accents", data, "gmms", "other")
    assert_same_tables(load_table("ark:one/scores.ark"), load_table("ark:other/scores.ark"))


def test_given_labels_are_kept_unless_everyone_is_set(cli, trained):
    cli("prepare-corpus", write_corpus("new", speakers=2, seed=1), "data")
    true_accents = read_data_dir(Path("data")).get_accents()
    speakers = read_text_table(Path("data/utt2spk"))
    Path("data/utt2lang").unlink()
    write_text_table(Path("data/spk2lang"), {"e10": "north"})
    cli("predict-accents", "data", trained / "model", "partial")
    given_labels = {key: "north" for key in true_accents if speakers[key] == "e10"}
    assert (
        read_data_dir(Path("partial")).get_accents() == true_accents | given_labels != true_accents
    )
    stderr = cli("predict-accents", "--everyone", "data", trained / "model", "all").err
    assert read_data_dir(Path("all")).get_accents() == true_accents
    assert "accuracy 0.0%" in stderr


def test_predict_accents_applies_a_backend_and_rejects_that_of_another_model(cli, trained):
    cli("score-accents", trained / "dev", trained / "ml", "scores")
    cli("train-backend", trained / "dev", "scores", "backend")
    options = "--everyone", "--backend=backend", trained / "test"
    assert "accuracy 100.0%" in cli("predict-accents", *options, trained / "ml", "out").err
    stderr = cli("predict-accents", *options, trained / "mmi_hlda", "out", status=1).err
    assert "tuned for other models" in stderr


NETWORK_SCRIPTS = {
    "nnet1": """echo "<AffineTransform> <InputDim> 13 <OutputDim> $pdfs" >proto
        nnet-initialize proto net/final.nnet; copy-transition-model $gmm/final.mdl net/final.mdl""",
    "nnet2": """echo "AffineComponent input-dim=13 output-dim=$pdfs" | nnet-init - raw
        nnet-am-init $gmm/tree $gmm/topo raw net/final.mdl""",
    "nnet3": "nnet3-init config raw; nnet3-am-init $gmm/final.mdl raw net/final.mdl",
    "chain": """echo "<Topology> <TopologyEntry> <ForPhones> 1 2 </ForPhones> <State> 0
          <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>
          <State> 1 </State> </TopologyEntry> </Topology>" >topo
        gmm-init-mono topo 13 mono net/tree
        nnet3-init config raw; nnet3-am-init mono raw net/final.mdl""",
}


@pytest.mark.parametrize("kind", NETWORK_SCRIPTS)
def test_a_neural_acoustic_model_is_identified_and_rejected(cli, recipe_dir, asr_dir, kind):
    run_bash(
        """mkdir net; cp $gmm/tree net; echo --config=conf/online_cmvn.conf >net/cmvn_opts
        pdfs=$(cat $gmm/graph/num_pdfs)
        printf 'input-node name=input dim=%s\\noutput-node name=output input=input\\n' $pdfs >config
        """
        + NETWORK_SCRIPTS[kind],
        gmm=recipe_dir / "exp/tri",
    )
    data, graph = recipe_dir / "data/train", recipe_dir / "exp/tri/graph"
    for command in (
        ["train-map", "--by=accent", data, asr_dir / "lang"],
        ["align-data", data, asr_dir / "lang"],
        ["decode-data", graph, data],
        ["decode-by-accent", graph, data],
    ):
        stderr = cli(*command, "net", command[0], status=1).err
        assert "net/final." in stderr
        assert "neural model" in stderr


@pytest.mark.parametrize(
    ("feature_options", "message"),
    [
        ({"kind": "plp"}, "they are Kaldi's PLP features, not Kaldi's MFCC features"),
        ({"rate": 8000}, "sample-frequency is 8000, not 16000"),
        ({"options": "--use-energy=true"}, "use-energy is true, not false"),
        ({"options": "--use-energy=false --frame-shift=20"}, "frame-shift is 20, not 10"),
        ({"options": "--use-energy=false --htk-compat"}, "htk-compat is true, not false"),
        ({"options": "--use-energy=false --cepstral-lifter=0"}, "cepstral-lifter is 0, not 22"),
        ({"options": "--use-energy=false --num-ceps=20"}, "their dimension is"),
    ],
)
def test_mismatched_kaldi_features_are_rejected_with_the_differing_option(
    cli, recipe_dir, asr_dir, feature_options, message
):
    """Kaldi's subsets have no conf/, and only the logs of its models identify their features."""
    make_feats(recipe_dir / "data/dev", "other", **feature_options)
    shutil.copytree("other", "copy", ignore=shutil.ignore_patterns("conf", "data"))
    cli("train-accent-gmms", "--order=2", "--iters=0", recipe_dir / "data/train", "gmms")
    for data in ("other", "copy"):
        assert message in cli("score-accents", data, "gmms", "scores", status=1).err
        for system in (recipe_dir / "exp/tri", recipe_dir / "exp/sat"):
            assert (
                message in cli("decode-data", system / "graph", data, system, "out", status=1).err
            )


def test_options_are_found_for_a_subset_whose_archives_are_in_a_shared_directory(cli, recipe_dir):
    """As after `make_mfcc.sh data/set exp/make_mfcc mfcc` and subset_data_dir.sh."""
    data = make_feats(recipe_dir / "data/dev", "data/set", rate=8000)
    (data / "data").rename("mfcc")
    for script in (data / "feats.scp", data / "cmvn.scp"):
        script.write_text(script.read_text().replace("/data/set/data/", "/mfcc/"))
    shutil.copytree(data, "data/subset", ignore=shutil.ignore_patterns("conf"))
    system = recipe_dir / "exp/tri"
    command = "decode-data", system / "graph", "data/subset", system, "out"
    assert "sample-frequency is 8000, not 16000" in cli(*command, status=1).err
    shutil.rmtree(data)
    assert "data/subset/conf/mfcc.conf" in cli(*command, status=1).err


def test_renamed_archives_are_accepted_once_their_origin_is_recorded(cli, recipe_dir):
    source, system = recipe_dir / "data/dev", recipe_dir / "exp/tri"
    shutil.copytree(source, "data", ignore=shutil.ignore_patterns("feats.scp", "data"))
    cli("copy-feats", f"scp:{source}/feats.scp", "ark,scp:renamed.ark,data/feats.scp")
    command = "decode-data", system / "graph", "data", system, "out"
    assert 'write {"kaldi": "mfcc"} to data/frontend.json' in cli(*command, status=1).err
    Path("data/frontend.json").write_text('{"kaldi": "mfcc"}')
    cli(*command)


def test_a_model_without_logs_refuses_features_of_another_scale(cli, recipe_dir):
    shutil.copytree(recipe_dir / "exp/lda", "model", ignore=shutil.ignore_patterns("log"))
    plp = make_feats(recipe_dir / "data/dev", "plp", "plp")
    error = cli("decode-data", "model/graph", plp, "model", "out", status=1).err
    assert "their variances differ from the model's" in error
    log = cli("decode-data", "model/graph", recipe_dir / "data/dev", "model", "out").err
    assert "cannot be checked" in log


def test_a_model_without_logs_reads_feature_options_from_its_conf_directory(cli, recipe_dir):
    shutil.copytree(recipe_dir / "exp/lda", "model", ignore=shutil.ignore_patterns("log"))
    shutil.copytree(recipe_dir / "data/train/conf", "model/conf")
    Path("model/frontend.json").write_text('{"kaldi": "mfcc"}')
    data = make_feats(recipe_dir / "data/dev", "data", rate=8000)
    error = cli("decode-data", "model/graph", data, "model", "out", status=1).err
    assert "sample-frequency is 8000, not 16000" in error


def test_without_dev_the_adapted_system_takes_the_unadapted_weights(
    cli, recipe_dir, asr_dir, monkeypatch
):
    adapt_by_accent(cli, recipe_dir, asr_dir, "tri")
    tuned_weights = iter([ScoringWeights(lm_weight=7), ScoringWeights(lm_weight=19)])
    monkeypatch.setattr(
        LatticeScorer, LatticeScorer.tune_weights.__name__, lambda *_: next(tuned_weights)
    )
    cli("decode-by-accent", recipe_dir / "exp/tri/graph", recipe_dir / "data/test", "map", "both")
    assert read_json(Path("both/adapted/score_test/weights.json"))["lm_weight"] == 7


def test_a_directory_of_two_kinds_of_features_is_refused(cli, recipe_dir):
    data = make_feats(recipe_dir / "data/test", "data", "plp")
    locations = read_text_table(recipe_dir / "data/test/feats.scp")
    locations |= {
        key: location
        for key, location in read_text_table(data / "feats.scp").items()
        if key.startswith("m")
    }
    write_text_table(data / "feats.scp", locations)
    assert "unlike the others here" in cli("train-accent-gmms", data, "gmms", status=1).err


def test_a_training_log_does_not_identify_features_that_were_regenerated(recipe_dir):
    shutil.copytree(recipe_dir / "exp/tri", "exp/tri")
    assert GmmHmmSystem.read(Path("exp/tri")).frontend is None
    make_feats(recipe_dir / "data/dev", "data/train", "plp")
    assert GmmHmmSystem.read(Path("exp/tri")).frontend is None
    assert GmmHmmSystem.read(recipe_dir / "exp/tri").frontend["kaldi"] == "mfcc"


def test_a_kaldi_graph_for_another_tree_is_rejected(cli, recipe_dir):
    shutil.copytree(recipe_dir / "exp/tri/graph", "graph")
    Path("graph/num_pdfs").write_text("7\n")
    stderr = cli(
        "decode-data", "graph", recipe_dir / "data/dev", recipe_dir / "exp/tri", "out", status=1
    ).err
    assert "another tree" in stderr

"""The rows of the speed table: each side's command, its inputs and its target speed-up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import inputs
from benchmarks.decoding import KALDI_DECODE_OPTIONS, compute_best_path_wer
from benchmarks.inputs import DECODING_FRACTION, RECIPE_FRACTION, InputPreparer

DEFAULT_TARGET_SPEEDUP = 2
TOLERANCE_SECONDS = 0.4  # a time this close to Kaldi's also meets the default target


@dataclass(frozen=True)
class BenchmarkRow:
    """One benchmark. Its commands are bash scripts, run in the directory of one input size.

    They write under $out. They may read $root (the repository), $nj (the core count), and the model
    sizes $order, $states and $gaussians.
    """

    name: str
    prepare_inputs: InputPreparer
    pyaccent_command: str
    kaldi_command: str = ""
    target_speedup: int = DEFAULT_TARGET_SPEEDUP
    speech_fraction: float = 1  # of --hours
    is_kaldi_binary: bool = False  # on two cores, one process runs on each half of the input
    sizes: tuple[str, ...] = ("tiny", "usual", "tenfold")
    summarise_output: Callable[[Path], str] | None = None  # a quality metric, from $out

    def compute_gap(self, kaldi_seconds: float, pyaccent_seconds: float) -> float:
        """Return `pyaccent_seconds` divided by the maximum time that meets the target."""
        has_default_target = self.target_speedup == DEFAULT_TARGET_SPEEDUP
        if has_default_target and pyaccent_seconds >= kaldi_seconds - TOLERANCE_SECONDS:
            return pyaccent_seconds / (kaldi_seconds + TOLERANCE_SECONDS)
        return pyaccent_seconds / (kaldi_seconds / self.target_speedup)


def _make_tool_row(
    name: str,
    prepare_inputs: InputPreparer,
    command: str,
    target_speedup: int = DEFAULT_TARGET_SPEEDUP,
    speech_fraction: float = 1,
    summarise_output: Callable[[Path], str] | None = None,
) -> BenchmarkRow:
    """Return the row of a Kaldi binary that pyaccent implements with the same command line."""
    return BenchmarkRow(
        name,
        prepare_inputs,
        pyaccent_command=f"pyaccent {command}",
        kaldi_command=command,
        target_speedup=target_speedup,
        speech_fraction=speech_fraction,
        is_kaldi_binary=True,
        summarise_output=summarise_output,
    )


def _summarise_mmi_objective(output_directory: Path) -> str:
    """Report the objective before the last update, which is the last that Kaldi's side computes."""
    kaldi_path = output_directory / "objective"
    if kaldi_path.exists():
        return f"objective {float(kaldi_path.read_text()):.3f}"
    progress_line = (output_directory / "mmi/progress.tsv").read_text().splitlines()[-2]
    return f"objective {float(progress_line.split()[1]):.3f}"


def _summarise_wer(output_directory: Path) -> str:
    if (output_directory / "num_jobs").exists():
        rspecifier = f"ark:gunzip -c {output_directory}/lat.*.gz|"
    else:
        rspecifier = f"ark:{output_directory}/lat"
    return f"WER {compute_best_path_wer(rspecifier, Path('lang')):.1f}"


_ACC_STATS_TEMPLATE = "gmm-global-acc-stats ../{}.gmm ark:39.ark $out/stats"
_LIKELIHOOD_TEMPLATE = "gmm-global-get-frame-likes ../{}.gmm ark:39.ark ark:$out/ark"
_PLP_TEMPLATE = "compute-plp-feats --sample-frequency={0} scp:{0}.scp ark:$out/ark"

TOOL_ROWS = [
    _make_tool_row(
        "statistics, 2048 Gaussians",
        inputs.prepare_gmms,
        _ACC_STATS_TEMPLATE.format(2048),
        target_speedup=25,
    ),
    _make_tool_row(
        "likelihoods, 2048 Gaussians",
        inputs.prepare_gmms,
        _LIKELIHOOD_TEMPLATE.format(2048),
        target_speedup=6,
    ),
    _make_tool_row(
        "statistics, 256 Gaussians", inputs.prepare_gmms, _ACC_STATS_TEMPLATE.format(256)
    ),
    _make_tool_row(
        "likelihoods, 256 Gaussians", inputs.prepare_gmms, _LIKELIHOOD_TEMPLATE.format(256)
    ),
    _make_tool_row(
        "PLP, 16 kHz", inputs.prepare_audio, _PLP_TEMPLATE.format(16000), target_speedup=3
    ),
    _make_tool_row(
        "PLP, 8 kHz", inputs.prepare_audio, _PLP_TEMPLATE.format(8000), target_speedup=3
    ),
    *(
        _make_tool_row(
            f"{name}, {rate // 1000} kHz",
            inputs.prepare_audio,
            f"compute-{tool}-feats --sample-frequency={rate} scp:{rate}.scp ark:$out/ark",
            target_speedup=6,
        )
        for name, tool in (("MFCC", "mfcc"), ("filter banks", "fbank"))
        for rate in (16000, 8000)
    ),
    _make_tool_row(
        "pitch",
        inputs.prepare_audio,
        "compute-kaldi-pitch-feats scp:16000.scp ark:$out/ark",
        target_speedup=3,
    ),
    _make_tool_row("add-deltas", inputs.prepare_features, "add-deltas ark:13.ark ark:$out/ark"),
    _make_tool_row(
        "add-deltas-sdc",
        inputs.prepare_features,
        "add-deltas-sdc --truncate=7 ark:13.ark ark:$out/ark",
    ),
    _make_tool_row(
        "compute-cmvn-stats", inputs.prepare_features, "compute-cmvn-stats ark:39.ark ark:$out/ark"
    ),
    _make_tool_row(
        "apply-cmvn",
        inputs.prepare_features,
        "apply-cmvn --norm-vars=true ark:cmvn.ark ark:39.ark ark:$out/ark",
    ),
    _make_tool_row(
        "transform-feats",
        inputs.prepare_features,
        "transform-feats ../39.mat ark:39.ark ark:$out/ark",
    ),
    _make_tool_row("copy-feats", inputs.prepare_features, "copy-feats ark:39.ark ark:$out/ark"),
    _make_tool_row(
        "copy-feats --compress",
        inputs.prepare_features,
        "copy-feats --compress=true ark:39.ark ark:$out/ark",
    ),
    _make_tool_row("feat-to-len", inputs.prepare_features, "feat-to-len ark:39.ark ark:$out/ark"),
    _make_tool_row(
        "compute-wer", inputs.prepare_wer_inputs, "compute-wer --text ark:reference ark:hypothesis"
    ),
    _make_tool_row(
        "lattice decoding",
        inputs.prepare_decoding_inputs,
        f"gmm-latgen-faster {KALDI_DECODE_OPTIONS} ../kaldi/tri/final.mdl ../kaldi/graph/HCLG.fst "
        "ark:test.ark ark:$out/lat",
        target_speedup=20,
        speech_fraction=DECODING_FRACTION,
        summarise_output=_summarise_wer,
    ),
    _make_tool_row(
        "lattice-mbr-decode",
        inputs.prepare_lattices,
        "lattice-mbr-decode --acoustic-scale=0.05 ark:lattices.ark ark:$out/ark",
    ),
]

TRAINING_ROW = BenchmarkRow(
    "recogniser, flat start to SAT",
    inputs.prepare_transcribed_data,
    """pyaccent train-mono train lang $out/mono
    size="--states $states --gaussians $gaussians"
    pyaccent train-triphones $size train lang $out/mono $out/tri
    pyaccent train-triphones $size --sat=true train lang $out/tri $out/sat""",
    """steps/train_mono.sh --nj $nj train lang $out/mono
    steps/align_si.sh --nj $nj train lang $out/mono $out/mono_ali
    steps/train_deltas.sh $states $gaussians train lang $out/mono_ali $out/tri
    steps/align_si.sh --nj $nj train lang $out/tri $out/tri_ali
    steps/train_sat.sh $states $gaussians train lang $out/tri_ali $out/sat""",
    target_speedup=12,
)

STEP_ROWS = [
    BenchmarkRow(
        "accent GMMs, by EM and MMI",
        inputs.prepare_accent_data,
        """pyaccent train-accent-gmms --order $order accents $out/ml
        pyaccent train-accent-mmi accents ../tiny/accents $out/ml $out/mmi""",
        "$root/benchmarks/kaldi_accents.sh $order $nj accents $out",
        target_speedup=15,
        summarise_output=_summarise_mmi_objective,
    ),
    TRAINING_ROW,
    BenchmarkRow(
        "make-asr-feats",
        inputs.prepare_audio,
        "pyaccent make-asr-feats --pitch=false audio $out",
        """cp audio/* $out; : >plp.conf
        steps/make_plp.sh --nj $nj --plp-config plp.conf $out
        steps/compute_cmvn_stats.sh $out""",
    ),
    BenchmarkRow(
        "perturb-speed",
        inputs.prepare_plp_subset,
        "pyaccent perturb-speed cepstra $out",
        """: >plp.conf
        for speed in 0.9 1.1; do
            utils/perturb_data_dir_speed.sh $speed cepstra $out/$speed
            steps/make_plp.sh --nj $nj --plp-config plp.conf $out/$speed
            steps/compute_cmvn_stats.sh $out/$speed
        done""",
        speech_fraction=RECIPE_FRACTION,
    ),
    BenchmarkRow(
        "prepare-lang",
        inputs.prepare_transcribed_data,
        "pyaccent prepare-lang --lm ../lm.arpa ../dict $out",
        """cp -r ../dict $out
        utils/prepare_lang.sh $out/dict '<UNK>' $out/scratch $out/bare
        utils/format_lm.sh $out/bare ../lm.arpa.gz $out/dict/lexicon.txt $out/lang""",
        speech_fraction=0,
        sizes=("usual",),
    ),
    BenchmarkRow(
        "make-graph",
        inputs.prepare_kaldi_models,
        "pyaccent make-graph lang ../kaldi/tri $out",
        "rm -rf lang/tmp; utils/mkgraph.sh lang ../kaldi/tri $out",
        speech_fraction=0,
        sizes=("usual",),
    ),
    BenchmarkRow(
        "align-data",
        inputs.prepare_kaldi_models,
        "pyaccent align-data train lang ../kaldi/tri $out",
        "steps/align_si.sh --nj $nj train lang ../kaldi/tri $out",
    ),
    BenchmarkRow(
        "align-data, with CMLLR",
        inputs.prepare_kaldi_models,
        "pyaccent align-data train lang ../kaldi/sat $out",
        "steps/align_fmllr.sh --nj $nj train lang ../kaldi/sat $out",
    ),
    BenchmarkRow(
        "train-map",
        inputs.prepare_alignments,
        "pyaccent train-map train lang train_ali $out",
        "steps/train_map.sh train lang train_ali $out",
    ),
    BenchmarkRow(
        "estimate-pron-probs",
        inputs.prepare_alignments,
        "pyaccent estimate-pron-probs train ../dict lang train_ali $out",
        """cp train_ali/{ali.*.gz,num_jobs,final.mdl} $out
        steps/get_prons.sh train lang $out""",
    ),
    BenchmarkRow(
        "decode-data, with CMLLR",
        inputs.prepare_decoding_inputs,
        "pyaccent decode-data ../kaldi/sat_graph test ../kaldi/sat $out",
        """cp ../kaldi/sat/{final.*mdl,tree,*_opts} $out
        steps/decode_fmllr.sh --nj $nj --skip-scoring true ../kaldi/sat_graph test $out/decode
        mv $out/decode/{lat.*.gz,num_jobs} $out""",
        speech_fraction=DECODING_FRACTION,
        summarise_output=_summarise_wer,
    ),
    BenchmarkRow(
        "make-denlats and train-mmi",
        inputs.prepare_decoding_inputs,
        """pyaccent make-denlats test lang test_ali $out/lattices
        pyaccent train-mmi test lang test_ali $out/lattices $out/mmi""",
        """steps/make_denlats.sh --nj 1 --num-threads $nj --max-active 2000 \\
            test lang test_ali $out/lattices
        steps/train_mmi.sh --num-iters 2 --boost 0.1 test lang test_ali $out/lattices $out/mmi""",
        speech_fraction=DECODING_FRACTION,
    ),
    BenchmarkRow(
        "score-lattices",
        inputs.prepare_lattices,
        "pyaccent score-lattices test lang decoded $out",
        "cp decoded/{lat.*.gz,num_jobs} $out; steps/score_kaldi.sh --stats false test lang $out",
        speech_fraction=DECODING_FRACTION,
    ),
    BenchmarkRow(
        "rescore-lattices",
        inputs.prepare_rescoring_inputs,
        "pyaccent rescore-lattices --acoustic-scale 0.05 ../pruned decoded $out",
        # OpenFst 1.8 renamed the option.
        """sed s/project_output=true/project_type=output/ steps/lmrescore_const_arpa.sh >$out/sh
        bash $out/sh --skip-scoring true ../pruned ../carpa test decoded$nj $out""",
        speech_fraction=DECODING_FRACTION,
    ),
    BenchmarkRow(
        "make-ctm",
        inputs.prepare_lattices,
        "pyaccent make-ctm test lang ../kaldi/tri decoded scored $out",
        """mkdir $out/decode; cp decoded/{lat.*.gz,num_jobs} $out/decode
        cp ../kaldi/tri/final.mdl $out
        steps/get_ctm.sh --min-lmwt 20 --max-lmwt 20 test lang $out/decode""",
        speech_fraction=DECODING_FRACTION,
    ),
    BenchmarkRow(
        "validate-data-dir",
        inputs.prepare_transcribed_data,
        "pyaccent validate-data-dir --no-wav=true train",
        "utils/validate_data_dir.sh --no-wav train",
    ),
    *(
        BenchmarkRow(
            name,
            inputs.prepare_transcribed_data,
            f"cp train/*.scp train/{{text,utt2*,spk2*}} $out; pyaccent {pyaccent_command}",
            f"cp train/*.scp train/{{text,utt2*,spk2*}} $out; utils/{kaldi_script}",
        )
        for name, pyaccent_command, kaldi_script in [
            ("fix-data-dir", "fix-data-dir --no-wav=true $out", "fix_data_dir.sh $out"),
            ("split-data-dir", "split-data-dir --per-utt $out 4", "split_data.sh --per-utt $out 4"),
        ]
    ),
    BenchmarkRow(
        "subset-data-dir",
        inputs.prepare_transcribed_data,
        "pyaccent subset-data-dir train 10 $out",
        "utils/subset_data_dir.sh train 10 $out",
    ),
    BenchmarkRow(
        "combine-data-dirs",
        inputs.prepare_transcribed_data,
        "pyaccent combine-data-dirs train test $out",
        "utils/combine_data.sh $out train test",
    ),
]

# The settings enable the experiments whose steps have rows in the table of per-step times.
# On one core, --nj 1 turns off background jobs, so that those times do not overlap.
RECIPE_ROW = BenchmarkRow(
    "run.sh, every stage",
    inputs.prepare_corpus_csv,
    """recipe_nj=0; [ $nj != 1 ] || recipe_nj=1
    PYACCENT_METER=$PWD/$out/steps PYTHONPATH=$root/benchmarks/metered:$PYTHONPATH \\
    $root/run.sh --corpus table --corpus-dir corpus.csv --work-dir $out --nj $recipe_nj \\
        --set gt_variants=true --set 'adaptations=regional_lm clusters chosen'""",
    speech_fraction=RECIPE_FRACTION,
    sizes=("usual", "tenfold"),
)

# Fields: the model, the method to call on each file, and the data directory.
_PYTHON_API_TEMPLATE = """python -c 'import sys, pyaccent
model = pyaccent.load("{}")
for line in open(sys.argv[1]): model.{}(line.split()[1])' {}/wav.scp"""
_RECOGNISER = "../recipe/exp/asr_model"
_WHISPER = "openai/whisper-tiny"

HELP_ROW = BenchmarkRow(
    "pyaccent --help", inputs.prepare_audio, "pyaccent --help", speech_fraction=0, sizes=("tiny",)
)

PYACCENT_ONLY_ROWS = [
    HELP_ROW,
    RECIPE_ROW,
    BenchmarkRow(
        "train --method supervector",
        inputs.prepare_corpus_csv,
        "pyaccent train --method supervector corpus.csv $out/model",
        speech_fraction=RECIPE_FRACTION,
        sizes=RECIPE_ROW.sizes,
    ),
    BenchmarkRow(
        "classify",
        inputs.prepare_inference_inputs,
        "pyaccent classify ../recipe/exp/accent_model audio",
    ),
    BenchmarkRow(
        "model.classify",
        inputs.prepare_inference_inputs,
        _PYTHON_API_TEMPLATE.format("../recipe/exp/accent_model", "classify", "audio"),
    ),
    BenchmarkRow("inspect", inputs.prepare_features, "pyaccent inspect 39.ark"),
    *(
        BenchmarkRow(
            name, inputs.prepare_inference_inputs, command, speech_fraction=DECODING_FRACTION
        )
        for name, command in [
            ("evaluate", "pyaccent evaluate ../recipe/exp/accent_model unseen"),
            ("transcribe", f"pyaccent transcribe {_RECOGNISER} unseen"),
            ("model.transcribe", _PYTHON_API_TEMPLATE.format(_RECOGNISER, "transcribe", "unseen")),
            ("align", f"pyaccent align {_RECOGNISER} joined.wav joined.txt"),
            ("diarise", "pyaccent diarise joined.wav"),
            ("transcribe by Whisper, many files", f"pyaccent transcribe {_WHISPER} unseen"),
            ("transcribe by Whisper, one file", f"pyaccent transcribe {_WHISPER} joined.wav"),
            ("whisper.transcribe", _PYTHON_API_TEMPLATE.format(_WHISPER, "transcribe", "unseen")),
            (
                "evaluate --hypotheses",
                "pyaccent evaluate --hypotheses unseen/text unseen --output-dir $out/report",
            ),
        ]
    ),
]

# Steps that the recipe's row does not run. The encoder is Whisper tiny.
_ASR_DIR = "../recipe/exp/asr"
_LANG_DIR = "../recipe/data/asr/lang_probs"
PYACCENT_ONLY_ROWS += [
    BenchmarkRow(
        command.split()[0],
        inputs.prepare_optional_step_inputs,
        f"pyaccent {command} $out",
        speech_fraction=DECODING_FRACTION,
    )
    for command in [
        "predict-accents --everyone=true unseen ../recipe/exp/accent_model",
        f"decode-by-accent {_ASR_DIR}/hlda/graph_test unseen_feats {_ASR_DIR}/aware_no_gender",
        f"train-mmi-map --map-by accent unseen_feats {_LANG_DIR} unseen_ali unseen_denlats",
        f"adapt-lexicon unseen_feats ../recipe/data/asr/dict_probs {_LANG_DIR} unseen_ali",
        "encode-data unseen_feats encoder",
        f"train-encoder-lda unseen_feats {_LANG_DIR} unseen_ali layers",
        "add-encoder-feats unseen_feats layers lda",
        f"rescore-with-decoder {_ASR_DIR}/hlda/graph_test unseen_lattices layers decoder",
    ]
]
PYACCENT_ONLY_ROWS += [
    BenchmarkRow(
        command.split()[0],
        inputs.prepare_optional_step_inputs,
        f"pyaccent {command}",
        speech_fraction=0,
        sizes=("usual",),
    )
    for command in [
        f'select-model --accent "$(head -n 1 {_ASR_DIR}/regions/regions)" '
        f"{_ASR_DIR}/aware_no_gender $out",
        "prepare-encoder openai/whisper-tiny $out",
        "prepare-decoder openai/whisper-tiny $out",
        "synthesise-demo $out",
        "compare ../recipe ../recipe",
        "init $out",
    ]
]

ALL_ROWS = [*TOOL_ROWS, *STEP_ROWS, *PYACCENT_ONLY_ROWS]
ROWS_BY_NAME = {row.name: row for row in ALL_ROWS}

"""Prepares the inputs of the speed benchmark's rows, on first use.

Each input size has a subdirectory of the work directory, and the `prepare_` functions run in it.
Inputs common to all sizes are in the work directory itself. The tenfold input is ten copies of the
usual one, with prefixed ids.
"""

from __future__ import annotations

import csv
import functools
import gzip
import itertools
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.decoding import KALDI_DECODE_OPTIONS, prepare_asr_data_dirs, write_test_features
from benchmarks.speech import (
    FRAMES_PER_SECOND,
    generate_audio_chunks,
    sum_frame_counts,
    write_pcm16_wav,
    write_repeated_data_dir,
)
from benchmarks.timing import run_untimed
from pyaccent.data.directory import DataDir
from pyaccent.data.validation import read_data_dir
from pyaccent.io.audio import find_audio, read_audio
from pyaccent.io.tables import write_matrix
from pyaccent.io.text import read_text_table, write_text_table

SIZE_FACTORS = {"tiny": 0.01, "usual": 1, "tenfold": 10}
# The slowest rows get only these fractions of --hours.
DECODING_FRACTION = 1 / 30
RECIPE_FRACTION = 1 / 10

_UTTERANCE_SECONDS = 20
_SAMPLE_RATES_HZ = (8000, 16000)


@dataclass(frozen=True)
class BenchmarkSources:
    speech_directory: Path
    accent_corpus: Path
    transcribed_corpus: Path
    kaldi_egs: Path | None
    hours: float  # of the usual input

    @property
    def seconds_per_copy(self) -> float:
        """Duration of one copy of the speech, for the size that names the current directory."""
        return 3600 * self.hours * min(1, SIZE_FACTORS[Path.cwd().name])

    @property
    def copy_count(self) -> int:
        """Number of copies of the speech, for the size that names the current directory."""
        return max(1, round(SIZE_FACTORS[Path.cwd().name]))


InputPreparer = Callable[[BenchmarkSources], None]


def _run_once_per_directory(prepare: InputPreparer) -> InputPreparer:
    """Decorate `prepare` to be skipped if its marker file is in the current directory."""

    @functools.wraps(prepare)
    def prepare_if_missing(sources: BenchmarkSources) -> None:
        marker_path = Path(f".{prepare.__name__}")
        if not marker_path.exists():
            print(f"Running {prepare.__name__} in {Path.cwd().name}.", file=sys.stderr)
            prepare(sources)
            marker_path.touch()

    return prepare_if_missing


def _run_once_for_all_sizes(prepare: InputPreparer) -> InputPreparer:
    """Decorate `prepare` to run once, in the work directory."""

    def prepare_in_parent(sources: BenchmarkSources) -> None:
        with chdir(".."):
            _run_once_per_directory(prepare)(sources)

    return prepare_in_parent


def _prepare_for_size(size: str, prepare: InputPreparer, sources: BenchmarkSources) -> None:
    with chdir(Path("..", size)):
        prepare(sources)


def _split_for_two_cores(*file_names: str) -> None:
    """Write alternate records of each usual-size table to ../usual.1 and ../usual.2.

    Kaldi's binaries are single-threaded, so a two-core run starts one on each half.
    """
    if Path.cwd().name != "usual":
        return
    for name in file_names:
        is_archive = name.endswith(".ark")
        copy_tool = "lattice-copy" if name == "lattices.ark" else "copy-matrix"
        commands = [f"{copy_tool} ark:{name} ark,scp:whole.ark,whole.scp"] if is_archive else []
        for half in (1, 2):
            directory = f"../usual.{half}"
            select_lines = f"awk 'NR % 2 == {half % 2}'"
            commands.append(f"mkdir -p {directory}")
            if is_archive:
                commands.append(
                    f"{select_lines} whole.scp | {copy_tool} scp:- ark:{directory}/{name}"
                )
            else:
                commands.append(f"{select_lines} {name} > {directory}/{name}")
        run_untimed("\n".join([*commands, "rm -f whole.*"]))


def _repeat_archive(copy_tool: str, rspecifier: str, copy_count: int, wspecifier: str) -> None:
    """Write `copy_count` copies of an archive, with each key prefixed by its copy's number."""
    run_untimed(f"""{copy_tool} {rspecifier} ark,scp:once.ark,once.scp
    for n in $(seq -w {copy_count}); do sed "s/^/$n-/" once.scp; done |
        {copy_tool} scp:- {wspecifier}
    rm once.*""")


def _subset_by_duration(data: DataDir, keys: Sequence[str], seconds: float) -> DataDir:
    """Return the shortest non-empty prefix of `keys` that lasts `seconds`, or all of them."""
    end_frames = np.cumsum([int(data.tables["utt2num_frames"][key]) for key in keys])
    last_index = int(np.searchsorted(end_frames, FRAMES_PER_SECOND * seconds))
    return data.select_utterances(keys[: last_index + 1])


def _interleave_accents(data: DataDir) -> list[str]:
    """Return the labelled utterances' ids in round-robin order of accent."""
    keys_by_accent: dict[str, list[str]] = {}
    for key, accent in data.get_accents().items():
        keys_by_accent.setdefault(accent, []).append(key)
    rounds = itertools.zip_longest(*keys_by_accent.values())
    return [key for key in itertools.chain.from_iterable(rounds) if key]


def _write_resized_data_dir(
    sources: BenchmarkSources, input_directory: Path, fraction: float, output_directory: Path
) -> None:
    """Repeat or truncate a data directory to `fraction` of the current size's duration."""
    data = read_data_dir(input_directory)
    target_seconds = sources.seconds_per_copy * fraction
    available_seconds = sum_frame_counts(data) / FRAMES_PER_SECOND
    write_repeated_data_dir(
        data, int(np.ceil(target_seconds / available_seconds)), output_directory
    )
    data = read_data_dir(output_directory)
    keys = _interleave_accents(data) or sorted(data.utt2spk)
    write_repeated_data_dir(
        _subset_by_duration(data, keys, target_seconds), sources.copy_count, output_directory
    )


@_run_once_for_all_sizes
def _write_wav_files(sources: BenchmarkSources) -> None:
    file_count = max(1, round(sources.hours * 3600 / _UTTERANCE_SECONDS))
    audio_paths = find_audio(sources.speech_directory)
    for sample_rate in _SAMPLE_RATES_HZ:
        chunks = generate_audio_chunks(audio_paths, _UTTERANCE_SECONDS, sample_rate)
        for index, samples in zip(range(file_count), chunks, strict=False):
            write_pcm16_wav(Path(f"{sample_rate}/{index}.wav"), samples, sample_rate)


@_run_once_per_directory
def prepare_audio(sources: BenchmarkSources) -> None:
    """Write 8000.scp, 16000.scp and the 16 kHz data directory `audio`."""
    _write_wav_files(sources)
    file_count = max(1, round(sources.seconds_per_copy / _UTTERANCE_SECONDS))
    for sample_rate in _SAMPLE_RATES_HZ:
        paths = [Path.cwd().parent / f"{sample_rate}/{index}.wav" for index in range(file_count)]
        wav_scp = {
            f"{index:06}": str(path) for index, path in enumerate(paths * sources.copy_count)
        }
        write_text_table(Path(f"{sample_rate}.scp"), wav_scp)
    utt2spk = {key: key[:-1] for key in wav_scp}  # ten utterances per speaker
    Path("audio").mkdir(exist_ok=True)
    DataDir({"wav.scp": wav_scp, "utt2spk": utt2spk}).write(Path("audio"))
    _split_for_two_cores("8000.scp", "16000.scp")


@_run_once_per_directory
def prepare_plp_subset(sources: BenchmarkSources) -> None:
    """Write the data directory `cepstra`: PLP features of RECIPE_FRACTION of `audio`."""
    prepare_audio(sources)
    data = read_data_dir(Path("audio"))
    stride = round(1 / RECIPE_FRACTION)
    Path("subset").mkdir(exist_ok=True)
    data.select_utterances(list(data.utt2spk)[::stride]).write(Path("subset"))
    run_untimed("pyaccent make-asr-feats --pitch=false subset cepstra")


@_run_once_per_directory
def prepare_features(sources: BenchmarkSources) -> None:
    """Write 13.ark (PLP), 39.ark (with deltas and CMVN), cmvn.ark and the transform ../39.mat."""
    prepare_audio(sources)
    if sources.copy_count > 1:
        _prepare_for_size("usual", prepare_features, sources)
        for name in ("13.ark", "39.ark", "cmvn.ark"):
            _repeat_archive(
                "copy-matrix", f"ark:../usual/{name}", sources.copy_count, f"ark:{name}"
            )
        return
    run_untimed("""pyaccent compute-plp-feats --sample-frequency=8000 scp:8000.scp ark:13.ark
    add-deltas ark:13.ark ark:raw.ark
    compute-cmvn-stats ark:raw.ark ark:cmvn.ark
    apply-cmvn --norm-vars=true ark:cmvn.ark ark:raw.ark ark:39.ark""")
    write_matrix(Path("../39.mat"), np.random.default_rng(0).normal(size=(39, 40)))
    _split_for_two_cores("13.ark", "39.ark", "cmvn.ark")


@_run_once_for_all_sizes
def _train_kaldi_gmms(_: BenchmarkSources) -> None:
    for order in (256, 2048):
        run_untimed(
            f"gmm-global-init-from-feats --num-gauss={order} --num-gauss-init={order} "
            f"--num-frames={25 * order} --num-iters=3 --min-gaussian-occupancy=1 "
            f"--remove-low-count-gaussians=false ark:usual/39.ark {order}.gmm"
        )


def prepare_gmms(sources: BenchmarkSources) -> None:
    """Write the features, and ../256.gmm and ../2048.gmm, which Kaldi trains on the usual size."""
    prepare_features(sources)
    _prepare_for_size("usual", prepare_features, sources)
    _train_kaldi_gmms(sources)


@_run_once_for_all_sizes
def _extract_accent_features(sources: BenchmarkSources) -> None:
    run_untimed(f"""pyaccent prepare-corpus {shlex.quote(str(sources.accent_corpus))} accent_corpus
    pyaccent make-accent-feats accent_corpus accent_feats""")


@_run_once_per_directory
def prepare_accent_data(sources: BenchmarkSources) -> None:
    """Write the data directory `accents`, with the accent classifier's features."""
    _extract_accent_features(sources)
    _write_resized_data_dir(sources, Path("../accent_feats"), 1, Path("accents"))
    if Path.cwd().name != "tiny":
        # The tiny input serves as pyaccent's dev set. Kaldi's side has none.
        _prepare_for_size("tiny", prepare_accent_data, sources)


@_run_once_for_all_sizes
def _prepare_asr_data_and_lang(sources: BenchmarkSources) -> None:
    prepare_asr_data_dirs(sources.transcribed_corpus)
    arpa_path = sources.transcribed_corpus / "lang/trigram.arpa"
    if arpa_path.exists():
        lexicon = shlex.quote(str(arpa_path.with_name("lexicon.txt")))
        run_untimed(f"pyaccent prepare-dict --lexicon {lexicon} train dict")
    else:
        run_untimed(
            "pyaccent prepare-dict train dict; pyaccent train-lm --order 3 dict dev train lm"
        )
        arpa_path = Path("lm/lm.arpa")
    shutil.copyfile(arpa_path, "lm.arpa")
    Path("lm.arpa.gz").write_bytes(gzip.compress(arpa_path.read_bytes()))
    run_untimed("pyaccent prepare-lang --lm lm.arpa dict lang")


@_run_once_per_directory
def prepare_transcribed_data(sources: BenchmarkSources) -> None:
    """Write `lang` and the data directories `train` and `test`."""
    _prepare_asr_data_and_lang(sources)
    shutil.copytree("../lang", "lang", dirs_exist_ok=True)
    _write_resized_data_dir(sources, Path("../train"), 1, Path("train"))
    _write_resized_data_dir(sources, Path("../test"), DECODING_FRACTION, Path("test"))


@_run_once_per_directory
def prepare_wer_inputs(sources: BenchmarkSources) -> None:
    """Write `reference`, and `hypothesis`, which has the same words in sorted order."""
    prepare_transcribed_data(sources)
    references = read_text_table(Path("train/text"))
    hypotheses = {key: " ".join(sorted(text.split())) for key, text in references.items()}
    write_text_table(Path("reference"), references)
    write_text_table(Path("hypothesis"), hypotheses)
    _split_for_two_cores("reference", "hypothesis")


@_run_once_for_all_sizes
def _build_decoding_graphs(_: BenchmarkSources) -> None:
    run_untimed("""pyaccent make-graph lang kaldi/tri kaldi/graph
    pyaccent make-graph lang kaldi/sat kaldi/sat_graph""")


def prepare_kaldi_models(sources: BenchmarkSources) -> None:
    """Write the graphs of the models that Kaldi's side of the training row saved in ../kaldi."""
    prepare_transcribed_data(sources)
    _build_decoding_graphs(sources)


@_run_once_per_directory
def prepare_alignments(sources: BenchmarkSources) -> None:
    """Write train_ali, the alignments of `train` by Kaldi's triphone model."""
    prepare_kaldi_models(sources)
    run_untimed("pyaccent align-data train lang ../kaldi/tri train_ali")


@_run_once_per_directory
def prepare_decoding_inputs(sources: BenchmarkSources) -> None:
    """Write test_ali and test.ark, the alignments and model input features of `test`."""
    prepare_kaldi_models(sources)
    run_untimed("pyaccent align-data test lang ../kaldi/tri test_ali")
    write_test_features(Path("../kaldi/tri"), sys.maxsize)
    _split_for_two_cores("test.ark")


@_run_once_per_directory
def prepare_lattices(sources: BenchmarkSources) -> None:
    """Decode and score `test`, and repeat its lattices to the full duration in lattices.ark."""
    prepare_decoding_inputs(sources)
    run_untimed("mkdir -p decoded; echo 1 > decoded/num_jobs")
    wspecifier = "'ark:| gzip -1 > decoded/lat.1.gz'"
    if sources.copy_count > 1:
        _prepare_for_size("usual", prepare_lattices, sources)
        rspecifier = "'ark:gunzip -c ../usual/decoded/lat.1.gz |'"
        _repeat_archive("lattice-copy", rspecifier, sources.copy_count, wspecifier)
    else:
        run_untimed(
            f"pyaccent gmm-latgen-faster {KALDI_DECODE_OPTIONS} ../kaldi/tri/final.mdl "
            f"../kaldi/graph/HCLG.fst ark:test.ark {wspecifier}"
        )
    run_untimed("pyaccent score-lattices test lang decoded scored")
    rspecifier = "'ark:gunzip -c decoded/lat.1.gz |'"
    _repeat_archive("lattice-copy", rspecifier, round(1 / DECODING_FRACTION), "ark:lattices.ark")
    _split_for_two_cores("lattices.ark")


@_run_once_for_all_sizes
def _build_rescoring_lms(_: BenchmarkSources) -> None:
    run_untimed("""pyaccent prepare-lang --max-ngrams 1000 --lm lm.arpa dict pruned
    cd usual; utils/build_const_arpa_lm.sh ../lm.arpa.gz ../pruned ../carpa""")


@_run_once_per_directory
def prepare_rescoring_inputs(sources: BenchmarkSources) -> None:
    """Write the LMs, and decoded1 and decoded2: Kaldi's script runs one job per archive."""
    prepare_lattices(sources)
    _build_rescoring_lms(sources)
    run_untimed("""cp -rT decoded decoded1; mkdir -p decoded2; echo 2 > decoded2/num_jobs
    lattice-copy 'ark:gunzip -c decoded/lat.1.gz |' ark,scp:once.ark,once.scp
    for n in 1 2; do
        awk "NR % 2 == $n % 2" once.scp | { grep . || cat once.scp; } |
            lattice-copy scp:- "ark:| gzip -1 > decoded2/lat.$n.gz"
    done
    rm once.*""")


@_run_once_per_directory
def prepare_corpus_csv(sources: BenchmarkSources) -> None:
    """Write corpus.csv for the recipe. No recording is repeated, even at the tenfold size."""
    _extract_accent_features(sources)
    data = read_data_dir(Path("../accent_feats"))
    seconds = sources.seconds_per_copy * sources.copy_count * RECIPE_FRACTION
    data = _subset_by_duration(data, _interleave_accents(data), seconds)
    with open("corpus.csv", "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(("path", "accent", "speaker", "text"))
        for key, accent in data.get_accents().items():
            path = data.tables["wav.scp"][key]
            writer.writerow((path, accent, data.utt2spk[key], data.tables["text"][key]))


@_run_once_per_directory
def prepare_inference_inputs(sources: BenchmarkSources) -> None:
    """Write `unseen`, joined.wav and joined.txt, for the models saved in ../recipe.

    The utterances come from the end of the corpus; the recipe trains on its start.
    """
    prepare_audio(sources)
    data = read_data_dir(Path("../accent_feats"))
    data = _subset_by_duration(
        data, _interleave_accents(data)[::-1], sources.seconds_per_copy * DECODING_FRACTION
    )
    audio_tables = {name: data.tables[name] for name in ("wav.scp", "utt2spk", "utt2lang", "text")}
    write_repeated_data_dir(
        replace(data, tables=audio_tables, metadata={}), sources.copy_count, Path("unseen")
    )
    paths = list(data.tables["wav.scp"].values()) * sources.copy_count
    joined = np.concatenate([read_audio(path).resample(8000).samples[0] for path in paths])
    write_pcm16_wav(Path("joined.wav"), joined, 8000)
    Path("joined.txt").write_text("\n".join([*data.tables["text"].values()] * sources.copy_count))


@_run_once_per_directory
def prepare_optional_step_inputs(sources: BenchmarkSources) -> None:
    """Write the features, alignments, lattices and Whisper tiny outputs of `unseen`."""
    prepare_inference_inputs(sources)
    run_untimed("""asr=../recipe/exp/asr lang=../recipe/data/asr/lang_probs
    pyaccent make-asr-feats --like $asr/hlda unseen unseen_feats
    pyaccent align-data unseen_feats $lang $asr/hlda unseen_ali
    pyaccent make-denlats unseen_feats $lang unseen_ali unseen_denlats
    pyaccent decode-data $asr/hlda/graph_test unseen_feats $asr/hlda unseen_lattices
    pyaccent prepare-encoder --layers top openai/whisper-tiny encoder
    pyaccent prepare-decoder openai/whisper-tiny decoder
    pyaccent encode-data unseen_feats encoder layers
    pyaccent train-encoder-lda unseen_feats $lang unseen_ali layers lda""")

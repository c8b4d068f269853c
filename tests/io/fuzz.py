"""A fuzzer: randomly mutates a small file of each format, reads it, and uses the result.

    python -m tests.io.fuzz ROUNDS SEED [FORMAT]...

Any exception but PyaccentError is a failure, and so are a NumPy warning, a timeout and a large
allocation. It runs in its own process, since an out-of-bounds access in a kernel can crash that.
"""

import faulthandler
import gzip
import io
import logging
import os
import random
import re
import struct
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

from pyaccent.corpora.broadcast_transcripts import exclude_overlaps, read_show_transcript
from pyaccent.corpora.nist import read_ctm
from pyaccent.corpora.registry import read_corpus
from pyaccent.data.splits import assign_sets_and_folds
from pyaccent.data.validation import read_data_dir
from pyaccent.decoder.align import ForcedAligner
from pyaccent.decoder.search import DecoderOptions, LatticeDecoder
from pyaccent.errors import PyaccentError
from pyaccent.fst.files import encode_const_fst, encode_vector_fst
from pyaccent.fst.model import read_fst
from pyaccent.gmm.files import encode_gmm, read_gmm
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.graph.training_graphs import compile_training_graphs
from pyaccent.hmm.alignment import get_phone_sequence
from pyaccent.hmm.model import encode_acoustic_model, read_acoustic_model
from pyaccent.io.audio import read_audio
from pyaccent.io.records import CompressedMatrix, read_record
from pyaccent.io.tables import read_archive, read_features, read_file, read_table
from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.directory import PronunciationTable
from pyaccent.lang.lexicon import read_lexicon
from pyaccent.lattice.consensus import decode_mbr
from pyaccent.lattice.determinise import determinise_pruned
from pyaccent.lattice.files import encode_lattice, read_lattice
from pyaccent.lattice.frames import FrameLattice
from pyaccent.lm.arpa import NgramScorer, read_arpa
from pyaccent.tree.model import encode_tree, read_tree
from tests.support import limit_address_space, save_table, synthesise_speech, write_files

GMM = """<DiagGMM> <GCONSTS> [ -2.5 -3.2 ]\n<WEIGHTS> [ 0.6 0.4 ]
<MEANS_INVVARS> [\n 0.5 -1\n 2 0.25 ]\n<INV_VARS> [\n 1 2\n 0.5 1 ]\n</DiagGMM>\n"""
MODEL = f"""<TransitionModel> <Topology> <TopologyEntry> <ForPhones> 1 2 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.75 <Transition> 1 0.25 </State>
<State> 1 <PdfClass> 1 <Transition> 1 0.75 <Transition> 2 0.25 </State>
<State> 2 </State> </TopologyEntry> </Topology>
<Triples> 5 1 0 0 1 1 0 2 0 1 2 0 2 2 1 2 </Triples>
<LogProbs> [ 0 {"-0.29 -1.39 " * 5}]
</LogProbs> </TransitionModel>
<DIMENSION> 2 <NUMPDFS> 3 {GMM * 3}"""
TREE = """ContextDependency 3 1 ToPdf TE 1 3 ( NULL CE 0
SE -1 [ 0 ] { SE 0 [ 0 1 ] { CE 1 CE 2 } CE 2 } ) EndContextDependency\n"""
LATTICE = (
    "u \n0 1 1 1.5,20,2_1\n0 1 2 2,19,6_5\n1 2 0 0.5,7,4\n1 3 2 1,9,4_3\n2 3 1 0,3,3\n3 1,0,\n\n"
)
ARPA = """\\data\\\nngram 1=4\nngram 2=3\n\n\\1-grams:\n-99\t<s>\t-0.3\n-0.5\t</s>\n-0.6\ta\t-0.2
-0.7\t<unk>\n\n\\2-grams:\n-0.2\t<s> a\n-0.4\ta a\n-0.3\ta </s>\n\n\\end\\\n"""
SGML = """<!-- a --><episode filename="a.sph"><section type=report>
<turn speaker="Al" spkrtype=male startTime=1.0 endTime=9> {breath} _C_N_N &amp; [door] said
<time sec=3.5> at <overlap> once </overlap> <comment> so </comment></turn>
<Segment S_time=8 E_time=12.5 Speaker=Bo><Sync Time=10> <b_foreign> oui <e_foreign></Segment>"""
STM = ";; a\na 1 Al 1.0 4.5 <o,f0,male> { one / 1 } (uh) two;tag\na 1 Bo 4 9 three [noise]\n"
CSV = 'Title\npath,accent,speaker,fold\na.wav,"x, y",s,1\nb.wav,z,t,2\nc.wav,z,u,3\n'
LEXICON = ";;; a\nONE W AH1 N\nONE(2) 0.5 HH W AH0 N # rare\n<unk> SPN\n"

_INTEGERS = (0, 1, -1, 2, 3, 5, 255, 2**15, 2**20, 2**28, 2**31 - 1, -(2**31))
_FLOATS = (np.nan, np.inf, -np.inf, 3e38, -3e38, 1e25, -1e25, 1e11, -1e11, 1e-40, 9e5, -1.0)
_WORDS = [
    *(str(value).encode() for value in (*_INTEGERS, *_FLOATS, 2**63, 1e300)),
    *rb"""[ ] ( ) { } < > <![ &# " , : . = \ NULL""".split(),
    *(b"", b"\n", b"\r", b"\0", b"\xff", b"9" * 5000, b"SE 0 [ 1 ] { " * 2000),
]
_PATTERNS = rb"[\w.-]+", rb"-?[0-9][0-9.]*"
_TIMEOUT_SECONDS = 120  # which allows for compiling a kernel on a busy machine


def mutate_bytes(data, rng):
    """Return `data` with one to four random edits of its bytes, numbers or words."""
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        offset = rng.randrange(1 + min(len(data), rng.choice((64, 512, 1 << 20, 1 << 20))))
        end = offset + rng.randint(1, 24)
        match rng.randrange(11):
            case 0:
                data[offset : offset + 1] = [rng.randrange(256)]
            case 1 if offset < len(data):
                data[offset] ^= 1 << rng.randrange(8)
            case 2:
                data[offset : offset + 4] = struct.pack("<i", rng.choice(_INTEGERS))
            case 3:
                data[offset : offset + 4] = struct.pack("<f", rng.choice(_FLOATS))
            case 4:
                data[offset : rng.choice((end, len(data)))] = b""
            case 5:
                data[offset:offset] = data[offset:end]
            case 6 | 7 if (size_offset := data.find(b"\4", offset)) >= 0:  # a Kaldi int32 follows
                data[size_offset + 1 : size_offset + 5] = struct.pack(
                    "<i", rng.choice(_INTEGERS[:6])
                )
            case _ if word := re.compile(rng.choice(_PATTERNS)).search(bytes(data), offset):
                data[word.start() : word.end()] = rng.choice(_WORDS[: rng.choice((6, 99))])
    return bytes(data)


def build_formats():
    """Return {file name: (valid contents, function that reads and uses the file)}."""
    frames = np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32)
    words = np.array([1, 2], np.int32)
    options = DecoderOptions(min_active=2, max_active=4)
    pronunciations = PronunciationTable.from_entries(
        [(0, 0.5, [1]), (1, 1.0, [2]), (2, 1.0, [2, 2])]
    )

    def parse_text(text, read):
        return read(io.BufferedReader(io.BytesIO(text.encode())))

    model = parse_text(MODEL, read_acoustic_model)
    tree = parse_text(TREE, read_tree)
    gmm = parse_text(GMM, read_gmm)
    graph = compile_training_graphs(
        [words], pronunciations, tree, model.transition_model, np.zeros(11, np.float32)
    )

    def use_lattice(lattice):
        assert np.isfinite(decode_mbr(lattice, lattice.compute_arc_costs(0.1)).bayes_risk)
        encode_lattice(determinise_pruned(lattice, 0.1, 5.0, 1000), binary=False)
        model.transition_model.require_transition_ids(lattice.transition_ids)
        FrameLattice.from_lattice(lattice, model.transition_model.pdf)

    def decode(model=model, graph=graph, frames=frames):
        if result := LatticeDecoder(graph, model.transition_model).decode_features(
            model, frames, options
        ):
            result.get_best_path()
            encode_lattice(result.determinise_lattice())

    def align(model=model, tree=tree):
        assert tree.num_pdfs > 0
        if (
            ids := ForcedAligner(model, tree, pronunciations, [words]).align_transcript(0, frames)
        ).any():
            get_phone_sequence(model.transition_model, ids)

    def score(gmm=gmm, frames=frames):
        gmm.require_features(frames)
        assert np.isfinite(GmmScorer([gmm]).accumulate_stats([(frames, None, None)]).log_likelihood)

    def use_features(records):
        for _, features in records:
            decode(frames=features)
            score(frames=features)

    def use_script(path):
        if b"|" not in path.read_bytes():  # a pipe would run a random command
            use_features(read_table(f"scp:{path}", read_features))

    def use_model(path):
        loaded_model = read_file(path, read_acoustic_model)
        decode(loaded_model)
        align(loaded_model)

    def use_arpa(path):
        lm = read_arpa(path)
        assert np.isfinite(lm.score_ngrams(np.zeros((1, 2), int))).all()
        NgramScorer(path).score_sentence("a b a")

    def use_segments(path):
        write_files("data", wav_scp="r a.wav\n", utt2spk="a s\nb s\n")
        Path("data/segments").write_bytes(path.read_bytes())
        read_data_dir(Path("data"))

    def encode_archive(flags, **records):
        save_table(f"{flags}:archive", records)
        return Path("archive").read_bytes()

    def encode_audio(kind, subtype, endian="FILE"):
        data = io.BytesIO()
        soundfile.write(data, synthesise_speech(seconds=0.1), 8000, subtype, endian, kind)
        return data.getvalue()

    ((_, lattice),) = read_archive(write_files(".", lattice=LATTICE) / "lattice", read_lattice)
    save_table("ark,scp:valid.ark,valid.scp", {"a": frames, "b": frames})
    compressed_matrices = {
        f"m{method}": CompressedMatrix(frames[:9], method) for method in (2, 3, 5)
    }
    vectors = {"a": frames[0], "b": words, "c": frames[1].astype(float)}
    plain = {"a": frames[:6], "b": frames[:4].astype(float)}
    stored = graph.to_stored_fst()
    table = [
        (
            lambda path: use_features(read_archive(path, read_features)),
            {
                "binary.ark": encode_archive("ark", **plain),
                "text.ark": encode_archive("ark,t", **plain),
                "compressed.ark": encode_archive("ark", **compressed_matrices),
                "ark.gz": gzip.compress(encode_archive("ark", **plain), mtime=0),
            },
        ),
        (
            lambda path: [*read_archive(path, read_record)],
            {
                "vectors.ark": encode_archive("ark", **vectors),
                "vectors.txt": encode_archive("ark,t", **vectors),
            },
        ),
        (use_script, {"feats.scp": Path("valid.scp").read_text().strip() + "[2:12,0:1]\n"}),
        (lambda path: score(read_file(path, read_gmm)), {"gmm": encode_gmm(gmm), "gmm.txt": GMM}),
        (use_model, {"final.mdl": encode_acoustic_model(model), "final.txt": MODEL}),
        (
            lambda path: align(tree=read_file(path, read_tree)),
            {"tree": encode_tree(tree), "tree.txt": TREE},
        ),
        (
            lambda path: decode(graph=read_file(path, read_fst)),
            {"vector.fst": encode_vector_fst(stored), "const.fst": encode_const_fst(stored)},
        ),
        (
            lambda path: [
                use_lattice(loaded_lattice)
                for _, loaded_lattice in read_archive(path, read_lattice)
            ],
            {"lat": encode_archive("ark", u=encode_lattice(lattice)), "lat.txt": LATTICE},
        ),
        (use_arpa, {"lm.arpa": ARPA}),
        (lambda path: exclude_overlaps(read_show_transcript(path)), {"a.sgml": SGML, "a.stm": STM}),
        (lambda path: [*read_ctm(path)], {"ctm": ";; a\na A 0.5 0.25 one;tag 0.9\na 2 1 1 two\n"}),
        (lambda path: assign_sets_and_folds(read_corpus(path), 0), {"a.csv": CSV}),
        (lambda path: Dictionary.from_lexicon(read_lexicon(path)), {"lexicon.txt": LEXICON}),
        (use_segments, {"segments": "a r 0.5 1.5\nb r 1.5 -1 0\n"}),
        (
            read_audio,
            {
                "a.wav": encode_audio("WAV", "PCM_16"),
                "float.wav": encode_audio("WAVEX", "FLOAT"),
                "rifx.wav": encode_audio("WAV", "PCM_16", "BIG"),
                "a.flac": encode_audio("FLAC", "PCM_16"),
                "chained.flac": 2 * encode_audio("FLAC", "PCM_16"),
                "a.sph": encode_audio("NIST", "PCM_16"),
            },
        ),
    ]
    return {
        name: (data.encode() if isinstance(data, str) else data, use)
        for use, files in table
        for name, data in files.items()
    }


def run_fuzzer(round_count, seed, names):
    """Fuzz the formats `names`, or all if empty. Return the number of distinct failures."""
    formats = build_formats()
    failures = set()
    for name in names or formats:
        data, use = formats[name]
        path = Path(name)
        outcomes = Counter()
        path.write_bytes(data)
        use(path)
        for round_index in range(round_count):
            path.write_bytes(mutate_bytes(data, random.Random(f"{seed} {name} {round_index}")))
            faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
            try:
                use(path)
                outcomes["used"] += 1
            except PyaccentError:
                outcomes["refused"] += 1
            except Exception as error:
                outcomes["failed"] += 1
                frame = traceback.extract_tb(error.__traceback__)[-1]
                failure = (name, frame.filename, frame.lineno)
                if failure not in failures:
                    failures.add(failure)
                    print(
                        f"{name}, round {round_index}:", traceback.format_exc(-3), file=sys.stderr
                    )
        print(name, *(f"{kind}={count}" for kind, count in sorted(outcomes.items())), flush=True)
    return len(failures)


if __name__ == "__main__":
    faulthandler.enable()
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    limit_address_space(1 << 30)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        sys.exit(run_fuzzer(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]) > 0)

"""Kaldi's tools for generating and decoding lattices: gmm-latgen-faster and lattice-mbr-decode."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.cli.streaming import (
    FeatsRspecifier,
    ThreadCount,
    make_empty_table_error,
    validate_thread_count,
)
from pyaccent.decoder.search import DecoderOptions, LatticeDecoder
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.fst.model import read_fst
from pyaccent.hmm.model import read_acoustic_model
from pyaccent.io.input_protection import protect_inputs
from pyaccent.io.records import BINARY_MARKER, EncodedRecord, Record
from pyaccent.io.tables import (
    RandomAccessTable,
    Specifier,
    is_table,
    read_features,
    read_location,
    read_table,
    write_table,
)
from pyaccent.lang.directory import read_symbol_table
from pyaccent.lattice.consensus import decode_mbr
from pyaccent.lattice.files import encode_lattice, read_lattice
from pyaccent.lattice.model import Lattice
from pyaccent.log import logger
from pyaccent.runtime.threads import map_threads

WordSymbolTable = Annotated[Path | None, "words.txt, to log each transcript on standard error"]
IgnoredOption = Annotated[str, "ignored; accepted for compatibility with Kaldi"]
IgnoredSwitch = Annotated[bool, "ignored; accepted for compatibility with Kaldi"]
# One function per output table, which takes `binary` and returns the utterance's record. Only
# those of the requested tables are called. An utterance that failed has none.
_RecordBuilders = Sequence[Callable[[bool], Record]]

_SIZE_PREFIX = 4  # Kaldi's binary format puts this byte count before each int32 or float


@dataclass(frozen=True)
class IgnoredKaldiOptions:
    """Options of Kaldi's decoder that tune data structures which this one does not have."""

    prune_interval: IgnoredOption = ""
    hash_ratio: IgnoredOption = ""
    delta: IgnoredOption = ""
    max_mem: IgnoredOption = ""
    memory_pool_tokens_block_size: IgnoredOption = ""
    memory_pool_links_block_size: IgnoredOption = ""
    minimize: IgnoredSwitch = False
    phone_determinize: IgnoredSwitch = True
    word_determinize: IgnoredSwitch = True


@protect_inputs()
def gmm_latgen_faster(
    model_in: Annotated[str, "GMM-HMM model, such as final.mdl"],
    fst_in: Annotated[
        str, "decoding graph, such as HCLG.fst, or an rspecifier of one per utterance"
    ],
    features_rspecifier: FeatsRspecifier,
    lattice_wspecifier: Annotated[str, "output lattices"],
    words_wspecifier: Annotated[str, "output word ids of each best path"] = "",
    alignments_wspecifier: Annotated[str, "output transition ids of each best path"] = "",
    tuning: IgnoredKaldiOptions = IgnoredKaldiOptions(),
    *,
    acoustic_scale: Annotated[float, "scale of the acoustic log-likelihoods"] = 0.1,
    beam: Annotated[float, "decoding beam; larger is slower and more accurate"] = 16.0,
    max_active: Annotated[int, "maximum number of active states per frame"] = 2**31 - 1,
    min_active: Annotated[int, "minimum number of active states per frame"] = 200,
    beam_delta: Annotated[float, "added to a beam set by --max-active or --min-active"] = 0.5,
    lattice_beam: Annotated[float, "keep paths within this cost of the best path"] = 10.0,
    lattice_density: Annotated[float, "prune lattices to this many arcs per frame"] = 200.0,
    determinize_lattice: Annotated[bool, "keep only the best path of each word sequence"] = True,
    allow_partial: Annotated[bool, "write the best path even if it reaches no final state"] = False,
    word_symbol_table: WordSymbolTable = None,
    num_threads: ThreadCount = 0,
) -> None:
    """Generate lattices with a GMM-HMM model."""
    options = DecoderOptions(
        beam, max_active, min_active, beam_delta, lattice_beam, lattice_density, acoustic_scale
    )
    model = read_location(model_in, read_acoustic_model)
    log_transcript = _make_transcript_logger(word_symbol_table)
    graph_table = None
    shared_decoder = None
    if is_table(fst_in):
        graph_table = RandomAccessTable(fst_in, read_fst)
    else:
        graph = read_location(fst_in, read_fst)
        with add_error_context(fst_in):
            shared_decoder = LatticeDecoder(graph, model.transition_model)
        del graph  # so that only the decoder's arrays stay in memory

    def generate_jobs() -> Iterator[tuple[str, Floats, LatticeDecoder]]:
        for key, features in read_table(features_rspecifier, read_features):
            decoder = shared_decoder
            if graph_table:
                with add_error_context(f"{fst_in}: {key}"):
                    decoder = LatticeDecoder(graph_table[key], model.transition_model)
            assert decoder
            yield key, features, decoder

    def decode_utterance(job: tuple[str, Floats, LatticeDecoder]) -> tuple[str, _RecordBuilders]:
        key, features, decoder = job
        with add_error_context(f"{features_rspecifier}: {key}"):
            result = decoder.decode_features(model, features, options)
        if not result or not (result.reached_final or allow_partial):
            logger.warning("%s: no path reached a final state. Nothing is written.", key)
            return key, []
        if not result.reached_final:
            logger.warning(
                "%s: no path reached a final state. The best partial one is written.", key
            )
        lattice = result.determinise_lattice() if determinize_lattice else result.raw_lattice
        word_ids, transition_ids = result.get_best_path()
        log_transcript(key, word_ids)
        return key, [
            lambda binary: encode_lattice(lattice, binary),
            lambda _: word_ids,
            lambda _: transition_ids,
        ]

    results = map_threads(decode_utterance, generate_jobs(), validate_thread_count(num_threads))
    wspecifiers = lattice_wspecifier, words_wspecifier, alignments_wspecifier
    _write_results(results, wspecifiers, features_rspecifier)


@protect_inputs()
def lattice_mbr_decode(
    lattice_rspecifier: Annotated[str, "input lattices"],
    transcriptions_wspecifier: Annotated[str, "output word ids"],
    bayes_risk_wspecifier: Annotated[str, "output expected numbers of word errors"] = "",
    sausage_stats_wspecifier: Annotated[str, "output confusion networks, as posteriors"] = "",
    times_wspecifier: Annotated[str, "output start and end frames of each bin"] = "",
    *,
    acoustic_scale: Annotated[float, "scale of the acoustic costs"] = 1.0,
    lm_scale: Annotated[float, "scale of the graph costs"] = 1.0,
    one_best_times: Annotated[bool, "write the times of the words, not of every bin"] = False,
    word_symbol_table: WordSymbolTable = None,
    num_threads: ThreadCount = 0,
) -> None:
    """Write each lattice's minimum Bayes risk word sequence, and its confusion network.

    The times are unreliable unless the lattices have been through Kaldi's lattice-align-words.
    """
    log_transcript = _make_transcript_logger(word_symbol_table)

    def decode_lattice(record: tuple[str, Lattice]) -> tuple[str, _RecordBuilders]:
        key, lattice = record
        network = decode_mbr(lattice, lattice.compute_arc_costs(acoustic_scale, lm_scale))
        log_transcript(key, network.words)
        get_times = network.compute_word_times if one_best_times else network.compute_bin_times
        return key, [
            lambda _: network.words,
            lambda _: network.bayes_risk,
            lambda binary: _encode_posteriors(network.get_bin_posteriors(), binary),
            lambda binary: _encode_times(get_times(), binary),
        ]

    lattices = read_table(lattice_rspecifier, read_lattice)
    thread_count = validate_thread_count(num_threads)
    results = map_threads(decode_lattice, lattices, thread_count, lambda record: record[1].is_small)
    wspecifiers = (
        transcriptions_wspecifier,
        bayes_risk_wspecifier,
        sausage_stats_wspecifier,
        times_wspecifier,
    )
    _write_results(results, wspecifiers, lattice_rspecifier)


def _make_transcript_logger(symbol_table_path: Path | None) -> Callable[[str, Ints], None]:
    """Return a function that logs a key and its word ids as text, or without a table, nothing."""
    if not symbol_table_path:
        return lambda key, word_ids: None
    symbols = read_symbol_table(symbol_table_path)

    def log_transcript(key: str, word_ids: Ints) -> None:
        if word_ids.max(initial=0) >= len(symbols):
            raise PyaccentError(
                f"{symbol_table_path} has no word {word_ids.max()}. Give the graph's words.txt."
            )
        logger.info("%s %s", key, " ".join(symbols[word_id] for word_id in word_ids))

    return log_transcript


def _write_results(
    results: Iterator[tuple[str, _RecordBuilders]], wspecifiers: Sequence[str], rspecifier: str
) -> None:
    """Write each utterance's i-th record to `wspecifiers[i]`, unless that is empty.

    If no utterance was decoded, raise an error that names the input, `rspecifier`.
    """
    success_count = 0
    failure_count = 0
    with ExitStack() as stack:
        writers = []
        for index, wspecifier in enumerate(wspecifiers):
            if wspecifier:
                write_entry = stack.enter_context(write_table(wspecifier))
                binary = "t" not in Specifier.parse(wspecifier).flags
                writers.append((index, write_entry, binary))
        for key, record_builders in results:
            if not record_builders:
                failure_count += 1
                continue
            for index, write_entry, binary in writers:
                write_entry(key, record_builders[index](binary))
            success_count += 1
        if not success_count:
            raise make_empty_table_error(rspecifier)
    logger.info("Decoded %d utterances, and failed on %d.", success_count, failure_count)


def _encode_posteriors(bins: list[list[tuple[int, float]]], binary: bool) -> EncodedRecord:
    """Encode a confusion network's `bins` of (word id, posterior) as Kaldi's Posterior type."""
    if not binary:
        text = ""
        for entries in bins:
            pairs = "".join(f"{word_id} {posterior:.7g} " for word_id, posterior in entries)
            text += f"[ {pairs}] "
        return EncodedRecord(f"{text}\n".encode())
    chunks = [BINARY_MARKER, struct.pack("<Bi", _SIZE_PREFIX, len(bins))]
    for entries in bins:
        chunks.append(struct.pack("<Bi", _SIZE_PREFIX, len(entries)))
        for word_id, posterior in entries:
            chunks.append(struct.pack("<BiBf", _SIZE_PREFIX, word_id, _SIZE_PREFIX, posterior))
    return EncodedRecord(b"".join(chunks))


def _encode_times(times: Floats, binary: bool) -> EncodedRecord:
    """Encode start and end `times`, (count, 2), as Kaldi's vector of float pairs."""
    if not binary:
        text = "; ".join(f"{start:.7g} {end:.7g} " for start, end in times)
        return EncodedRecord(f"{text}\n".encode())
    values = (struct.pack("<Bf", _SIZE_PREFIX, value) for value in np.ravel(times))
    return EncodedRecord(
        BINARY_MARKER + struct.pack("<Bi", _SIZE_PREFIX, len(times)) + b"".join(values)
    )

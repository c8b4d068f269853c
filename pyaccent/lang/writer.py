"""Writer of a lang directory in Kaldi's layout: symbol tables, phone lists, L and G."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.errors import PyaccentError, add_error_context, format_truncated_list
from pyaccent.fst.files import encode_vector_fst
from pyaccent.hmm.topology import format_topology, make_left_to_right_hmm
from pyaccent.io.atomic import write_text
from pyaccent.io.text import read_text_table
from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.directory import (
    COMPOUNDS_FILE,
    DECODING_LM_FILE,
    FULL_LM_FILE,
    PRONUNCIATION_PROBABILITIES_FILE,
    PronunciationTable,
)
from pyaccent.lang.lexicon import Lexicon, Pronunciation
from pyaccent.lang.text import LexiconMatcher, normalise_token
from pyaccent.lang.transducers import build_grammar_fst, build_lexicon_fst
from pyaccent.lm.arpa import MAX_ORDER, read_arpa, write_arpa
from pyaccent.lm.backoff import BackoffModel
from pyaccent.lm.combine import prune_by_entropy
from pyaccent.log import logger
from pyaccent.options import require_between

LM_FILE = "lm.arpa"

_WORD_POSITIONS = {"": "nonword", "_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}
_HMM_STATES_PER_PHONE = 3
_TRAILING_WORD_SYMBOLS = ("#0", "<s>", "</s>")  # these follow the lexicon's words in words.txt


@dataclass(frozen=True)
class LangOptions:
    max_ngrams: Annotated[int, "prune G.fst to this many n-grams, excluding unigrams"] = 300_000

    def __post_init__(self) -> None:
        require_between(self, 1, 1e9, "max_ngrams")


def write_lang(dict_dir: Path, out_dir: Path, options: LangOptions, lm: Path | None) -> None:
    """Write the lang directory for the dictionary `dict_dir` into the existing `out_dir`.

    `lm` is an ARPA file, or a directory with lm.arpa and its compound words. If it is None, G.fst
    is not written.
    """
    dictionary = Dictionary.read(dict_dir).ensure_oov_word()
    compounds = (
        read_text_table(lm / COMPOUNDS_FILE) if lm and (lm / COMPOUNDS_FILE).exists() else {}
    )
    lexicon = dictionary.lexicon | {
        compound: _build_compound_pronunciations(dictionary.lexicon, parts.split())
        for compound, parts in compounds.items()
    }
    word_symbols = ["<eps>", *sorted(lexicon), *_TRAILING_WORD_SYMBOLS]
    word_ids = {word: word_id for word_id, word in enumerate(word_symbols)}
    (out_dir / "phones").mkdir()
    _write_lines(out_dir / "words.txt", zip(word_symbols, itertools.count()))
    _write_lines(out_dir / COMPOUNDS_FILE, compounds.items())
    _write_lexicon(replace(dictionary, lexicon=lexicon), word_ids, out_dir)
    if lm:
        arpa_path = lm / LM_FILE if lm.is_dir() else lm
        model = read_arpa(arpa_path)
        with add_error_context(arpa_path):
            _write_grammar(model, sorted(lexicon), word_ids, options.max_ngrams, out_dir)


def _write_lines(path: Path, lines: Iterable[Iterable[object]]) -> None:
    """Write each of `lines` as space-separated fields."""
    write_text(path, "".join(" ".join(map(str, line)) + "\n" for line in lines))


def _build_compound_pronunciations(
    lexicon: Lexicon, parts: Sequence[str]
) -> dict[Pronunciation, float]:
    """Return every concatenation of the pronunciations of `parts`, with its probability."""
    if missing_parts := [part for part in parts if part not in lexicon]:
        raise PyaccentError(
            f"the dictionary lacks {format_truncated_list(missing_parts)}, which the language "
            "model has in "
            "compounds. Run steps/train_lm.sh with this dictionary."
        )
    pronunciations = {}
    for combination in itertools.product(*(lexicon[part].items() for part in parts)):
        phones = tuple(phone for part_phones, _ in combination for phone in part_phones)
        pronunciations[phones] = float(np.prod([probability for _, probability in combination]))
    return pronunciations


def add_position_suffixes(phones: Pronunciation) -> list[str]:
    """Return the `phones` of one word with Kaldi's word position suffixes: _B, _I, _E or _S."""
    suffixes = ["_S"] if len(phones) == 1 else ["_B", *["_I"] * (len(phones) - 2), "_E"]
    return [phone + suffix for phone, suffix in zip(phones, suffixes, strict=True)]


def _assign_disambiguation_symbols(
    phone_sequences: list[list[str]],
) -> tuple[list[list[str]], list[str]]:
    """Return the symbols to append to each sequence (none or one), and all symbols from #0.

    With position-dependent phones, no pronunciation is a prefix of another, so only homophones
    need a disambiguation symbol.
    """
    keys = [" ".join(phones) for phones in phone_sequences]
    total_counts = Counter(keys)
    seen_counts = Counter[str]()
    suffixes = []
    for key in keys:
        seen_counts[key] += 1
        suffixes.append([f"#{seen_counts[key]}"] if total_counts[key] > 1 else [])
    return suffixes, [f"#{index}" for index in range(max(total_counts.values()) + 1)]


def _write_lexicon(dictionary: Dictionary, word_ids: dict[str, int], out_dir: Path) -> None:
    """Write L.fst, L_disambig.fst, the alignment lexicon, the OOV word and the phone files."""
    entries = [("<eps>", dictionary.silence_probability, [dictionary.optional_silence])]
    for word in sorted(dictionary.lexicon):
        for pronunciation, probability in dictionary.lexicon[word].items():
            entries.append((word, probability, add_position_suffixes(pronunciation)))
    suffixes, disambig_symbols = _assign_disambiguation_symbols([entry[2] for entry in entries])
    phone_ids = _write_phones(dictionary, disambig_symbols, out_dir)

    id_entries = [
        (word_ids[word], probability, [phone_ids[phone] for phone in phones])
        for word, probability, phones in entries
    ]
    _write_lines(
        out_dir / "phones/align_lexicon.txt", ([word, word, *phones] for word, _, phones in entries)
    )
    _write_lines(
        out_dir / "phones/align_lexicon.int",
        ([word_id, word_id, *ids] for word_id, _, ids in id_entries),
    )
    _write_lines(
        out_dir / PRONUNCIATION_PROBABILITIES_FILE,
        ([f"{probability:.4g}"] for _, probability, _ in entries),
    )

    disambig_entries = [
        (word_id, probability, ids + [phone_ids[symbol] for symbol in suffix])
        for (word_id, probability, ids), suffix in zip(id_entries, suffixes, strict=True)
    ]
    backoff_labels = phone_ids["#0"], word_ids["#0"]
    fsts_by_file = {
        "L.fst": build_lexicon_fst(PronunciationTable.from_entries(id_entries)),
        "L_disambig.fst": build_lexicon_fst(
            PronunciationTable.from_entries(disambig_entries), backoff_labels
        ),
    }
    for name, fst in fsts_by_file.items():
        (out_dir / name).write_bytes(encode_vector_fst(fst.to_stored_fst("olabel")))

    values_by_file = {
        "oov.txt": dictionary.oov_word,
        "oov.int": word_ids[str(dictionary.oov_word)],
        "phones/wdisambig.txt": "#0",
        "phones/wdisambig_phones.int": phone_ids["#0"],
        "phones/wdisambig_words.int": word_ids["#0"],
    }
    for name, value in values_by_file.items():
        _write_lines(out_dir / name, [[value]])


def _write_phones(
    dictionary: Dictionary, disambig_symbols: list[str], out_dir: Path
) -> dict[str, int]:
    """Write phones.txt, topo and the phone lists in phones/. Return the id of each phone."""
    silence_phones = list(itertools.chain(*dictionary.silence_phones))
    nonsilence_phones = list(itertools.chain(*dictionary.nonsilence_phones))

    def expand_positions(
        base_phones: Sequence[str], suffixes: Iterable[str] = _WORD_POSITIONS
    ) -> list[str]:
        """Return each phone with each suffix. Only silence phones occur with the empty suffix."""
        return [
            phone + suffix
            for phone in base_phones
            for suffix in suffixes
            if suffix or phone in silence_phones
        ]

    phones = expand_positions(silence_phones + nonsilence_phones)
    symbols = ["<eps>", *phones, *disambig_symbols]
    phone_ids = {symbol: phone_id for phone_id, symbol in enumerate(symbols)}
    _write_lines(out_dir / "phones.txt", phone_ids.items())
    topology = {phone_ids[phone]: make_left_to_right_hmm(_HMM_STATES_PER_PHONE) for phone in phones}
    write_text(out_dir / "topo", format_topology(topology))

    phone_sets = [*map(expand_positions, dictionary.silence_phones + dictionary.nonsilence_phones)]
    position_questions = [
        expand_positions(base_phones, [suffix])
        for base_phones in (nonsilence_phones, silence_phones)
        for suffix in _WORD_POSITIONS
    ]
    phone_lists = {
        "silence": expand_positions(silence_phones),
        "context_indep": expand_positions(silence_phones),
        "nonsilence": expand_positions(nonsilence_phones),
        "optional_silence": [dictionary.optional_silence],
        "disambig": disambig_symbols,
    }
    lines_by_file = {
        **{name: [[phone] for phone in phone_list] for name, phone_list in phone_lists.items()},
        "sets": phone_sets,
        "roots": [["shared", "split", *phone_set] for phone_set in phone_sets],
        "extra_questions": [
            *map(expand_positions, dictionary.extra_questions),
            *filter(None, position_questions),
        ],
        "word_boundary": [[phone, _WORD_POSITIONS.get(phone[-2:], "nonword")] for phone in phones],
    }
    for name, lines in lines_by_file.items():
        _write_lines(out_dir / f"phones/{name}.txt", lines)
        id_lines = ([phone_ids.get(field, field) for field in line] for line in lines)
        _write_lines(out_dir / f"phones/{name}.int", id_lines)
    for name, phone_list in phone_lists.items():
        colon_separated_ids = ":".join(str(phone_ids[phone]) for phone in phone_list)
        write_text(out_dir / f"phones/{name}.csl", colon_separated_ids + "\n")
    return phone_ids


def _match_lexicon_spelling(lm_words: Sequence[str], lexicon_words: list[str]) -> list[str]:
    """Return `lm_words` in the lexicon's spelling, except where that would duplicate a word."""
    matcher = LexiconMatcher(lexicon_words)
    used_spellings = set(lm_words)
    spellings = []
    for word in lm_words:
        match = matcher.find_word(word) if normalise_token(word) else None
        spelling = match if match and match not in used_spellings else word
        spellings.append(spelling)
        used_spellings.add(spelling)
    return spellings


def _write_grammar(
    model: BackoffModel,
    lexicon_words: list[str],
    word_ids: dict[str, int],
    max_ngrams: int,
    out_dir: Path,
) -> None:
    """Write G.fst. If `model` exceeds `max_ngrams`, prune it and write both ARPA models too.

    Non-speech words such as <UNK> and [noise] get no arcs, so they are never recognised.
    """
    lm_words = _match_lexicon_spelling(model.words, lexicon_words)
    model = replace(model, words=lm_words)
    spoken_word_ids = {word: word_ids[word] for word in lexicon_words if normalise_token(word)}
    word_labels = np.array([spoken_word_ids.get(word, 0) for word in lm_words])
    if not word_labels.any():
        raise PyaccentError(
            "the lexicon has none of its words. Use a lexicon that covers this language model."
        )
    if oov_words := [
        word for word in lm_words if word not in spoken_word_ids and normalise_token(word)
    ]:
        logger.warning(
            "the lexicon lacks %d words of the LM: %s.",
            len(oov_words),
            format_truncated_list(oov_words),
        )
    if model.num_ngrams - len(model.words) > max_ngrams:
        if len(model.levels) > MAX_ORDER:
            raise PyaccentError(
                f"KenLM cannot rescore with a model of order {len(model.levels)}. Use an order of "
                f"{MAX_ORDER} or less."
            )
        write_arpa(model, out_dir / FULL_LM_FILE)
        unpruned_size = model.num_ngrams
        model = prune_by_entropy(model, max_ngrams)
        write_arpa(model, out_dir / DECODING_LM_FILE)
        logger.info("Pruned G.fst to %d of %d n-grams.", model.num_ngrams, unpruned_size)
    fst = build_grammar_fst(model, word_labels, word_ids["#0"])
    (out_dir / "G.fst").write_bytes(encode_vector_fst(fst.to_stored_fst()))

"""Make a Kaldi dictionary directory from a lexicon, or from CMUdict."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.errors import PyaccentError, UsageError, format_truncated_list
from pyaccent.io.atomic import write_text
from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.g2p import ARPABET, generate_pronunciations
from pyaccent.lang.lexicon import (
    Lexicon,
    build_acronym_lexicon,
    lookup_pronunciations,
    read_lexicon,
)
from pyaccent.lang.text import LexiconMatcher, normalise_token, read_sentences, tokenise_line
from pyaccent.lm.arpa import is_arpa, read_arpa
from pyaccent.log import logger
from pyaccent.runtime.step import step


@step
def prepare_dict(
    sources: Annotated[list[Path], "data directories, text files or ARPA models"],
    out_dir: Annotated[Path, "output dictionary directory"],
    *,
    lexicon: Annotated[Path | None, "a lexicon file or a Kaldi dictionary directory"] = None,
    max_g2p_words: Annotated[int, "maximum number of words to generate pronunciations for"] = 20000,
) -> None:
    """Make a Kaldi dictionary directory from --lexicon, or from CMUdict for the sources' words.

    Acronyms such as U.S.A. get the pronunciations of their letters. Other missing words get one
    from espeak-ng, and are listed in `g2p_lexicon.txt`: first those of transcripts, then the most
    frequent. --lexicon gains only the words of transcripts, and only if its phones are ARPAbet.
    Words that still have no pronunciation are listed in `missing_words`. Training maps them to
    <UNK>, spoken noise.
    """
    if max_g2p_words < 0:
        raise UsageError(f"--max-g2p-words must be 0 or more, not {max_g2p_words}.")
    user_dictionary = None
    if lexicon and lexicon.is_dir():
        user_dictionary = Dictionary.read(lexicon)
    elif lexicon:
        user_dictionary = Dictionary.from_lexicon(read_lexicon(lexicon))
    matcher = LexiconMatcher(user_dictionary.lexicon if user_dictionary else ())
    word_counts: Counter[str] = Counter()
    transcript_words: set[str] = set()
    for source in sources:
        source_counts = _count_source_words(source, matcher)
        word_counts.update(source_counts)
        if source.is_dir():
            transcript_words.update(source_counts)
    words = set(word_counts)
    if user_dictionary:
        acronyms = build_acronym_lexicon(words, user_dictionary.lexicon)
        dictionary = replace(user_dictionary, lexicon=user_dictionary.lexicon | acronyms)
    else:
        dictionary = Dictionary.from_lexicon(lookup_pronunciations(words))

    lexicon_words = {word.upper() for word in dictionary.lexicon}
    if not words & lexicon_words:
        raise PyaccentError(
            f"{lexicon or 'CMUdict'} has none of the words in "
            f"{format_truncated_list([*map(str, sources)])}. "
            "Pass a lexicon that has them with --lexicon."
        )
    oov_words = sorted(word for word in words - lexicon_words if normalise_token(word))

    g2p_words = sorted(
        oov_words, key=lambda word: (word not in transcript_words, -word_counts[word])
    )
    if user_dictionary:  # it defines the phones, and the vocabulary of the language model's texts
        g2p_words = [word for word in g2p_words if word in transcript_words]
        phones = list(itertools.chain(*dictionary.nonsilence_phones))
        g2p_lexicon = generate_pronunciations(g2p_words[:max_g2p_words], phones)
        dictionary = replace(dictionary, lexicon=dictionary.lexicon | g2p_lexicon)
    else:
        g2p_lexicon = generate_pronunciations(g2p_words[:max_g2p_words], ARPABET)
        dictionary = Dictionary.from_lexicon(dictionary.lexicon | g2p_lexicon)
    oov_words = [word for word in oov_words if word not in g2p_lexicon]
    _write_g2p_lexicon(g2p_lexicon, out_dir)

    dictionary.ensure_oov_word().write(out_dir)
    write_text(out_dir / "missing_words", "".join(f"{word}\n" for word in oov_words))
    logger.info(
        "%d words, %d phones.", len(dictionary.lexicon), sum(map(len, dictionary.nonsilence_phones))
    )
    if oov_words:
        logger.warning(
            "%d words have no pronunciation: %s.", len(oov_words), format_truncated_list(oov_words)
        )


def _write_g2p_lexicon(lexicon: Lexicon, out_dir: Path) -> None:
    words = sorted(lexicon)
    lines = (f"{word} {' '.join(phones)}\n" for word in words for phones in lexicon[word])
    write_text(out_dir / "g2p_lexicon.txt", "".join(lines))
    if words:
        logger.info(
            "Generated pronunciations for %d words, in g2p_lexicon.txt: %s.",
            len(words),
            format_truncated_list(words),
        )


def _count_source_words(source: Path, matcher: LexiconMatcher) -> Counter[str]:
    """Count the normalised, upper-case words of a data directory, text file or ARPA model.

    An ARPA model's words are also counted without normalisation.
    """
    word_counts: Counter[str] = Counter()
    if source.is_file() and is_arpa(source):
        token_counts = Counter(read_arpa(source, max_order=1).words)
        word_counts.update(token.upper() for token in token_counts)
    else:
        lines = read_sentences(source)
        token_counts = Counter(token for line in lines for token in tokenise_line(line))
    for token, count in token_counts.items():
        for word in matcher(token):
            word_counts[word.upper()] += count
    return word_counts

"""Construction of Kaldi's lexicon transducer L and grammar acceptor G."""

from __future__ import annotations

import math

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets, expand_ranges
from pyaccent.errors import PyaccentError
from pyaccent.fst.model import Arcs, Fst
from pyaccent.lang.directory import PronunciationTable
from pyaccent.lm.backoff import BOS_SYMBOL, EOS_SYMBOL, BackoffModel

_LOG10_TO_COST = -math.log(10)  # from a log10 probability to a negative natural logarithm


def build_pronunciation_arcs(
    pronunciations: PronunciationTable,
    indices: Ints,
    source_states: Ints,
    target_states: Ints,
    first_new_state: int,
) -> tuple[Arcs, int]:
    """Build a chain of phone arcs for each of the pronunciations at `indices`.

    Chain i leads from `source_states[i]` to `target_states[i]`, and its first arc carries the word
    id and the cost. Inner states are numbered from `first_new_state`. Return the arcs and the
    number of inner states.
    """
    lengths = np.diff(pronunciations.phone_offsets)[indices]
    chain_ids, positions = expand_ranges(np.zeros_like(lengths), lengths)  # one element per arc
    inner_state_offsets = compute_offsets(lengths - 1)
    next_states = first_new_state + inner_state_offsets[chain_ids] + positions
    is_first = positions == 0
    is_last = positions == lengths[chain_ids] - 1
    pronunciation_ids = indices[chain_ids]
    arcs = Arcs.from_columns(
        np.where(is_first, source_states[chain_ids], next_states - 1),
        np.where(is_last, target_states[chain_ids], next_states),
        pronunciations.phones[pronunciations.phone_offsets[pronunciation_ids] + positions],
        pronunciations.word_ids[pronunciation_ids] * is_first,
        pronunciations.costs[pronunciation_ids] * is_first,
    )
    return arcs, int(inner_state_offsets[-1])


def build_lexicon_fst(
    pronunciations: PronunciationTable, backoff_labels: tuple[int, int] | None = None
) -> Fst:
    """Build L, which maps phone ids to word ids, with optional silence between words.

    State 0 is the start, and follows each word. State 1 is final, and follows the optional silence.
    `backoff_labels` are the phone id and the word id of #0, for the self-loop of L_disambig.fst.
    """
    is_word = pronunciations.word_ids > 0
    source_states = np.where(is_word, 1, 0)
    target_states = np.where(is_word, 0, 1)
    chains, inner_state_count = build_pronunciation_arcs(
        pronunciations, np.arange(len(is_word)), source_states, target_states, 2
    )
    arc_groups = [chains, Arcs.from_columns(0, 1, 0, 0, pronunciations.no_silence_cost)]
    if backoff_labels:
        arc_groups.append(Arcs.from_columns(1, 1, *backoff_labels, 0))
    two_state_fst = Fst(np.array([0]), np.array([np.inf, 0], np.float32), chains)
    return two_state_fst.replace_arcs(inner_state_count, Arcs.concatenate(arc_groups))


def build_grammar_fst(model: BackoffModel, word_labels: Ints, backoff_label: int) -> Fst:
    """Build G, which has one state for each n-gram history of `model`.

    `word_labels` has the arc label of each of `model.words`; a word with label 0 gets no arcs.
    Back-off arcs have the input label `backoff_label`, the word id of #0.
    """
    if EOS_SYMBOL not in model.words:
        raise PyaccentError(
            f"the language model has no {EOS_SYMBOL}, so no sentence could end. Add it."
        )
    levels = model.levels
    end_id = model.words.index(EOS_SYMBOL)

    # history_states[order][i] is the state of n-gram i of that order, or -1 if it is no history.
    history_states = [np.zeros(1, int)]
    state_count = 1
    for order in range(1, len(levels)):
        is_history = np.bincount(levels[order].prefix, minlength=len(levels[order - 1].word)) > 0
        history_states.append(np.where(is_history, state_count - 1 + np.cumsum(is_history), -1))
        state_count += int(is_history.sum())

    def find_next_states(ngrams: Ints) -> tuple[Ints, Floats]:
        """Return the state of the longest suffix of each row of `ngrams` that is a history.

        Also return the sum of the log10 back-off weights of the longer suffixes.
        """
        ngrams = ngrams[:, max(0, ngrams.shape[1] + 1 - len(levels)) :]
        order = ngrams.shape[1]
        indices = model.find_ngrams(
            ngrams
        )  # -1, for an absent n-gram, selects the appended element
        states = np.append(history_states[order], -1)[indices]
        log10_backoffs = np.zeros(len(ngrams))
        needs_backoff = states < 0
        if needs_backoff.any():
            states[needs_backoff], suffix_backoffs = find_next_states(ngrams[needs_backoff, 1:])
            level_backoffs = np.append(levels[order - 1].log10_backoff, 0)
            log10_backoffs[needs_backoff] = suffix_backoffs + level_backoffs[indices[needs_backoff]]
        return states, log10_backoffs

    arc_groups = []
    final_costs = np.full(state_count, np.inf, np.float32)
    for order, level in enumerate(levels, 1):
        ngrams = model.get_ngrams(order)
        sources = history_states[order - 1][level.prefix]
        is_end = level.word == end_id
        final_costs[sources[is_end]] = _LOG10_TO_COST * level.log10_probability[is_end]
        targets, log10_backoffs = find_next_states(ngrams)
        labels = word_labels[level.word]
        costs = _LOG10_TO_COST * (level.log10_probability + log10_backoffs)
        arc_groups.append(
            Arcs.from_columns(sources, targets, labels, labels, costs).take(labels > 0)
        )
        if order < len(levels):
            is_history = history_states[order] >= 0
            sources = history_states[order][is_history]
            targets, log10_backoffs = find_next_states(ngrams[is_history, 1:])
            costs = _LOG10_TO_COST * (level.log10_backoff[is_history] + log10_backoffs)
            arc_groups.append(Arcs.from_columns(sources, targets, backoff_label, 0, costs))

    # An FST has no initial weight, so any back-off cost of <s> is added to every final cost.
    begin_id = model.words.index(BOS_SYMBOL) if BOS_SYMBOL in model.words else -1
    start_states, log10_backoffs = find_next_states(np.array([[begin_id]]))
    final_costs += np.float32(_LOG10_TO_COST * log10_backoffs[0])
    return Fst(start_states, final_costs, Arcs.concatenate(arc_groups)).remove_unentered_states()

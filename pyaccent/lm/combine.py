"""Linear interpolation and relative-entropy pruning of back-off n-gram models."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyaccent.arrays import Floats, Mask
from pyaccent.lm.backoff import BOS_SYMBOL, EOS_SYMBOL, BackoffModel


def estimate_mixture_weights(probabilities: Floats, num_iterations: int = 200) -> Floats:
    """Return maximum-likelihood weights, by EM. `probabilities` is (num_models, num_events)."""
    weights = np.full(len(probabilities), 1 / len(probabilities))
    probabilities = probabilities[:, probabilities.sum(axis=0) > 0]
    for _ in range(num_iterations if probabilities.size else 0):
        weights = weights * (probabilities / (weights @ probabilities)).mean(axis=1)
    return weights


def interpolate_models(models: Sequence[BackoffModel], weights: Floats) -> BackoffModel:
    """Return the union of the models' n-grams, interpolated. The vocabularies must be equal."""
    if len(models) == 1:
        return models[0]
    merged = BackoffModel(models[0].words, [])
    for order in range(1, len(models[0].levels) + 1):
        ngrams = np.vstack([model.get_ngrams(order) for model in models])
        keys = (merged.find_ngrams(ngrams[:, :-1]) << 32) + ngrams[:, -1]
        ngrams = ngrams[np.unique(keys, return_index=True)[1]]
        probabilities = np.array([10 ** model.score_ngrams(ngrams) for model in models])
        merged = merged.add_normalised_order(ngrams, np.log10(weights @ probabilities))
    return merged


def prune_by_entropy(model: BackoffModel, max_ngrams: int) -> BackoffModel:
    """Return `model` with all its unigrams and about `max_ngrams` higher-order n-grams.

    Those are kept whose removal would raise the relative entropy most (Stolcke, 1998).
    """
    orders = range(2, len(model.levels) + 1)
    losses = {order: _compute_pruning_losses(model, order) for order in orders}
    for order in reversed(orders[1:]):  # keeping an n-gram requires its prefix and its suffix
        ngrams = model.get_ngrams(order)
        for indices in (model.find_ngrams(ngrams[:, :-1]), model.find_ngrams(ngrams[:, 1:])):
            is_found = indices >= 0
            np.maximum.at(losses[order - 1], indices[is_found], losses[order][is_found])
    sorted_losses = np.sort(np.concatenate([[np.inf], *losses.values()]))
    threshold = sorted_losses[-min(max_ngrams + 1, len(sorted_losses))]
    pruned = BackoffModel(model.words, [])
    for order, level in enumerate(model.levels, 1):
        selection: Mask | slice = losses[order] >= threshold if order > 1 else slice(None)
        log10_probability = level.log10_probability[selection]
        if len(log10_probability):
            pruned = pruned.add_normalised_order(
                model.get_ngrams(order)[selection], log10_probability
            )
    return pruned


def _compute_pruning_losses(model: BackoffModel, order: int) -> Floats:
    """Return the relative entropy, in nats, caused by removing each n-gram of `order` alone."""
    level = model.levels[order - 1]
    histories = model.get_ngrams(order - 1)
    first_words = histories[:, :1]
    if BOS_SYMBOL in model.words and EOS_SYMBOL in model.words:  # <s> is as frequent as </s>
        is_start = first_words == model.words.index(BOS_SYMBOL)
        first_words = np.where(is_start, model.words.index(EOS_SYMBOL), first_words)
    history_scores = model.score_ngrams(first_words)
    for length in range(2, order):
        history_scores += model.score_ngrams(histories[:, :length])

    backoff_mass, lower_order_mass = (
        mass[level.prefix] for mass in model.compute_backoff_mass(order)
    )
    probability = 10**level.log10_probability
    lower_order_probability = 10 ** model.score_ngrams(model.get_ngrams(order)[:, 1:])
    new_backoff = (backoff_mass + probability) / (lower_order_mass + lower_order_probability)
    ngram_term = probability * np.log(probability / (new_backoff * lower_order_probability))
    backoff_term = backoff_mass * np.log(backoff_mass / lower_order_mass / new_backoff)
    return 10 ** history_scores[level.prefix] * (ngram_term + backoff_term)

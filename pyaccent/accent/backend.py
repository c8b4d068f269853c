"""The back end: score normalisation, fusion and calibration, from scores to accent posteriors.

Each system's scores are normalised, then interpolated. The weights are tuned on dev, where they
minimise the cross entropy of the true accents, so they also calibrate the posteriors.

Two rules give "unknown". A low top posterior means that the accents compete. A low top score of a
linear classifier means that none of them fits, which is how an accent that the model lacks appears.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from pyaccent.accent.labels import read_accents, write_accents
from pyaccent.accent.score_tables import AccentScores
from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.text import read_json, write_json
from pyaccent.metrics.classification import compute_class_balanced_weights
from pyaccent.metrics.weights import compute_effective_size, compute_equal_speaker_weights
from pyaccent.options import require_between

UNKNOWN_ACCENT = "unknown"

_BACKEND_FILE = "backend.json"
_MIN_FIRST_WEIGHT = 0.01  # so that the first system still decides where dev is uninformative
_MAX_WEIGHT = 100.0
_WEIGHT_DECIMALS = 6  # so that a negligible weight is 0, and its system is not exported
_LBFGS_TOLERANCES = {"ftol": 1e-14, "gtol": 1e-10}
_THRESHOLD_SCALE = 0.9  # new speakers get slightly lower posteriors than dev's
_MIN_FUSION_GAIN_NATS = 0.02  # in cross entropy, to justify the cost of running another system
_PRIOR_SPEAKER_COUNT = 5  # weight of the mean variance in each accent's variance
_MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class BackendOptions:
    score_norm: Annotated[bool, "standardise each accent's scores on dev; the paper does not"] = (
        True
    )
    priors: Annotated[
        Literal["uniform", "estimated"], "accent priors; estimated uses the dev speaker counts"
    ] = "uniform"
    abstain: Annotated[
        float, "with embeddings: percentage of correct dev predictions to reject as unknown"
    ] = 0.0
    false_rejection: Annotated[
        float,
        "with embeddings: percentage of the model's own accents to give up as unknown, in order to "
        "reject other accents",
    ] = 4.0
    select: Annotated[bool, "fuse only the systems that significantly lower the dev loss"] = False

    def __post_init__(self) -> None:
        require_between(self, 0, 100, "abstain")
        require_between(self, 0, 100, "false_rejection")


@dataclass(frozen=True)
class Backend:
    """A trained back end. The names of its fields are the keys of backend.json."""

    accents: list[str]
    systems: list[str]  # the digests of the models that it was tuned for
    means: Floats  # (systems, accents), of the centred scores
    deviations: Floats  # (systems, accents), their standard deviations
    weights: Floats  # (systems,)
    log_priors: Floats  # (accents,)
    threshold: float = 0.0  # a best posterior below this is rejected as "unknown"
    # So is a best raw score below its system's entry here. Empty, or None for a system: no limit.
    min_scores: tuple[float | None, ...] = ()

    def normalise_scores(self, scores: Floats) -> Floats:
        """Centre and standardise `scores`, (..., systems, accents).

        Centring removes what all accents' scores share, such as the effect of the channel.
        """
        return (_centre_scores(scores) - self.means) / self.deviations

    def compute_posteriors(self, scores: Floats) -> Floats:
        """Map raw `scores`, (..., systems, accents), to posteriors, (..., accents)."""
        logits = self.weights @ self.normalise_scores(scores) + self.log_priors
        # A softmax. Importing SciPy's would add to the start-up time of `pyaccent classify`.
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def choose_accent(self, scores: Floats) -> str:
        """Return the best accent for the raw `scores`, (systems, accents), or "unknown"."""
        posteriors = self.compute_posteriors(scores)
        is_out_of_set = any(
            min_score is not None and scores[index].max() < min_score
            for index, min_score in enumerate(self.min_scores)
        )
        if is_out_of_set or posteriors.max() < self.threshold:
            return UNKNOWN_ACCENT
        return self.accents[posteriors.argmax()]

    def replace_threshold(self, threshold: float) -> Backend:
        """Return a copy whose only rule for "unknown" is a top posterior below `threshold`."""
        return replace(self, threshold=threshold, min_scores=())

    def replace_min_score(self, system_index: int, min_score: float | None) -> Backend:
        """Return a copy in which only the system `system_index` has a minimum score."""
        min_scores = [
            min_score if index == system_index else None for index in range(len(self.systems))
        ]
        return replace(self, min_scores=tuple(min_scores))

    def require_systems(self, systems: list[str], directories: list[Path]) -> None:
        """Raise unless `systems`, the model digests of `directories`, are those tuned for."""
        if systems != self.systems:
            raise PyaccentError(
                f"the back end was tuned for other models than those of "
                f"{format_truncated_list([*map(str, directories)])}, or for another order of them. "
                "Rerun "
                "steps/train_backend.sh; in run.sh, start from an earlier --stage."
            )

    def select_systems(self, system_indices: list[int]) -> Backend:
        return replace(
            self,
            systems=[self.systems[index] for index in system_indices],
            means=self.means[system_indices],
            deviations=self.deviations[system_indices],
            weights=self.weights[system_indices],
            min_scores=self.min_scores and tuple(self.min_scores[i] for i in system_indices),
        )

    def write(self, directory: Path) -> None:
        write_accents(directory, self.accents)
        stored = {
            "systems": self.systems,
            "threshold": self.threshold,
            "min_scores": self.min_scores,
            "means": self.means.tolist(),
            "deviations": self.deviations.tolist(),
            "weights": self.weights.tolist(),
            "log_priors": self.log_priors.tolist(),
        }
        write_json(directory / _BACKEND_FILE, stored)

    @classmethod
    def read(cls, directory: Path) -> Backend:
        accents = read_accents(directory)
        path = directory / _BACKEND_FILE
        stored = read_json(path)
        try:
            systems = stored["systems"]
            min_scores = stored.get("min_scores", [])  # from format 4
            if len(min_scores) not in (0, len(systems)):
                raise ValueError
            return cls(
                accents,
                systems,
                means=np.array(stored["means"], float).reshape(len(systems), len(accents)),
                deviations=np.array(stored["deviations"], float).reshape(
                    len(systems), len(accents)
                ),
                weights=np.array(stored["weights"], float).reshape(len(systems)),
                log_priors=np.array(stored["log_priors"], float).reshape(len(accents)),
                threshold=float(stored.get("threshold", 0)),
                min_scores=tuple(None if score is None else float(score) for score in min_scores),
            )
        except (KeyError, TypeError, ValueError):
            raise PyaccentError(
                f"{path} is damaged: expected 'systems', 'means', 'deviations', 'weights' and "
                f"'log_priors' for {len(accents)} accents, and any 'min_scores' for each system. "
                "Rerun steps/train_backend.sh."
            ) from None


def fit_backend(
    scores: AccentScores, labels: Ints, speaker_ids: Ints, options: BackendOptions
) -> Backend:
    """Tune a back end on dev `scores`, with equal weight for accents and for an accent's speakers.

    `labels` has each utterance's true accent index, and `speaker_ids` its speaker's index.
    """
    speaker_weights = compute_equal_speaker_weights(speaker_ids, labels)
    sample_weights = compute_class_balanced_weights(labels, speaker_weights)
    speaker_count = len(set(speaker_ids.tolist()))
    accent_count = len(scores.accents)
    needs_norm = options.score_norm & ~np.array(scores.is_normalised)[:, None]
    means, deviations = _estimate_score_norm(
        scores, labels, sample_weights, speaker_count, needs_norm
    )
    accent_speaker_counts = np.bincount(labels, speaker_weights, accent_count)
    prior_counts = accent_speaker_counts * (options.priors == "estimated") + 1
    backend = Backend(
        scores.accents,
        scores.systems,
        means,
        deviations,
        weights=np.zeros(len(scores.systems)),
        log_priors=np.log(prior_counts / prior_counts.sum()),
    )

    # Laplace smoothing keeps the weights finite when dev is classified without an error.
    one_hot = np.eye(accent_count)[labels]
    targets = (speaker_count * one_hot + 1 / accent_count) / (speaker_count + 1)
    normalised_scores = backend.normalise_scores(scores.values)
    if options.select:
        weights = _fit_selected_weights(normalised_scores, targets, sample_weights, speaker_ids)
    else:
        weights = fit_fusion_weights(normalised_scores, targets, sample_weights)
    backend = replace(backend, weights=weights)
    if not any(scores.is_normalised):  # the papers' classifiers never reject
        return backend
    posteriors = backend.compute_posteriors(scores.values)
    threshold = _fit_threshold(posteriors, labels, sample_weights, options.abstain)
    backend = replace(backend, threshold=threshold)
    linear_weights = weights * scores.is_normalised
    if not linear_weights.any():
        return backend
    system_index = int(linear_weights.argmax())
    top_scores = scores.values[:, system_index].max(axis=1)
    min_score = _fit_min_score(top_scores, sample_weights, speaker_ids, options.false_rejection)
    return backend.replace_min_score(system_index, min_score)


def _estimate_score_norm(
    scores: AccentScores, labels: Ints, sample_weights: Floats, speaker_count: int, needs_norm: Mask
) -> tuple[Floats, Floats]:
    """Return the means and standard deviations of the centred scores, both (systems, accents).

    A system that is false in `needs_norm`, (systems, 1), gets zero means and one pooled deviation.
    """
    centred = _centre_scores(scores.values)
    accent_count = len(scores.accents)
    dev_accents = np.unique(labels)
    if needs_norm.any() and len(dev_accents) == 1:
        raise PyaccentError(
            f"all dev speakers have the accent {scores.accents[dev_accents[0]]}, and score "
            "normalisation needs at least two accents. Add dev speakers, or pass "
            "--score-norm=false (in run.sh: --set score_norm=false)."
        )
    if needs_norm.any() and len(dev_accents) < accent_count:
        # An accent without dev speakers has only impostor scores. Their mean is low, so it would
        # win too often unless all accents are normalised on impostors, as in Z-norm.
        impostor_weights = sample_weights[:, None] * (labels[:, None] != np.arange(accent_count))
        impostor_weights /= impostor_weights.sum(axis=0)
        means = np.einsum("ua,usa->sa", impostor_weights, centred) * needs_norm
        variances = np.einsum("ua,usa->sa", impostor_weights, (centred - means) ** 2)
    else:
        means = np.tensordot(sample_weights, centred, 1) * needs_norm
        variances = np.tensordot(sample_weights, (centred - means) ** 2, 1)
    accent_weight = needs_norm * speaker_count / (speaker_count + _PRIOR_SPEAKER_COUNT)
    pooled_variances = variances.mean(axis=1, keepdims=True)
    variances = accent_weight * variances + (1 - accent_weight) * pooled_variances
    return means, np.sqrt(np.maximum(variances, _MIN_VARIANCE))


def _fit_threshold(
    posteriors: Floats, labels: Ints, sample_weights: Floats, reject_percent: float
) -> float:
    """Return the posterior threshold that rejects about `reject_percent` of correct predictions.

    It is capped at (1 + 1 / accents) / 2, half-way from chance to 1.
    """
    is_correct = posteriors.argmax(axis=1) == labels
    if not is_correct.any():
        return 0.0
    quantile = np.quantile(
        posteriors.max(axis=1)[is_correct],
        reject_percent / 100,
        weights=sample_weights[is_correct],
        method="inverted_cdf",
    )
    max_threshold = (1 + 1 / posteriors.shape[1]) / 2
    return min(round(_THRESHOLD_SCALE * float(quantile), 3), max_threshold)


def _fit_min_score(
    top_scores: Floats, sample_weights: Floats, speaker_ids: Ints, reject_percent: float
) -> float | None:
    """Return the score that at most `reject_percent` of new speakers' utterances should be below.

    As in conformal prediction, a new speaker counts as one more that may be below it. So there is
    no such score, and the result is None, with too few speakers.

    It is capped at half the mean top score. Where the accents are easy to separate, a higher limit
    would reject speech that is merely shorter or noisier than dev's.
    """
    speaker_count = compute_effective_size(np.bincount(speaker_ids, sample_weights).astype(float))
    fraction = (reject_percent / 100 * (speaker_count + 1) - 1) / speaker_count
    if fraction < 0:
        return None
    quantile = np.quantile(top_scores, fraction, weights=sample_weights, method="inverted_cdf")
    return min(float(quantile), float(sample_weights @ top_scores) / 2)


def _fit_selected_weights(
    scores: Floats, targets: Floats, sample_weights: Floats, speaker_ids: Ints
) -> Floats:
    """Like `fit_fusion_weights`, with greedy forward selection. Unselected systems get weight 0.

    Start from the best system, and add each one that lowers the loss by two standard errors,
    estimated over speakers.
    """
    from scipy.special import softmax  # kept out of the start-up of `classify`

    system_count = scores.shape[1]

    def fit_subset(system_indices: list[int]) -> tuple[Floats, Floats]:
        """Return the weights, (systems,), and the cross entropies, (utterances,)."""
        weights = np.zeros(system_count)
        subset_scores = scores[:, system_indices]
        weights[system_indices] = fit_fusion_weights(subset_scores, targets, sample_weights)
        posteriors = softmax(weights @ scores, axis=1)
        return weights, -np.vecdot(targets, np.log(posteriors + 1e-9))

    ranking = sorted(range(system_count), key=lambda index: sample_weights @ fit_subset([index])[1])
    selected = ranking[:1]
    weights, losses = fit_subset(selected)
    for candidate in ranking[1:]:
        new_weights, new_losses = fit_subset([*selected, candidate])
        gains = losses - new_losses
        mean_gain = sample_weights @ gains
        speaker_residuals = np.bincount(speaker_ids, sample_weights * (gains - mean_gain))
        standard_error = np.linalg.norm(speaker_residuals)
        if mean_gain > max(2 * standard_error, _MIN_FUSION_GAIN_NATS):
            selected.append(candidate)
            weights = new_weights
            losses = new_losses
    return weights


def fit_fusion_weights(scores: Floats, targets: Floats, sample_weights: Floats) -> Floats:
    """Return non-negative weights, (systems,), that minimise the fused scores' cross entropy.

    `scores` is (utterances, systems, accents), `targets` (utterances, accents) and
    `sample_weights` (utterances,). The loss is convex, so L-BFGS-B finds its global minimum.
    """
    from scipy.optimize import Bounds, minimize  # kept out of the start-up of `classify`
    from scipy.special import log_softmax

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        log_posteriors = log_softmax(weights @ scores, axis=1)
        loss = -sample_weights @ np.vecdot(targets, log_posteriors)
        residuals = np.exp(log_posteriors) - targets
        return float(loss), sample_weights @ np.vecdot(scores, residuals[:, None])

    min_weights = np.zeros(scores.shape[1])
    min_weights[0] = _MIN_FIRST_WEIGHT
    result = minimize(
        compute_loss_and_gradient,
        x0=min_weights,
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(min_weights, _MAX_WEIGHT),
        options=_LBFGS_TOLERANCES,
    )
    return np.round(result.x, _WEIGHT_DECIMALS)


def _centre_scores(scores: Floats) -> Floats:
    return scores - scores.mean(axis=-1, keepdims=True)

"""A variance check of features, for models that do not record their feature options."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from pyaccent.errors import PyaccentError
from pyaccent.feat.cmvn import accumulate_cmvn_stats
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from pyaccent.frontend.features import Features
from pyaccent.gmm.model import merge_to_one_gaussian
from pyaccent.hmm.model import AcousticModel

# Under Kaldi's MFCC models of the Speech Accent Archive, MFCCs of other corpora and channels have
# a ratio under 2; PLPs, filter banks and MFCCs without liftering have over 9.
_MAX_VARIANCE_RATIO = 7.0
_MAX_SAMPLED_UTTERANCES = 20
_MIN_VARIANCE = 1e-10


def require_feature_scale(
    features: Features, feature_pipeline: FeaturePipeline, model: AcousticModel
) -> None:
    """Raise if the variances of `features`, after `feature_pipeline`, are far from `model`'s.

    The measure is the geometric mean, over the dimensions, of the larger variance divided by the
    smaller. Variance normalisation removes the scale, so a system that uses it is not checked.
    """
    if feature_pipeline.norm_vars:
        return
    stride = math.ceil(len(features.utterances) / _MAX_SAMPLED_UTTERANCES)
    sample = replace(features, utterances=features.utterances[::stride])
    variances = []
    frame_counts = []
    for _, frames in sample:
        model_input = feature_pipeline(frames, accumulate_cmvn_stats(frames))
        variances.append(model_input.var(axis=0, dtype=float))
        frame_counts.append(len(frames))
    observed = np.maximum(np.average(variances, axis=0, weights=frame_counts), _MIN_VARIANCE)
    expected = merge_to_one_gaussian(*model.am_gmm).variances[0]
    ratio = math.exp(np.abs(np.log(observed / expected)).mean())
    if ratio > _MAX_VARIANCE_RATIO:
        raise PyaccentError(
            f"the features of {features.path} are not those that the model was trained on: their "
            f"variances differ from the model's by a factor of {ratio:.0f}. Make them with the "
            "script and options that made the model's."
        )

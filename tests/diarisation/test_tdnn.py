"""The TDNN against SciPy's correlation, and its gradients against finite differences."""

import numpy as np
import pytest
from scipy.signal import correlate

from pyaccent.diarisation.tdnn import LayerSpec, MuonOptimiser, Tdnn
from pyaccent.diarisation.training import compute_contrastive_loss


def test_a_layer_is_a_dilated_correlation():
    rng = np.random.default_rng(0)
    network = Tdnn.initialise(3, [LayerSpec(1, (-2, 0, 2))], rng)
    features = rng.normal(size=(20, 3))
    kernel = np.zeros((5, 3))
    kernel[::2] = network.weights[0][:-1].reshape(3, 3)
    expected = correlate(features, kernel, "valid") + network.weights[0][-1]
    assert network.compute_outputs(features)[2:-2] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_gradients_match_finite_differences_and_an_update_lowers_the_loss(seed):
    rng = np.random.default_rng(seed)
    specs = LayerSpec(5, (-1, 0, 1)), LayerSpec(6, (-2, 0, 2)), LayerSpec(4, (0,))
    network = Tdnn.initialise(3, specs, rng)
    network.weights[:] = [matrix.astype(float) for matrix in network.weights]
    features = rng.normal(size=(12, 6, 3))

    def compute_loss():
        return compute_contrastive_loss(network.compute_activations(features)[-1].sum(axis=0))[0]

    activations = network.compute_activations(features)
    loss, embedding_gradient = compute_contrastive_loss(activations[-1].sum(axis=0))
    output_gradient = np.broadcast_to(embedding_gradient, activations[-1].shape)
    gradients = network.compute_gradients(activations, output_gradient)
    for matrix, gradient in zip(network.weights, gradients, strict=True):
        step = 1e-7 * rng.normal(size=matrix.shape)
        matrix += step
        assert compute_loss() - loss == pytest.approx(np.sum(gradient * step), rel=1e-3)
        matrix -= step
    MuonOptimiser(network.weights).update_weights(gradients, 1e-3)
    assert compute_loss() < loss

import keras
import matplotlib.pyplot as plt
import numpy as np
import pytest

import qc_keras as qck
from qc_keras import plots
from qc_keras.plots.bloch import VIEW_MATRIX
from tests.plots.helpers import compute_cirq_bloch_vector, get_collection, get_offsets


@pytest.fixture(scope="module")
def trail_axes(fitted):
    return plots.bloch_spheres(fitted.model, fitted.x, fitted.y, trail=fitted.trail)


def get_trajectories(ax):
    return np.array(get_collection(ax, "trails").get_segments())


def test_state_markers_match_cirq(fitted, trail_axes):
    circuits = [fitted.model.pqc_.ansatz.circuit(label) for label in range(3)]
    assert len(trail_axes) == 2
    for qubit, ax in enumerate(trail_axes):
        vectors = [compute_cirq_bloch_vector(circuit, qubit) for circuit in circuits]
        expected = (vectors @ VIEW_MATRIX.T)[:, :2]
        np.testing.assert_allclose(get_offsets(ax, "states"), expected, atol=1e-5)


def test_trajectories_end_at_trained_states(trail_axes):
    for ax in trail_axes:
        np.testing.assert_allclose(get_trajectories(ax)[:, -1], get_offsets(ax, "states"))


def test_trajectories_start_at_epoch_zero_states(fitted, trail_axes):
    initial_axes = plots.bloch_spheres(fitted.model, trail=fitted.trail, epoch=0)
    for ax, initial_ax in zip(trail_axes, initial_axes, strict=True):
        initial_states = get_offsets(initial_ax, "states")
        np.testing.assert_allclose(get_trajectories(ax)[:, 0], initial_states, atol=1e-6)
        assert np.abs(initial_states - get_offsets(ax, "states")).max() > 1e-3


def test_caption_names_features_stored_by_estimator(fitted):
    texts = plots.bloch_spheres(fitted.model)[1].texts
    assert [text.get_text() for text in texts if text.get_gid() == "features"] == ["c\nd"]


def test_existing_axes_are_returned(basis_pqc):
    _, ax = plt.subplots()
    assert plots.bloch_spheres(basis_pqc, axes=ax).tolist() == [ax]


@pytest.mark.parametrize("model_type", ["sequential", "functional"])
def test_samples_pass_through_preceding_layers(basis_pqc, model_type):
    inputs = keras.Input((2,))
    rescaling = keras.layers.Rescaling(0.5)
    if model_type == "sequential":
        model = keras.Sequential([inputs, rescaling, basis_pqc])
    else:
        model = keras.Model(inputs, basis_pqc(rescaling(inputs)))
    (ax,) = plots.bloch_spheres(model, [[1.0, 1.0]], [1])
    # After rescaling both angles are pi / 2, which is the +y axis.
    np.testing.assert_allclose(get_offsets(ax, "samples"), [VIEW_MATRIX[:2, 1]], atol=1e-5)


def test_epoch_restores_preceding_layers(rng):
    x = rng.normal(size=(20, 3))
    y = np.arange(20) % 2
    layers = [keras.Input((3,)), keras.layers.Dense(2, "sigmoid"), qck.layers.SwapTestPQC(2)]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.3), qck.losses.FidelityCrossentropy())
    trail = plots.BlochTrail()

    def plot_samples(**options):
        return get_offsets(plots.bloch_spheres(model, x, y, **options)[0], "samples")

    initial_points = plot_samples()
    model.fit(x, y, epochs=2, verbose=0, callbacks=[trail])
    np.testing.assert_allclose(plot_samples(trail=trail, epoch=0), initial_points, atol=1e-6)
    assert np.abs(plot_samples() - initial_points).max() > 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"qubits": [1]}, "qubit=1"),
        ({"qubits": []}, "`qubits` must have at least one"),
        ({"epoch": 0}, "`epoch` needs `trail`"),
        ({"trail": plots.BlochTrail()}, "`trail` did not record"),
    ],
)
def test_invalid_argument_raises(basis_pqc, options, message):
    with pytest.raises(ValueError, match=message):
        plots.bloch_spheres(basis_pqc, **options)


def test_axes_count_must_match_qubit_count(basis_pqc):
    _, axes = plt.subplots(1, 2)
    with pytest.raises(ValueError, match=r"Received: 2 axes, qubits=\[0\]"):
        plots.bloch_spheres(basis_pqc, axes=axes)

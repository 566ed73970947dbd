import functools

import cirq
import numpy as np
import pytest
import sympy

import qc_keras as qck
from tests import reference

pytestmark = pytest.mark.tfq
tfq = pytest.importorskip("tensorflow_quantum")
tf = pytest.importorskip("tensorflow")

q0, q1 = cirq.LineQubit.range(2)
s, t = sympy.symbols("s t")
CIRCUITS = [
    cirq.Circuit(cirq.H(q0), cirq.ry(s)(q1).controlled_by(q0), cirq.rz(t)(q1).controlled_by(q0)),
    cirq.Circuit(cirq.rx(s)(q0), cirq.CNOT(q0, q1), cirq.YY(q0, q1) ** (0.3 * s), cirq.ry(t)(q0)),
]
OBSERVABLE = cirq.X(q0) + 0.5 * cirq.Z(q1)
SYMBOL_VALUES = np.array([[0.7, 1.1], [-0.4, 0.9]])


def compute_cirq_expectation(circuit, values):
    state = reference.simulate_class_state(circuit, values, 2)
    return OBSERVABLE.expectation_from_state_vector(state, {q0: 0, q1: 1}).real


def compute_cirq_gradient(step=1e-5):
    """Take central differences of each circuit's expectation."""
    rows = []
    for circuit, values in zip(CIRCUITS, SYMBOL_VALUES, strict=True):
        function = functools.partial(compute_cirq_expectation, circuit)
        rows.append(reference.compute_finite_differences(function, values, step))
    return np.array(rows)


def compute_tfq_gradient(differentiator, circuits=CIRCUITS, shots=None, noisy=False):
    assert isinstance(differentiator, tfq.differentiators.Differentiator)
    if shots:
        sampled_op = tfq.noise.sampled_expectation if noisy else tfq.get_sampled_expectation_op()
        op = differentiator.generate_differentiable_op(sampled_op=sampled_op)
        shot_arguments = [tf.fill((2, 1), shots)]
    else:
        op = differentiator.generate_differentiable_op(analytic_op=tfq.get_expectation_op())
        shot_arguments = []
    programs = tfq.convert_to_tensor(circuits)
    observables = tfq.convert_to_tensor([[OBSERVABLE]] * 2)

    @tf.function(autograph=False)
    def compute_gradient(values):
        expectations = op(programs, tf.constant(["s", "t"]), values, observables, *shot_arguments)
        return tf.gradients(expectations, values)[0]

    return compute_gradient(tf.constant(SYMBOL_VALUES, tf.float32)).numpy()


@pytest.mark.parametrize(("shots", "tolerance"), [(None, 1e-4), (100_000, 0.03)])
def test_parameter_shift_is_exact_for_controlled_rotations(shots, tolerance):
    actual = compute_tfq_gradient(qck.differentiators.ParameterShift().for_tfq(), shots=shots)
    np.testing.assert_allclose(actual, compute_cirq_gradient(), atol=tolerance)


def test_parameter_shift_supports_noisy_circuits():
    error_probability = 0.3
    channel = cirq.depolarize(error_probability)
    circuits = [circuit + channel(q0) + channel(q1) for circuit in CIRCUITS]
    rule = qck.differentiators.ParameterShift().for_tfq()
    actual = compute_tfq_gradient(rule, circuits, shots=20_000, noisy=True)
    attenuation = 1 - 4 * error_probability / 3
    np.testing.assert_allclose(actual, attenuation * compute_cirq_gradient(), atol=0.04)


def test_epoch_shift_takes_half_difference_of_expectations():
    rule = qck.differentiators.EpochShift().for_tfq()
    rule.set_epoch(4)
    shift_size = np.pi / (2 * np.sqrt(4))
    # A central difference divides by 2 * shift_size, and Eq. 15 divides by 2.
    expected = shift_size * compute_cirq_gradient(step=shift_size)
    np.testing.assert_allclose(compute_tfq_gradient(rule), expected, atol=1e-4)


def test_epoch_shift_without_epoch_raises():
    with pytest.raises(tf.errors.InvalidArgumentError, match="EpochClock"):
        compute_tfq_gradient(qck.differentiators.EpochShift().for_tfq())

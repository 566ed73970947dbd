"""Composes a qubit's sequence of RY and RZ gates into one of each, by rotating its Bloch vector."""

from collections.abc import Callable

from keras import ops

from qc_keras.backend import Tensor, backend

Vector = tuple[Tensor, ...]

#: Below this squared distance from the Z axis, a qubit is at a pole and its azimuth is undefined.
_POLE_EPSILON = 1e-12


def merge_rotations(angles: Tensor) -> Tensor:
    """Map (depth, 2, qubits, batch) to one RY and one RZ angle per qubit: (2 * qubits, batch)."""
    x, y, z = backend.unstack(_compute_bloch_vector(angles))
    squared_radius = x * x + y * y
    polar = backend.arctan2(backend.math.sqrt(squared_radius + _POLE_EPSILON**2), z)
    azimuth = backend.arctan2(y, ops.where(squared_radius < _POLE_EPSILON, 1.0, x))
    return ops.reshape(ops.stack([polar, azimuth], axis=1), (2 * angles.shape[2], -1))


@ops.custom_gradient
def _compute_bloch_vector(angles: Tensor) -> tuple[Tensor, Callable]:
    """Apply all the rotations to the state |0>.

    The gradient for an angle is the component, along that gate's axis, of the cross product of the
    vector and its upstream gradient. The cross product rotates back through the gates like any
    vector, so no intermediate state is stored.
    """

    def compute_gradient(*args: Tensor, upstream: Tensor = None) -> Tensor:
        grad_x, grad_y, grad_z = backend.unstack(args[0] if upstream is None else upstream)
        # The vector is recomputed so that the gradient is itself differentiable.
        x, y, z = backend.unstack(_compute_bloch_vector(angles))
        cross_product = y * grad_z - z * grad_y, z * grad_x - x * grad_z, x * grad_y - y * grad_x
        _, ry_gradients, z_components = backend.scan_reverse(
            _rotate_backward, cross_product, backend.sin_and_cos(angles)
        )
        rz_gradients = ops.concatenate([z_components[1:], cross_product[2][None]])
        return ops.stack([ry_gradients, rz_gradients], axis=1)

    zeros = ops.zeros_like(angles[0, 0])
    vector = backend.fold(_rotate_forward, (zeros, zeros, zeros + 1), backend.sin_and_cos(angles))
    return ops.stack(vector), compute_gradient


def _rotate_forward(vector: Vector, sin_and_cos: tuple[Tensor, ...]) -> Vector:
    """Apply RY, whose angle is at index 0, and then RZ, whose angle is at index 1."""
    x, y, z = vector
    sin, cos = sin_and_cos
    x_after_ry = cos[0] * x + sin[0] * z
    z_after_ry = cos[0] * z - sin[0] * x
    return cos[1] * x_after_ry - sin[1] * y, sin[1] * x_after_ry + cos[1] * y, z_after_ry


def _rotate_backward(vector: Vector, sin_and_cos: tuple[Tensor, ...]) -> Vector:
    """Invert `_rotate_forward`."""
    x, y, z = vector
    sin, cos = sin_and_cos
    x_before_rz = cos[1] * x + sin[1] * y
    y_before_rz = cos[1] * y - sin[1] * x
    return cos[0] * x_before_rz - sin[0] * z, y_before_rz, cos[0] * z + sin[0] * x_before_rz

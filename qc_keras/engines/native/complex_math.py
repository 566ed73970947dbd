"""Complex tensors in real arithmetic, which every backend and device differentiates identically."""

from collections.abc import Callable
from dataclasses import dataclass

from keras import ops

from qc_keras.backend import Tensor, backend


@dataclass(frozen=True)
class ComplexTensor:
    """A complex tensor, stored as two real tensors of one shape."""

    real: Tensor
    imag: Tensor

    @property
    def shape(self) -> tuple:
        return tuple(self.real.shape)

    @property
    def parts(self) -> tuple[Tensor, Tensor]:
        return self.real, self.imag

    def map(self, linear_function: Callable[[Tensor], Tensor]) -> "ComplexTensor":
        """Apply a real linear function to both parts."""
        return ComplexTensor(linear_function(self.real), linear_function(self.imag))

    def __getitem__(self, index: object) -> "ComplexTensor":
        return self.map(lambda part: part[index])

    def __mul__(self, other: "ComplexTensor") -> "ComplexTensor":
        return ComplexTensor(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    def reshape(self, *shape: int) -> "ComplexTensor":
        return self.map(lambda part: ops.reshape(part, shape))

    def transpose(self, *axes: int) -> "ComplexTensor":
        return self.map(lambda part: ops.transpose(part, axes))

    def sum(self, axis: int) -> "ComplexTensor":
        return self.map(lambda part: ops.sum(part, axis=axis))

    def unstack(self) -> list["ComplexTensor"]:
        return list(map(ComplexTensor, backend.unstack(self.real), backend.unstack(self.imag)))

    def conjugate(self) -> "ComplexTensor":
        return ComplexTensor(self.real, -self.imag)

    def compute_squared_modulus(self) -> Tensor:
        return ops.square(self.real) + ops.square(self.imag)


def compute_inner_products(samples: ComplexTensor, states: ComplexTensor) -> ComplexTensor:
    """Compute every <sample|state>: map (size, samples) and (states, size) to (states, samples)."""
    columns = ops.concatenate(samples.parts)
    real = backend.matmul(ops.concatenate(states.parts, axis=1), columns)
    imag = backend.matmul(ops.concatenate([states.imag, -states.real], axis=1), columns)
    return ComplexTensor(real, imag)


def compute_kronecker_product(vectors: list[ComplexTensor]) -> ComplexTensor:
    """Compute the Kronecker product of vectors that have the shape (..., size, batch)."""
    if len(vectors) == 1:
        return vectors[0]
    middle_index = len(vectors) // 2
    left = compute_kronecker_product(vectors[:middle_index])
    right = compute_kronecker_product(vectors[middle_index:])
    outer_product = left[..., :, None, :] * right[..., None, :, :]
    return outer_product.reshape(*left.shape[:-2], left.shape[-2] * right.shape[-2], -1)

"""Samples and class states as full state vectors."""

from keras import ops

from qc_keras.backend import Tensor
from qc_keras.circuits import Program
from qc_keras.engines.native.complex_math import compute_inner_products
from qc_keras.engines.native.paths.base import Footprint, Path
from qc_keras.engines.native.states.statevector import get_state_builder


class DensePath(Path):
    """Supports any circuit. Its memory doubles with each qubit."""

    def __init__(self, encoding: Program, ansatz: Program) -> None:
        self._build_sample_vectors = get_state_builder(encoding)
        self._build_state_vectors = get_state_builder(ansatz)
        self.footprint = Footprint(
            per_sample=self._build_sample_vectors.element_count,
            per_state=self._build_state_vectors.element_count,
            per_pair=4,
        )

    def __call__(self, samples: Tensor, states: Tensor) -> Tensor:
        sample_vectors = self._build_sample_vectors(samples).transpose(1, 0)
        state_vectors = self._build_state_vectors(states)
        overlaps = compute_inner_products(sample_vectors, state_vectors)
        return ops.transpose(overlaps.compute_squared_modulus())

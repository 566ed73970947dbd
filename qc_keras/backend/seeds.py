"""Random draws from a seed tensor, in the forward pass or the backward one."""

import keras

from qc_keras.backend.tensors import Tensor, constant


class FixedSeed(keras.random.SeedGenerator):
    """Lets `keras.random` take a seed tensor. A backward pass cannot advance a real generator."""

    def __init__(self, seed: Tensor) -> None:
        self._seed = seed

    def next(self, ordered: bool = True) -> Tensor:
        return self._seed


def derive_seed(seed: Tensor, stream_index: int) -> Tensor:
    """Derive the seed of a further draw in the same step. A step advances only the second word."""
    return seed + constant([7919 * stream_index, 0], seed)

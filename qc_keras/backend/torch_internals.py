"""Every private name of PyTorch that qc_keras uses."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class OutOfPlaceAccumulation(TorchDispatchMode):
    """Makes PyTorch sum gradients out of place, as in a trace, and so with the same rounding.

    Any dispatch mode has that effect, so this one only calls the kernel.
    """

    def __torch_dispatch__(
        self, kernel: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return kernel(*args, **(kwargs or {}))


def is_fake_tensor(tensor: torch.Tensor) -> bool:
    """Tell whether PyTorch is recording a graph with `tensor`."""
    return hasattr(tensor, "fake_mode")

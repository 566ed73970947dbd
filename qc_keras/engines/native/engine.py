"""The native engine, and the selection of its path."""

import functools
from collections.abc import Callable
from typing import Any, Self

from keras import ops

from qc_keras.backend import Tensor, backend
from qc_keras.circuits import TESTS, FidelityCircuit, Program
from qc_keras.engines.base import Engine
from qc_keras.engines.evaluator import Evaluator
from qc_keras.engines.memory import DEFAULT_MEMORY_LIMIT, GIB, check_memory_limit
from qc_keras.engines.native.paths.base import Path
from qc_keras.engines.native.paths.dense import DensePath
from qc_keras.engines.native.paths.matmul import MatmulPath
from qc_keras.engines.native.paths.mps import MatrixProductPath
from qc_keras.engines.native.paths.noisy import create_noisy_path
from qc_keras.engines.native.paths.product import ProductPath
from qc_keras.engines.shots import add_shot_noise
from qc_keras.noise import as_noise, deserialize_noise, serialize_noise
from qc_keras.utils.validation import validate_choice, validate_positive, validate_range

PATHS: dict[str, type[Path]] = {
    "product": ProductPath,
    "matmul": MatmulPath,
    "mps": MatrixProductPath,
    "dense": DensePath,
}
#: The batch size at which the costs of the paths are compared.
_TYPICAL_BATCH_SIZE = 64
_MEMORY_ADVICE = "Use fewer features, layers or states, or increase Native(max_gib=...)."


class Native(Engine):
    """Computes exact fidelities, or exact expectations under noise, on any Keras backend.

    Args:
        shots: Sample what the test would measure in this many repetitions.
        seed: Makes those samples reproducible.
        test: `"swap"`, `"bell"` or `"inversion"`. Without `noise`, it affects only the shots.
        path: `"product"`, `"matmul"`, `"mps"` or `"dense"`; by default the cheapest that applies.
        max_gib: The memory limit. A batch that exceeds it is split. If one sample exceeds it,
            building the layer raises `ValueError`.
        noise: A Cirq channel or noise model, a Qiskit backend, a name such as `"fake_fez"`, or
            anything else that `qc_keras.noise.as_noise` takes.
        noise_scale: How many times to apply each error. It need not be an integer.

    Raises:
        ValueError: An argument is out of range, or the noise is unknown.
    """

    runs_circuits = is_paid = False

    def __init__(
        self,
        shots: int | None = None,
        seed: int | None = None,
        test: str = "swap",
        path: str | None = None,
        max_gib: float = DEFAULT_MEMORY_LIMIT / GIB,
        noise: object = None,
        noise_scale: float = 1,
    ) -> None:
        super().__init__(shots, test, seed)
        self.path = None if path is None else validate_choice("path", path, PATHS)
        self.max_gib = validate_positive("max_gib", max_gib)
        self.noise = None if noise is None else as_noise(noise)
        self.noise_scale = validate_range("noise_scale", noise_scale, 0, 10_000)
        if noise is not None and path is not None:
            raise ValueError(f"`path` must be None when `noise` is set. Received: path={path!r}")
        if noise is None and noise_scale != 1:
            raise ValueError(
                f"`noise_scale` needs `noise`. Received: noise_scale={noise_scale!r}, noise=None"
            )

    @property
    def name(self) -> str:
        if self.noise is None:
            return super().name
        if self.noise_scale == 1:
            return f"Native({self.noise.name})"
        return f"Native({self.noise.name} x {self.noise_scale:g})"

    def compile(self, encoding: Program, ansatz: Program, num_states: int) -> Evaluator:
        path = self.choose_path(encoding, ansatz, num_states)
        max_bytes = int(self.max_gib * GIB)
        required_bytes = path.footprint.count_bytes(1, num_states)
        description = f"{num_states:,} states of {ansatz.num_qubits:,} qubits with these gates"
        check_memory_limit(max_bytes, required_bytes, description, _MEMORY_ADVICE)
        return add_shot_noise(_ChunkedEvaluator(path, max_bytes, num_states), self)

    def choose_path(self, encoding: Program, ansatz: Program, num_states: int) -> Path:
        """Choose the path that computes the fewest values in a training step."""
        if self.noise is not None:
            circuit = FidelityCircuit(encoding, ansatz, TESTS[self.test])
            max_bytes = self.max_gib * GIB
            return create_noisy_path(circuit, self.noise, self.noise_scale, num_states, max_bytes)
        if self.path is not None:
            if not PATHS[self.path].supports_programs(encoding, ansatz):
                raise ValueError(
                    f"The {self.path} path cannot run this encoding and ansatz. Use `path=None`."
                )
            return PATHS[self.path](encoding, ansatz)
        if ProductPath.supports_programs(encoding, ansatz):
            return ProductPath(encoding, ansatz)
        path_classes: list[type[Path]] = [MatmulPath, MatrixProductPath, DensePath]
        paths = [
            path_class(encoding, ansatz)
            for path_class in path_classes
            if path_class.supports_programs(encoding, ansatz)
        ]
        return min(
            paths, key=lambda path: path.footprint.count_bytes(_TYPICAL_BATCH_SIZE, num_states)
        )

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "path": self.path, "max_gib": self.max_gib}
        if self.noise is not None:
            config |= {"noise": serialize_noise(self.noise), "noise_scale": self.noise_scale}
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        noise = config.get("noise") and deserialize_noise(config["noise"])
        return super().from_config({**config, "noise": noise})


def create_matching_simulator(
    engine: Engine, shots: int | None = None, seed: int | None = None
) -> Native:
    """Create a simulator with the test of `engine`, and its other options too if it is `Native`."""
    if not isinstance(engine, Native):
        return Native(shots, seed, engine.test)
    return Native(
        shots, seed, engine.test, engine.path, engine.max_gib, engine.noise, engine.noise_scale
    )


class _ChunkedEvaluator(Evaluator):
    """Runs a path on chunks of samples and states that fit in `max_bytes`."""

    differentiable = True

    def __init__(self, path: Path, max_bytes: int, num_states: int) -> None:
        self._footprint = path.footprint
        self._max_bytes = max_bytes
        self._num_states = num_states
        self.bytes_per_sample = path.footprint.count_bytes_per_sample(num_states)

        def evaluate_chunk(states_per_class: int, samples: Tensor, states: Tensor) -> Tensor:
            samples = ops.transpose(samples)
            states = ops.transpose(states)
            return path.compute_class_maxima(samples, states, states_per_class)

        def get_chunk_function(states_per_class: int) -> Callable[..., Tensor]:
            return backend.fuse_function(functools.partial(evaluate_chunk, states_per_class))

        self._get_chunk_function = functools.cache(get_chunk_function)

    def __call__(
        self, samples: Tensor, states: Tensor, seed: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        # A shift rule passes many more states than the layer has. They may use half of the memory.
        max_states = max(self._num_states, self._footprint.compute_max_states(self._max_bytes // 2))
        if states.shape[0] <= max_states:
            return self.compute_class_maxima(samples, states, seed, 1)

        def evaluate_transposed(states: Tensor, samples: Tensor) -> Tensor:
            return ops.transpose(self.compute_class_maxima(samples, states, seed, 1))

        return ops.transpose(
            backend.map_in_chunks(evaluate_transposed, states, samples, max_states)
        )

    def compute_class_maxima(
        self, samples: Tensor, states: Tensor, seed: Tensor, states_per_class: int
    ) -> Tensor:
        max_samples = self._footprint.compute_max_samples(self._max_bytes, states.shape[0])
        evaluate_chunk = self._get_chunk_function(states_per_class)
        return backend.map_in_chunks(evaluate_chunk, samples, states, max_samples)

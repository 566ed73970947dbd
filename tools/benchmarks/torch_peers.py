"""TorchQuantum and PennyLane on PyTorch: all states in two batches, then one matmul."""

import sys
import time
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from unittest.mock import MagicMock

import torch

from tools.benchmarks.workload import (
    LEARNING_RATE,
    SHARPNESS,
    Gate,
    Workload,
    measure_median_seconds,
)

#: Maps gates, and one row of their angles per state, to the state vectors.
Simulator = Callable[[list[Gate], torch.Tensor], torch.Tensor]


class _StubImporter(MetaPathFinder, Loader):
    """Stubs Qiskit 0 and five more libraries that TorchQuantum imports but does not call here."""

    PREFIXES = ("qiskit", "torchpack", "torchvision", "torchdiffeq", "pathos", "pyscf")

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(self.PREFIXES):
            return None
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(__file__="stub.py", __all__=[], __getattr__=_create_stub)


def _create_stub(name: str) -> object:
    if name == "InterpolationMode":
        return MagicMock()
    return type(name, (), {"__init__": lambda *_, **__: None})


def train_torchquantum(workload: Workload) -> dict:
    sys.meta_path.insert(0, _StubImporter())
    import torchquantum as tq

    def simulate(gates: list[Gate], angles: torch.Tensor) -> torch.Tensor:
        device = tq.QuantumDevice(workload.num_qubits, bsz=len(angles))
        for (name, qubits), column in zip(gates, angles.unbind(1), strict=True):
            getattr(tq.functional, name)(device, list(qubits), params=column)
        return device.get_states_1d()

    return _time_training(workload, simulate)


def train_default_qubit(workload: Workload) -> dict:
    from tools.benchmarks.other_peers import apply_in_pennylane, qml

    @qml.qnode(qml.device("default.qubit", wires=workload.num_qubits), interface="torch")
    def simulate(gates: list[Gate], angles: torch.Tensor) -> torch.Tensor:
        apply_in_pennylane(gates, angles.unbind(1))
        return qml.state()

    return _time_training(workload, simulate)


def _time_training(workload: Workload, simulate: Simulator) -> dict:
    weights = torch.tensor(workload.generate_weights(), requires_grad=True)
    optimizer = torch.optim.Adam([weights], LEARNING_RATE)
    x, y = workload.generate_data(workload.batch)
    features = torch.tensor(x)
    labels = torch.tensor(y).long()

    def run_step() -> torch.Tensor:
        sample_states = simulate(workload.build_layer("S"), 2 * features.sqrt().asin())
        class_states = simulate(workload.build_ansatz(), weights)
        overlaps = sample_states @ class_states.conj().T
        logits = SHARPNESS * (overlaps.real**2 + overlaps.imag**2)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    loss = run_step().item()
    first_step_seconds = time.perf_counter() - start
    gradient = weights.grad.numpy().copy()
    rate = workload.batch / measure_median_seconds(run_step)
    return {"loss": loss, "first_step": first_step_seconds, "gradient": gradient, "rate": rate}

"""Saves each finished measurement to disk, so that an interrupted run can resume."""

import importlib.util
import json
import os
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from qc_keras.utils.files import write_atomically

Record = dict[str, Any]

#: The modules that each extra installs.
TFQ_MODULES = ("tensorflow_quantum",)
IBM_MODULES = ("qiskit_ibm_runtime",)
IONQ_MODULES = ("cirq_ionq",)

_RECORDED_PACKAGES = (
    "qc-keras",
    "keras",
    "tensorflow",
    "jax",
    "tensorflow-quantum",
    "cirq-core",
    "scikit-learn",
    "numpy",
    "qiskit",
    "qiskit-aer",
    "qiskit-ibm-runtime",
)


@dataclass
class ResultStore:
    """One script's JSON file: for each task and model, one record per seed."""

    path: Path
    is_quick: bool
    environments: list[Record]
    tasks: dict[str, dict[str, list[Record]]]
    #: Whether to score on validation rows, so that tuning never sees the test rows.
    uses_validation: bool = False

    @classmethod
    def load(cls, path: Path, is_quick: bool | None = None) -> "ResultStore":
        """Load the saved results, if any. Unless `is_quick` is None, it must match the file."""
        if not path.exists():
            return cls(path, bool(is_quick), [], {})
        try:
            content = json.loads(path.read_text())
            store = cls(path, content["quick"], content["environments"], content["tasks"])
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a results file ({error!r}). Remove it.") from error
        if is_quick not in (None, store.is_quick):
            kind = "quick" if store.is_quick else "full"
            raise ValueError(f"{path} contains a {kind} run. Choose another --output.")
        return store

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self.environments = []
        self.tasks = {}

    def select[T](self, full: T, quick: T) -> T:
        """Select a setting for this kind of run."""
        return quick if self.is_quick else full

    def measure(
        self,
        task: str,
        model: str,
        run_trial: Callable[[int], Record],
        seed_count: int = 3,
        required_modules: tuple[str, ...] = (),
    ) -> None:
        """Call `run_trial(seed)` for each seed that is not saved yet. A quick run has one seed."""
        finished_seeds = {record["seed"] for record in self.get_records(task, model)}
        for seed in range(self.select(seed_count, quick=1)):
            if seed in finished_seeds:
                continue
            missing_modules = find_missing_modules(required_modules)
            if missing_modules:
                reason = f"{missing_modules[0]} is not installed"
                print(f"{task} / {model}: skipped, because {reason}", flush=True)
                return
            start = time.process_time()
            measurements = run_trial(seed)
            cpu_seconds = time.process_time() - start
            record = _normalize_record({"seed": seed, **measurements, "cpu_seconds": cpu_seconds})
            self.tasks.setdefault(task, {}).setdefault(model, []).append(record)
            self._save()
            print(f"{task} / {model} / seed {seed}: {cpu_seconds:.1f} s", flush=True)

    def get_records(self, task: str, model: str) -> Sequence[Record]:
        return self.tasks.get(task, {}).get(model, [])

    def _save(self) -> None:
        environment = describe_environment()
        if environment not in self.environments:
            self.environments.append(environment)
        content = {"quick": self.is_quick, "environments": self.environments, "tasks": self.tasks}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_text(_format_json(content, max_depth=4) + "\n")


def find_missing_modules(modules: tuple[str, ...]) -> list[str]:
    return [name for name in modules if not importlib.util.find_spec(name)]


def describe_environment() -> Record:
    import keras

    environment = {
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "backend": keras.config.backend(),
        "python": platform.python_version(),
    }
    for name in _RECORDED_PACKAGES:
        for distribution in metadata.distributions(name=name):
            environment[name] = distribution.version
    return environment


def _normalize_record(record: Record) -> Record:
    """Convert arrays to lists, and round floats to four decimals."""
    text = json.dumps(record, default=lambda array: array.tolist())
    return json.loads(text, parse_float=lambda number: round(float(number), 4))


def _format_json(value: object, max_depth: int, indent: str = "") -> str:
    """Indent only the outer `max_depth` levels, so that each record is one line of a diff."""
    if not max_depth or not value or not isinstance(value, dict | list):
        return json.dumps(value)
    inner_indent = indent + " "
    if isinstance(value, list):
        lines = [inner_indent + json.dumps(item) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    lines = [
        f"{inner_indent}{json.dumps(key)}: {_format_json(item, max_depth - 1, inner_indent)}"
        for key, item in value.items()
    ]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

"""Time qc_keras and its peers: `python tools/benchmark.py [SECTION ...]`, on Linux.

Every program runs in a new process, one at a time. Each peer's loss and gradient must agree with
those of qc_keras on the same batch, or the run stops. The output is the Markdown of
docs/performance.md.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).parents[1]
PEERS_ENVIRONMENT = ROOT / ".venv-peers"
FIRST_RELEASE_COMMIT = "af3ace8"
ANSATZE = ("S", "SDE")

#: Fields of `tools.benchmarks.workload.Workload`.
WorkloadFields = dict[str, str | int]
Result = dict[str, Any]


class Program(NamedTuple):
    #: `module.function` in `tools.benchmarks`.
    entry_point: str
    keras_backend: str = "jax"
    #: Whether it runs in .venv-tfq, and not in the peers' environment.
    uses_tfq_environment: bool = False


class Row(NamedTuple):
    program_name: str
    #: The program whose rate is the denominator of this row's ratio.
    baseline_name: str
    workload: WorkloadFields


PROGRAMS = {
    "qc_keras, JAX": Program("keras_models.fit"),
    "qc_keras, TensorFlow": Program("keras_models.fit", "tensorflow"),
    "qc_keras, PyTorch": Program("keras_models.fit", "torch"),
    "qc_keras, pinned JAX": Program("keras_models.fit", "jax", True),
    "qc_keras, pinned TensorFlow": Program("keras_models.fit", "tensorflow", True),
    "keras.Sequential, JAX": Program("keras_models.fit_plain_keras"),
    "keras.Sequential, TensorFlow": Program("keras_models.fit_plain_keras", "tensorflow"),
    "0.1.0, JAX": Program("keras_models.fit_tuned_keras"),
    "0.1.0, TensorFlow": Program("keras_models.fit_tuned_keras", "tensorflow"),
    "qc_keras, TFQ engine": Program("keras_models.fit_on_tfq", "tensorflow", True),
    "qc_keras predict, JAX": Program("keras_models.predict"),
    "qc_keras predict, TensorFlow": Program("keras_models.predict", "tensorflow"),
    "TorchQuantum": Program("torch_peers.train_torchquantum"),
    "PennyLane on PyTorch": Program("torch_peers.train_default_qubit"),
    "TensorCircuit-NG": Program("jax_peers.train_tensorcircuit"),
    "TensorCircuit-NG predict": Program("jax_peers.predict_tensorcircuit"),
    "PennyLane default.qubit": Program("jax_peers.train_default_qubit"),
    "PennyLane lightning.qubit": Program("other_peers.train_lightning"),
    "Qiskit Aer, SWAP test": Program("other_peers.train_aer"),
    "TFQ, SWAP test": Program("tfq_peers.train_with_swap_test", "tensorflow", True),
    "TFQ, fidelity op": Program("tfq_peers.train_with_fidelity_op", "tensorflow", True),
    "TFQ, state op": Program("tfq_peers.train_with_state_op", "tensorflow", True),
}
KERNEL_PROGRAMS = {
    "qc_keras kernel, JAX": Program("kernels.run_qc_keras"),
    "qc_keras kernel, TensorFlow": Program("kernels.run_qc_keras", "tensorflow"),
    "TensorCircuit-NG kernel": Program("kernels.run_tensorcircuit"),
    "Qiskit Machine Learning": Program("kernels.run_qiskit"),
}
NOISE_PROGRAMS = {
    "qc_keras noise, JAX": Program("keras_models.predict_under_noise"),
    "qc_keras noise, TensorFlow": Program("keras_models.predict_under_noise", "tensorflow"),
    "TensorCircuit-NG DMCircuit": Program("noisy_peers.run_tensorcircuit"),
    "PennyLane default.mixed": Program("noisy_peers.run_default_mixed"),
    "Qiskit Aer, noisy": Program("noisy_peers.run_aer"),
    "TFQ, noisy expectation": Program("noisy_peers.run_tfq", "tensorflow", True),
}
PROGRAMS |= KERNEL_PROGRAMS | NOISE_PROGRAMS

QCK_JAX = "qc_keras, JAX"
QCK_TENSORFLOW = "qc_keras, TensorFlow"
TENSORCIRCUIT = "TensorCircuit-NG"


def generate_training_rows() -> Iterator[Row]:
    pinned_names = ("qc_keras, pinned JAX", "qc_keras, pinned TensorFlow")
    for ansatz in ANSATZE:
        for batch in (32, 256):
            for name in (TENSORCIRCUIT, QCK_JAX, QCK_TENSORFLOW, *pinned_names):
                yield Row(name, TENSORCIRCUIT, {"ansatz": ansatz, "batch": batch})
    for name in ("keras.Sequential, JAX", "keras.Sequential, TensorFlow"):
        yield Row(name, TENSORCIRCUIT, {"ansatz": "S", "batch": 32})


def generate_pytorch_rows() -> Iterator[Row]:
    peer_names = ("TorchQuantum", "PennyLane on PyTorch")
    for ansatz in ANSATZE:
        for batch in (32, 256):
            workload: WorkloadFields = {"ansatz": ansatz, "batch": batch}
            rates = {name: measure_program(name, **workload)["rate"] for name in peer_names}
            fastest_peer = max(rates, key=rates.__getitem__)
            for name in (*peer_names, "qc_keras, PyTorch"):
                yield Row(name, fastest_peer, workload)


def generate_states_rows() -> Iterator[Row]:
    for features in (16, 784):
        for backend in ("JAX", "TensorFlow"):
            for name in (f"0.1.0, {backend}", f"qc_keras, {backend}"):
                yield Row(name, f"0.1.0, {backend}", {"features": features, "states": 24})


def generate_reuploading_rows() -> Iterator[Row]:
    for name in (TENSORCIRCUIT, QCK_JAX, QCK_TENSORFLOW):
        yield Row(name, TENSORCIRCUIT, {"ansatz": "S", "encoding": "reuploading", "batch": 256})


def generate_other_peer_rows() -> Iterator[Row]:
    for ansatz in ANSATZE:
        for name in ("PennyLane default.qubit", "PennyLane lightning.qubit", "TFQ, state op"):
            yield Row(name, QCK_TENSORFLOW, {"ansatz": ansatz, "batch": 256})
        yield Row("TFQ, fidelity op", QCK_TENSORFLOW, {"ansatz": ansatz, "batch": 32})
        yield Row("TFQ, SWAP test", QCK_TENSORFLOW, {"ansatz": ansatz, "batch": 8})
    yield Row("Qiskit Aer, SWAP test", QCK_TENSORFLOW, {"ansatz": "S", "batch": 1})


def generate_prediction_rows() -> Iterator[Row]:
    baseline_name = "TensorCircuit-NG predict"
    for ansatz in ANSATZE:
        for name in (baseline_name, "qc_keras predict, JAX", "qc_keras predict, TensorFlow"):
            yield Row(name, baseline_name, {"ansatz": ansatz, "batch": 4000})


def generate_large_circuit_rows() -> Iterator[Row]:
    for ansatz, features in (("S", 40), ("SDE", 40), ("own", 24)):
        for name in (TENSORCIRCUIT, QCK_JAX):
            yield Row(name, TENSORCIRCUIT, {"ansatz": ansatz, "batch": 256, "features": features})


def generate_width_rows() -> Iterator[Row]:
    for ansatz in ANSATZE:
        for features in (80, 800):
            yield Row(QCK_JAX, QCK_JAX, {"ansatz": ansatz, "batch": 256, "features": features})


def generate_shift_rule_rows() -> Iterator[Row]:
    for rule in ("ParameterShift", "EpochShift"):
        yield Row("qc_keras, TFQ engine", QCK_TENSORFLOW, {"ansatz": "S", "batch": 1, "rule": rule})


def generate_feature_map_rows() -> Iterator[Row]:
    workload: WorkloadFields = {"ansatz": "SDE", "encoding": "zz", "batch": 256, "features": 8}
    for name in (TENSORCIRCUIT, QCK_JAX, QCK_TENSORFLOW):
        yield Row(name, TENSORCIRCUIT, workload)


def generate_kernel_rows() -> Iterator[Row]:
    for name in KERNEL_PROGRAMS:
        yield Row(name, "TensorCircuit-NG kernel", {"encoding": "zz", "batch": 2000, "features": 8})
    name = "qc_keras kernel, JAX"
    yield Row(name, name, {"encoding": "dual", "batch": 2000, "features": 784})


def generate_noise_rows() -> Iterator[Row]:
    for features in (8, 16):
        for name in NOISE_PROGRAMS:
            if features == 16 and name == "PennyLane default.mixed":
                continue  # its 17-qubit density matrix would need 128 GiB
            yield Row(name, "TensorCircuit-NG DMCircuit", {"ansatz": "S", "features": features})


SECTIONS = {
    "training": generate_training_rows,
    "pytorch": generate_pytorch_rows,
    "states": generate_states_rows,
    "reuploading": generate_reuploading_rows,
    "other_peers": generate_other_peer_rows,
    "predicting": generate_prediction_rows,
    "larger": generate_large_circuit_rows,
    "width": generate_width_rows,
    "shifts": generate_shift_rule_rows,
    "feature_map": generate_feature_map_rows,
    "kernel": generate_kernel_rows,
    "noise": generate_noise_rows,
}
#: By section, the fields in which the baseline's workload differs from the row's.
BASELINE_OVERRIDES: dict[str, WorkloadFields] = {
    "other_peers": {"batch": 256},
    "width": {"features": 80},
    "shifts": {"batch": 32},
}


@functools.cache
def install_peers_environment() -> Path:
    """Install the peers and qc_keras in one environment, and return its Python."""
    python = PEERS_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(PEERS_ENVIRONMENT, with_pip=True)
    requirements = ROOT / "tools" / "benchmarks" / "peers.txt"
    install = [str(python), "-m", "pip", "install", "-q"]
    subprocess.run([*install, "-r", requirements, ROOT], check=True)
    subprocess.run([*install, "--no-deps", "torchquantum==0.1.8"], check=True)  # it pins Qiskit 0
    return python


@functools.cache
def install_tfq_environment() -> Path:
    """Install TensorFlow Quantum and the older libraries that it pins, and return their Python."""
    subprocess.run(["make", "--silent", ".venv-tfq/installed"], cwd=ROOT, check=True)
    return ROOT / ".venv-tfq" / "bin" / "python"


@functools.cache
def extract_first_release() -> tempfile.TemporaryDirectory:
    directory = tempfile.TemporaryDirectory()
    command = ["git", "archive", FIRST_RELEASE_COMMIT, "qc_keras"]
    archive = subprocess.check_output(command, cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", directory.name], input=archive, check=True)
    return directory


@functools.cache
def measure_program(name: str, **workload: str | int) -> Result:
    source_directory = Path(extract_first_release().name) if name.startswith("0.1.0") else ROOT
    return run_program(PROGRAMS[name], workload, source_directory)


def run_program(
    program: Program, workload: WorkloadFields, source_directory: Path = ROOT
) -> Result:
    """Run `program` in a new process that imports qc_keras from `source_directory`."""
    if program.uses_tfq_environment:
        python = install_tfq_environment()
    else:
        python = install_peers_environment()
    argument = json.dumps({"program": program.entry_point, **workload})
    process = subprocess.run(
        [python, "-m", "tools.benchmarks", argument],
        cwd=source_directory,
        env={**os.environ, "PYTHONPATH": str(ROOT), "KERAS_BACKEND": program.keras_backend},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(f"{program.entry_point} failed on {workload}:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def check_agreement(name: str, workload: WorkloadFields) -> None:
    """Exit unless the program's outputs match those of qc_keras on JAX."""
    result = measure_program(name, **workload)

    def check_close(quantity: str, expected: list, tolerance: float) -> None:
        error = np.abs(np.subtract(result[quantity], expected)).max()
        if not error <= tolerance:  # also true for NaN
            sys.exit(f"{name} disagrees on the {quantity} for {workload}, by {error:.2g}.")

    references = {"expectations": "qc_keras noise, JAX", "gram": "qc_keras kernel, JAX"}
    for quantity, reference_name in references.items():
        if quantity in result:
            expected = measure_program(reference_name, **workload)[quantity]
            check_close(quantity, expected[: len(result[quantity])], result.get("tolerance", 1e-4))
            return

    reference_name = "qc_keras predict, JAX" if "fidelities" in result else QCK_JAX
    reference = measure_program(reference_name, **workload)
    quantities = {"loss", "gradient", "fidelities"} & set(result)
    if name == "0.1.0, JAX":
        quantities.remove("gradient")  # its gradient can miss the best state of a class
    for quantity in quantities:
        check_close(quantity, reference[quantity], 1e-3 * np.abs(reference[quantity]).max())


def measure_estimator(keras_backend: str, uses_tfq_environment: bool, svc: Result) -> Result:
    """Measure one column of the estimator's table, keyed by row title."""

    def run_function(name: str) -> Result:
        return run_program(Program(f"estimators.{name}", keras_backend, uses_tfq_environment), {})

    iris = run_function("fit_repeatedly")
    mnist = run_function("fit_mnist")
    command = run_function("train_iris")
    return {
        "Iris: the first fit, s": iris["first"],
        "Iris: a later fit, s": iris["later"],
        "The later over the first": iris["later"] / iris["first"],
        "Memory kept per later fit, MiB": iris["retained_mib"],
        "`qc-keras train iris`, s": command["seconds"],
        f"10,000 x 784: fit, s (SVC {svc['fit']:.2f})": mnist["fit"],
        f"Fit and score, s (SVC {svc['seconds']:.2f})": mnist["seconds"],
        "Times as fast as SVC": svc["seconds"] / mnist["seconds"],
        f"Exact accuracy (SVC {svc['accuracy']:.2f})": mnist["accuracy"],
    }


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*titles: str) -> None:
    print_cells(*titles)
    print("|---" * len(titles) + "|")


def print_estimator_table() -> None:
    svc = run_program(Program("estimators.fit_mnist_with_svc"), {})
    columns = {
        "TensorFlow": measure_estimator("tensorflow", False, svc),
        "JAX": measure_estimator("jax", False, svc),
        "Pinned TensorFlow": measure_estimator("tensorflow", True, svc),
    }
    print_header("Work", *columns)
    for title in columns["TensorFlow"]:
        print_cells(title, *(f"{column[title]:.2f}" for column in columns.values()))


def format_three_digits(value: float) -> str:
    """Round to three significant digits, and format with thousands separators."""
    rounded = float(format(value, ".3g"))
    return f"{rounded:,.10g}"


def format_ratio(ratio: float) -> str:
    if ratio > 0.5:
        return format_three_digits(ratio)
    decimals = 1 if ratio > 0.01 else 0
    return f"1/{1 / ratio:,.{decimals}f}"


def format_memory(result: Result) -> str:
    text = f"{result['peak_mib']:,.0f}"
    if result.get("bytes_per_row"):
        text += f" ({result['bytes_per_row']:.0f} B per row)"
    return text


def print_rate_table(section: str) -> None:
    print_header("Work", "Program", "Samples/s", "Ratio", "First step, s", "Peak MiB")
    for name, baseline_name, workload in SECTIONS[section]():
        result = measure_program(name, **workload)
        check_agreement(name, workload)
        baseline_workload = workload | BASELINE_OVERRIDES.get(section, {})
        baseline = measure_program(baseline_name, **baseline_workload)
        description = ", ".join(f"{field} {value}" for field, value in workload.items())
        print_cells(
            description.removeprefix("ansatz "),
            name,
            format_three_digits(result["rate"]),
            format_ratio(result["rate"] / baseline["rate"]),
            f"{result['first_step']:.1f}",
            format_memory(result),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    all_sections = [*SECTIONS, "estimator"]
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(all_sections))
    for section in parser.parse_args().sections or all_sections:
        print(f"\n## {section}\n")
        if section == "estimator":
            print_estimator_table()
        else:
            print_rate_table(section)


if __name__ == "__main__":
    main()

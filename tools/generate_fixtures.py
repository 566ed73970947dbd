"""Save models with a released version of qc_keras, as fixtures for `tests/compatibility`.

Run `.venv-tfq/bin/python tools/generate_fixtures.py 0.2.0`; that environment has every extra. The
release is taken from `git archive`. Each case becomes a `.keras` file, and a JSON file with inputs
and the outputs that the release computed. An existing fixture is never overwritten.
"""

import argparse
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path
from typing import Any

import cirq
import numpy as np
import pandas as pd
import sympy

RELEASE_COMMITS = {"0.1.0": "af3ace8", "0.2.0": "51f6351"}
REPOSITORY = Path(__file__).resolve().parents[1]
ROW_COUNT = 24
RECORDED_ROW_COUNT = 4

#: Maps a case's name to its constructor arguments. `x`, `y`, `loss` and `saved_engine` are not
#: passed on: they replace the default data and loss, and the engine after training.
Cases = dict[str, dict[str, Any]]


def create_features(feature_count: int) -> np.ndarray:
    """Return rows on an arbitrary scale, around one mean for each of three classes."""
    rng = np.random.default_rng(feature_count)
    means = 3 * rng.normal(size=(3, feature_count))
    noise = rng.normal(size=(ROW_COUNT, feature_count))
    return np.round(means[np.arange(ROW_COUNT) % 3] + noise + 1, 3)


def create_states() -> np.ndarray:
    """Return normalised, complex state vectors of two qubits."""
    parts = create_features(8)
    vectors = parts[:, :4] + 1j * parts[:, 4:]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def create_table() -> pd.DataFrame:
    """Return a table with a missing value, a categorical column and an empty column."""
    table = pd.DataFrame(create_features(2), columns=["width", "height"])
    table.loc[1, "width"] = np.nan
    table["colour"] = np.resize(["red", "red", "green", "blue"], ROW_COUNT)
    table["empty"] = np.nan
    return table


def create_encoding_circuit() -> cirq.Circuit:
    first, second = cirq.GridQubit.rect(1, 2)
    x = sympy.symbols("x_:4")
    return cirq.Circuit(
        cirq.ry(x[0])(first),
        cirq.rx(0.5 * x[1] + 0.2)(second),
        cirq.CNOT(first, second),
        cirq.ZZ(first, second) ** (x[2] / 3),
        cirq.rz(x[3])(second),
    )


def create_ansatz_circuit() -> cirq.Circuit:
    first, second = cirq.LineQubit.range(2)
    w = sympy.symbols("w_:3")
    return cirq.Circuit(
        cirq.H(first),
        cirq.ry(2 * w[0] + 1)(second),
        cirq.CZ(first, second) ** w[1],
        cirq.rx(w[2])(first),
    )


def create_trainable_circuit() -> cirq.Circuit:
    """Return a non-linear feature map of two features, with the trainable symbol `gain`."""
    first, second = cirq.LineQubit.range(2)
    gain, x_0, x_1 = sympy.symbols("gain x_0 x_1")
    return cirq.Circuit(
        cirq.ry(gain * x_0)(first),
        cirq.rx(sympy.sin(x_1))(second),
        cirq.ZZ(first, second) ** (x_0 * x_1 / 10),
    )


def create_common_cases(qck: Any, ionq_address: str) -> Cases:
    """Return the cases that both releases have, for estimators and Keras models alike."""
    engines = qck.engines
    rules = qck.differentiators
    one_qubit = create_features(2)
    tfq_noise = cirq.depolarize(0.02)
    return {
        "tfq": {"x": one_qubit, "saved_engine": engines.TFQ()},
        "tfq_noise": {
            "x": one_qubit,
            "saved_engine": engines.TFQ(shots=2000, test="bell", noise=tfq_noise),
            "differentiator": rules.ParameterShift(),
        },
        "sampler": {
            "x": one_qubit,
            "saved_engine": engines.Sampler(cirq.Simulator(seed=0)),
            "differentiator": rules.EpochShift("expectation"),
        },
        "ibm": {"x": one_qubit, "saved_engine": engines.IBM("fake_manila")},
        "ionq": {"x": one_qubit, "saved_engine": engines.IonQ("simulator", address=ionq_address)},
        "shots": {
            "engine": engines.Native(shots=100_000, seed=3, test="inversion"),
            "differentiator": rules.SPSA(perturbation=0.2, repeats=2, seed=5),
        },
    }


def create_estimator_cases(qck: Any, version: str) -> Cases:
    labels = np.arange(ROW_COUNT) % 3
    cases: Cases = {
        "dual_scaled": {
            "ansatz": "SDE",
            "states_per_class": 2,
            "x": pd.DataFrame(create_features(4), columns=list("abcd")),
            "y": np.array(["ant", "bee", "cat"])[labels],
            "class_weight": {"ant": 2},
        },
        "dual_pca": {"n_components": 3, "trainable_scale": False, "y": labels == 0},
        "single": {"encoding": "single", "trainable_scale": False, "y": labels + 0.5},
        "single_scaled": {"encoding": "single", "class_weight": "balanced"},
        "amplitude": {"encoding": "amplitude", "trainable_scale": False},
        "amplitude_scaled": {"encoding": "amplitude"},
        "amplitude_pca": {"encoding": "amplitude", "n_components": 3, "states_per_class": 2},
        "circuit": {
            "encoding": create_encoding_circuit(),
            "ansatz": create_ansatz_circuit(),
            "trainable_scale": False,
        },
        "circuit_scaled": {
            "encoding": create_encoding_circuit(),
            "x": create_features(6),
            "n_components": 4,
        },
        "paper": {"recipe": "paper", "n_components": 2},
        "paper_amplitude": {"recipe": "paper", "encoding": "amplitude"},
    }
    if version == "0.1.0":
        return cases
    reuploading = qck.layers.Encoding("reuploading", qubits=2, depth=2, entangle=True)
    trainable = qck.layers.Encoding(create_trainable_circuit(), trainable_symbols=["gain"])
    return cases | {
        "auto": {"encoding": "auto", "n_qubits": 1},
        "reuploading": {"encoding": "reuploading", "n_qubits": 2, "n_components": 3},
        "reuploading_layer": {"encoding": reuploading, "ansatz": "ring"},
        "zz": {"encoding": "zz", "n_components": 2, "trainable_scale": False},
        "zz_scaled": {"encoding": "zz", "n_components": 2, "trainable_scale": True},
        "state": {"encoding": "state", "x": create_states()},
        "trainable_circuit": {"encoding": trainable, "x": create_features(2)},
        "unprocessed": {"encoding": "amplitude", "preprocess": False},
        "table": {"x": create_table(), "y": pd.Series(labels).map("class {}".format)},
    }


def create_model_cases(qck: Any, version: str) -> Cases:
    Encoding = qck.layers.Encoding
    Native = qck.engines.Native
    Loss = qck.losses.FidelityCrossentropy
    cases: Cases = {
        "dual": {"engine": Native(path="product"), "loss": Loss("binary")},
        "dual_scaled": {
            "encoding": Encoding("dual", trainable_scale=True),
            "ansatz": "SDE",
            "states_per_class": 2,
            "engine": Native(path="matmul"),
        },
        "single": {"encoding": "single", "ansatz": "SE", "engine": Native(path="mps")},
        "single_scaled": {
            "encoding": Encoding("single", trainable_scale=True),
            "ansatz": qck.layers.Ansatz("S", initializer="random_normal", seed=2),
            "loss": Loss("own_class"),
        },
        "amplitude": {"encoding": "amplitude", "engine": Native(path="dense", max_gib=1)},
        "amplitude_scaled": {
            "encoding": Encoding("amplitude", trainable_scale=True),
            "x": create_features(3),
            "loss": Loss(sharpness=10, own_class_weight=0.1),
        },
        "circuit": {"encoding": create_encoding_circuit(), "ansatz": create_ansatz_circuit()},
        "circuit_scaled": {"encoding": Encoding(create_encoding_circuit(), trainable_scale=True)},
        "epoch_shift": {"differentiator": qck.differentiators.EpochShift()},
    }
    if version == "0.1.0":
        return cases
    from qiskit import QuantumCircuit
    from qiskit.circuit import ParameterVector

    features = ParameterVector("x", 2)
    qiskit_circuit = QuantumCircuit(2)
    qiskit_circuit.ry(features[0], 0)
    qiskit_circuit.crx(2 * features[1], 0, 1)
    two_features = create_features(2)
    return cases | {
        "reuploading": {
            "encoding": Encoding("reuploading", qubits=2, depth=3, seed=1),
            "ansatz": qck.layers.Ansatz("ring", regularizer="l2", constraint="non_neg"),
        },
        "zz": {"encoding": Encoding("zz", depth=1), "x": two_features},
        "zz_scaled": {"encoding": Encoding("zz", trainable_scale=True), "x": two_features},
        "state": {"encoding": "state", "x": create_states()},
        "trainable_circuit": {
            "encoding": Encoding(create_trainable_circuit(), True, trainable_symbols=["gain"]),
            "x": two_features,
        },
        "qiskit_circuit": {"encoding": qiskit_circuit, "x": two_features},
    }


def create_noise_cases(qck: Any) -> Cases:
    """Return a case for each kind of noise on the native engine, which 0.2.0 introduced."""
    engines = {
        "noise_cirq": qck.engines.Native(noise=cirq.amplitude_damp(0.02), noise_scale=2),
        "noise_all_to_all": qck.engines.Native(noise="ionq-2019", test="bell"),
        "noise_calibrated": qck.engines.Native(noise=qck.noise.Calibrated("fake_manila", 0.05)),
    }
    x = create_features(2)
    return {name: {"x": x, "saved_engine": engine} for name, engine in engines.items()}


def serialize_inputs(x: np.ndarray | pd.DataFrame) -> dict[str, Any]:
    if isinstance(x, pd.DataFrame):
        return {"table": x.to_dict("list")}
    if np.iscomplexobj(x):
        return {"real": x.real.tolist(), "imag": x.imag.tolist()}
    return {"real": x.tolist()}


def save_estimator(qck: Any, case: dict[str, Any], path: Path) -> dict[str, Any]:
    """Fit and save an estimator, and return what the release computes from the file."""
    params = {"encoding": "dual", "states_per_class": 1, "epochs": 2, "batch_size": 12} | case
    x: Any = params.pop("x", create_features(4))
    y = params.pop("y", np.arange(ROW_COUNT) % 3)
    saved_engine = params.pop("saved_engine", None)
    estimator = qck.QuClassiClassifier(random_state=0, **params).fit(x, y)
    if saved_engine is not None:
        estimator = estimator.with_engine(saved_engine)
    estimator.save(path)
    loaded = qck.QuClassiClassifier.load(path)
    x = x[:RECORDED_ROW_COUNT]
    return {
        "inputs": serialize_inputs(x),
        "shots": loaded.pqc_.engine.shots,
        "fidelities": loaded.fidelities(x).tolist(),
        "probabilities": loaded.predict_proba(x).tolist(),
        "labels": loaded.predict(x).tolist(),
    }


def save_model(qck: Any, case: dict[str, Any], path: Path) -> dict[str, Any]:
    """Train and save a Keras model, and return what the release computes from the file."""
    import keras

    arguments = dict(case)
    x = arguments.pop("x", create_features(4))
    y = np.arange(ROW_COUNT) % 3
    loss = arguments.pop("loss", qck.losses.FidelityCrossentropy())
    saved_engine = arguments.pop("saved_engine", None)
    layer = qck.layers.SwapTestPQC(3, **arguments)
    layer.adapt(x, y)
    inputs = keras.Input(x.shape[1:], dtype="complex64" if np.iscomplexobj(x) else "float32")
    # 0.2.0 has its own model classes. They get the cases with a trainable encoding.
    library = qck if hasattr(qck, "Model") and layer.encoding.trainable_weights else keras
    if layer.states_per_class > 1:
        model = library.Model(inputs, layer(inputs))
    else:
        model = library.Sequential([inputs, layer])
    model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"])
    model.fit(x, y, batch_size=12, callbacks=[qck.callbacks.EpochClock()], verbose=0)
    if saved_engine is not None:
        model = qck.with_engine(model, saved_engine)
    model.save(path)
    loaded = keras.models.load_model(path)
    x = x[:RECORDED_ROW_COUNT]
    return {
        "inputs": serialize_inputs(x),
        "shots": loaded.layers[-1].engine.shots,
        "fidelities": loaded.predict(x, verbose=0).tolist(),
    }


def write_fixtures(version: str, ionq_address: str) -> None:
    """Write the missing fixtures of `version`, which must be the importable qc_keras."""
    import keras
    import tensorflow as tf

    import qc_keras as qck

    if Path(qck.__file__).is_relative_to(REPOSITORY) or qck.__version__ != version:
        raise RuntimeError(f"Expected the archive of release {version}. Imported {qck.__file__}.")
    tf.config.run_functions_eagerly(True)  # compiling would take longer than two training steps
    warnings.simplefilter("ignore")
    output_directory = REPOSITORY / "tests" / "fixtures" / f"release_{version}"
    output_directory.mkdir(exist_ok=True)
    groups = [
        ("estimator", create_estimator_cases, save_estimator),
        ("model", create_model_cases, save_model),
    ]
    for prefix, create_cases, save in groups:
        cases = create_cases(qck, version) | create_common_cases(qck, ionq_address)
        if version != "0.1.0":
            cases |= create_noise_cases(qck)
        for name, case in cases.items():
            path = output_directory / f"{prefix}_{name}.keras"
            if path.with_suffix(".json").exists():
                continue
            keras.utils.set_random_seed(0)
            expected = save(qck, case, path)
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
            print(path.relative_to(REPOSITORY), flush=True)


def run_in_release(version: str) -> None:
    """Extract the release's package, and run this script again with it first on the path."""
    command = ["git", "archive", RELEASE_COMMITS[version], "qc_keras"]
    archive = subprocess.run(command, cwd=REPOSITORY, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory() as directory:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(directory, filter="data")
        environment = os.environ | {
            "PYTHONPATH": directory,
            "KERAS_BACKEND": "tensorflow",
            "QC_KERAS_JOURNAL": str(Path(directory, "journal")),
            "QC_KERAS_CACHE": str(Path(directory, "cache")),
        }
        command = [sys.executable, str(Path(__file__).resolve()), version, "--extracted"]
        subprocess.run(command, cwd=directory, env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", choices=RELEASE_COMMITS)
    parser.add_argument("--extracted", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.extracted:
        run_in_release(args.version)
        return
    # The IonQ engine is only saved. Its address is a reserved local port that accepts nothing.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        write_fixtures(args.version, f"http://127.0.0.1:{reserved.getsockname()[1]}")


if __name__ == "__main__":
    main()

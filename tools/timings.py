"""Time the remaining user-facing operations, at a typical size and at ten times that size.

    python tools/timings.py

The output is the last table of docs/performance.md.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import make_blobs

import qc_keras as qck
from qc_keras import cli

#: A row title and the function to time.
Case = tuple[str, Callable[[], object]]

#: By title, an encoding and a noise model.
_MODEL_VARIANTS = {
    "Re-uploading": ("reuploading", None),
    "ZZ": ("zz", None),
    "Amplitude": ("amplitude", None),
    "Noise": ("dual", "depolarize:0.001"),
}


def render_plot(plot: Callable, *arguments: object) -> None:
    plot(*arguments)
    pyplot.savefig(io.BytesIO())
    pyplot.close("all")


def run_command(*arguments: object) -> None:
    with (
        contextlib.redirect_stderr(io.StringIO()) as stderr,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        exit_status = cli.main(list(map(str, arguments)))
    if exit_status:
        sys.exit(stderr.getvalue())


def save_and_load(model: qck.QuClassiClassifier, path: Path) -> None:
    model.save(path)
    model.load(path)


def train_layer(x: np.ndarray, y: np.ndarray, encoding: str, engine: qck.engines.Engine) -> None:
    pqc = qck.layers.SwapTestPQC(4, encoding, engine=engine)
    model = qck.Sequential([pqc])
    pqc.adapt(x, y)
    model.compile("adam")
    model.fit(x, y, epochs=10, verbose=0)


def generate_cases(scale: int, directory: Path) -> Iterator[Case]:
    """Generate cases with ten classes and 16 features. Each must run before the next is built."""
    features, labels = make_blobs(100_000 * scale, 16, centers=10, cluster_std=6, random_state=0)
    table = pd.DataFrame(features.round(4)).add_prefix("x")
    x = table[: 10_000 * scale]
    y = labels[: 10_000 * scale]
    model = qck.QuClassiClassifier(random_state=0)
    yield "Estimator `fit`, all defaults, 10,000 rows", lambda: model.fit(x, y)
    yield "Estimator `predict`, 100,000 rows", lambda: model.predict(table)
    sampled_model = model.with_engine(qck.engines.Native(shots=8000))
    yield "The same at 8,000 shots", lambda: sampled_model.predict(table)
    pqc = qck.layers.SwapTestPQC(10, states_per_class=8)
    yield "`adapt`, 8 states per class, 100,000 rows", lambda: pqc.adapt(features, labels)

    model_path = directory / "model.keras"
    large_model = qck.QuClassiClassifier(states_per_class=24 * scale, epochs=1)
    large_model.fit(x[:5000], y[:5000])
    yield "`save` and `load`, 24 states per class", partial(save_and_load, large_model, model_path)
    model.save(model_path)
    input_path = directory / "rows.csv"
    table.to_csv(input_path, index=False)
    predict = partial(run_command, "predict", model_path, input_path, "-o", directory / "out.csv")
    yield "`qc-keras predict`, CSV to CSV, 100,000 rows", predict

    yield from generate_variant_cases(scale, directory)
    circuit = qck.layers.SwapTestPQC(2, ansatz="SDE").circuit(np.full(80 * scale, 0.3), 0)
    yield "`to_qasm`, SDE, 80 features", lambda: qck.hardware.to_qasm(circuit)
    plot_arguments = (model, x[: 1000 * scale], y[: 1000 * scale])
    for name in ("bloch_spheres", "confusion_matrix", "accuracy_against_shots"):
        plot = getattr(qck.plots, name)
        yield f"`{name}`, 1,000 rows", partial(render_plot, plot, *plot_arguments)


def generate_variant_cases(scale: int, directory: Path) -> Iterator[Case]:
    """Train each variant as a layer, an estimator and a command: 700 rows, 6 columns, 4 classes."""
    x, y = make_blobs(
        700 * scale, 6, centers=4, center_box=(0.5, 2.5), cluster_std=0.3, random_state=1
    )
    table_path = directory / "variants.csv"
    table = pd.DataFrame(x.round(4)).add_prefix("x").assign(y=y)
    table.to_csv(table_path, index=False)
    for title, (encoding, noise) in _MODEL_VARIANTS.items():
        engine = qck.engines.Native(noise=noise)
        train = partial(train_layer, x, y, encoding, engine)
        yield f"{title}: the layer, `adapt` and 10 epochs", train
        estimator = qck.QuClassiClassifier(encoding=encoding, engine=engine, random_state=0)
        yield f"{title}: the estimator", partial(estimator.fit, x, y)
        options = ["--target", "y", "--encoding", encoding, "-o", directory / "variant.keras"]
        if noise:
            options += ["--noise", noise]
        yield f"{title}: `qc-keras train`", partial(run_command, "train", table_path, *options)
    yield "`FidelityKernel`, ZZ", partial(qck.FidelityKernel("zz"), x)


def time_case(title: str, function: Callable[[], object]) -> float:
    """Time one call in seconds, and log the result to stderr."""
    start = time.perf_counter()
    function()
    seconds = time.perf_counter() - start
    print(f"{title} {seconds:.2f}", file=sys.stderr)
    return seconds


def time_cases(scale: int, directory: Path) -> dict[str, float]:
    cases = generate_cases(scale, directory)
    return {title: time_case(title, function) for title, function in cases}


def main() -> None:
    matplotlib.use("Agg")
    with tempfile.TemporaryDirectory() as directory:
        base_seconds = time_cases(1, Path(directory))
        scaled_seconds = time_cases(10, Path(directory))
        print("| Work | Seconds | At ten times the size |\n|---|---|---|")
        for title in base_seconds:
            print(f"| {title} | {base_seconds[title]:.2f} | {scaled_seconds[title]:.2f} |")
        executable = Path(sys.executable).with_name("qc-keras")
        for arguments in (["--help"], ["train", "iris"], ["compare", "iris", "--fresh"]):
            run = partial(subprocess.check_output, [executable, *arguments], cwd=directory)
            title = f"`qc-keras {' '.join(arguments)}`, start to end"
            print(f"| {title} | {time_case(title, run):.2f} | |")


if __name__ == "__main__":
    main()

"""Complete fits of the estimator, and of scikit-learn's SVC. Imports are not timed."""

import contextlib
import gc
import io
import mmap
import statistics
import tempfile
import time
from pathlib import Path

from sklearn.base import ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import qc_keras as qck
from qc_keras import QuClassiClassifier, cli
from tools.benchmarks.workload import Workload, measure_seconds

_MNIST_TRAINING_ROWS = 10_000


def _measure_resident_mib() -> float:
    gc.collect()
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * mmap.PAGESIZE / 2**20


def fit_repeatedly(workload: Workload) -> dict:
    """Fit Iris 26 times, each time with another seed and one row fewer."""
    x, y = load_iris(return_X_y=True)

    def time_fit(index: int) -> float:
        return measure_seconds(
            lambda: QuClassiClassifier(random_state=index).fit(x[index:], y[index:])
        )

    first_seconds = time_fit(0)
    warmup_seconds = [time_fit(index) for index in range(1, 6)]
    initial_mib = _measure_resident_mib()
    steady_seconds = [time_fit(index) for index in range(6, 26)]
    return {
        "first": first_seconds,
        "later": statistics.median(warmup_seconds + steady_seconds),
        "retained_mib": (_measure_resident_mib() - initial_mib) / len(steady_seconds),
    }


def train_iris(workload: Workload) -> dict:
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        arguments = ["train", "iris", "-o", f"{directory}/model.keras"]
        return {"seconds": measure_seconds(lambda: cli.main(arguments))}


def _time_on_mnist(model: ClassifierMixin) -> dict:
    (images, y), (test_images, y_test) = qck.datasets.load_mnist()
    x = images.reshape(len(images), -1) / 255
    x_test = test_images.reshape(len(test_images), -1) / 255
    start = time.perf_counter()
    model.fit(x[:_MNIST_TRAINING_ROWS], y[:_MNIST_TRAINING_ROWS])
    fit_seconds = time.perf_counter() - start
    accuracy = 100 * model.score(x_test, y_test)
    return {"fit": fit_seconds, "accuracy": accuracy, "seconds": time.perf_counter() - start}


def fit_mnist(workload: Workload) -> dict:
    return _time_on_mnist(QuClassiClassifier(random_state=0))


def fit_mnist_with_svc(workload: Workload) -> dict:
    return _time_on_mnist(SVC())

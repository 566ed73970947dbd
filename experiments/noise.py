"""The noise that reproduces the paper's accuracy drop on devices, and what retraining recovers."""

import functools
import time
from collections.abc import Callable
from functools import partial

import keras
import numpy as np

import qc_keras as qck
from experiments import data, published, quclassi
from experiments.scoring import SHOTS
from experiments.store import IBM_MODULES, Record, ResultStore
from qc_keras.circuits.contraction.order import find_contraction_order
from qc_keras.noise import AllToAll, Calibrated, Noise
from qc_keras.noise.all_to_all import PRESETS

FULL_WIDTH_TASK = "mnist"
FULL_WIDTH_DEVICE = "fake_fez"
DIGITS = "36"
#: The noise model that represents each of the paper's devices.
DEVICES = {"Cairo": "fake_cairo", "IonQ": "ionq-2019"}
#: The fraction by which gates over-rotate at `noise_scale=1`. The scale multiplies it too.
OVER_ROTATIONS = (0, 0.02)
#: Test noise relative to training noise: factors on the scale and on the over-rotation.
MISMATCHES = {
    "as trained": (1, 1),
    "half as strong": (0.5, 1),
    "half as strong again": (1.5, 1),
    "no over-rotation": (1, 0),
    "over-rotation reversed": (1, -1),
    "no noise": (0, 1),
}

_NOISE_SCALES = (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48)
#: A fidelity test and its shots: the engine's defaults, then settings that cost under a minute.
_PRICED_SETTINGS = (
    ("swap", SHOTS),
    ("swap", 300),
    ("bell", 500),
    ("inversion", 1000),
    ("inversion", 200),
)
_NUM_FEATURES = 4
_MAX_ROWS = 3072


def format_task_name(device: str, over_rotation: float) -> str:
    return f"{device}, over-rotation {over_rotation:g}"


def run_experiment(store: ResultStore) -> None:
    if not store.is_quick:
        store.measure(
            FULL_WIDTH_TASK,
            FULL_WIDTH_DEVICE,
            _evaluate_full_width,
            seed_count=1,
            required_modules=IBM_MODULES,
        )
    _measure_scaled_noise(store)


def _evaluate_full_width(seed: int) -> Record:
    """Evaluate the default MNIST model on fake Fez. Times are wall seconds of a first call."""
    split = data.load_pixels(data.ALL_DIGITS, is_bundled=False)
    model = qck.QuClassiClassifier(n_components=16, random_state=seed).fit(split.x, split.y)
    engine_factories: dict[str, Callable[[], qck.engines.Engine]] = {
        'Native(noise="fake_fez")': partial(qck.engines.Native, noise="fake_fez"),
        'Native(8000, noise="fake_fez")': partial(
            qck.engines.Native, SHOTS, seed, noise="fake_fez"
        ),
        'IBM("fake_fez", 8000)': partial(qck.engines.IBM, "fake_fez", SHOTS, seed=seed),
    }
    timed_scores = {}
    for name, create_engine in engine_factories.items():
        find_contraction_order.cache_clear()
        start = time.perf_counter()
        accuracy = quclassi.score_on_engine(create_engine(), model, split)
        timed_scores[name] = (accuracy, time.perf_counter() - start)
    prices = [_estimate_price(model, split, test, shots, seed) for test, shots in _PRICED_SETTINGS]

    start = time.perf_counter()
    x = model.layer_inputs(split.x)
    noisy_pqc = qck.with_engine(model.pqc_, qck.engines.Native(noise="fake_fez"))
    noisy_model = qck.Sequential([noisy_pqc])
    noisy_model.compile("adam")
    noisy_model.fit(x, split.y, verbose=0)
    return {
        "scored": timed_scores,
        "bills": prices,
        "epoch_seconds": time.perf_counter() - start,
        "qubits": model.pqc_.num_qubits,
    }


def _estimate_price(
    model: qck.QuClassiClassifier, split: data.Split, test: str, shots: int, seed: int
) -> Record:
    """Price 100 images, but score all of them, because 100 are too few to estimate accuracy."""

    def predict_subset(dry_run_engine: qck.engines.Engine) -> np.ndarray:
        return model.with_engine(dry_run_engine).predict(split.x_test[:100])

    engine = qck.engines.IBM("fake_fez", shots, test, seed=seed)
    price = engine.dry_run(predict_subset).price
    return {
        "test": test,
        "shots": shots,
        "circuits": price.circuits,
        "seconds": price.cost,
        "accuracy": quclassi.score_on_engine(engine, model, split),
    }


@functools.cache
def _get_noise(device: str, over_rotation: float) -> Noise:
    name = DEVICES[device]
    if name in PRESETS:
        return AllToAll(*PRESETS[name], over_rotation)
    return Calibrated(name, over_rotation)


def _create_engine(
    device: str, over_rotation: float, scale: float, seed: int
) -> qck.engines.Native:
    noise = _get_noise(device, over_rotation)
    return qck.engines.Native(SHOTS, seed, noise=noise, noise_scale=scale)


def _measure_scaled_noise(store: ResultStore) -> None:
    """Measure the paper's worst case: digits 3 and 6, four features, the 5-qubit SWAP test."""
    split = data.load_components(DIGITS, _NUM_FEATURES, store.is_quick).subsample(_MAX_ROWS)
    scales = store.select(_NOISE_SCALES, quick=(0, 12, 48))

    @functools.cache
    def train_without_noise(seed: int) -> qck.QuClassiClassifier:
        epochs = store.select(None, quick=5)
        classifier, _ = quclassi.train_model(split, "one state", seed, epochs=epochs)
        return classifier

    def sweep_scales(device: str, over_rotation: float, seed: int) -> Record:
        original = train_without_noise(seed)
        models = [
            original.with_engine(_create_engine(device, over_rotation, scale, seed))
            for scale in scales
        ]
        return {
            "scales": scales,
            "accuracy": [split.compute_accuracy(model.predict(split.x_test)) for model in models],
            "training_accuracy": [100 * model.score(split.x, split.y) for model in models],
        }

    def evaluate_retraining(device: str, over_rotation: float, seed: int) -> Record:
        scale = _find_matching_scale(store, device, over_rotation)
        noise = _get_noise(device, over_rotation)
        original = train_without_noise(seed)
        retrained = original.with_engine(qck.engines.Native(noise=noise, noise_scale=scale))
        _train_under_noise(retrained, split, store.select(20, quick=3), seed)
        record: Record = {"scale": scale}
        for name in store.select(tuple(MISMATCHES), quick=("as trained",)):
            scale_factor, rotation_factor = MISMATCHES[name]
            test_rotation = rotation_factor * over_rotation
            engine = _create_engine(device, test_rotation, scale_factor * scale, seed)
            record[f"before, {name}"] = quclassi.score_on_engine(engine, original, split)
            record[f"after, {name}"] = quclassi.score_on_engine(engine, retrained, split)
        return record

    for device in store.select(DEVICES, quick=("IonQ",)):
        required_modules = () if DEVICES[device] in PRESETS else IBM_MODULES
        for over_rotation in store.select(OVER_ROTATIONS, quick=OVER_ROTATIONS[1:]):
            task = format_task_name(device, over_rotation)
            for name, evaluate in (("sweep", sweep_scales), ("retrained", evaluate_retraining)):
                trial = partial(evaluate, device, over_rotation)
                store.measure(task, name, trial, required_modules=required_modules)


def _find_matching_scale(store: ResultStore, device: str, over_rotation: float) -> float:
    """Find the lowest scale at which mean training accuracy drops by as much as in the paper."""
    paper_drop = published.PAPER_FOUR_FEATURES[DIGITS] - published.PAPER_ON_DEVICES[DIGITS][device]
    records = store.get_records(format_task_name(device, over_rotation), "sweep")
    accuracies = np.mean([record["training_accuracy"] for record in records], axis=0)
    drops = np.maximum.accumulate(accuracies[0] - accuracies)
    return round(float(np.interp(paper_drop, drops, records[0]["scales"])), 1)


def _train_under_noise(
    classifier: qck.QuClassiClassifier, split: data.Split, epochs: int, seed: int
) -> None:
    """Train in place. Noise shrinks the range of the fidelities, so `sharpness` grows to match."""

    def compute_fidelity_range(model: qck.QuClassiClassifier) -> float:
        return np.ptp(model.fidelities(split.x), axis=1).mean()

    keras.utils.set_random_seed(seed)
    model = qck.Sequential([classifier.pqc_])
    x = classifier.layer_inputs(split.x)
    noiseless_range = compute_fidelity_range(classifier.with_engine(qck.engines.Native()))
    sharpness = classifier.sharpness_ * noiseless_range / compute_fidelity_range(classifier)
    loss = qck.losses.FidelityCrossentropy("softmax", sharpness, own_class_weight=0)
    model.compile(keras.optimizers.Adam(0.02), loss)
    model.fit(x, split.y, batch_size=128, epochs=epochs, verbose=0)

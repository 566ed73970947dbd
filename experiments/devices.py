"""Figures 11 and 12: 5-qubit circuits on noise models of IBM's devices. No job is submitted."""

import functools
from dataclasses import asdict
from functools import partial
from typing import Any

import qc_keras as qck
from experiments import data, quclassi
from experiments.baselines import tfq_fair
from experiments.iris import ANSATZE
from experiments.scoring import SHOTS
from experiments.store import IBM_MODULES, IONQ_MODULES, TFQ_MODULES, Record, ResultStore

IRIS_TASK = "iris"
ROUTING_TASK = "routing"
READOUT_TASK = "readout"
SIMULATOR = "simulator"
IRIS_DEVICES = ("fake_london", "fake_yorktown", "fake_rome")
PAIRS = ("34", "69", "29", "36")
PAIR_DEVICES = ("fake_rome", "fake_cairo")
FIDELITY_TESTS = ("swap", "bell", "inversion")
PAIR_FIDELITY_TESTS = ("swap", "inversion")

#: Noisy circuits are slow. Fewer steps at a higher rate move the states as far as the recipe does.
_IRIS_SETTINGS = {"epochs": 10, "batch_size": 5, "learning_rate": 0.05}
_IRIS_ROWS = 45
_ROUTED_PAIR = "36"
_NUM_FEATURES = 4
_MAX_ROWS = 3072
_NOISY_TEST_ROWS = 400
_READOUT_ROWS = 50


def run_experiment(store: ResultStore) -> None:
    _measure_iris(store)
    for digits in store.select(PAIRS, quick=(_ROUTED_PAIR,)):
        _measure_pair(store, digits)


def _measure_iris(store: ResultStore) -> None:
    split = data.load_iris(0)
    split = split.subsample(store.select(_IRIS_ROWS, quick=6), store.select(None, quick=6))
    settings: dict = _IRIS_SETTINGS | store.select({}, quick={"epochs": 2, "batch_size": 6})

    @functools.cache
    def train_on_simulator() -> qck.QuClassiClassifier:
        classifier, _ = quclassi.train_model(split, "one state", 0)
        return classifier

    def train_on_device(device: str, seed: int) -> Record:
        engine = qck.engines.Native() if device == SIMULATOR else _create_fake_engine(device, seed)
        classifier, record = quclassi.train_model(split, "paper", seed, engine=engine, **settings)
        return {
            **record,
            "measured_loss": classifier.history_["loss"],
            "device": quclassi.score_on_engine(engine, classifier, split),
            "one_state_on_device": quclassi.score_on_engine(engine, train_on_simulator(), split),
        }

    store.measure(IRIS_TASK, SIMULATOR, partial(train_on_device, SIMULATOR), seed_count=1)
    for device in store.select(IRIS_DEVICES, quick=IRIS_DEVICES[:1]):
        trial = partial(train_on_device, device)
        store.measure(IRIS_TASK, device, trial, seed_count=1, required_modules=IBM_MODULES)


def _measure_pair(store: ResultStore, digits: str) -> None:
    split = data.load_components(digits, _NUM_FEATURES, store.is_quick).subsample(_MAX_ROWS)
    noisy_split = split.subsample(max_test_rows=store.select(_NOISY_TEST_ROWS, quick=10))
    epochs = store.select(None, quick=5)

    @functools.cache
    def train_once(recipe: str, ansatz: str, seed: int) -> tuple[qck.QuClassiClassifier, Record]:
        return quclassi.train_model(split, recipe, seed, ansatz=ansatz, epochs=epochs)

    def evaluate_on_simulator(recipe: str, ansatz: str, seed: int) -> Record:
        _, record = train_once(recipe, ansatz, seed)
        return record

    def evaluate_on_device(recipe: str, device: str, seed: int) -> Record:
        classifier, _ = train_once(recipe, "S", seed)
        record = {"exact": quclassi.score_on_engine(qck.engines.Native(), classifier, noisy_split)}
        for test in PAIR_FIDELITY_TESTS:
            engine = _create_fake_engine(device, seed, test)
            record[test] = quclassi.score_on_engine(engine, classifier, noisy_split)
        record["test_rows"] = len(noisy_split.y_test)
        return record

    def measure_routed_size(test: str, seed: int) -> Record:
        classifier, _ = train_once("paper", "S", seed)
        circuit = classifier.pqc_.circuit(classifier.layer_inputs(split.x_test)[0], 0, test=test)
        return {
            "ionq": asdict(qck.hardware.for_ionq(circuit).size),
            "cairo": asdict(qck.hardware.for_ibm(circuit, "fake_cairo").size),
        }

    def measure_readout_error(test: str, seed: int) -> Record:
        classifier, _ = train_once("paper", "S", seed)
        x = noisy_split.x_test[:_READOUT_ROWS]
        record = {}
        for name, is_corrected in (("as read", False), ("corrected", True)):
            engine = _create_fake_engine(PAIR_DEVICES[0], seed, test, correct_readout=is_corrected)
            errors = classifier.with_engine(engine).fidelities(x) - classifier.fidelities(x)
            record[name] = abs(errors).mean()
        return record

    measure_once = partial(store.measure, seed_count=1)
    for recipe in store.select(quclassi.RECIPES, quick=("paper",)):
        for ansatz in store.select(ANSATZE, quick=ANSATZE[:1]):
            trial = partial(evaluate_on_simulator, recipe, ansatz)
            store.measure(digits, f"{recipe} {ansatz}", trial)
        for device in store.select(PAIR_DEVICES, quick=PAIR_DEVICES[:1]):
            trial = partial(evaluate_on_device, recipe, device)
            measure_once(digits, f"{recipe} on {device}", trial, required_modules=IBM_MODULES)
    trial = partial(tfq_fair.evaluate_model, split, steps=store.select(150, quick=5))
    measure_once(digits, "TFQ fair", trial, required_modules=TFQ_MODULES)
    if digits != _ROUTED_PAIR:
        return
    for test in store.select(FIDELITY_TESTS, quick=FIDELITY_TESTS[:1]):
        trial = partial(measure_routed_size, test)
        measure_once(ROUTING_TASK, test, trial, required_modules=IBM_MODULES + IONQ_MODULES)
        trial = partial(measure_readout_error, test)
        measure_once(READOUT_TASK, test, trial, required_modules=IBM_MODULES)


def _create_fake_engine(
    device: str, seed: int, test: str = "swap", **options: Any
) -> qck.engines.Engine:
    return qck.engines.IBM(device, SHOTS, test, seed=seed, **options)

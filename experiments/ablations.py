"""Sections 4.2 and 4.4: vary one setting at a time, on a subset of the training images."""

from functools import partial

import keras
import numpy as np

import qc_keras as qck
from experiments import data, quclassi
from experiments.scoring import SHOTS
from experiments.store import Record, ResultStore
from qc_keras.differentiators import SPSA, Differentiator, EpochShift, ParameterShift

#: An encoding and a feature count: first the dual encoding's features, then its qubits.
ENCODINGS = (("single", 16), ("single", 8))
STATE_COUNTS = (1, 3, 8)
SHOT_COUNTS = (30, 100, 300, 1000, SHOTS, 100_000)
OBJECTIVES = ("own_class", "binary", "softmax")
#: Each differentiator and its epochs, chosen so that all use about as many circuits.
RULES = {"EpochShift": (EpochShift(), 25), "exact": (ParameterShift(), 25), "SPSA": (SPSA(), 95)}

_NUM_FEATURES = 16
_MAX_ROWS = 6144
_RULE_DIGITS = "036"
_RULE_NUM_FEATURES = 8
_RULE_MAX_ROWS = 240
_RULE_BATCH_SIZE = 10


def run_experiment(store: ResultStore) -> None:
    def load_split(num_features: int) -> data.Split:
        split = data.load_components(data.ALL_DIGITS, num_features, store.is_quick)
        return split.subsample(_MAX_ROWS)

    split = load_split(_NUM_FEATURES)
    epochs = store.select(None, quick=2)
    for recipe in store.select(quclassi.RECIPES, quick=("one state",)):
        for state_count in store.select(STATE_COUNTS, quick=STATE_COUNTS[:1]):
            trial = partial(_evaluate_shot_counts, split, recipe, state_count, epochs)
            store.measure("states", f"{recipe} {state_count}", trial)
        for encoding, num_features in store.select(ENCODINGS, quick=ENCODINGS[1:]):
            settings: dict = {"encoding": encoding, "epochs": epochs}
            trial = partial(quclassi.evaluate_model, load_split(num_features), recipe, **settings)
            store.measure("encoding", f"{recipe} {encoding} {num_features}", trial)
    for objective in store.select(OBJECTIVES, quick=OBJECTIVES[1:2]):
        trial = partial(_evaluate_objective, split, objective, store.select(25, quick=2))
        store.measure("objective", objective, trial)

    rule_split = data.load_components(_RULE_DIGITS, _RULE_NUM_FEATURES, store.is_quick)
    rule_split = rule_split.subsample(_RULE_MAX_ROWS)
    for name in store.select(list(RULES), quick=["SPSA"]):
        rule, rule_epochs = RULES[name]
        trial = partial(_evaluate_rule, rule_split, rule, store.select(rule_epochs, quick=2))
        store.measure("rule", name, trial)


def _evaluate_shot_counts(
    split: data.Split, recipe: str, state_count: int, epochs: int | None, seed: int
) -> Record:
    classifier, record = quclassi.train_model(
        split, recipe, seed, states_per_class=state_count, epochs=epochs
    )
    accuracies = [
        quclassi.score_on_engine(qck.engines.Native(shots, seed), classifier, split)
        for shots in SHOT_COUNTS
    ]
    return {**record, "accuracy_by_shots": accuracies}


def _evaluate_objective(split: data.Split, objective: str, epochs: int, seed: int) -> Record:
    """Train the layer without the estimator, so that only the loss differs between trials."""
    split = split.scale_to_unit_range()
    keras.utils.set_random_seed(seed)
    pqc = qck.layers.SwapTestPQC(split.num_classes)
    model = keras.Sequential([keras.Input(split.x.shape[1:]), pqc])
    loss = qck.losses.FidelityCrossentropy(objective)
    model.compile(keras.optimizers.Adam(0.01), loss, jit_compile=True, steps_per_execution=8)
    model.fit(split.x, split.y, batch_size=128, epochs=epochs, verbose=0)
    sampled_pqc = qck.with_engine(pqc, qck.engines.Native(SHOTS, seed))
    exact_fidelities = keras.ops.convert_to_numpy(pqc(split.x_test))
    sampled_fidelities = keras.ops.convert_to_numpy(sampled_pqc(split.x_test))
    return {
        "exact": split.compute_accuracy(exact_fidelities.argmax(axis=1)),
        "shots": split.compute_accuracy(sampled_fidelities.argmax(axis=1)),
        "winning_fidelity": exact_fidelities.max(axis=1).mean(),
    }


def _evaluate_rule(split: data.Split, rule: Differentiator, epochs: int, seed: int) -> Record:
    """Train by the paper's recipe with every fidelity sampled, as on a noiseless device."""
    classifier, record, _ = quclassi.train_with_curves(
        split,
        "paper",
        seed,
        engine=qck.engines.Native(SHOTS),
        differentiator=rule,
        epochs=epochs,
        batch_size=_RULE_BATCH_SIZE,
    )
    record["loss_by_epoch"] = np.mean(record["loss_by_epoch"], axis=1)
    record["circuits_per_epoch"] = len(split.y) * count_circuits_per_sample(classifier.pqc_)
    return record


def count_circuits_per_sample(pqc: qck.layers.SwapTestPQC) -> int:
    """Count under the own-class loss: one circuit per class, and two per shift of the true one."""
    assert pqc.differentiator is not None
    program = pqc.ansatz.program
    angles = keras.ops.zeros((1, program.num_angles))
    seed = keras.random.SeedGenerator(0).next()
    shifts = pqc.differentiator.compute_shifts(program, angles, keras.ops.ones(()), seed)
    return pqc.num_classes + 2 * shifts.offsets.shape[-2]

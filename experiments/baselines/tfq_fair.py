"""The "TFQ fair" baseline: `TFQClassifier` on the same features as QuClassi."""

from experiments.data import Split
from experiments.scoring import SHOTS, time_call
from experiments.store import Record
from qc_keras.baselines import TFQClassifier


def evaluate_model(
    split: Split, seed: int, steps: int = 150, max_rows: int | None = 10_000
) -> Record:
    split = split.subsample(max_rows)
    model = TFQClassifier(steps, random_state=seed)
    _, seconds = time_call(lambda: model.fit(split.x, split.y))
    return {
        "exact": split.compute_accuracy(model.predict(split.x_test)),
        "shots": split.compute_accuracy(model.predict(split.x_test, SHOTS)),
        "parameters": model.costs_["parameters"],
        "rows": len(split.y),
        "steps": steps,
        "fit_seconds": seconds,
    }

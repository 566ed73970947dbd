import numpy as np
import pytest

import qc_keras as qck
from experiments import ablations, data
from qc_keras.engines import CircuitEngine


@pytest.mark.parametrize("rule_name", ablations.RULES)
def test_circuit_count_matches_engine_executions(rule_name):
    batch_sizes = []

    class RecordingEngine(CircuitEngine):
        is_paid = False

        def prepare(self, circuit):
            def run(angles):
                batch_sizes.append(len(angles))
                return np.full(len(angles), 0.5)

            return run

    split = data.load_iris(0).subsample(6)
    rule, _ = ablations.RULES[rule_name]
    engine = RecordingEngine(100, "swap")
    classifier = qck.QuClassiClassifier(
        recipe="paper", engine=engine, differentiator=rule, epochs=1, batch_size=6
    )
    classifier.fit(split.x, split.y)
    assert sum(batch_sizes) == 6 * ablations.count_circuits_per_sample(classifier.pqc_)

from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import qc_keras as qck


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def fitted():
    """An estimator on overlapping classes, with names that matplotlib would treat as markup."""
    class_indices = np.arange(90) % 3
    values = np.random.default_rng(0).normal(class_indices[:, None], 0.9, (90, 4))
    x = pd.DataFrame(values, columns=["$a^$", "b", "c", "d"])
    y = np.array(["$5 to $9", r"$\bad{$", "_hidden"])[class_indices]
    trail = qck.plots.BlochTrail()
    model = qck.QuClassiClassifier("SDE", states_per_class=1, epochs=3, random_state=0)
    model.fit(x, y, callbacks=[trail])
    return SimpleNamespace(model=model, x=x, y=y, trail=trail)


@pytest.fixture
def basis_pqc():
    """One qubit, with class 0 at |0> and class 1 at |1>: the fidelities are 1 - x[0] and x[0]."""
    pqc = qck.layers.SwapTestPQC(2)
    pqc.build((None, 2))
    pqc.ansatz.angles.assign([[[0, 0]], [[np.pi, 0]]])
    return pqc

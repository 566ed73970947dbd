import gc
import os
import random
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("MPLBACKEND", "Agg")
# Workers with several spinning threads each would starve one another.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
import wrapt

from qc_keras.utils.garbage_collection import skip_collections_at_exit

SEED = 0

# Traced graphs are millions of long-lived objects, which frequent collections would keep visiting.
gc.set_threshold(100_000, 20, 20)


@wrapt.when_imported("keras")  # covers the test that is running when Keras is first imported
def seed_keras(keras):
    keras.utils.set_random_seed(SEED)


def pytest_runtest_setup(item):
    if item.get_closest_marker("tfq"):
        pytest.importorskip("tensorflow_quantum")


def pytest_sessionfinish():
    skip_collections_at_exit()


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture(autouse=True)
def _isolate_journal_and_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("QC_KERAS_JOURNAL", str(tmp_path_factory.mktemp("journal")))
    monkeypatch.setenv("QC_KERAS_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _seed_global_generators():
    random.seed(SEED)
    np.random.seed(SEED)
    if "keras" in sys.modules:
        seed_keras(sys.modules["keras"])

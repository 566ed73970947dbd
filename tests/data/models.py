"""Objects with the attributes that `qc_keras.data` reads from a fitted estimator."""

from types import SimpleNamespace

import numpy as np

from qc_keras.data import Provenance, Schema, read_for_training


def create_model(names):
    return SimpleNamespace(feature_names_in_=names, n_features_in_=len(names), classes_=())


def create_unnamed_model(feature_count):
    return SimpleNamespace(n_features_in_=feature_count, classes_=())


def fit_model(path, target=None, training_rows=(0,), **kwargs):
    """Return what `qc-keras train` would save about the file."""
    samples = read_for_training(path, target, **kwargs)
    model = create_model(list(samples.x.columns))
    model.columns_ = Schema.fit(samples.x, samples.column_types)
    model.classes_ = np.unique(samples.labels)
    model.provenance_ = Provenance.from_training_rows(model, samples, np.array(training_rows), ())
    return model


def get_values(samples):
    return np.asarray(samples.x).tolist()

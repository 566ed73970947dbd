"""From a table of numbers to a trained model: preprocessing, then the search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeClassifier

from qc_keras.estimator import preprocessing
from qc_keras.estimator.recipes import RECIPES
from qc_keras.estimator.rows import Rows
from qc_keras.estimator.search import Outcome, Search
from qc_keras.estimator.training import select_displays
from qc_keras.layers import IdentityPreprocessing
from qc_keras.utils import arrays, feature_statistics
from qc_keras.utils.validation import validate_choice

_ROWS_FOR_THE_LINE = 4000
#: By how much a linear model on all the columns must win to show that components lost something.
_CLEAR_LEAD = 0.01


def fit(params: dict[str, Any], table: Rows, seed: int, callbacks: Sequence) -> Outcome:
    """A wide table is tried on its main components first, which is far quicker and often better."""
    kind = RECIPES[validate_choice("recipe", params["recipe"], RECIPES)]

    def search(components: int | None, is_reduced: bool = False) -> Search:
        if params["preprocess"]:
            front = preprocessing.fit(table.x, table.labels, components, kind.is_robust, seed)
        elif components is None:
            front = IdentityPreprocessing(
                table.x.shape[1], arrays.is_complex(table.x), name="features"
            )
        else:
            raise ValueError(
                "`n_components` is preprocessing, and these features must be untouched."
            )
        rows = replace(table, x=preprocessing.transform(front, table.x))
        return Search(kind(params, rows, seed, is_reduced), front, rows, params["verbose"])

    asked = None if params["n_components"] == 0 else params["n_components"]
    if not (components := params["preprocess"] and kind.first_components(params, table.x.shape)):
        return search(asked).run(callbacks)
    displays = select_displays(callbacks)
    first = search(components, is_reduced=True)
    reduced = first.run(displays)
    has_learned = table.beats_guessing(reduced.judged.log_loss)
    if has_learned and reduced.judged.accuracy > _linear_accuracy(table, first) - _CLEAR_LEAD:
        return first.accept(reduced, callbacks)
    second = search(None)
    whole = second.run(displays)
    if whole.judged.log_loss < reduced.judged.log_loss:
        best = second.accept(whole, callbacks)
    else:
        best = first.accept(reduced, callbacks)
    return replace(best, trials=reduced.trials + whole.trials)


def _linear_accuracy(table: Rows, search: Search) -> float:
    """On the rows that judged the search, with every column."""
    hits, total = 0.0, 0.0
    for training, validation in search.folds_of(replace(table, x=np.arange(len(table)))):
        some = training.take(
            feature_statistics.subsample_evenly(np.arange(len(training)), _ROWS_FOR_THE_LINE)
        )
        x = table.x[some.x].astype(float)
        centre, factor = x.mean(axis=0), feature_statistics.invert_nonzero(np.ptp(x, axis=0))
        line = RidgeClassifier(alpha=len(x) / 100, copy_X=False)
        line.fit(((x - centre) * factor).astype("float32"), some.labels, some.weights)
        guesses = line.predict((table.x[validation.x] - centre) * factor)
        hits += validation.weights[guesses == validation.labels].sum()
        total += validation.weights.sum()
    return hits / total

"""The default recipe.

Every constant here was chosen on validation data only: the last 10,000 of MNIST's training images
for large tables, and for small ones the draws of `python -m experiments --validation`.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from scipy.spatial.distance import pdist, squareform

from qc_keras.estimator.candidates import Candidate, Trial
from qc_keras.estimator.recipes.base import NEARLY_SOLVED, Plan, Recipe, Stage
from qc_keras.estimator.rows import Rows
from qc_keras.layers import SwapTestPQC
from qc_keras.losses import FidelityCrossentropy
from qc_keras.utils import feature_statistics
from qc_keras.utils.validation import validate_int, validate_positive

#: From this many rows, holding a tenth out costs nothing that can be measured.
_MANY_ROWS = 10_000
#: A table with more than twice as many columns is first tried on this many principal components.
_COMPONENTS = 64
#: With components, one way of training suits tables of this many rows, and no search is needed.
_MANY_WIDE_ROWS = 2000
_SHORTEST_EPOCH = 16
#: Up to this many rows, accuracies that differ by this much cannot be told apart.
_FEW_ROWS, _NOISE = 500, 0.02


#: Ways to train re-uploading: depth, spread, sharpness, penalty times rows, own-class weight and
#: jitter. Each did best, in a grid over these, on the tables named beside it.
_STYLES: dict[str, tuple[int, float, float, float, float, float]] = {
    "large": (16, 0.45, 12, 0, 0.1, 0.3),  # MNIST
    "winding": (16, 1.5, 10, 10, 0.1, 0),  # spirals and the helix
    "noisy": (4, 1.4, 8, 12, 0.1, 0.25),  # overlapping clusters
    "sharp": (16, 0.85, 70, 35, 0.9, 0),  # a ball in a shell, with no noise in its labels
}


class DefaultRecipe(Recipe):
    """Adam on the softmax loss, from states that start on the data."""

    is_robust = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._is_large = self.rows >= (_MANY_WIDE_ROWS if self.is_reduced else _MANY_ROWS)
        self._chooses_length = self.params["epochs"] is None and not self.engine.runs_circuits
        self.holds_out = self._chooses_length and self._is_large
        if self._chooses_length and self.params["batch_size"] is None:
            self.batch_size = self._usual_batch()  # even past the rows: one size compiles once
        encoding = self.params["encoding"]
        self._is_auto = isinstance(encoding, str) and encoding == "auto"
        # A soft boundary keeps a small sample from overfitting. The power joins the values chosen
        # at the two ends: 12 at 200 rows, and 40 at 50,000.
        sharpness = self._sharpness(float(np.clip(12 * (self.rows / 200) ** 0.22, 12, 40)))
        arguments = self.encoding_arguments(True)
        self._has_trainable_scale = isinstance(arguments, dict) and arguments["trainable_scale"]
        self._plain = Candidate(arguments, self.states or 1, sharpness)
        if self._is_auto or self._plain.reuploads:
            # The paper's shots for one circuit. The slack settles ties between losses near zero.
            self.judging_shots, self.slack = 8000, 0.005

    def _sharpness(self, usual: float) -> float:
        return self.given("sharpness", validate_positive, usual)

    def _usual_batch(self) -> int:
        return int(np.clip(2 ** round(math.log2(self.rows) / 2), 64, 1024))

    @classmethod
    def first_components(cls, params: dict[str, Any], shape: tuple[int, ...]) -> int | None:
        usual: dict[str, Any] = {"encoding": "auto", "states_per_class": "auto"}
        usual |= dict.fromkeys(("n_components", "epochs", "trainable_scale"))
        is_free = all(params[name] == value for name, value in usual.items())
        is_free &= isinstance(params["ansatz"], str)
        is_free &= not getattr(params["engine"], "runs_circuits", False)  # it may train twice
        is_wide = shape[0] > _FEW_ROWS and shape[1] > 2 * _COMPONENTS
        return _COMPONENTS if is_free and is_wide else None

    def only_candidate(self) -> Candidate | None:
        if self.holds_out and self.is_reduced:
            return self._reuploading(None)[0]
        is_fixed = self.states and not (self._is_auto or self._plain.reuploads)
        return self._plain if self.holds_out and is_fixed else None

    def stages(self) -> list[Stage]:
        plain: list[Stage] = [lambda _: [self._plain], self._more_states, self._softer]
        styles = [functools.partial(self._other_style, style) for style in ("noisy", "sharp")]
        trained: list[Stage] = [self._reuploading, self._gentler, *styles, self._fewer_qubits]
        if self._plain.reuploads:
            return trained
        if not (self._is_auto and self._has_trainable_scale):
            return plain
        qubits = math.ceil(self.width / 2)
        if qubits > (self.most_qubits or qubits) or qubits != (self._ansatz_qubits() or qubits):
            return trained
        if self._plain.states_per_class > 1:
            return plain
        return [plain[0], *trained, *plain[1:]]

    def _ansatz_qubits(self) -> int | None:
        ansatz = self.params["ansatz"]
        return len(ansatz.all_qubits()) if hasattr(ansatz, "all_qubits") else None

    def _more_states(self, best: Trial | None) -> list[Candidate]:
        if best and best.log_loss < NEARLY_SOLVED and best.accuracy > self._near_accuracy - _NOISE:
            return []
        # Each state needs a few rows, and past 2,000 states in all a trial takes minutes.
        largest = int(max(self.class_sizes))
        most = 0 if self.states else min(largest // 3, 2000 // len(self.class_sizes))
        ladder = [replace(self._plain, states_per_class=states) for states in (3, 8, 24)]
        # A short trial flatters the last, which is also the slowest.
        ladder.append(replace(self._plain, states_per_class=64, must_reach=0.85))
        allowed = [candidate for candidate in ladder if candidate.states_per_class <= most]
        # If three states could not match re-uploading, more with fewer shots each will not.
        return allowed[:1] if best and best.candidate.reuploads else allowed

    @functools.cached_property
    def _near_accuracy(self) -> float:
        """That of a vote among neighbours, which is what ever more states come to."""
        x, labels = self._table.x, self._table.labels
        if self.rows > _FEW_ROWS or np.iscomplexobj(x):
            return math.inf
        distances = squareform(pdist(x * feature_statistics.invert_nonzero(x.std(axis=0))))
        np.fill_diagonal(distances, np.inf)
        agree = labels[distances.argsort(axis=1)[:, :3]] == labels[:, None]
        return float(np.average(agree.mean(axis=1) > 0.5, weights=self._table.weights))

    def _softer(self, best: Trial | None) -> list[Candidate]:
        """Where classes overlap, several states do better under a softer loss."""
        assert best is not None
        is_settled = best.candidate.reuploads or best.log_loss < NEARLY_SOLVED
        if self.params["sharpness"] or self._is_large or is_settled:
            return []
        least, half = best.candidate.states_per_class, self._plain.sharpness / 2
        ladder = self._more_states(best)
        return [replace(c, sharpness=half) for c in ladder if c.states_per_class >= least][:2]

    def _reuploading(self, best: Trial | None) -> list[Candidate]:
        if best and best.qubits <= 2 and best.log_loss < NEARLY_SOLVED and not self._is_large:
            return []  # nothing cheaper exists, and a small sample cannot show a better one
        return [self._uploader(self._reuploading_qubits, "large" if self._is_large else "winding")]

    @property
    def _reuploading_qubits(self) -> int:
        # Unless allowed, never wider than the dual encoding or than the paper's 17-qubit test.
        usual = max(2, math.ceil(self.width / 2))
        return self._ansatz_qubits() or min(self.most_qubits or usual, 8)

    def _gentler(self, best: Trial | None) -> list[Candidate]:
        """Too high a rate scrambles a deep encoding, which then does no better than guessing."""
        assert best is not None
        is_lost = not self._table.beats_guessing(best.log_loss)
        if not (is_lost and best.candidate.reuploads) or self.params["learning_rate"]:
            return []
        return [replace(best.candidate, learning_rate=best.candidate.learning_rate / 4)]

    def _other_style(self, style: str, best: Trial | None) -> list[Candidate]:
        assert best is not None
        first = self._reuploading(None if best.candidate.reuploads else best)
        is_clean = best.candidate.reuploads and best.log_loss < NEARLY_SOLVED
        if self._is_large or (style == "sharp" and not is_clean):
            return []
        return [self._uploader(self._reuploading_qubits, style)] if first else []

    def _fewer_qubits(self, best: Trial | None) -> list[Candidate]:
        assert best is not None
        is_free = isinstance(self.params["encoding"], str) and not self._ansatz_qubits()
        if not is_free or not best.candidate.reuploads:
            return []
        widths = (4, 2) if self._is_large else (2,)  # a small sample cannot tell 4 from 8
        narrower = (self._uploader(n, best.candidate.style) for n in widths if n < best.qubits)
        return [replace(c, learning_rate=best.candidate.learning_rate) for c in narrower]

    def _uploader(self, qubits: int, style: str) -> Candidate:
        depth, spread, sharpness, penalty, own_class_weight, jitter = _STYLES[style]
        if style == "large":
            # On MNIST, accuracy stopped rising at depth 32 on 8 qubits and at 96 on 2; the best
            # sharpness was 12 and 16; and the best noise 0.15 at 16 features and 0.3 at 64.
            depth = int(np.clip(round(1.05 * math.sqrt(self.rows) / qubits), depth, 96))
            sharpness *= (8 / qubits) ** 0.2
            jitter *= min(1, math.sqrt(self.width / 64))
        encoding = {"kind": "reuploading", "qubits": qubits, "depth": depth, "spread": spread}
        return Candidate(
            {**encoding, "seed": self.seed} if self.template is None else self.template,
            self.states or 1,
            self._sharpness(sharpness),
            style,
            penalty / self.rows,
            own_class_weight,
            jitter,
        )

    def plan(self, candidate: Candidate, pqc: SwapTestPQC) -> Plan:
        epochs = self.given("epochs", validate_int, 10)
        steps = math.ceil(self.rows / self.batch_size)
        if self._chooses_length:
            # On MNIST, re-uploading gained 0.3 points from 20 epochs to 40, which still fit in a
            # minute. The other encodings have few weights, and settle sooner.
            total, most = (10_000, 40) if candidate.reuploads else (4096, 20)
            steps = max(steps, _SHORTEST_EPOCH)
            epochs = int(np.clip(math.ceil(total / steps), 4, most))
        if candidate.reuploads:
            rate, own_class_weight = candidate.learning_rate, candidate.own_class_weight
        else:
            # Entangling gates start at zero and have far to go: larger steps, and a looser rein.
            least_rate, most_weight = (0.01, 1) if pqc.ansatz.program.is_product else (0.035, 0.04)
            # Long runs want smaller steps. So do wide registers, whose angles lie closer together.
            rate = float(np.clip(0.7 / math.sqrt(epochs * steps), least_rate, 0.04))
            rate *= min(1, math.sqrt(64 / pqc.encoding.num_features))
            # It keeps the winning fidelity large enough to measure, so it follows the softmax.
            own_class_weight = min(0.0025 * candidate.sharpness, most_weight)
        return Plan(
            epochs,
            steps,
            keras.optimizers.Adam,
            self.given("learning_rate", validate_positive, rate),
            FidelityCrossentropy("softmax", candidate.sharpness, own_class_weight),
            decays_rate=True,
            stops_early=not candidate.reuploads,
            penalty=candidate.penalty,
        )

    def start(self, pqc: SwapTestPQC, rows: Rows) -> Rows:
        may_scale = self.preprocesses or pqc.encoding.trainable_scale
        pqc.adapt(rows.x, rows.labels, learn_scale=may_scale and not self.has_pretrained_encoding)
        return rows.with_lone_rows_raised()

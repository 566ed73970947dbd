"""How the search chooses the encoding, the qubits and the principal components."""

import numpy as np
import pytest
from sklearn.svm import SVC

from qc_keras import QuClassiClassifier, plots
from qc_keras.engines import Native
from qc_keras.estimator import fitting
from qc_keras.estimator.candidates import Candidate, Trial
from qc_keras.estimator.rows import Rows
from qc_keras.estimator.search import Outcome, Search
from qc_keras.estimator.training import Trainer
from qc_keras.layers import Encoding


def make_spirals(rng, row_count):
    y = rng.integers(2, size=row_count)
    radii = np.sqrt(rng.uniform(0.02, 1, row_count))
    points = radii * np.exp(2j * np.pi * (1.25 * radii + y / 2))
    return np.column_stack([points.real, points.imag]) + rng.normal(0, 0.05, (row_count, 2)), y


@pytest.mark.slow
class TestSpirals:
    @pytest.fixture(scope="class")
    @classmethod
    def datasets(cls):
        rng = np.random.default_rng(0)
        return {"training": make_spirals(rng, 250), "test": make_spirals(rng, 1000)}

    @pytest.fixture(scope="class")
    @classmethod
    def classifier(cls, datasets):
        return QuClassiClassifier(states_per_class=1, random_state=0).fit(*datasets["training"])

    @pytest.fixture(scope="class")
    @classmethod
    def loaded(cls, classifier, tmp_path_factory):
        path = tmp_path_factory.mktemp("spirals") / "model.keras"
        classifier.save(path)
        return QuClassiClassifier.load(path)

    def test_search_chooses_reuploading(self, classifier):
        assert (classifier.encoding_, classifier.n_qubits_) == ("reuploading", 2)

    def test_accuracy_with_500_shots_exceeds_an_svm(self, classifier, datasets):
        report = classifier.report(*datasets["test"], Native(shots=500, seed=0))
        svm_accuracy = SVC().fit(*datasets["training"]).score(*datasets["test"])
        assert report["accuracy_at_shots"] > max(0.97, svm_accuracy)
        assert report["circuits_per_prediction"] == 2
        assert report["fewest_shots"] <= 500

    def test_loaded_estimator_keeps_its_parameter_and_trials(self, loaded, classifier):
        assert (loaded.encoding, loaded.trials_) == ("auto", classifier.trials_)

    def test_loaded_keras_model_gives_the_same_fidelities(self, loaded, classifier, datasets):
        x, _ = datasets["test"]
        actual = loaded.model_.predict(x, batch_size=1000, verbose=0)
        np.testing.assert_allclose(actual, classifier.fidelities(x), atol=1e-4)

    def test_bloch_plot_has_one_sphere_per_qubit(self, loaded, datasets):
        assert len(plots.bloch_spheres(loaded, *datasets["test"])) == 2


@pytest.mark.slow
def test_n_qubits_limits_the_search(create_one_step_classifier, rng):
    classifier = create_one_step_classifier(encoding="auto", n_qubits=1).fit(
        rng.normal(size=(20, 9)), [0, 1] * 10
    )
    assert classifier.n_qubits_ == 1


def test_encoding_wider_than_n_qubits_is_rejected(create_one_step_classifier, rng):
    with pytest.raises(ValueError, match="needs 5 qubits, and n_qubits is 2"):
        create_one_step_classifier(n_qubits=2).fit(rng.normal(size=(20, 9)), [0, 1] * 10)


@pytest.mark.slow
def test_encoding_layer_fixes_the_architecture(create_one_step_classifier, rng, tmp_path):
    encoding = Encoding("reuploading", qubits=3, depth=2, entangle=True)
    classifier = create_one_step_classifier(encoding=encoding).fit(
        rng.normal(size=(20, 2)), [0, 1] * 10
    )
    classifier.save(tmp_path / "model.keras")
    loaded = QuClassiClassifier.load(tmp_path / "model.keras")
    assert (loaded.n_qubits_, loaded.encoding.depth, loaded.encoding.entangle) == (3, 2, True)
    assert not encoding.built


@pytest.mark.parametrize("collapsing_stage", ["trial", "final run"])
@pytest.mark.slow
def test_model_with_unmeasurable_fidelities_is_rejected(
    collapsing_stage, create_one_step_classifier, rng, monkeypatch
):
    compute_state_fidelities = Trainer.state_fidelities
    train = Trainer.train
    final_trainers = []

    def record_final_run(trainer, *args):
        final_trainers.append(trainer)
        return train(trainer, *args)

    def mock_state_fidelities(trainer, rows):
        """Make re-uploading always correct, with tiny fidelities from `collapsing_stage` on."""
        if not trainer.candidate.reuploads:
            return compute_state_fidelities(trainer, rows)
        has_collapsed = collapsing_stage == "trial" or trainer in final_trainers
        return np.eye(2)[rows.labels][..., None] * (1e-4 if has_collapsed else 1)

    monkeypatch.setattr(Trainer, "train", record_final_run)
    monkeypatch.setattr(Trainer, "state_fidelities", mock_state_fidelities)
    x = rng.normal(size=(400, 6))
    classifier = create_one_step_classifier(encoding="auto").fit(
        x, x[:, 0] + 0.5 * rng.normal(size=400) > 0
    )
    assert classifier.encoding_ == "dual"
    assert "reuploading" in [trial["encoding"] for trial in classifier.trials_]


def create_trial(circuits=2, qubits=8, log_loss=0.3, accuracy=0.9):
    return Trial(Candidate({"kind": "dual"}, 1, 10), circuits, qubits, log_loss, accuracy, 0.1)


def test_fewer_circuits_win_a_near_tie():
    assert create_trial(log_loss=0.303).beats(create_trial(circuits=6, qubits=2), slack=0)


def test_fewer_qubits_win_a_near_tie_with_equal_circuits():
    assert create_trial(qubits=2, log_loss=0.303).beats(create_trial(), slack=0)


def test_clearly_lower_loss_wins_despite_its_cost():
    assert create_trial(circuits=6, log_loss=0.25).beats(create_trial(qubits=2), slack=0)


def make_wide_table(rng, row_count):
    """Return 130 columns that depend on 3 latent factors, and those factors."""
    factors = rng.normal(size=(row_count, 3))
    return factors @ rng.normal(size=(3, 130)) + rng.normal(0, 0.1, (row_count, 130)), factors


@pytest.mark.slow
def test_wide_table_is_reduced_to_64_components(rng):
    x, factors = make_wide_table(rng, 2500)
    y = factors[:, 0] * factors[:, 1] > 0
    classifier = QuClassiClassifier(random_state=0).fit(x[:2100], y[:2100])
    assert (classifier.n_components_, len(classifier.trials_)) == (64, 1)
    assert classifier.score(x[2100:], y[2100:]) > 0.85


@pytest.mark.parametrize(
    ("accuracy", "n_components", "expected_components"),
    [(1.0, None, [64]), (0.8, None, [64, None]), (1.0, 0, [None])],
)
def test_all_columns_are_searched_if_a_linear_model_beats_the_components(
    accuracy, n_components, expected_components, rng, monkeypatch
):
    searched_components = []

    def mock_run(search, callbacks):
        searched_components.append(search._unscaled.components)
        trial = create_trial(accuracy=accuracy)
        return Outcome(None, {}, trial, trial, [trial])

    monkeypatch.setattr(Search, "run", mock_run)
    x, factors = make_wide_table(rng, 600)
    dataset = Rows(x, (factors[:, 0] > 0).astype(int), np.ones(len(x)))
    params = QuClassiClassifier(n_components=n_components).get_params()
    fitting.fit(params, dataset, seed=0, callbacks=())
    assert searched_components == expected_components

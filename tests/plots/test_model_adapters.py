from types import SimpleNamespace

import keras
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qc_keras as qck
from qc_keras import plots


@pytest.fixture(scope="module")
def pipeline(fitted):
    """A pipeline on rows so far from unit scale that skipping its scaler changes predictions."""
    x = 100 * fitted.x
    classifier = qck.QuClassiClassifier(
        encoding="dual", states_per_class=1, epochs=3, random_state=0
    )
    model = make_pipeline(StandardScaler(), classifier).fit(x, fitted.y)
    return SimpleNamespace(model=model, x=x, y=fitted.y)


def test_pipeline_transforms_samples(pipeline):
    ax = plots.confusion_matrix(pipeline.model, pipeline.x, pipeline.y)
    assert ax.get_title() == f"accuracy {pipeline.model.score(pipeline.x, pipeline.y):.1%}"


def test_pipeline_provides_history_of_last_step(pipeline):
    loss_line = plots.training_curves(pipeline.model)[0].lines[0]
    assert loss_line.get_ydata().tolist() == pipeline.model[-1].history_["loss"]


def test_pipeline_provides_feature_names(pipeline):
    texts = plots.bloch_spheres(pipeline.model, pipeline.x)[1].texts
    assert [text.get_text() for text in texts if text.get_gid() == "features"] == ["c\nd"]


def test_plot_does_not_run_device_engine(basis_pqc):
    class FailingDevice(qck.engines.CircuitEngine):
        def prepare(self, circuit):
            return lambda angles: pytest.fail("The plot used the device.")

    model = qck.with_engine(basis_pqc, FailingDevice(100, "swap"))
    assert plots.confusion_matrix(model, [[0.9, 0]], [1]).get_title() == "accuracy 100.0%"


@pytest.mark.parametrize(
    ("y", "message"), [([5], "label 5 is not among"), ([0, 1], "one label for each")]
)
def test_invalid_labels_raise(basis_pqc, y, message):
    with pytest.raises(ValueError, match=message):
        plots.confusion_matrix(basis_pqc, [[0, 0]], y)


def test_classical_layer_raises():
    with pytest.raises(ValueError, match="needs a fitted"):
        plots.circuit(keras.layers.Dense(2))


def test_unfitted_estimator_raises():
    with pytest.raises(ValueError, match="not fitted"):
        plots.circuit(qck.QuClassiClassifier())

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

from qc_keras import plots


@pytest.mark.parametrize(
    ("plot", "options"),
    [
        (plots.bloch_spheres, {}),
        (plots.confusion_matrix, {}),
        (plots.fidelity_distributions, {}),
        (plots.decision_boundary, {"resolution": 10}),
        (plots.decision_boundary, {"resolution": 10, "features": ["$a^$", 2]}),
    ],
)
def test_class_labels_are_rendered_verbatim(fitted, plot, options):
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        axes = plot(fitted.model, fitted.x, fitted.y, **options)
        np.ravel(axes)[0].figure.savefig(svg, format="svg")
    for label in np.unique(fitted.y):
        assert f">{label}</text>" in svg.getvalue()

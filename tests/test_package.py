import sys
from pathlib import Path

import pytest

import qc_keras as qck
from tests.processes import run_in_subprocess


def test_every_public_name_resolves():
    assert all(getattr(qck, name) for name in qck.__all__)


def test_missing_tfq_error_names_install_command_and_alternative(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_quantum", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[tfq\]".*engines\.Native'):
        qck.engines.TFQ()


LOAD_MODEL_SCRIPT = """
import os, keras
keras.models.load_model(sys.argv[1])
assert not {"tensorflow_quantum", "qiskit", "cirq_ionq", "ionq_core"} & set(sys.modules)
assert "TF_USE_LEGACY_KERAS" not in os.environ
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "import_statement",
    [
        "sys.argv[0] = 'qc-keras'; import qc_keras; assert 'keras' not in sys.modules",
        "import keras, qc_keras",
        "from qc_keras.engines import Native",
    ],
)
def test_model_loads_without_extras_in_any_import_order(import_statement):
    model_path = Path(__file__).parent / "fixtures" / "layers_format_1.keras"
    run_in_subprocess(import_statement + LOAD_MODEL_SCRIPT, model_path)

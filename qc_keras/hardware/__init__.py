"""From Cirq circuits to devices: gate lowering, OpenQASM, and the services' clients."""

from qc_keras.exceptions import BudgetError, DeviceError
from qc_keras.hardware.export.qasm import to_qasm
from qc_keras.hardware.formats import Export, export_all, for_ibm, for_ionq, for_qasm
from qc_keras.hardware.jobs.quote import Quote

__all__ = [
    "BudgetError",
    "DeviceError",
    "Export",
    "Quote",
    "export_all",
    "for_ibm",
    "for_ionq",
    "for_qasm",
    "to_qasm",
]

"""The default engine: exact fidelities in `keras.ops`, without ever simulating the ancilla."""

from qc_keras.engines.native.engine import Native, create_matching_simulator

__all__ = ["Native", "create_matching_simulator"]

"""Converts Qiskit circuits and OpenQASM to Cirq. `circuits/importing.py` loads it on first use."""

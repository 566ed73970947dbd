"""The parts of `AerNoise` that import Qiskit."""

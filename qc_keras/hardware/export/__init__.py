"""Lowers any Cirq circuit to a few basic gates, and writes it as OpenQASM."""

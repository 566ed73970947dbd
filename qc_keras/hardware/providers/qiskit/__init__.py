"""Routing and simulation for Qiskit's backends. Its modules need the `ibm` extra."""

"""IBM Quantum, through Qiskit Runtime. Every module but `options` needs the `ibm` extra."""

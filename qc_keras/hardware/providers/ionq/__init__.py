"""IonQ: cirq-ionq serialises and ionq-core sends. Its modules need the `ionq` extra."""

"""A circuit engine whose calls can be counted and made to fail."""

import numpy as np

import qc_keras as qck


class ScriptedEngine(qck.engines.CircuitEngine):
    """Records the number of circuits in each call, and raises `error` on call `failing_call`."""

    is_paid = False

    def __init__(self):
        super().__init__(None, "swap")
        self.fail_on(None, None)

    def fail_on(self, failing_call, error):
        self.call_sizes = []
        self.failing_call = failing_call
        self.error = error

    def prepare(self, circuit):
        def run(angles):
            self.call_sizes.append(len(angles))
            if len(self.call_sizes) == self.failing_call:
                raise self.error
            return 0.5 + 0.4 * np.sin(angles.sum(axis=1))

        return run

"""The partition of a register into groups of adjacent qubits, for the matrix-product path."""

import math


class QubitGrouping:
    """Orders the groups as first, last, then the middle ones. Padding qubits are in |0>.

    The last group is mirrored, so that both ends are contracted from the outside in, in one batch.

    Attributes:
        qubits: The first qubit of every group, then the second of every group, and so on.
    """

    def __init__(self, num_qubits: int) -> None:
        self.group_size = math.ceil(num_qubits / 2) if num_qubits <= 10 else 4
        self.group_count = max(2, math.ceil(num_qubits / self.group_size))
        groups = [
            range(index * self.group_size, (index + 1) * self.group_size)
            for index in range(self.group_count)
        ]
        self._last_group = groups[-1]
        ordered_groups = [groups[0], self._last_group[::-1], *groups[1:-1]]
        self.qubits = [group[index] for index in range(self.group_size) for group in ordered_groups]

    def is_mirrored(self, qubit: int) -> bool:
        return qubit in self._last_group

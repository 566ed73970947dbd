"""Draws circuit diagrams from each Cirq gate's `circuit_diagram_info`."""

import re

import cirq
from matplotlib.axes import Axes

from qc_keras.circuits import TESTS, FidelityCircuit
from qc_keras.plots import style
from qc_keras.plots.model_adapters import SupportedModel, to_exact_classifier
from qc_keras.utils.validation import validate_choice

MAX_QUBITS = 41
MAX_GATES = 400

_ROW_HEIGHT_INCHES = 0.48
_CHARACTER_WIDTH_INCHES = 0.075
#: The marker and its size for Cirq's control and swap symbols.
_MARKERS_BY_WIRE_SYMBOL = {"@": ("o", 7), "\N{MULTIPLICATION SIGN}": ("x", 9)}
_COLORS_BY_PARAMETER_PREFIX = {"x": "#d6e6f5", "w": "#fde3c8"}


def circuit(
    model: SupportedModel | cirq.AbstractCircuit, *, test: str = "swap", ax: Axes | None = None
) -> Axes:
    """Draw a model's test circuit, or any `cirq.Circuit`.

    Gates that encode the sample (angles x) are blue, and trained gates (angles w) are orange.

    Args:
        model: The model or circuit to draw.
        test: For a model, the fidelity test: `"swap"`, `"bell"` or `"inversion"`.
        ax: The axes to draw on. Defaults to a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The circuit has more than 41 qubits or 400 gates.
    """
    if isinstance(model, cirq.AbstractCircuit):
        cirq_circuit = model
    else:
        cirq_circuit = _build_test_circuit(model, test)
    qubits = sorted(cirq_circuit.all_qubits())
    operations = [operation for operation in cirq_circuit.all_operations() if operation.qubits]
    if not 0 < len(qubits) <= MAX_QUBITS or len(operations) > MAX_GATES:
        raise ValueError(
            f"The circuit must have 1 to {MAX_QUBITS} qubits and at most {MAX_GATES} gates to be"
            f" drawn. Received: {len(qubits):,} qubits and {len(operations):,} gates"
        )
    row_by_qubit = {qubit: row for row, qubit in enumerate(qubits)}
    columns = _group_into_columns(operations, row_by_qubit)
    widths = [_compute_column_width(column) for column in columns]
    total_width = sum(widths)

    ax = ax or style.create_axes(total_width + 0.8, _ROW_HEIGHT_INCHES * len(qubits) + 0.3)
    ax.hlines(range(len(qubits)), 0, total_width, color=style.GUIDE_COLOR, lw=1, zorder=0)
    for index, column in enumerate(columns):
        center = sum(widths[:index]) + widths[index] / 2
        for operation in column:
            rows = [row_by_qubit[qubit] for qubit in operation.qubits]
            _draw_gate(ax, operation, center, rows)
    ax.set(xlim=(0, total_width), ylim=(len(qubits) - 0.5, -0.5), xticks=[], frame_on=False)
    ax.set_yticks(range(len(qubits)), [style.format_label(qubit) for qubit in qubits])
    ax.tick_params(length=0)
    return ax


def _build_test_circuit(model: SupportedModel, test: str) -> cirq.Circuit:
    encoding, ansatz = to_exact_classifier(model).pqc_.programs
    fidelity_test = TESTS[validate_choice("test", test, TESTS)]
    return FidelityCircuit(encoding, ansatz, fidelity_test).symbolic


def _group_into_columns(
    operations: list[cirq.Operation], row_by_qubit: dict[cirq.Qid, int]
) -> list[list[cirq.Operation]]:
    """Put each gate in the leftmost free column. A gate also occupies the wires that it crosses."""
    columns: list[list[cirq.Operation]] = []
    next_free_column = [0] * len(row_by_qubit)
    for operation in operations:
        rows = [row_by_qubit[qubit] for qubit in operation.qubits]
        occupied_rows = range(min(rows), max(rows) + 1)
        column_index = max(next_free_column[row] for row in occupied_rows)
        if column_index == len(columns):
            columns.append([])
        columns[column_index].append(operation)
        for row in occupied_rows:
            next_free_column[row] = column_index + 1
    return columns


def _compute_column_width(column: list[cirq.Operation]) -> float:
    """Return the width in inches that fits the longest line of text in `column`."""
    symbols = [symbol for operation in column for symbol in _get_wire_symbols(operation)]
    line_lengths = [len(line) for symbol in symbols for line in symbol.splitlines()]
    return 0.25 + _CHARACTER_WIDTH_INCHES * max([2, *line_lengths])


def _get_wire_symbols(operation: cirq.Operation) -> list[str]:
    """Return the text for each of the gate's wires."""
    qubit_count = len(operation.qubits)
    if cirq.is_measurement(operation):
        return ["M"] * qubit_count
    default_info = cirq.CircuitDiagramInfo([str(operation.gate)] * qubit_count)
    info = cirq.circuit_diagram_info(operation, default=default_info)
    # The symbol of a matrix gate is its whole matrix, on several lines.
    symbols = ["U" if "\n" in symbol else symbol for symbol in info.wire_symbols[:qubit_count]]
    if info.exponent != 1:
        wire_index = -1 if info.exponent_qubit_index is None else info.exponent_qubit_index
        exponent = f"{info.exponent:.3g}" if isinstance(info.exponent, float) else info.exponent
        symbols[wire_index] += f"^{exponent}"
    return [_wrap_after_gate_name(style.format_label(symbol)) for symbol in symbols]


def _wrap_after_gate_name(symbol: str) -> str:
    """Insert a line break before the gate's argument or exponent."""
    return re.sub(r"(?<=\w)(?=[(^])", "\n", symbol, count=1)


def _draw_gate(ax: Axes, operation: cirq.Operation, center: float, rows: list[int]) -> None:
    if len(rows) > 1 and not cirq.is_measurement(operation):
        ax.vlines(center, min(rows), max(rows), color=style.FOREGROUND_COLOR, lw=1, zorder=1)
    parameter_name = min(cirq.parameter_names(operation), default="")
    box_style = {
        "boxstyle": "round,pad=0.3",
        "fc": _COLORS_BY_PARAMETER_PREFIX.get(parameter_name[:1], "white"),
        "ec": style.FOREGROUND_COLOR,
        "lw": 0.7,
    }
    for row, symbol in zip(rows, _get_wire_symbols(operation), strict=True):
        if symbol in _MARKERS_BY_WIRE_SYMBOL:
            marker, marker_size = _MARKERS_BY_WIRE_SYMBOL[symbol]
            ax.plot(center, row, marker, color=style.FOREGROUND_COLOR, ms=marker_size, mew=1.5)
        else:
            ax.text(center, row, symbol, ha="center", va="center", size=8, bbox=box_style)

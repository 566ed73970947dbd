"""The Qiskit gates that have a counterpart in Cirq, up to global phase."""

import math
from collections.abc import Callable, Mapping, Sequence

import cirq
import sympy
from qiskit.circuit import Parameter, ParameterExpression

from qc_keras.circuits.generators import Angle

type QiskitAngle = float | ParameterExpression


def _make_power_factory(gate: cirq.Gate) -> Callable[[Angle], cirq.Gate]:
    """Make the function from an angle to `gate ** (angle / pi)`."""

    def make_gate(angle: Angle) -> cirq.Gate:
        pi = sympy.pi if isinstance(angle, sympy.Expr) else math.pi
        return gate ** (angle / pi)

    return make_gate


FIXED_GATES = {
    "id": cirq.I,
    "x": cirq.X,
    "y": cirq.Y,
    "z": cirq.Z,
    "h": cirq.H,
    "s": cirq.S,
    "t": cirq.T,
    "sdg": cirq.S**-1,
    "tdg": cirq.T**-1,
    "sx": cirq.X**0.5,
    "sxdg": cirq.X**-0.5,
    "cx": cirq.CNOT,
    "cz": cirq.CZ,
    "swap": cirq.SWAP,
    "ccx": cirq.CCX,
    "cswap": cirq.CSWAP,
}
ROTATION_FACTORIES: dict[str, Callable[[Angle], cirq.Gate]] = {
    "rx": cirq.rx,
    "ry": cirq.ry,
    "rz": cirq.rz,
    "p": _make_power_factory(cirq.Z),
    "cp": _make_power_factory(cirq.CZ),
    "rxx": _make_power_factory(cirq.XX),
    "ryy": _make_power_factory(cirq.YY),
    "rzz": _make_power_factory(cirq.ZZ),
    "crx": lambda angle: cirq.rx(angle).controlled(),
    "cry": lambda angle: cirq.ry(angle).controlled(),
    "crz": lambda angle: cirq.rz(angle).controlled(),
}
BASIC_GATE_NAMES = frozenset({*FIXED_GATES, *ROTATION_FACTORIES, "u"})


def convert_gate(
    name: str, parameters: Sequence[QiskitAngle], symbols: Mapping[str, sympy.Symbol]
) -> list[cirq.Gate]:
    """Convert a gate in `BASIC_GATE_NAMES`. `symbols` has the symbol of each parameter's name."""
    if name in FIXED_GATES:
        return [FIXED_GATES[name]]
    angles = [_convert_angle(value, symbols) for value in parameters]
    if name == "u":
        theta, phi, lambda_ = angles
        return [cirq.rz(lambda_), cirq.ry(theta), cirq.rz(phi)]
    return [ROTATION_FACTORIES[name](*angles)]


def _convert_angle(value: QiskitAngle, symbols: Mapping[str, sympy.Symbol]) -> Angle:
    if isinstance(value, Parameter):
        return symbols[value.name]
    if isinstance(value, ParameterExpression) and value.parameters:
        expression = value.sympify()
        replacements = {symbol: symbols[symbol.name] for symbol in expression.free_symbols}
        return expression.xreplace(replacements)
    if not math.isfinite(float(value)):
        raise ValueError(f"A gate's angle must not be NaN or infinite. Received: {value}")
    return float(value)

"""Evaluates the expressions of OpenQASM 3: angles, indices, ranges and registers."""

import math
import operator
from collections.abc import Mapping
from typing import Any

from openqasm3 import ast
from qiskit.circuit import ParameterExpression

CONSTANTS = {
    "pi": math.pi,
    "π": math.pi,
    "tau": math.tau,
    "τ": math.tau,
    "euler": math.e,
    "ℇ": math.e,
}

#: The function for a number, by its name in OpenQASM. A symbolic angle has a method of that name.
_FUNCTIONS = {
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
    "arcsin": math.asin,
    "arccos": math.acos,
    "arctan": math.atan,
    "exp": math.exp,
    "log": math.log,
}


def _divide(dividend: Any, divisor: Any) -> Any:
    if not (isinstance(dividend, int) and isinstance(divisor, int)):
        return dividend / divisor
    if dividend % divisor:
        raise ValueError(
            f"{dividend}/{divisor} is ambiguous, because some libraries round a quotient of"
            f" integers and others do not. Write {dividend}.0/{divisor} or {dividend // divisor}"
        )
    return dividend // divisor


def _raise_to_power(base: Any, exponent: Any) -> Any:
    if isinstance(base, ParameterExpression) or isinstance(exponent, ParameterExpression):
        return base**exponent
    # Unlike `**`, this raises at once for a result that is complex or too large.
    power = math.pow(base, exponent)
    is_integer = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return round(power) if is_integer else power


_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": operator.mod,
    "**": _raise_to_power,
}


def evaluate_number(node: ast.Expression, variables: Mapping[str, Any]) -> Any:
    """Evaluate an expression to a number, or to an expression of the program's inputs."""
    match node:
        case ast.IntegerLiteral() | ast.FloatLiteral():
            return node.value
        case ast.Identifier():
            value = _get_variable(node.name, variables)
            if not isinstance(value, int | float | ParameterExpression):
                raise ValueError(f"{node.name!r} is not a number")
            return value
        case ast.UnaryExpression() if node.op.name == "-":
            return -evaluate_number(node.expression, variables)
        case ast.BinaryExpression() if node.op.name in _OPERATORS:
            left = evaluate_number(node.lhs, variables)
            right = evaluate_number(node.rhs, variables)
            return _OPERATORS[node.op.name](left, right)
        case ast.FunctionCall(arguments=[argument]):
            return _call_function(node.name.name, evaluate_number(argument, variables))
    description = node.op.name if hasattr(node, "op") else type(node).__name__
    raise ValueError(f"{description} is not supported in a numeric expression")


def evaluate_integer(node: ast.Expression, variables: Mapping[str, Any]) -> int:
    value = evaluate_number(node, variables)
    if not isinstance(value, int):
        raise ValueError(f"expected a constant integer, but received {value}")
    return value


def evaluate_integers(
    node: ast.RangeDefinition | ast.DiscreteSet, variables: Mapping[str, Any], size: int = 0
) -> range | list[int]:
    """Evaluate a set, or a range that includes its end. `size` is that of an indexed register."""
    if isinstance(node, ast.DiscreteSet):
        return [evaluate_integer(value, variables) for value in node.values]
    step = 1 if node.step is None else evaluate_integer(node.step, variables)
    default_bounds = (0, size - 1) if step > 0 else (size - 1, 0)
    bounds = []
    for bound_node, default in zip((node.start, node.end), default_bounds, strict=True):
        bound = default if bound_node is None else evaluate_integer(bound_node, variables)
        bounds.append(bound + size if bound < 0 else bound)
    start, end = bounds
    return range(start, end + (1 if step > 0 else -1), step)


def evaluate_operand(node: ast.QASMNode, variables: Mapping[str, Any]) -> Any:
    """Evaluate an expression to one qubit or bit, or to a list of them."""
    match node:
        case ast.Identifier():
            return _get_variable(node.name, variables)
        case ast.IndexedIdentifier():
            operand = evaluate_operand(node.name, variables)
            for index in node.indices:
                operand = _select_elements(operand, index, variables)
            return operand
        case ast.IndexExpression():
            register = evaluate_operand(node.collection, variables)
            return _select_elements(register, node.index, variables)
        case ast.Concatenation():
            return evaluate_operand(node.lhs, variables) + evaluate_operand(node.rhs, variables)
    raise ValueError(f"{type(node).__name__} is not supported as a qubit or a bit")


def _select_elements(register: Any, index: ast.IndexElement, variables: Mapping[str, Any]) -> Any:
    selectors = index if isinstance(index, list) else [index]
    if not isinstance(register, list) or len(selectors) != 1:
        raise ValueError("only a register can be indexed, and only with one index")
    (selector,) = selectors
    try:
        if isinstance(selector, ast.RangeDefinition | ast.DiscreteSet):
            positions = evaluate_integers(selector, variables, len(register))
            return [register[position] for position in positions]
        return register[evaluate_integer(selector, variables)]
    except IndexError:
        raise ValueError(f"an index is outside a register of size {len(register)}") from None


def _get_variable(name: str, variables: Mapping[str, Any]) -> Any:
    try:
        return variables[name]
    except KeyError:
        raise ValueError(f"{name!r} is not defined") from None


def _call_function(name: str, argument: Any) -> Any:
    if name == "sqrt":
        return _raise_to_power(argument, 0.5)
    if name not in _FUNCTIONS:
        raise ValueError(f"the function {name!r} is not supported")
    if isinstance(argument, ParameterExpression):
        return getattr(argument, name)()
    return _FUNCTIONS[name](argument)

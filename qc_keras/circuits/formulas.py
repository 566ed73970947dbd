"""Non-linear angle expressions, evaluated before a circuit's `Program` to keep shifts exact."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cirq
import numpy as np
import sympy

from qc_keras.circuits.program import Program, get_natural_sort_key
from qc_keras.circuits.rotations import NonLinearError
from qc_keras.circuits.unitaries import is_equal_up_to_phase, simulate_unitary

#: Each supported sympy function, and its name in NumPy and in Keras. Saved models contain the keys.
_FUNCTION_NAMES = {
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "Add": "add",
    "Mul": "multiply",
    "Pow": "power",
    "Abs": "abs",
    "Min": "minimum",
    "Max": "maximum",
}

#: An expression as JSON: a number, a symbol's name, or a function's name followed by its arguments.
type Tree = float | str | list[Tree]


class Formulas:
    """Maps the values of a circuit's symbols to the values of its program's symbols.

    Attributes:
        symbols: The names of the circuit's symbols, in natural order.
        linear: The circuit with a placeholder symbol for each expression, or the circuit itself
            if all its angles are linear.
        trees: The expression of each placeholder, in order.
        program: The program of `linear`.
    """

    def __init__(self, circuit: cirq.AbstractCircuit) -> None:
        self.linear = circuit
        self.trees: list[Tree] = []
        try:
            self.program = Program(circuit)
            self.symbols = self.program.symbols
        except NonLinearError:
            self._replace_expressions(circuit)

    def _replace_expressions(self, circuit: cirq.AbstractCircuit) -> None:
        """Substitute placeholders, numbered so that expressions of one structure are adjacent."""
        unrolled = cirq.unroll_circuit_op(circuit, deep=True, tags_to_check=None)
        flattened, flattened_symbols = cirq.flatten(unrolled)
        groups = defaultdict(list)
        for expression in sorted(flattened_symbols, key=str):
            tree = _to_tree(expression)
            groups[_get_structure(tree)].append((expression, tree))
        placeholders = {}
        for group in groups.values():
            for expression, tree in group:
                placeholders[flattened_symbols[expression]] = _make_placeholder(len(self.trees))
                self.trees.append(tree)
        self._tree_groups = [[tree for _, tree in group] for group in groups.values()]
        self.linear = cirq.resolve_parameters(flattened, placeholders, recursive=False)
        self.program = Program(self.linear)
        names = {
            symbol.name for expression in flattened_symbols for symbol in expression.free_symbols
        }
        self.symbols = sorted(names, key=get_natural_sort_key)
        self._verify_against_cirq(unrolled)

    def _verify_against_cirq(self, circuit: cirq.AbstractCircuit) -> None:
        """Check that each operation of `linear` has the unitary of the original in `circuit`."""
        probe = np.linspace(0.31, 0.57, len(self.symbols))
        with np.errstate(all="ignore"):
            mapped_probe = self(probe[None])[0]
        symbol_values = dict(zip(self.symbols, probe.tolist(), strict=True))
        placeholder_values = dict(zip(self.program.symbols, mapped_probe.tolist(), strict=True))
        pairs = zip(circuit.all_operations(), self.linear.all_operations(), strict=True)
        for original, replacement in pairs:
            values = [placeholder_values[name] for name in cirq.parameter_names(replacement)]
            if not values or not np.isfinite(values).all():
                continue
            expected = simulate_unitary(original, replacement.qubits, symbol_values)
            actual = simulate_unitary(replacement, replacement.qubits, placeholder_values)
            if not is_equal_up_to_phase(expected, actual):
                raise ValueError(
                    f"The operation {original} is not supported: its unitary changes when Cirq"
                    " replaces its expressions with symbols."
                )

    def __call__(self, values: Any, ops: ModuleType = np, constant: Callable | None = None) -> Any:
        """Map (rows, symbols) to (rows, program's symbols), vectorised over each structure.

        Args:
            values: A NumPy array or a backend tensor.
            ops: The module of NumPy-style functions that accept `values`.
            constant: Converts a list of numbers to a tensor like `values`.
        """
        if not self.trees:
            return values
        columns = {name: index for index, name in enumerate(self.symbols)}

        def evaluate_trees(trees: list) -> Any:
            if isinstance(trees[0], str):
                return ops.take(values, np.array([columns[name] for name in trees]), axis=1)
            if isinstance(trees[0], float):
                return constant(trees, values) if constant else np.array(trees)
            function_names, *argument_groups = zip(*trees, strict=True)
            function = getattr(ops, _FUNCTION_NAMES[function_names[0]])
            arguments = [evaluate_trees(list(group)) for group in argument_groups]
            if len(arguments) > 1:
                return functools.reduce(function, arguments)
            return function(*arguments)

        return ops.concatenate([evaluate_trees(group) for group in self._tree_groups], axis=1)

    def get_expression(self, index: int) -> sympy.Expr:
        """Return the expression of the program's symbol at `index`."""
        return _from_tree(self.trees[index])


def restore_expressions(linear: cirq.AbstractCircuit, trees: list[Tree]) -> cirq.AbstractCircuit:
    """Rebuild a circuit from the `linear` and `trees` of its `Formulas`, evaluating no text."""
    expressions = {_make_placeholder(index): _from_tree(tree) for index, tree in enumerate(trees)}
    return cirq.resolve_parameters(linear, expressions, recursive=False) if trees else linear


def _make_placeholder(index: int) -> sympy.Symbol:
    # Saved models contain these names.
    return sympy.Symbol(f"expression {index}")


def _to_tree(expression: sympy.Expr) -> Tree:
    if expression.is_Symbol:
        return expression.name
    if expression.is_number:
        if not (expression.is_real and expression.is_finite):
            raise ValueError(
                f"A constant in an angle must be a finite real number. Received: {expression}"
            )
        return float(expression)
    function_name = type(expression).__name__
    if function_name not in _FUNCTION_NAMES:
        raise ValueError(
            f"The expression {expression} uses {function_name}. The supported functions are"
            f" {', '.join(_FUNCTION_NAMES)}."
        )
    return [function_name, *map(_to_tree, expression.args)]


def _get_structure(tree: Tree) -> type | tuple:
    """Return a key that is equal for trees that differ only in their symbols and constants."""
    if not isinstance(tree, list):
        return type(tree)
    function_name, *arguments = tree
    return (function_name, *map(_get_structure, arguments))


def _from_tree(tree: Tree) -> sympy.Expr:
    if isinstance(tree, str):
        return sympy.Symbol(tree)
    if isinstance(tree, float) and math.isfinite(tree):
        return sympy.Integer(int(tree)) if tree in range(-16, 17) else sympy.Float(tree, 17)
    if not isinstance(tree, list) or not tree or str(tree[0]) not in _FUNCTION_NAMES:
        raise ValueError(
            f"A saved expression holds {str(tree)[:60]}, which is not a finite number, a symbol"
            " or a call of a supported function."
        )
    function_name, *subtrees = tree
    arguments = [_from_tree(subtree) for subtree in subtrees]
    # Constants are saved as numbers. Evaluating nested powers of constants takes unbounded time.
    if not any(argument.free_symbols for argument in arguments):
        raise ValueError(
            f"A saved expression holds {str(tree)[:60]}, which is a call with no symbol."
        )
    return getattr(sympy, str(function_name))(*arguments)

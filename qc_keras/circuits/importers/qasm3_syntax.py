"""Parses OpenQASM 3 to the syntax tree of the language's reference parser.

That parser is slow, and a large program is nearly all plain gate calls such as `rz(0.3) q[1];`.
So each run of those is parsed here, and the reference parser sees one placeholder call instead.
"""

import contextlib
import functools
import io
import re
from collections.abc import Collection, Iterator

import openqasm3
from openqasm3 import ast
from openqasm3.visitor import QASMTransformer

_NAME = r"[A-Za-z_]\w*"
_OPERAND = rf"(?:\$\d+|{_NAME}(?:\[\d+\])?)"
_PLAIN_CALL = re.compile(
    rf"\s*+(?P<name>{_NAME})(?:\((?P<arguments>[^();\n]+)\) *| +)"
    rf"(?P<operands>{_OPERAND}(?:, *{_OPERAND})*);"
)
_PRAGMA_OR_STATEMENT_BOUNDARY = re.compile(r"\bpragma\b[^\n]*|[;{}]")
_GATE_DEFINITION = re.compile(rf"\bgate\s+({_NAME})")
_FLOAT = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")


def parse_statements(text: str, gate_names: Collection[str] = ()) -> list[ast.QASMNode]:
    """Parse a program that has no comments.

    Args:
        text: The program.
        gate_names: The gates that `text` need not define. They affect only the speed.

    Raises:
        ValueError: `text` has a syntax error.
    """
    # Only its name distinguishes a gate call from a statement such as `qreg q[2];`.
    known_names = {*gate_names, *_GATE_DEFINITION.findall(text)}
    calls_by_placeholder = {}
    chunks = []
    chunk_start = 0
    line_number = 1
    for start, end, matches in _find_runs(text, known_names):
        line_number += text.count("\n", chunk_start, start)
        calls = []
        for match in matches:
            line_number += match[0].count("\n")
            calls.append(_build_call(match, line_number))
        placeholder = f"__plain_calls_{start}"
        calls_by_placeholder[placeholder] = calls
        chunks += [
            text[chunk_start:start],
            f" {placeholder} q;",
            "\n" * text.count("\n", start, end),
        ]
        chunk_start = end
    program = _parse_program("".join(chunks) + text[chunk_start:])
    return _PlaceholderReplacer(calls_by_placeholder).visit(program).statements


class _PlaceholderReplacer(QASMTransformer):
    def __init__(self, calls_by_placeholder: dict[str, list[ast.QuantumGate]]) -> None:
        self._calls_by_placeholder = calls_by_placeholder

    def visit_QuantumGate(self, call: ast.QuantumGate) -> list[ast.QuantumGate]:
        return self._calls_by_placeholder.get(call.name.name, [call])


def _find_runs(
    text: str, gate_names: Collection[str]
) -> Iterator[tuple[int, int, list[re.Match[str]]]]:
    """Yield the start, the end and the calls of each run that begins a statement."""
    position = 0
    while boundary := _PRAGMA_OR_STATEMENT_BOUNDARY.search(text, position):
        position = boundary.end()
        matches = []
        while (match := _PLAIN_CALL.match(text, position)) and match["name"] in gate_names:
            matches.append(match)
            position = match.end()
        if matches:
            yield boundary.end(), position, matches


def _build_call(match: re.Match[str], line_number: int) -> ast.QuantumGate:
    argument_texts = match["arguments"].split(",") if match["arguments"] else []
    try:
        arguments = [_parse_argument(argument.strip()) for argument in argument_texts]
    except ValueError:
        raise ValueError(f"line {line_number}: invalid angles in {match[0].strip()!r}") from None
    operands = [_parse_operand(operand.strip()) for operand in match["operands"].split(",")]
    call = ast.QuantumGate([], ast.Identifier(match["name"]), arguments, operands)
    call.span = ast.Span(line_number, 0, line_number, 0)
    return call


@functools.lru_cache(maxsize=1024)
def _parse_argument(text: str) -> ast.Expression:
    if _FLOAT.fullmatch(text):
        return ast.FloatLiteral(float(text))
    if re.fullmatch(_NAME, text):
        return ast.Identifier(text)
    (statement,) = _parse_program(f"({text});").statements
    assert isinstance(statement, ast.ExpressionStatement)
    return statement.expression


def _parse_operand(text: str) -> ast.Identifier | ast.IndexedIdentifier:
    name, _, index = text.removesuffix("]").partition("[")
    if not index:
        return ast.Identifier(name)
    return ast.IndexedIdentifier(ast.Identifier(name), [[ast.IntegerLiteral(int(index))]])


def _parse_program(text: str) -> ast.Program:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # The parser also prints each error.
            return openqasm3.parse(text)
    except openqasm3.parser.QASM3ParsingError as error:
        raise ValueError(_describe_syntax_error(error)) from error


def _describe_syntax_error(error: Exception) -> str:
    """Name the unexpected token, which the parser reports only in the cause of `error`."""
    for cause in getattr(error.__cause__, "args", ()):
        token = getattr(cause, "offendingToken", None)
        if token is not None:
            return f"line {token.line}: unexpected {token.text!r}"
    return str(error)

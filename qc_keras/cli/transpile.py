"""Write a model's circuits, or a circuit file, as OpenQASM or for IBM or IonQ."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qc_keras as qck
from qc_keras.cli import engines, options
from qc_keras.cli.confirmation import run_with_confirmation
from qc_keras.utils.files import check_output, write_atomically

if TYPE_CHECKING:
    import cirq

    from qc_keras.estimator.circuit_files import AnnotatedCircuit

#: One circuit's entry in the JSON output.
Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a .keras model, or a circuit in OpenQASM or Cirq JSON"
    )
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?",
        help=f"a model's samples: {options.DATA_HELP}; without it, the angles stay symbols",
    )
    parser.add_argument(
        "-o", "--output", metavar="PATH", help="a file, or a directory for several circuits"
    )
    destination_group = parser.add_mutually_exclusive_group()
    destination_group.add_argument(
        "--to",
        type=_parse_format,
        metavar="FORMAT",
        help="qasm2, qasm3, ibm:NAME or ionq (default: qasm2, or qasm3 if there are symbols)",
    )
    destination_group.add_argument(
        "--send",
        dest="engine",
        type=_parse_ionq_target,
        metavar="ionq:TARGET",
        help="run the circuits on that target, and print the results",
    )
    model_group = parser.add_argument_group("a model's circuits: one for each row, class and state")
    model_group.add_argument("--row", type=int, metavar="I", help="only this row, counted from 0")
    options.add_count_option(model_group, "--max-rows", help="only the first N rows")
    model_group.add_argument("--label", metavar="CLASS", help="only this class")
    model_group.add_argument("--state", type=int, metavar="I", help="only this state of each class")
    options.add_test_and_seed_options(model_group, default_seed=None)
    engines.add_device_arguments(parser)


def _parse_format(text: str) -> str:
    if text in ("qasm2", "qasm3", "ionq") or engines.is_device(text, ("ibm",)):
        return text
    raise argparse.ArgumentTypeError(
        f"{text!r} is none of qasm2, qasm3, ibm:NAME and ionq. To run on IonQ, use --send"
    )


def _parse_ionq_target(text: str) -> str:
    if engines.is_device(text, ("ionq",)):
        return text
    raise argparse.ArgumentTypeError(f"{text!r} is not ionq:TARGET, such as ionq:simulator")


def run(args: argparse.Namespace) -> None:
    if args.engine and args.output:
        raise ValueError("--send prints its results. Redirect them to keep them in a file.")
    annotated_circuits = _read_circuits(args)
    records = [annotated.metadata for annotated in annotated_circuits]
    circuits = [annotated.circuit for annotated in annotated_circuits]
    prints_circuit_text = not (args.engine or args.output or args.json or args.dry_run)
    if len(circuits) > 1 and prints_circuit_text:
        raise ValueError(
            f"The selection has {len(circuits):,} circuits. Name a directory for them with -o, or"
            " select one with --row, --label and --state."
        )
    format_name, exports = qck.hardware.export_all(circuits, "ionq" if args.engine else args.to)
    for record, export in zip(records, exports, strict=True):
        record["qubits"] = export.size.qubits
        record["depth"] = export.size.depth
        record["two_qubit_gates"] = export.size.two_qubit_gates
    _print_sizes(records, format_name)
    if args.engine:
        _send_circuits(args, records, circuits)
        return
    if not args.dry_run:
        _write_circuits(args, records, [export.text for export in exports], format_name)
    if args.json:
        print(json.dumps({"format": format_name, "circuits": records}, default=str))


def _read_circuits(args: argparse.Namespace) -> list[AnnotatedCircuit]:
    from qc_keras.estimator.circuit_files import read_circuit_file, read_model_circuits

    is_model = Path(args.source).suffix.lower() == ".keras"
    selectors = [args.row, args.max_rows, args.label, args.state]
    has_selector = any(selector is not None for selector in selectors)
    if has_selector and not (is_model and args.data):
        raise ValueError("--row, --max-rows, --label and --state need a .keras model and DATA.")
    if is_model:
        return read_model_circuits(
            args.source,
            args.data,
            args.test,
            row=args.row,
            max_rows=args.max_rows,
            label=args.label,
            state=args.state,
        )
    if args.data:
        raise ValueError(f"DATA is for a .keras model, and {args.source} is read as a circuit.")
    return [read_circuit_file(args.source)]


def _print_sizes(records: list[Record], format_name: str) -> None:
    max_qubits = max(record["qubits"] for record in records)
    max_depth = max(record["depth"] for record in records)
    max_two_qubit_gates = max(record["two_qubit_gates"] for record in records)
    count = "1 circuit" if len(records) == 1 else f"{len(records):,} circuits, each at most"
    sizes = f"{max_qubits:,} qubits, depth {max_depth:,}, {max_two_qubit_gates:,} two-qubit gates"
    print(f"{format_name}, {count}: {sizes}.", file=sys.stderr)


def _write_circuits(
    args: argparse.Namespace, records: list[Record], texts: list[str], format_name: str
) -> None:
    """Write each text to a file, to its record for JSON output, or to standard output."""
    suffix = ".json" if format_name == "ionq" else ".qasm"
    for record, text in zip(records, texts, strict=True):
        if args.output:
            path = Path(args.output)
            if len(records) > 1 or path.is_dir():
                path.mkdir(parents=True, exist_ok=True)
                path /= record["name"] + suffix
            check_output(path, args.source, args.data)
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(text, encoding="utf-8")
            record["file"] = str(path)
        elif args.json:
            record["text"] = text
        else:
            sys.stdout.write(text)


def _send_circuits(
    args: argparse.Namespace, records: list[Record], circuits: list[cirq.AbstractCircuit]
) -> None:
    engine: Any = engines.create_device_engine(args)
    results = run_with_confirmation(
        args, engine, lambda: engine.quote(circuits), lambda: engine.run(circuits)
    )
    if results is None:  # a dry run has no result
        return
    for record, probabilities in zip(records, results, strict=True):
        record["probabilities"] = probabilities
        if args.data:
            record["fidelity"] = qck.circuits.TESTS[args.test].compute_mean_score(probabilities)
    if args.json:
        document = {"backend": engine.name, "jobs": engine.job_ids, "circuits": records}
        print(json.dumps(document, default=str))
        return
    for record in records:
        fidelity = f" ({record['label']}), fidelity {record['fidelity']:.4f}" if args.data else ""
        print(f"{record['name']} on {engine.name}{fidelity}")
        for bits, probability in record["probabilities"].items():
            print(f"  {bits}  {probability:.4f}")

"""`--engine` and its options."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from typing import Any

import qc_keras as qck
from qc_keras.cli import options
from qc_keras.cli.confirmation import run_with_confirmation

SIMULATORS = ("native", "tfq", "cirq")
_DEVICE_OPTIONS: dict[str, dict[str, Any]] = {
    "--dry-run": {"action": "store_true", "help": "print the price and send nothing"},
    "--yes": {"action": "store_true", "help": "accept the price without being asked"},
    "--budget": {"type": int, "metavar": "SHOTS", "help": "limit the shots, even with --yes"},
    "--max-cost": {
        "type": float,
        "metavar": "AMOUNT",
        "help": "limit the cost: money on IonQ, and QPU seconds on IBM",
    },
    "--fresh": {"action": "store_true", "help": "pay for new shots, even if the journal has some"},
    "--journal": {"metavar": "DIRECTORY", "help": options.JOURNAL_HELP},
    "--side-by-side": {"type": int, "metavar": "N", "help": "the maximum tests in one circuit"},
    "--timeout": {"type": float, "metavar": "SECONDS", "help": "how long to wait for a job"},
    "--instance": {"metavar": "NAME", "help": "the IBM instance that pays"},
    "--twirling": {"action": "store_true", "help": "on IBM, twirl the gates and the readout"},
    "--dynamical-decoupling": {"action": "store_true", "help": "on IBM, protect idle qubits"},
}
_COMMON_ARGUMENTS = (
    "test",
    "seed",
    "budget",
    "max_cost",
    "fresh",
    "journal",
    "side_by_side",
    "timeout",
)
_IBM_ARGUMENTS = ("instance", "twirling", "dynamical_decoupling")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engine")
    group.add_argument(
        "--engine",
        default="native",
        type=_parse_engine_name,
        help=f"{', '.join(SIMULATORS)}, ibm:NAME or ionq:TARGET (default: native)",
    )
    options.add_test_and_seed_options(group)
    add_device_arguments(parser)


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    parser.add_argument(
        "--shots",
        type=options.parse_positive_int,
        metavar="N",
        help="repetitions of each circuit (default: exact values where possible, else 8000)",
    )
    _add_noise_arguments(parser)
    group = parser.add_argument_group("IBM and IonQ")
    for option, settings in _DEVICE_OPTIONS.items():
        group.add_argument(option, **settings)


def is_device(engine_name: str, vendors: tuple[str, ...] = ("ibm", "ionq")) -> bool:
    vendor, _, device_name = engine_name.partition(":")
    return vendor in vendors and bool(device_name)


def run_on_engine[Result](
    args: argparse.Namespace, work: Callable[[qck.engines.Engine], Result]
) -> Result | None:
    """Return the result of `work`, or `None` after a dry run.

    `work` must have no side effects, because a device first calls it to compute the price.
    """
    if not is_device(args.engine):
        _check_no_device_options(args)
        return work(_create_simulator(args, args.shots))
    engine = create_device_engine(args)
    return run_with_confirmation(args, engine, lambda: engine.dry_run(work), lambda: work(engine))


def ensure_shots(engine: qck.engines.Engine, args: argparse.Namespace) -> qck.engines.Engine:
    """Return `engine` if it has shots, or else the same simulator with the default shots."""
    if engine.shots:
        return engine
    return _create_simulator(args, qck.engines.DEFAULT_SHOTS, engine.noise)


def create_device_engine(args: argparse.Namespace) -> qck.engines.DeviceEngine:
    """Create the IBM or IonQ engine that `args.engine` names."""
    vendor, _, name = args.engine.partition(":")
    settings = {key: getattr(args, key) for key in _COMMON_ARGUMENTS}
    settings["shots"] = args.shots or qck.engines.DEFAULT_SHOTS
    ibm_settings = {key: getattr(args, key) for key in _IBM_ARGUMENTS if getattr(args, key)}
    _check_no_noise_scale(args)
    if vendor == "ionq":
        if ibm_settings:
            raise ValueError(f"--{min(ibm_settings).replace('_', '-')} needs --engine ibm:NAME.")
        return qck.engines.IonQ(name, noise=args.noise, **settings)
    if args.noise:
        raise ValueError("IBM's backends have their own noise. Give --noise or --engine.")
    return qck.engines.IBM(name, **settings, **ibm_settings)


def _add_noise_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--noise",
        metavar="NOISE",
        help="a fake such as fake_fez, ionq-2019, ionq-aria, a channel such as depolarize:0.01, or"
        " all-to-all:ONE_QUBIT,TWO_QUBIT,READOUT; for ionq:simulator, its own such as forte-1",
    )
    parser.add_argument(
        "--noise-scale",
        default=1,
        type=options.create_number_parser(
            float, lambda value: 0 <= value < math.inf, "a number, 0 or more"
        ),
        metavar="FACTOR",
        help="apply each error this many times (default: 1)",
    )


def _parse_engine_name(text: str) -> str:
    if text not in SIMULATORS and not is_device(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is none of {', '.join(SIMULATORS)}, ibm:NAME and ionq:TARGET"
        )
    return text


def _check_no_device_options(args: argparse.Namespace) -> None:
    """Raise instead of ignoring them: an ignored --dry-run would overwrite a model."""
    for option in _DEVICE_OPTIONS:
        value = getattr(args, option.removeprefix("--").replace("-", "_"))
        if value is not None and value is not False:
            raise ValueError(f"{option} needs --engine ibm:NAME or ionq:TARGET.")


def _check_no_noise_scale(args: argparse.Namespace) -> None:
    if args.noise_scale != 1:
        raise ValueError("--noise-scale needs the native engine.")


def _create_simulator(
    args: argparse.Namespace, shots: int | None, noise: Any = None
) -> qck.engines.Engine:
    if noise is None and args.noise is not None:
        noise = qck.noise.as_noise(args.noise)
    if args.engine == "native":
        return qck.engines.Native(
            shots, args.seed, args.test, noise=noise, noise_scale=args.noise_scale
        )
    _check_no_noise_scale(args)
    if noise and not isinstance(noise, qck.noise.CirqNoise):
        raise ValueError(f"--noise {args.noise} needs the native engine. Leave --engine out.")
    noise_model = noise.model if noise else None
    if args.engine == "tfq":
        seed = None if noise_model else args.seed  # its noisy sampler takes no seed
        return qck.engines.TFQ(shots, args.test, noise_model, seed)
    import cirq

    simulator_class = cirq.DensityMatrixSimulator if noise_model else cirq.Simulator
    simulator = simulator_class(noise=noise_model, seed=args.seed)
    return qck.engines.Sampler(simulator, shots or qck.engines.DEFAULT_SHOTS, args.test)

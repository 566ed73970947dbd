"""Prices the work on a device, asks for confirmation, runs it, and prints the receipt."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable

import qc_keras as qck


def run_with_confirmation[Result](
    args: argparse.Namespace,
    engine: qck.engines.DeviceEngine,
    get_quote: Callable[[], qck.hardware.Quote],
    work: Callable[[], Result],
) -> Result | None:
    """Return the result of `work`, or `None` after a dry run. Raise if the user declines."""
    if args.dry_run:
        quote = get_quote()
        print(json.dumps(quote.to_dict()) if args.json else quote)
        return None
    if engine.is_paid or args.budget is not None or args.max_cost is not None:
        quote = get_quote()
        print(quote, file=sys.stderr)
        _check_limits(args, quote)
        if engine.is_paid:
            _accept_quote(args, engine, quote)
            if quote.price.jobs and not args.yes:
                _confirm_price(engine, quote)
    try:
        return work()
    finally:
        if engine.is_paid:
            print(engine.receipt(), file=sys.stderr)


def _check_limits(args: argparse.Namespace, quote: qck.hardware.Quote) -> None:
    from qc_keras.hardware.jobs.quote import format_cost

    shots = quote.price.shots
    cost = quote.price.cost or 0
    if args.budget is not None and shots > args.budget:
        raise ValueError(
            f"This needs {shots:,} shots, and --budget is {args.budget:,}. Nothing was sent."
        )
    if args.max_cost is not None and cost > args.max_cost:
        raise ValueError(
            f"This costs about {format_cost(cost, quote.unit)}, and --max-cost is"
            f" {args.max_cost:,g}. Nothing was sent."
        )


def _accept_quote(
    args: argparse.Namespace, engine: qck.engines.DeviceEngine, quote: qck.hardware.Quote
) -> None:
    """Accept the quote, and then apply the limits from the command line again."""
    engine.accept(quote)
    if args.budget is not None:
        engine.budget = args.budget
    if args.max_cost is not None:
        engine.max_cost = min(engine.max_cost or 0, args.max_cost)


def _confirm_price(engine: qck.engines.DeviceEngine, quote: qck.hardware.Quote) -> None:
    from qc_keras.hardware.jobs.quote import format_cost

    price = f"up to {format_cost(engine.max_cost or 0, quote.unit)} ({quote.price.shots:,} shots)"
    print(f"Spend {price} on {engine.name}? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if answer.strip().lower() not in ("y", "yes"):
        raise ValueError(f"Nothing was sent. --yes accepts the price of {price}.")

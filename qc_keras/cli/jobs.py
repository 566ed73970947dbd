"""List, collect or cancel the jobs that were sent to IBM and IonQ."""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING

from qc_keras.cli import options
from qc_keras.utils.formatting import format_table

if TYPE_CHECKING:
    from qc_keras.hardware.jobs.job import Job

_COLUMN_TITLES = ("ID", "Device", "Sent", "Shots", "Cost", "State")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        choices=("list", "collect", "cancel"),
        help="list reads only the journal; collect fetches what has ended (default: list)",
    )
    parser.add_argument(
        "ids", nargs="*", metavar="ID", help="these jobs (default: all; cancel needs --all)"
    )
    parser.add_argument("--all", action="store_true", help="cancel every job that has not ended")
    parser.add_argument("--wait", action="store_true", help="collect waits for the jobs to end")
    parser.add_argument("--journal", metavar="DIRECTORY", help=options.JOURNAL_HELP)
    parser.add_argument(
        "--json", action="store_true", help="print JSON with the results, for scripts"
    )


def run(args: argparse.Namespace) -> None:
    from qc_keras.hardware.jobs.manager import JobManager

    if args.action == "cancel" and bool(args.ids) == args.all:
        raise ValueError("Name the jobs to cancel, or pass --all.")
    manager = JobManager(args.journal)
    jobs = manager.list_jobs(args.ids)
    if not args.ids:
        jobs = [job for job in jobs if _needs_action(job, args.action)]
    error_messages = []
    for job in jobs:
        try:
            if args.action == "cancel":
                manager.cancel_job(job)
            elif args.action == "collect":
                manager.collect_job(job, timeout=None if args.wait else 0)
        except (OSError, ValueError, ImportError) as error:  # continue with the other jobs
            error_messages.append(str(error))
    if args.json:
        print(json.dumps({"jobs": [_serialize_job(job) for job in jobs]}))
    else:
        _print_jobs(jobs, manager.journal.directory)
    if error_messages:
        raise OSError(" ".join(dict.fromkeys(error_messages)))


def _needs_action(job: Job, action: str) -> bool:
    if action == "list" or job.is_pending:
        return True
    return action == "collect" and bool(job.unit) and job.billed_cost is None


def _get_state(job: Job) -> str:
    if job.is_pending:
        return "pending" if job.id else "unconfirmed"
    if not job.failure:
        return "done"
    return "partly done" if job.results_by_row else "failed"


def _serialize_job(job: Job) -> dict[str, object]:
    """Scripts read these keys, so they never change."""
    return {
        "id": job.id,
        "name": job.name,
        "device": job.device_name,
        "sent_at": job.sent_at,
        "unit": job.unit,
        "estimate": job.estimated_cost,
        "billed": job.billed_cost,
        "failure": job.failure,
        "results": job.results,
        "state": _get_state(job),
        "circuits": len(job.slots),
        "shots": job.total_shots,
        "rows": job.rows,
    }


def _format_cells(job: Job) -> tuple[str, ...]:
    from qc_keras.hardware.jobs.quote import format_cost

    sent_at = time.strftime("%Y-%m-%d %H:%M", time.localtime(job.sent_at))
    cost = format_cost(job.cost, job.unit) if job.unit else ""
    if cost and job.billed_cost is None:
        cost = f"about {cost}"
    state = _get_state(job)
    if job.failure:
        state += f": {ascii(job.failure)[1:-1]}"  # escapes the service's control characters
    return job.id or job.name, job.device_name, sent_at, f"{job.total_shots:,}", cost, state


def _print_jobs(jobs: list[Job], directory: Path) -> None:
    if not jobs:
        print(f"No such jobs in {directory}.")
        return
    rows = [_COLUMN_TITLES, *map(_format_cells, jobs)]
    print(*format_table(rows, left_aligned_count=len(_COLUMN_TITLES)), sep="\n")

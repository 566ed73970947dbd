"""Reads a multi-circuit job, whose children are listed in any order and end separately."""

import contextlib
from collections.abc import Callable

from qc_keras.exceptions import DeviceError
from qc_keras.hardware.providers.ionq.client import Client, Json, remove_api_key
from qc_keras.utils.progress import track_progress

FINAL_STATUSES = ("completed", "failed", "canceled")
_MAX_REPORTED_REASONS = 3

#: Blocks until its argument returns true.
Waiter = Callable[[Callable[[], bool]], None]


def read_children(
    client: Client, parent: Json, wait_until: Waiter
) -> tuple[dict[str, Json], str | None]:
    """Return each finished circuit's probabilities by its name, and why the others have none."""
    child_ids = parent.get("child_job_ids") or []
    names = _list_child_names(client, parent["id"], set(child_ids))
    aggregate: Json = {}
    with contextlib.suppress(DeviceError):  # each child also has its own probabilities
        aggregate = client.fetch_probabilities(parent)
    probabilities_by_name = {}
    reasons = [_get_failure_reason(parent)]
    for child_id in track_progress(child_ids, f"Reading {len(child_ids):,} circuits from IonQ"):
        if aggregate.get(child_id) and names.get(child_id):
            probabilities_by_name[str(names[child_id])] = aggregate[child_id]
            continue
        child = _wait_for_job(client, child_id, wait_until)
        reasons.append(_get_failure_reason(child))
        if child["status"] == "completed":
            probabilities = aggregate.get(child_id) or client.fetch_probabilities(child)
            probabilities_by_name[child.get("name", "")] = probabilities
    distinct_reasons = list(dict.fromkeys(filter(None, reasons)))
    return probabilities_by_name, "; ".join(distinct_reasons[:_MAX_REPORTED_REASONS]) or None


def _wait_for_job(client: Client, job_id: str, wait_until: Waiter) -> Json:
    job: Json = {}

    def has_ended() -> bool:
        job.update(client.fetch_job(job_id))
        return job["status"] in FINAL_STATUSES

    wait_until(has_ended)
    return job


def _list_child_names(client: Client, parent_id: str, child_ids: set[str]) -> dict[str, str | None]:
    """Fetch the names a page at a time. Some are missing if the service ignores the filter."""
    names: dict[str, str | None] = {}
    if not child_ids:
        return names
    with contextlib.suppress(DeviceError):
        for page in client.iter_job_pages(parent_job_id=parent_id):
            page_names = {job["id"]: job.get("name") for job in page if job.get("id") in child_ids}
            names |= page_names
            if not page_names or len(names) == len(child_ids):
                break
    return names


def _get_failure_reason(job: Json) -> str | None:
    if job["status"] == "completed":
        return None
    failure = job.get("failure") or f"it was {job['status']}"
    if isinstance(failure, dict):
        parts = (failure.get(field) for field in ("code", "message", "error"))
        failure = ": ".join(map(str, filter(None, parts))) or failure
    return remove_api_key(str(failure)).rstrip(".")

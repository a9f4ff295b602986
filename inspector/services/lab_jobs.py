"""Lab work as jobs: one at a time for each sandbox."""

from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from inspector.models import Job
from inspector.services import inventories, jobs
from segments.errors import SegscopeError

KIND = "lab"
_MAX_WAITS = 100  # of 0.1 s each


def start(root: Path, title: str, work: Callable[[jobs.RunningJob], object], *, patience: float = 0.3) -> Job:
    """Start the job, and wait until it has ended, or is visibly under way after `patience` seconds.

    Raises its error, for the form to show.
    """
    refuse_if_busy(root)

    def then_refresh(progress: jobs.RunningJob) -> object:
        try:
            return work(progress)
        finally:
            inventories.refresh()

    job = jobs.start(KIND, title, then_refresh, key=str(root))
    for waited in range(_MAX_WAITS):
        job = jobs.wait(job, 0.1)
        if job.finished or (job.message and waited / 10 >= patience):
            break
    inventories.refresh()
    job.raise_if_failed()
    return job


def unfinished(root: Path) -> Job | None:
    job = jobs.latest(KIND, str(root))
    return job if job and not job.finished else None


def failed(root: Path, job_id: int | None) -> Job | None:
    """The job that a page has been following, if it failed and is still the sandbox's last."""
    job = jobs.latest(KIND, str(root)) if job_id else None
    return job if job and job.pk == job_id and job.error else None


def refuse_if_busy(root: Path) -> None:
    if unfinished(root):
        raise SegscopeError("busy", "This sandbox is busy with another run. Wait for it, or cancel it.")


class Watchers(TypedDict):
    progress: Callable[[int, int | None, str], None]
    cancelled: Callable[[], bool]


def watchers(progress: jobs.RunningJob) -> Watchers:
    """The arguments that tie `open_sandbox` to a job. When cancelled, the engine keeps what it has done."""

    def report(done: int, total: int | None, what: str) -> None:
        progress.job.done, progress.job.total, progress.job.message = done, total or 0, f"{done:,} {what}"

    return {"progress": report, "cancelled": progress.stop.is_set}

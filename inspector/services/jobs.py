"""A bounded pool for work that outlasts a request.

A running job lives in memory, so reporting progress costs nothing; its row is written when it starts and ends.
Servers may share a home, and so the rows. Each locks a file for each of its unfinished jobs, until it ends or dies.
"""

import copy
import fcntl
import logging
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import IO

from django.db import DatabaseError, connection, transaction
from django.db.models import QuerySet
from django.urls import set_script_prefix

from inspector import home
from inspector.models import Job
from inspector.options import options
from inspector.serialize import plain
from inspector.services import pacing
from segments.errors import SegscopeError
from segments.progress import Cancelled
from segments.units import wall_clock

WORKERS = 4
MAX_UNFINISHED = 32
MAX_KEPT_PER_KIND = 100
_UNFINISHED = (Job.State.QUEUED, Job.State.RUNNING)

log = logging.getLogger(__name__)


class RunningJob:
    """An unfinished job. Its work calls this to report progress, which raises `Cancelled` after a request to stop."""

    def __init__(self, kind: str, title: str, key: str) -> None:
        self.job = Job(
            scope=options().scope, kind=kind, key=_storable(key), title=_storable(title), started_at=wall_clock()
        )
        self.stop = threading.Event()
        self.ended = threading.Event()
        self.future: futures.Future[None] | None = None
        self.lock_file: IO[str] | None = None  # once it has a row
        self.failure: Exception | None = None
        self.is_settled = False

    def __call__(self, done: int | None = None, total: int | None = None, message: str | None = None) -> None:
        if done is not None:
            self.job.done = done
        if total is not None:
            self.job.total = total
        if message is not None:
            self.job.message = _storable(message)
        if self.lock_file:
            pacing.give_way()
        if self.stop.is_set():
            raise Cancelled

    def settled_id(self) -> int | None:
        """The job's id. If it is an attempt that has none yet, it will get none."""
        with _lock:
            self.is_settled = True
            return self.job.pk if self.lock_file else None

    def publish(self, result: object) -> None:
        """Show a partial result as `job.result`. It stays if the job is cancelled."""
        self.job.result = plain(result)


_lock = threading.Lock()
_pool = futures.ThreadPoolExecutor(WORKERS, thread_name_prefix="job")
# A page must not queue behind long jobs, so there is a thread for each that can be unfinished, and some for attempts.
_attempts = futures.ThreadPoolExecutor(2 * MAX_UNFINISHED, thread_name_prefix="attempt")
_live: dict[int, RunningJob] = {}
_closing = threading.Event()


def start(kind: str, title: str, work: Callable[[RunningJob], object], *, key: str = "") -> Job:
    """Run `work`, whose return value becomes `job.result`. An unfinished job of this kind and key is shared."""
    running = RunningJob(kind, title, key)
    with _lock:
        job = _shared(running.job)
        if job is None:
            job = _register(running)
            running.future = _pool.submit(_run, running, work)
    return job


def attempt(kind: str, title: str, work: Callable[[RunningJob], object], key: str, seconds: float) -> Job | None:
    """As `start`, but work that ends within `seconds` leaves no job: its error is raised, or None is returned."""
    running = RunningJob(kind, title, key)
    _attempts.submit(_run, running, work)
    running.ended.wait(seconds)
    with _lock:
        if not running.is_settled:
            try:
                return _shared(running.job) or _register(running)
            finally:
                if not running.lock_file:
                    running.stop.set()
    running.ended.wait()
    if running.failure:
        raise running.failure
    return None


def _shared(job: Job) -> Job | None:
    same = (each.job for each in _live.values() if job.key and (each.job.kind, each.job.key) == (job.kind, job.key))
    return copy.copy(next(same, None))


def _register(running: RunningJob) -> Job:
    """Give the job its row. Call it with the lock."""
    if len(_live) >= MAX_UNFINISHED:
        raise SegscopeError("busy", f"{MAX_UNFINISHED} jobs are waiting already. Cancel one, or try again later.")
    job = running.job
    old = _rows().filter(kind=job.kind).exclude(state__in=_UNFINISHED).order_by("-pk")[MAX_KEPT_PER_KIND:]
    with transaction.atomic():  # so that nobody sees the row before its lock
        Job.objects.filter(pk__in=old.values("pk")).delete()
        job.save()
        _lock_path(job.pk).parent.mkdir(mode=0o700, exist_ok=True)
        lock_file = _lock_path(job.pk).open("w")
        fcntl.flock(lock_file, fcntl.LOCK_SH)
    running.lock_file = lock_file
    _live[job.pk] = running
    return copy.copy(job)


def get(job_id: int) -> Job:
    if running := _live.get(job_id):
        return copy.copy(running.job)
    job = _rows().filter(pk=job_id).first()
    if job is None:
        raise SegscopeError("not-found", f"There is no job {job_id}.")
    return job


def recent(kind: str | None = None, *, key: str | None = None, limit: int = 20) -> list[Job]:
    """The latest jobs, newest first."""
    live = dict(_live)  # Before the rows: a job that ends in between is then seen as ended.
    rows = _rows().order_by("-pk")
    if kind is not None:
        rows = rows.filter(kind=kind)
    if key is not None:
        rows = rows.filter(key=_storable(key))
    return [copy.copy(live[job.pk].job) if job.pk in live else job for job in rows[:limit]]


def latest(kind: str, key: str | None = None) -> Job | None:
    return next(iter(recent(kind, key=key, limit=1)), None)


def cancel(job_id: int) -> None:
    if running := _live.get(job_id):
        running.stop.set()
        with _lock:
            future, running.future = running.future, None
        if future and future.cancel():  # it was still queued, and will never run
            _finish(running, _stopped_state())
    elif _is_locked(job_id):
        raise SegscopeError("busy", "Cancel this job on the server that runs it. Another server shares this home.")


def wait(job: Job, seconds: float) -> Job:
    """Give a short job the time to end, so that the page shows its result rather than a flash of progress."""
    if running := _live.get(job.pk):
        with pacing.idle():
            running.ended.wait(seconds)
    return get(job.pk)


def shut_down(seconds: float = 10) -> None:
    """Ask every job to stop at its next report of progress, and wait a while for each."""
    _closing.set()
    for _ in range(2):  # a repair that ends starts a check
        unfinished = dict(_live)
        for job_id in unfinished:
            cancel(job_id)
        for progress in unfinished.values():
            progress.ended.wait(seconds)
    _closing.clear()


def _rows() -> QuerySet[Job]:
    """The jobs that this server may show. Those whose server has ended are first marked as interrupted."""
    rows = Job.objects.filter(scope=options().scope)
    unfinished = rows.filter(state__in=_UNFINISHED)
    for job_id in list(unfinished.exclude(pk__in=list(_live)).values_list("pk", flat=True)):
        if not _is_locked(job_id):
            unfinished.filter(pk=job_id).update(state=Job.State.INTERRUPTED, ended_at=wall_clock())
            _lock_path(job_id).unlink(missing_ok=True)
    return rows


def _lock_path(job_id: int) -> Path:
    return home.folder() / "jobs" / f"{job_id}.lock"


def _is_locked(job_id: int) -> bool:
    try:
        with suppress(FileNotFoundError), _lock_path(job_id).open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _run(progress: RunningJob, work: Callable[[RunningJob], object]) -> None:
    job = progress.job
    state = Job.State.FAILED
    set_script_prefix(options().url_prefix)  # Django sets it for requests only, and work may make links too
    try:
        job.state = Job.State.RUNNING
        progress()
        progress.publish(work(progress))
        state = Job.State.DONE
    except Cancelled:
        state = _stopped_state()
    except SegscopeError as error:
        progress.failure = error
        job.error = {"code": error.code, "message": error.message, "field": error.field}
        if error.code == "cancelled":  # the engine stops by itself, and says what became of its work
            state = _stopped_state()
    except OSError as error:
        progress.failure = error
        job.error = {"code": "io-error", "message": str(error), "field": None}
    except Exception as error:
        progress.failure = error
        log.exception("The job %r failed", job.title)
        job.error = {"code": "internal", "message": "A fault in Segscope. See the server's terminal.", "field": None}
    finally:
        _finish(progress, state)


def _stopped_state() -> Job.State:
    return Job.State.INTERRUPTED if _closing.is_set() else Job.State.CANCELLED


def _finish(progress: RunningJob, state: Job.State) -> None:
    progress.settled_id()
    if progress.lock_file is None:
        connection.close()
        progress.ended.set()
        return
    job = copy.copy(progress.job)
    job.state, job.ended_at = state, wall_clock()
    try:
        job.save()
    except DatabaseError as error:
        log.error("The result of %r could not be saved: %s", job.title, error)
    finally:
        connection.close()
        with suppress(OSError), progress.lock_file:
            Path(progress.lock_file.name).unlink()
        progress.job = job
        with _lock:
            del _live[job.pk]
        progress.ended.set()


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()

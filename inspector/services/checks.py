"""The server's checks: one job a cluster, started by a page, by a schedule or by the user, with its result stored."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachetools import cached
from django.db import DatabaseError, connection

from inspector.models import Job
from inspector.options import options
from inspector.services import background, check_cache, inventories, jobs, pacing, store
from inspector.services.health import NOT_CHECKED, Condition, Health, StoredCheck, Subject
from inspector.services.settings import pasted_texts, settings_for
from segments.disk.inventory import Cluster, Inventory
from segments.disk.remote import owner_of_remote
from segments.disk.stored import from_stored
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.run import check_inventory
from segments.doctor.explain.joined import with_logged_errors
from segments.doctor.findings.finding import Finding
from segments.errors import FormatError, SegscopeError
from segments.format.limits import MIB

KIND = "check"
GENTLE_RATE = 50 * MIB
_VERSION = 1
_SMALL_FOLDERS, _SMALL_SEGMENTS = 300, 3000  # up to here, a page can afford to see whether any file has changed
PAGE_WAIT_SECONDS = 1.5
_MAX_ERRORS_SO_FAR = 20
_MAX_STORED_ROWS = 25_000  # To store these takes about 75 MB. After a restart, the scan cache gives a larger result.

log = logging.getLogger(__name__)


class CheckMode(NamedTuple):
    gentle: bool = False  # one thread, at `GENTLE_RATE`
    full: bool = False  # unchanged files too
    deep: bool = False
    assume_crash: bool = False
    quick: bool = False


class CheckState:
    """One cluster's last result and its latest job, in this process."""

    def __init__(self, health: Health | None) -> None:
        self.health = health
        self.mode = CheckMode()
        self.so_far: list[Finding] = []  # of the check that is running
        self.job_id: int | None = None
        self._done_id: int | None = None  # spares the many questions of each page a query
        self.stamp: int | None = None  # of the files, when the latest check began
        self.surprises = 0  # how often errors were found that the last result lacks

    @property
    def job(self) -> Job | None:
        """The latest job, unless it ended well."""
        with suppress(SegscopeError):
            if (job_id := self.job_id) is not None and job_id != self._done_id:
                if (job := jobs.get(job_id)).state != Job.State.DONE:
                    return job
                self._done_id = job_id
        return None

    @property
    def running(self) -> bool:
        return (job := self.job) is not None and not job.finished


_lock = threading.RLock()


@cached({}, key=lambda cluster: (options().scope, cluster.key), lock=threading.Lock())
def state(cluster: Cluster) -> CheckState:
    """The cluster's state, which begins with the result that was stored last."""
    with suppress(FormatError):
        if stored := store.load(_name(cluster), version=_VERSION):
            return CheckState(Health(from_stored(StoredCheck, stored)))
    return CheckState(None)


def last(cluster: Cluster) -> Health | None:
    """The last check that ended, even if that was before the server started. It starts nothing."""
    return state(cluster).health


def condition(cluster: Cluster, subject: Subject) -> Condition:
    """What the last check found in the subject. It starts nothing."""
    health = last(cluster)
    return health.of(subject) if health else NOT_CHECKED


def current(cluster: Cluster) -> CheckState:
    """The state for a page. Starts a gentle check if none has seen these files, and waits briefly for a small one."""
    known = state(cluster)
    if not known.running and known.stamp != _stamp(cluster, known.health):
        with suppress(SegscopeError), _lock:  # too many jobs: a later page starts it
            if not known.running:
                start(cluster, CheckMode(gentle=True))
        if _is_small(cluster, known.health):
            wait(cluster, pacing.patience(cluster, PAGE_WAIT_SECONDS))
    return known


def start(cluster: Cluster, mode: CheckMode | None = None) -> Job:
    """Start a check. One that is running is cancelled, but if it was to read every byte, the new one does so."""
    known, how = state(cluster), mode or CheckMode()
    if known.running and known.mode.full:
        how = how._replace(full=True, quick=False)
    for _ in range(60):
        with _lock:
            if (earlier := known.job) is None or earlier.finished:
                inventory, stamp = _inventory_of(cluster), _stamp(cluster, known.health)
                known.mode, known.so_far = how, []
                title = f"Check {inventories.name(cluster)}"
                job = jobs.start(KIND, title, partial(_check, inventory, how, known), key=_name(cluster))
                known.job_id, known.stamp = job.pk, stamp
                return job
        jobs.cancel(earlier.pk)
        jobs.wait(earlier, 0.5)
    raise SegscopeError("busy", "The check that is running has not stopped yet. Try again in a moment.")


def take_in(cluster: Cluster, findings: Iterable[Finding]) -> None:
    """Check again if the last result lacks one of these errors. Whoever found them has updated the scan cache."""
    known = state(cluster)
    listed = {(each.code, each.path) for each in known.health.result.findings} if known.health else set()
    if any(each.severity == "error" and (each.code, each.path) not in listed for each in findings):
        _surprise(cluster, known)


def doubt(cluster: Cluster, damaged: Iterable[str]) -> None:
    """Check these folders again if the last result has nothing against them."""
    known = state(cluster)
    if known.health and not known.running and (folders := set(damaged) - known.health.doubted):
        check_cache.forget(map(Path, folders))
        _surprise(cluster, known)


def _surprise(cluster: Cluster, known: CheckState) -> None:
    with suppress(SegscopeError), _lock:  # too many jobs: a later page starts it
        known.surprises += 1
        known.stamp = None
        if not known.running:
            start(cluster, CheckMode(gentle=True))


def wait(cluster: Cluster, seconds: float) -> None:
    if job := state(cluster).job:
        jobs.wait(job, seconds)


def _check(inventory: Inventory, mode: CheckMode, known: CheckState, progress: jobs.RunningJob) -> object:
    def found(findings: list[Finding]) -> None:
        known.so_far = [*known.so_far, *(each for each in findings if each.severity == "error")][:_MAX_ERRORS_SO_FAR]

    (cluster,) = inventory.clusters
    threads, rate = (1, GENTLE_RATE) if mode.gentle else (None, None)
    # A quick check takes the place of the last result, and must not make the damage in it vanish.
    doubted = set(map(Path, known.health.doubted)) if known.health else ()
    with check_cache.scan_cache(afresh=mode.full or mode.quick) as cache:
        how = CheckOptions(mode.deep, mode.assume_crash, None, threads, rate, quick=mode.quick, doubted=doubted)
        result = check_inventory(
            inventory, how._replace(fold=True, store=cache, settings=settings_for, on_found=found), progress
        )
    if cluster.sandbox not in (own := inventories.own_sandboxes()):
        paths = [path for path in inventories.current().paths if path not in own]
        result = with_logged_errors(result, inventory, paths, progress)
    folders = [str(partition.path) for partition in cluster.partitions]
    owners = {each.path: owner_of_remote(cluster, each.path) for each in result.findings if cluster.remote}
    remote = tuple((path, copy.path) for path, owner in owners.items() if owner for copy in owner[1])
    stored = StoredCheck(result, [each.path for each in cluster.log_dirs], folders, mode.assume_crash, remote)
    known.health = Health(stored)
    try:
        if 3 * len(result.findings) + len(folders) <= _MAX_STORED_ROWS:  # A finding has about three times the text.
            store.save(_name(cluster), stored, version=_VERSION)
        else:
            store.forget(_name(cluster))
    except DatabaseError as error:
        log.error("The result of the check could not be saved: %s", error)
    return {"complete": result.complete, "verdict": result.verdict, "checked": result.checked}


def _name(cluster: Cluster) -> str:
    return f"check:{cluster.key}"


def _inventory_of(cluster: Cluster) -> Inventory:
    """A copy of the cluster for one check, which drops what it has read while pages share theirs."""
    own = inventories.own_sandboxes()
    notes = [] if cluster.sandbox else inventories.current().notes
    notes = [note for note in notes if note.code != "needs-token" and not any(map(note.path.is_relative_to, own))]
    return Inventory([], [cluster.afresh()], notes)


def _is_small(cluster: Cluster, health: Health | None) -> bool:
    few = sum(len(each.partitions) for each in cluster.log_dirs) <= _SMALL_FOLDERS
    return few and (health is None or health.result.checked.segments <= _SMALL_SEGMENTS)


def _stamp(cluster: Cluster, health: Health | None) -> int:
    """A number that changes when a new check is due. Of a live broker, only a start or a stop counts."""
    at_rest = [log_dir for broker in cluster.brokers if not broker.live for log_dir in broker.log_dirs]
    signs: list[object] = [*pasted_texts(cluster), *((each.path, each.clean_shutdown) for each in at_rest)]
    folders = [cluster.sandbox] if cluster.sandbox else []
    if _is_small(cluster, health):
        for log_dir in at_rest:
            folders += (log_dir.path, *(partition.path for partition in log_dir.partitions.values()))
    return hash((*signs, *(frozenset(_entries(folder)) for folder in folders)))


def _entries(folder: Path) -> Iterator[tuple[object, ...]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) or (not entry.name[:1].isdigit() and ".log" in entry.name):
                yield (entry.name,)  # service logs may share the folder
            else:
                status = entry.stat(follow_symlinks=False)
                yield entry.name, status.st_ino, status.st_size, status.st_ctime_ns


def _check_when_free(cluster: Cluster) -> None:
    """Run the server's own check to its end. On a schedule it reads every byte, since bit rot changes no timestamp."""
    known, scheduled, is_served = state(cluster), options().check_every is not None, False
    while not is_served:
        with _lock:
            if background.stopping.is_set():
                return
            if known.running:
                is_served = known.mode.full or not scheduled
            else:
                is_served = True
                if scheduled or known.job_id is None:
                    start(cluster, CheckMode(gentle=True, full=scheduled))
        while known.running:
            wait(cluster, 60)


def end_watch() -> None:
    """Tell the background work to give up. Once this returns, the server starts no check of its own."""
    with _lock:
        background.stopping.set()


def keep_watch() -> None:
    """Check what the server was given, one cluster after another: once, and then as `--check-every` says."""
    while True:
        began = time.monotonic()
        try:
            own = inventories.own_sandboxes()
            for cluster in (each for each in inventories.current().clusters if each.sandbox not in own):
                _check_when_free(cluster)
        except (SegscopeError, OSError, DatabaseError) as error:
            log.error("The check could not start: %s", error)
        finally:
            connection.close()
        if (every := options().check_every) is None:
            return
        time.sleep(max(every - (time.monotonic() - began), every / 10))

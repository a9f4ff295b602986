"""Repairs, reclaims and rescues from the browser: who may, where the backups go, and the jobs that write."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from inspector import home
from inspector.models import Job
from inspector.options import options
from inspector.services import checks, inventories, jobs
from inspector.services.check_cache import scan_cache
from inspector.services.settings import hand_over_pasted, pasted_files, pasted_nodes, settings_for
from segments.disk.archive.places import unpacked_root
from segments.disk.inventory import Cluster
from segments.disk.unfinished_repair import JOURNAL, UnfinishedRepair, unfinished_repairs
from segments.doctor.scope import Scope
from segments.engine.sandbox import open_sandbox
from segments.errors import SegscopeError
from segments.format.limits import batch_limit_flags
from segments.repair.journal import read_journal
from segments.repair.run import Outcome, R
from segments.repair.undo import undo

KIND = "repair"  # of every job that writes, so that a cluster has one at a time


class Backup(NamedTuple):
    name: str
    path: Path
    status: str
    started_at: int
    steps: tuple[str, ...]
    command: str


def obstacle(cluster: Cluster) -> str | None:
    """Why this server does not write to the cluster's files."""
    if any(unpacked_root(each.path) for each in cluster.log_dirs):
        return "These files are in an archive, which is never changed. The command's --out DIR writes a changed copy."
    if cluster.sandbox:
        return None
    if not options().allow_repair:
        return "This server was started without --allow-repair, so it changes no real directory."
    if home.folder().parent == Path(tempfile.gettempdir()) and home.folder().name.startswith("segscope-"):
        return "This server's home folder is temporary, and a backup there would not last. Set SEGSCOPE_HOME."
    return None


def backups_folder(cluster: Cluster) -> Path:
    return cluster.sandbox / "backups" if cluster.sandbox else home.folder() / "backups" / cluster.key


def backups(cluster: Cluster, command: str | None = None) -> list[Backup]:
    """The backups, of one command or of all, whose plan has changed something or left a marker, newest first."""
    marked = {each.marker.started_at for each in unfinished(cluster) if each.marker}
    found, log_dirs = [], {str(each.path) for each in cluster.log_dirs}
    # A real cluster has had another key if a rescue has changed its id. The log dirs tell whose a backup is.
    folder = backups_folder(cluster)
    for path in folder.glob(f"*/{JOURNAL}") if cluster.sandbox else folder.parent.glob(f"*/*/{JOURNAL}"):
        with suppress(SegscopeError):
            journal = read_journal(path.parent)
            has_effect = journal.status != "preparing" or journal.started_at in marked
            # A sandbox may have been copied with its backups, which still name the original.
            if has_effect and log_dirs.issuperset(journal.log_dirs) and command in (None, journal.command):
                facts = (journal.status, journal.started_at, journal.descriptions, journal.command)
                found.append(Backup(path.parent.name, path.parent, *facts))
    return sorted(found, key=lambda each: -each.started_at)


@contextmanager
def with_server_settings(request: R) -> Iterator[R]:
    """The request, with the pasted settings. Every byte is read: the scan cache is updated, and never asked."""
    nodes = tuple(node for cluster in request.inventory().clusters for node in pasted_nodes(cluster))
    with scan_cache(afresh=True) as cache:
        yield replace(request, nodes=nodes, checking=request.checking._replace(store=cache, settings=settings_for))


def command_arguments(cluster: Cluster, request: Scope) -> list[str]:
    """The arguments with which the command makes the same plan as this server."""
    return [*request.arguments(), *(f"--settings={path}" for path in pasted_files(cluster)), *batch_limit_flags()]


def unfinished(cluster: Cluster) -> list[UnfinishedRepair]:
    return [found for log_dir in cluster.log_dirs for found in unfinished_repairs(log_dir)]


def latest_job(cluster: Cluster) -> Job | None:
    keys = {cluster.key, *(each.id for each in cluster.log_dirs)}
    return max(filter(None, (jobs.latest(KIND, key) for key in keys)), key=lambda job: job.pk, default=None)


def start(cluster: Cluster, request: R, plan_id: str, carry_out: Callable[..., Outcome[Any]]) -> Job:
    """Start a job that calls `carry_out`, which takes the arguments of `repair_in_place`."""
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    places = (backups_folder(cluster) / (stamp if number == 1 else f"{stamp}-{number}") for number in count(1))
    backup = next(place for place in places if not place.exists())

    def work(progress: jobs.RunningJob) -> object:
        with with_server_settings(request) as informed:
            done = carry_out(informed, backup, open_sandbox, plan_id=plan_id, progress=progress)
        return done.as_json() | {"succeeded": done.succeeded, "command": request.command}

    return _start(cluster, f"{request.command.capitalize()} {inventories.name(cluster)}", work)


def backup_named(cluster: Cluster, name: str) -> Backup:
    for backup in backups(cluster):
        if backup.name == name:
            return backup
    raise SegscopeError("not-found", f"This server has no backup {name!r} of this cluster.")


def start_undo(cluster: Cluster, backup: Backup) -> Job:
    title = f"Undo the {backup.command} of {inventories.name(cluster)}"
    return _start(cluster, title, lambda _: undo(backup.path, open_sandbox))


def _start(cluster: Cluster, title: str, work: Callable[[jobs.RunningJob], object]) -> Job:
    if (running := latest_job(cluster)) and not running.finished:
        raise SegscopeError("busy", f"Wait until this job has ended: {running.title}.")

    key = inventories.lasting_key(cluster)

    def then_check(progress: jobs.RunningJob) -> object:
        try:
            return work(progress)
        finally:
            inventories.refresh()
            with suppress(SegscopeError):
                hand_over_pasted(cluster, inventories.cluster_by_key(key))
                inventories.refresh()  # pasted settings bear on discovery
                checks.start(inventories.cluster_by_key(key))

    return jobs.start(KIND, title, then_check, key=key)

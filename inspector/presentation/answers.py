"""Answers that take a moment on most clusters and minutes on some.

One is worked out beside the request, which waits briefly. If that is not enough, the work goes on as a job, the page
shows its progress, and the result is kept a while.
"""

import gc
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar

from cachetools import TLRUCache
from django.http import HttpRequest, HttpResponse

from inspector.http.respond import is_fragment, json_response, page, wants_json
from inspector.models import Job
from inspector.presentation.listings import listing
from inspector.serialize import fields_of
from inspector.services import inventories, jobs, pacing, totals
from segments import units
from segments.disk.inventory import Cluster
from segments.disk.metadata import cluster_metadata
from segments.disk.sandbox import run_ids
from segments.format.names import FileKind
from segments.insight.overview import Totals
from segments.progress import OnRead, Progress, counting

Result = TypeVar("Result")
View = Callable[..., HttpResponse]

QUICK_SECONDS = 0.7
API_WAIT_SECONDS = 25
_KEEP_SECONDS, _KEEP_QUICK_SECONDS = 5 * 60, 10
_MAX_KEPT_ROWS = 60_000
_LARGE_ROWS = _MAX_KEPT_ROWS * 2 // 5
_NARROWED_BY_TOPIC = ("transactions", "retention", "doctor-compare")


class _Kept(NamedTuple):
    result: Any
    lasts: bool  # or else it is kept just long enough for the page that waits for it


def _rows(result: object) -> int:
    """About how many rows the lists in a result have. Those that are made on demand take no room."""
    if hasattr(result, "_fields") or is_dataclass(result):
        return sum(map(_rows, fields_of(result).values()))
    return len(result) if isinstance(result, list | tuple | dict) else 0


def _weight(kept: _Kept) -> int:
    """No result counts as so large that two would not fit together, since a page may need two."""
    return min(max(_rows(kept.result), _MAX_KEPT_ROWS // 20), _LARGE_ROWS)


_lock = threading.Lock()
_results: TLRUCache[int, _Kept] = TLRUCache(  # by job
    _MAX_KEPT_ROWS, lambda _, kept, now: now + (_KEEP_SECONDS if kept.lasts else _KEEP_QUICK_SECONDS), getsizeof=_weight
)


def cache_key(cluster: Cluster) -> Hashable:
    """The cluster's part of an answer's key. In a sandbox it changes with every run."""
    if cluster.sandbox is None:
        return cluster.key
    return cluster.key, *run_ids(cluster.sandbox)[:1], hash(repr(cluster.sandbox_state))


def answer(
    request: HttpRequest,
    title: str,
    key: object,
    work: Callable[[Progress], Result],
    *,
    keep: bool = True,
    alone: bool = False,
) -> tuple[Result | None, Job | None]:
    """The result of `work`, or else None and the job to wait for.

    Requests whose `key` has the same `repr` share a job. With `keep`, a slow result is used for some minutes, and comes
    with its job: `?again=JOB` sets it aside. Work that needs the memory `alone` drops all kept results if it is slow.
    """

    def work_and_keep(running: jobs.RunningJob) -> None:
        began = time.monotonic()
        result = work(
            lambda done, total, detail: running(min(done, total or done), total or 0, detail or _read_text(done, total))
        )
        found.append(_Kept(result, keep and time.monotonic() - began > QUICK_SECONDS))
        if job_id := running.settled_id():
            with _lock:
                _results[job_id] = found.pop()

    cluster, found = _cluster(request), list[_Kept]()
    job = jobs.latest("answer", repr(key))
    if job is None or not _is_current(job, request):
        topic = request.GET.get("topic", "").strip()
        title = f"{title}: {topic + ' in ' if topic else ''}{inventories.name(cluster)}"
        job = jobs.attempt("answer", title, work_and_keep, repr(key), pacing.patience(cluster, QUICK_SECONDS))
        if job is None:
            return found.pop().result, None
        _make_room(_MAX_KEPT_ROWS if alone else _LARGE_ROWS)
    if wants_json(request) or is_fragment(request):
        job = jobs.wait(job, API_WAIT_SECONDS)
    job.raise_if_failed()
    if kept := _result(job):
        return kept.result, job if kept.lasts else None
    return None, job


def _make_room(rows: int) -> None:
    """Drop old results for one that is being worked out, since the work takes more memory than its result will."""
    with _lock:
        dropped = 0
        while _results.currsize > _MAX_KEPT_ROWS - rows:
            dropped += _weight(_results.popitem()[1])
    if dropped > _LARGE_ROWS:
        gc.collect()  # Results hold inventories, whose cycles Python would not free before the new work has grown.


def _read_text(done: int, total: int | None) -> str:
    return f"{units.size(done)} of {units.size(total)} read" if total else f"{units.size(done)} read" if done else ""


def _cluster(request: HttpRequest) -> Cluster:
    return inventories.cluster(request, request.GET.get("topic", "").strip())


def _is_current(job: Job, request: HttpRequest) -> bool:
    """Whether the job still answers the question, so that no new one is needed."""
    if not job.finished:
        return True
    if request.GET.get("again") == str(job.pk) or job.state == Job.State.INTERRUPTED:
        return False
    if job.state == Job.State.DONE:
        return _result(job) is not None
    # The page that saw the job fail or stop reloads, and must not start it all over.
    return units.wall_clock() - (job.ended_at or 0) < 10_000


def _result(job: Job) -> _Kept | None:
    with _lock:
        return _results.get(job.pk) if job.state == Job.State.DONE else None


def counted(request: HttpRequest, cluster: Cluster) -> tuple[Totals | None, Job | None]:
    """The cluster's totals, as an answer."""
    if last := totals.kept(cluster):
        return last, None
    key = "totals", cache_key(cluster)
    return answer(request, "Counting the files", key, partial(totals.count_now, cluster), keep=False)


def reading_metadata(cluster: Cluster, progress: Progress) -> OnRead:
    """A counter for a reader of the cluster's metadata log."""
    folders = filter(None, (broker.metadata_partition for broker in cluster.brokers))
    sizes = (
        folder.log_bytes + max((file.size for file in folder.files_of(FileKind.KRAFT_SNAPSHOT)), default=0)
        for folder in folders
    )
    return counting(progress, max(sizes, default=None))


def after_metadata(title: str) -> Callable[[View], View]:
    """For a view that needs the metadata log. That is replayed as an answer first, so the view finds it cached."""

    def replay(cluster: Cluster, progress: Progress) -> bool:
        cluster_metadata(cluster, reading_metadata(cluster, progress))
        return True

    def decorate(view: View) -> View:
        @wraps(view)
        def patient_view(request: HttpRequest, **named: Any) -> HttpResponse:
            if request.method != "POST" and inventories.current().clusters:
                cluster = _cluster(request)
                if any(broker.metadata_partition for broker in cluster.brokers):
                    key, work = ("metadata", cluster.key), partial(replay, cluster)
                    is_read, job = answer(request, "Reading the metadata log", key, work, keep=False)
                    if not is_read:
                        return waiting(request, title, job)
            return view(request, **named)

        return patient_view

    return decorate


def waiting(request: HttpRequest, title: str, job: Job | None) -> HttpResponse:
    """The response while a job computes the answer: its progress, and what the folders' names and sizes tell."""
    if wants_json(request):
        return pending_json(job)
    assert request.resolver_match
    cluster, route, named = _cluster(request), request.resolver_match.url_name, request.resolver_match.kwargs
    context = {
        "title": named.get("name") or named.get("folder") or named.get("topic") or title,
        "job": job,
        "no_json": True,  # the answer may yet be a refusal
        "cluster": cluster,
        "folders": sum(len(log_dir.partitions) for log_dir in cluster.log_dirs),
        "totals": totals.kept(cluster),
        "topic": request.GET.get("topic"),
        "topics": list(cluster.topics) if route in _NARROWED_BY_TOPIC else None,
    }
    if "folder" in named:
        partition = inventories.partition(named["dir_id"], named["folder"])
        context |= {"partition": partition, **listing(request, partition)}
    elif topic := cluster.topics.get(named.get("topic", "")):
        context["copies"] = [copy for copies in topic.replicas.values() for copy in copies]
    response = page(request, "answers/waiting.html", context)
    if "HX-Target" in request.headers:  # It asked for a part of the full page, which this one lacks.
        response["HX-Retarget"], response["HX-Reselect"], response["HX-Reswap"] = "body", "body > *", "innerHTML"
    return response


def pending_json(job: Job | None) -> HttpResponse:
    """The JSON in place of a result that is not there. If the job has failed, its error is raised."""
    if job:
        job.raise_if_failed()
    return json_response({"job": job.as_json() if job else None}, status=202)

"""A log dir: whose it is, its partitions with their checkpoints, and the files in its root."""

from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import page, wants_json
from inspector.presentation import answers, links
from inspector.presentation.damage import severity_rank
from inspector.presentation.listings import file_json, file_table, listing
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, text_of
from inspector.serialize import pick
from inspector.services import checks, inventories
from segments.disk.inventory import LogDir
from segments.format import names
from segments.insight.overview import FolderTotal

_CHECKPOINTS = {
    "checkpointed_log_start": names.LOG_START_OFFSETS,
    "cleaner_offset": names.CLEANER_OFFSETS,
    "recovery_point": names.RECOVERY_POINTS,
    "high_watermark": names.HIGH_WATERMARKS,
}


def log_dir_page(request: HttpRequest, dir_id: str) -> HttpResponse:
    log_dir = inventories.log_dir(dir_id)
    broker = log_dir.broker
    counted, job = answers.counted(request, broker.cluster)
    if counted is None:
        return answers.waiting(request, f"{broker.label}: {log_dir.path.name}", job)
    total = next(one for one in counted.log_dirs if one.id == dir_id)
    sorts = {
        "name": lambda folder: (folder.topic, folder.partition),
        "health": lambda folder: severity_rank(broker.cluster, log_dir.partitions.get(folder.name)),
        "segments": lambda folder: folder.segments,
        "size": lambda folder: folder.log_bytes,
        "disk": lambda folder: folder.disk_bytes,
    }
    folders = Table(request, total.folders, sorts, default="name", search=text_of("name"), size=25)
    rows = folders.showing(partial(_row, log_dir))
    state = {"running": broker.running, "clean_shutdown": log_dir.clean_shutdown, "partial": log_dir.partial}
    if wants_json(request):
        document = {
            "log_dir": total,
            "identity": log_dir.identity,
            **state,
            "foreign_folders": log_dir.foreign_folders,
            "files": file_table(request, log_dir).showing(file_json),
            "partitions": rows,
        }
        return paged_json(request, document, **folders.counts())
    checks.current(broker.cluster)  # starts a check if one is due
    context = {
        "log_dir": log_dir,
        "cluster": broker.cluster,
        "total": total,
        "folders": folders,
        "rows": [(row, log_dir.partitions.get(row["folder"])) for row in rows],
        "largest": max((folder.log_bytes for folder in total.folders), default=0),
        "holder": log_dir.lock_holder,
    }
    return page(request, "storage/log_dir.html", context | state | listing(request, log_dir))


def _row(log_dir: LogDir, folder: FolderTotal) -> dict[str, Any]:
    """A partition folder, with its entries in the log dir's checkpoints."""
    partition = log_dir.partitions.get(folder.name)
    return {
        "folder": folder.name,
        **pick(folder, "topic", "partition"),
        "stage": folder.stage or None,
        **pick(folder, "segments", "log_bytes", "disk_bytes"),
        **{field: partition and partition.checkpointed(name) for field, name in _CHECKPOINTS.items()},
        "page": links.folder(log_dir.id, folder.name),
    }

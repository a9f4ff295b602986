"""The copy of the remote store against `__remote_log_metadata`: segments that are missing, damaged or orphaned.

Its findings name no broker, since the store is the cluster's, and so they never explain a restart.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from segments import units
from segments.disk.inventory import Cluster, Partition
from segments.disk.remote import RemoteSegment, WholeLog, remote_offsets, served_uploads
from segments.disk.remote_store import JOINED_INDEXES, MANIFEST, RemoteStore, remote_name, segment_id
from segments.disk.replicas import Replicas
from segments.disk.segment import Segment
from segments.disk.uploads import Upload, Uploads, uploads_of
from segments.doctor.check.damage import judge_damage
from segments.doctor.check.indexes import judge_indexes
from segments.doctor.check.order import judge_order
from segments.doctor.check.payloads import judge_payloads, payload_doubts
from segments.doctor.check.result import INCOMPLETE
from segments.doctor.check.scan.result import Scan
from segments.doctor.check.scanned import LogDirContext, ScannedPartition, ScannedSegment
from segments.doctor.check.scheduler import ScanScheduler
from segments.doctor.check.transactions import judge_transactions
from segments.doctor.findings.claims import Doubt, Evidence, Ground
from segments.doctor.findings.codes import CODES
from segments.doctor.findings.finding import Finding, Severity, finding, offsets_text, sentence
from segments.errors import FormatError
from segments.format import names
from segments.insight.settings.sources import Settings
from segments.payloads.internal import REMOTE_TOPIC
from segments.policy.config.effective import LogConfig

_GIVE_METADATA = f"Give the log dirs that hold {REMOTE_TOPIC} and the cluster's metadata as PATHs too."
_NO_READS = "A broker cannot serve the segment without it."
_NO_FOLLOWERS = "A new replica needs it to begin after this segment."
# The files that go with each log, in a store that has any with this suffix.
_COMPANIONS: dict[str, tuple[Severity, str]] = {
    **dict.fromkeys(("index", "timeindex", JOINED_INDEXES, MANIFEST), ("error", _NO_READS)),
    **dict.fromkeys(("snapshot", "leader_epoch_checkpoint"), ("warning", _NO_FOLLOWERS)),
}


class _Uploaded(Partition):
    """All the uploads of a partition, overlapping as they are, for the scheduler to read."""

    def __init__(self, log: WholeLog) -> None:
        super().__init__(log.log_dir, log.name)
        self.segments = [each.segment for each in log.remote if each.segment and each.offsets]


class _ScannedUpload(ScannedPartition):
    """One upload, as a closed segment that no start recovers and that is aged by its metadata, not by its index."""

    def __init__(self, log: WholeLog, upload: Upload, segment: Segment, scan: Scan, context: LogDirContext) -> None:
        following = Segment(segment.log._replace(base_offset=upload.end_offset + 1))
        super().__init__(log, [segment, following], {0: scan}, context)

    @cached_property
    def config(self) -> LogConfig:
        return super().config._replace(cleanup_policy=(), remote_storage_enable=False)

    def is_recovered(self, segment: ScannedSegment) -> bool:
        return False


class RemoteCheck:
    """The check of one cluster's remote segments. `findings` runs it, and fills `grounds` and `read`."""

    def __init__(self, cluster: Cluster, reads: bool) -> None:
        self.cluster, self.grounds = cluster, list[Ground]()
        self.read = Counter[str]()
        self._reads = reads and cluster.remote is not None
        self._replicas = Replicas(cluster)
        self._served: dict[Partition, list[tuple[Upload, range]]] = {}
        for name, topic in cluster.topics.items() if reads else ():
            for index, copies in topic.replicas.items():
                if self._may_be_tiered(copies) and (copy := self._replicas.best(name, index)):
                    self._take(copy.afresh())
                    self._replicas.release(name, index)
        uploads = [upload for served in self._served.values() for upload, offsets in served if offsets]
        self.segments, self.size = len(uploads), sum(upload.size for upload in uploads)

    def _may_be_tiered(self, copies: list[Partition]) -> bool:
        """Whether the folders are worth listing once more."""
        has_row = any(copy.checkpointed(names.LOG_START_OFFSETS) is not None for copy in copies)
        return has_row or (self._reads and any(map(uploads_of(self.cluster).of, copies)))

    def _take(self, copy: Partition) -> None:
        served = served_uploads(copy) if self._reads else []
        if served or (self._reads and remote_offsets(copy) and uploads_of(self.cluster).knows(copy)):
            self._served[copy] = served
        if (served or remote_offsets(copy)) and self._reads and not uploads_of(self.cluster).knows(copy):
            message = f"The remote segments of {copy.name} are not all known. {uploads_of(self.cluster).lacking or ''}"
            self.grounds.append(Doubt("offsets", message.rstrip(), _GIVE_METADATA, path=copy.path, blocks=True))
        elif not self._reads and (remote := remote_offsets(copy)):
            message = f"{copy.name} has {offsets_text(remote.start, remote.stop - 1)} only in remote storage."
            self.grounds.append(Doubt("offsets", message, "Name a copy of the store with --remote.", path=copy.path))
        copy.forget()

    def findings(self, scheduler: ScanScheduler, settings: Settings, others: Sequence[Cluster]) -> list[Finding]:
        """`others` are the clusters that may share the store."""
        if not (self._reads and self.cluster.remote):
            return []
        store = RemoteStore(self.cluster.remote)  # after the metadata, so that it has every finished upload
        found = [
            finding("unreadable", Path(error.filename), f"It cannot be listed: {error.strerror}.")
            for error in store.unlisted
        ]
        context = LogDirContext(settings, self.cluster.now(), shutdown="clean", partial=True)
        for copy, served in self._served.items():
            log = WholeLog.of(copy, served, store)
            for _, segments, scans in scheduler.partitions([_Uploaded(log)], {log.log_dir: context}, afresh=False):
                by_segment = {segments[at]: scan for at, scan in scans.items()}
                for each in log.remote:
                    if each.segment in by_segment and each.segment:
                        found += self._damaged(log, each.upload, each.segment, by_segment[each.segment], context)
                        found += _companions(store, each)
            found += () if store.unlisted else _missing(log, store)
            found += _never_uploaded(log) if uploads_of(self.cluster).knows(copy) else ()
            log.forget()
        if self.segments:
            message = f"That includes {units.plural(self.segments, 'remote segment')}."
            self.grounds.append(Evidence("bytes", message))
        # A running broker has gone on uploading and deleting meanwhile.
        now = Uploads(Replicas(self.cluster.afresh()))
        deleted = {id for id, upload in now.by_id.items() if not upload.is_finished}
        return [each for each in found if segment_id(each.path) not in deleted] + [*self._orphans(store, now, others)]

    def _damaged(
        self, log: WholeLog, upload: Upload, segment: Segment, scan: Scan, context: LogDirContext
    ) -> Iterator[Finding]:
        scanned = _ScannedUpload(log, upload, segment, scan, context)
        own = scanned.judged[0]
        self.read.update(segments=1, batches=own.survey.batch_count, records=own.survey.record_count)
        self.read.update(decoded=scan.payloads.decoded)
        judge_order(scanned, own)
        found = [*own.order_findings, *judge_damage(scanned, own)]
        if not found and own.was_read and segment.size != upload.size:
            message = f"It has {segment.size:,} bytes, but the broker uploaded {upload.size:,}."
            first = max(upload.start_offset, own.survey.last_offset + 1)
            offsets = (first, upload.end_offset) if first <= upload.end_offset else None
            span = min(segment.size, upload.size), None
            yield finding("remote-damaged", segment.log.path, message, span=span, offsets=offsets)
            return
        found += (each for each in judge_indexes(scanned, own) if each.code != "missing-index")
        found += judge_transactions(scanned, set())[0]
        for each in found:
            if each.code in INCOMPLETE:
                yield each
            elif each.code != "missing-txn-index":
                yield _as_remote("remote-damaged", each, segment)
            elif segment.index:  # or else its absence has a wider cause
                yield _as_remote("remote-missing", each, segment)
        yield from (each._replace(advice=CODES[each.code].advice) for each in judge_payloads(scanned, own))
        self.grounds += payload_doubts(scanned)

    def _orphans(self, store: RemoteStore, uploads: Uploads, others: Sequence[Cluster]) -> Iterator[Finding]:
        """One finding for each folder and reason."""
        if not uploads.by_id and REMOTE_TOPIC not in self.cluster.topics:
            return
        image, foreign = self._replicas.image, [uploads_of(each).by_id for each in others if each is not self.cluster]
        places = {id: Path(*files.get("log", next(iter(files.values())))) for id, files in store.names.items()}
        # With only some of the metadata, a folder is judged if it is that of a partition whose metadata is here.
        judged = {
            places[upload.id].parent
            for copy in self._served
            if uploads.knows(copy)
            for upload in uploads.of(copy)
            if upload.id in places and upload.topic_id in str(places[upload.id].parent)
        }
        groups: dict[tuple[Path, Severity, str], list[str]] = {}
        for id, path in places.items():
            severity: Severity = "warning"
            if (upload := uploads.by_id.get(id)) is None:
                if any(id in each for each in foreign):
                    continue
                if uploads.lacking and path.parent not in judged:
                    message = f"The store has segments that the metadata at hand does not know. {uploads.lacking}"
                    self.grounds.append(Doubt("files", message, _GIVE_METADATA))
                    continue
                why = f"{REMOTE_TOPIC} has no record of it, so no broker reads or deletes it."
            elif upload.state == "DELETE_SEGMENT_FINISHED":
                why = f"{REMOTE_TOPIC} says that it was deleted."
            elif image and upload.topic_id in image.removed_topics:
                why = f"Its topic {upload.topic} was deleted."
            elif not upload.is_finished:
                what = "upload" if upload.state == "COPY_SEGMENT_STARTED" else "deletion"
                severity, why = "note", f"Its {what} has not finished, so no broker reads it."
            else:
                continue
            groups.setdefault((path.parent, severity, why), []).append(id)
        for (_, severity, why), ids in groups.items():
            size = sum(file.size for id in ids for suffix in store.names[id] if (file := store.file(id, suffix)))
            takes = f"It and {units.plural(len(ids) - 1, 'more segment')} like it take" if ids[1:] else "It takes"
            advice = "Nothing needs doing. Kafka deletes it if it never finishes." if severity == "note" else None
            message = f"{why} {takes} {units.size(size)}."
            yield finding("remote-orphan", places[ids[0]], message, severity=severity, advice=advice)


def _as_remote(code: str, found: Finding, segment: Segment) -> Finding:
    """A finding of the local rules, with the advice for a store. An index may be only a part of its file."""
    kind = {"bad-index": "index", "bad-time-index": "timeindex", "bad-txn-index": "txnindex"}.get(found.code)
    part = next((file for file in segment.files if file.kind == kind and file.stored and file.stored.start), None)
    if part and part.stored:
        found = found._replace(path=part.path, position=(part.stored.start or 0) + (found.position or 0))
    return found._replace(code=code, message=f"{found.title}. {found.message}", advice=CODES[code].advice)


def _companions(store: RemoteStore, remote: RemoteSegment) -> Iterator[Finding]:
    id, offsets = remote.upload.id, (remote.offsets.start, remote.offsets.stop - 1)
    log = Path(*store.names[id]["log"])
    for suffix, (severity, harm) in _COMPANIONS.items():
        if suffix in store.suffixes and not store.file(id, suffix):
            message, lost = f"The segment's .{suffix} file is missing. {harm}", offsets if severity == "error" else None
            yield finding("remote-missing", log.with_suffix(f".{suffix}"), message, severity=severity, offsets=lost)
    try:
        needed = max(map(sum, store.spans(id).values()), default=0)
    except FormatError as error:
        path = Path(*store.names[id][MANIFEST])
        cause = sentence(error.cause)
        if error.code == "unreadable":
            yield finding("unreadable", path, cause)
        else:
            yield finding("remote-damaged", path, f"{cause} {_NO_READS}", span=(error.position, None), offsets=offsets)
        return
    if (joined := store.file(id, JOINED_INDEXES)) and joined.size < needed:
        message = f"It has {joined.size:,} bytes, but its manifest places indexes up to byte {needed:,}. {_NO_READS}"
        yield finding("remote-damaged", joined.path, message, span=(joined.size, None), offsets=offsets)


def _missing(log: WholeLog, store: RemoteStore) -> Iterator[Finding]:
    """One finding for each row of uploads whose logs the copy lacks."""
    rows: list[list[RemoteSegment]] = [[]]
    for each in (each for each in log.remote if each.offsets):
        if each.segment is None and each.offsets.start < log.local.log_start_offset:
            rows[-1].append(each)
        else:
            rows += [[each], []] if each.segment is None else [[]]
    folders = {folder for each in log.remote for folder, _ in store.names.get(each.upload.id, {}).values()}
    folder = folders.pop() if len(folders) == 1 else store.root
    for row in filter(None, rows):
        upload, first, stop = row[0].upload, row[0].offsets.start, max(each.offsets.stop for each in row)
        which = f"it and {units.plural(len(row) - 1, 'later segment')}" if row[1:] else "it"
        is_local = first >= log.local.log_start_offset
        harm = "The broker still has these records, until local retention deletes them." if is_local else ""
        harm = harm or "Consumers stop here if the store lacks it too."
        message = f"The broker uploaded {which} for {log.name}, but this copy has no such log."
        path = folder / remote_name(upload.start_offset, upload.id, "log")
        severity: Severity = "warning" if is_local else "error"
        yield finding("remote-missing", path, f"{message} {harm}", severity=severity, offsets=(first, stop - 1))


def _never_uploaded(log: WholeLog) -> Iterator[Finding]:
    reached, local = log.start, log.local.log_start_offset
    for offsets in (*(each.offsets for each in log.remote if each.offsets), range(local, local + 1)):
        if reached < (stop := min(offsets.start, local)):
            message = (
                f"The log starts at {log.start}, but neither a local segment nor a finished upload in {REMOTE_TOPIC} "
                f"holds {offsets_text(reached, stop - 1)}. Consumers cannot read them."
            )
            advice = f"Do not delete anything in the store. Find out whether {REMOTE_TOPIC} has lost records."
            yield finding("remote-missing", log.path, message, offsets=(reached, stop - 1), advice=advice)
        reached = max(reached, offsets.stop)

"""A search a page at a time. A page notes only where its records lie, so it can be stored without their contents."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from segments.disk.inventory import Partition
from segments.disk.segment import Segment
from segments.errors import FormatError
from segments.format.records import Record, iter_records
from segments.insight.records.damaged import MATCH_IN_DAMAGE
from segments.insight.records.leftovers import copy_name
from segments.insight.records.log import ReadProblem
from segments.insight.records.marks import RecordMark
from segments.insight.records.query import RecordQuery
from segments.insight.records.search import FoundRecords, search
from segments.payloads.secrets import Masking, mask_record
from segments.progress import OnRead

_MAX_BYTES = 8 << 20  # of batches and records behind one page
_MAX_OBSTACLES = 20


class RecordLocation(NamedTuple):
    """Where a matching record lies."""

    log_dir: str  # its id
    folder: str
    file: str
    position: int
    offset: int
    mark: str | None


class ResumePoint(NamedTuple):
    """Where the next page of a search starts."""

    partition: int
    offset: int
    topic: str = ""
    copy: str = ""  # see `copy_name`; empty unless all copies are searched

    @classmethod
    def at(cls, partition: Partition, query: RecordQuery, offset: int = 0) -> "ResumePoint":
        return cls(partition.index, offset, partition.topic, copy_name(partition) if query.all_copies else "")

    @property
    def log(self) -> tuple[str, int, str]:
        """Logs are searched in this order."""
        return self.topic, self.partition, self.copy


class Matches(NamedTuple):
    """One page of a search."""

    places: list[RecordLocation]
    obstacles: list[ReadProblem]  # a few, with matches in damaged bytes first
    obstacle_count: int = 0
    next: ResumePoint | None = None  # None on the last page


def from_resume(
    partitions: Iterable[Partition], query: RecordQuery, resume: ResumePoint | None
) -> list[tuple[Partition, RecordQuery]]:
    """The partitions that are left to search, each with its query."""
    if resume is None:
        return [(each, query) for each in partitions]
    logs = ((each, ResumePoint.at(each, query).log) for each in partitions)
    resumed = query._replace(offset=resume.offset)
    return [(each, resumed if log == resume.log else query) for each, log in logs if log >= resume.log]


def collect_matches(
    searches: Iterable[tuple[Partition, RecordQuery]],
    limit: int,
    on_read: OnRead,
    on_change: Callable[[Matches], object],
    threads: int = 1,
) -> Matches:
    """Fill one page with up to `limit` matches. `on_change` is given the page as it grows.

    A full page keeps its `next` only if there is a further match, so the search goes on until it finds one.
    """
    matches, weight, weighed = Matches([], []), 0, None

    def items() -> Iterator[tuple[FoundRecords | ReadProblem, RecordQuery]]:
        for query, pairs in groupby(searches, lambda pair: pair[1]):
            for item in search([partition for partition, _ in pairs], query, on_read, threads=threads):
                yield from ((each, query) for each in (item.by_batch() if isinstance(item, FoundRecords) else [item]))

    for item, query in items():
        if isinstance(item, ReadProblem):
            matches = matches._replace(obstacle_count=matches.obstacle_count + 1)
            kept = sorted([*matches.obstacles, item], key=lambda each: each.code != MATCH_IN_DAMAGE)
            matches = matches._replace(obstacles=kept[:_MAX_OBSTACLES])
        else:
            where = (item.partition.log_dir.id, item.partition.name, item.segment.log.name, item.batch.position)
            weight, weighed = weight + (item.batch.size if where != weighed else 0), where
            for record in item.records:
                here = ResumePoint.at(item.partition, query, record.offset)
                if matches.next:
                    return matches._replace(next=max(matches.next, here, key=attrgetter("log", "offset")))
                matches.places.append(RecordLocation(*where, record.offset, item.mark))
                weight += record.size
                if len(matches.places) == limit or weight > _MAX_BYTES:
                    matches = matches._replace(next=here._replace(offset=record.offset + 1))
        on_change(matches)
    return matches._replace(next=None)


def load_matches(
    places: Iterable[dict[str, Any]], find: Callable[[str, str], Partition], *, show_secrets: bool = False
) -> Iterator[FoundRecords]:
    """The records at stored places. Those that a broker has removed or rewritten since are left out."""
    locations = (RecordLocation(**each) for each in places)
    for (log_dir, folder), in_folder in groupby(locations, attrgetter("log_dir", "folder")):
        partition = find(log_dir, folder)
        masking = Masking.for_topic(partition.topic, show_secrets)
        for (name, position, mark), in_batch in groupby(in_folder, attrgetter("file", "position", "mark")):
            file = partition.files.get(name) or partition.files.get(f"{name}.deleted")
            batch = Segment(file).batch_at(position) if file else None
            if file and batch:
                offsets, records = {place.offset for place in in_batch}, list[Record]()
                with suppress(FormatError):
                    records.extend(mask_record(each, masking) for each in iter_records(batch) if each.offset in offsets)
                yield FoundRecords(partition, Segment(file), batch, records, RecordMark(mark) if mark else None)

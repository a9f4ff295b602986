"""Finding the copies of each partition among folders and digests, and comparing them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self, get_args

from segments.disk.discovery import discover
from segments.disk.inventory import Partition
from segments.doctor.compare.comparison import Comparison, Status, compare_copies
from segments.doctor.compare.digest import SettingsOf, is_digest, read_digest
from segments.doctor.compare.pair import ReplicaCopy
from segments.doctor.compare.summary import FaultFinder, UnreadCopy, summarise
from segments.errors import SegscopeError
from segments.format.names import parse_folder_name
from segments.parallel import ordered_map
from segments.progress import OnRead


class CompareResult(NamedTuple):
    """The result of `compare`."""

    partitions: list[Comparison]  # worst first
    alone: list[str]  # partitions of which only one copy was given
    unread: list[UnreadCopy]


class _Candidate(NamedTuple):
    """A folder or a digest's summary, with what decides which others it is compared with."""

    key: tuple[str, int]
    cluster_id: str | None
    stage: str
    topic_id: str | None
    source: Partition | ReplicaCopy


class Comparer:
    """Sorts copies by partition, and compares them. `size` is about how many bytes `run` will read."""

    def __init__(
        self,
        partitions: Iterable[Partition],
        digests: Iterable[ReplicaCopy],
        *,
        topic: str | None,
        settings: SettingsOf,
        faults_in: FaultFinder,
    ) -> None:
        copies = [
            _Candidate(_key(p.name, p.key), p.log_dir.broker.cluster.id, p.stage, p.topic_id, p) for p in partitions
        ]
        for side in digests:
            own = side.summary
            key = _key(Path(own.path).name, (own.topic, own.partition))
            copies.append(_Candidate(key, own.cluster_id, own.stage, own.topic_id, side))
        groups = [group for group in _groups(copies) if topic in (None, group[0].key[0])]
        self.groups = [group for group in groups if len(group) > 1]
        self.alone = ["{}-{}".format(*group[0].key) for group in groups if len(group) == 1]
        self.settings = cache(settings)
        self.faults_in = faults_in
        self.size = sum(map(_bytes_to_read, self.groups))

    @classmethod
    def of_paths(
        cls,
        paths: Sequence[Path],
        *,
        cluster: str | None,
        topic: str | None,
        settings: SettingsOf,
        faults_in: FaultFinder,
    ) -> Self:
        """Find the copies under these paths. Each is a PATH or a digest."""
        digests = [path for path in dict.fromkeys(paths) if is_digest(path)]
        sides = [
            ReplicaCopy(summary, None, path.absolute()) for path in digests for summary in read_digest(path).replicas
        ]
        # A single file says nothing of the log around it.
        folders = [p.parent if p.suffix == ".log" and p.is_file() else p for p in paths if p not in digests]
        partitions = discover(folders, cluster=cluster).partitions if folders else ()
        comparing = cls(partitions, sides, topic=topic, settings=settings, faults_in=faults_in)
        if not comparing.groups:
            what = f"topic {topic!r}" if topic else "any partition"
            message = f"There are no two copies of {what} here. Give a second PATH or a digest."
            raise SegscopeError("nothing-to-compare", message)
        return comparing

    def run(self, on_read: OnRead, threads: int = 1) -> CompareResult:
        compared = ordered_map(self._compare, self.groups, threads, on_read, _bytes_to_read)
        outcomes = [each for some in compared for each in some]
        results = [each for each in outcomes if not isinstance(each, UnreadCopy)]
        unread = [each for each in outcomes if isinstance(each, UnreadCopy)]
        return CompareResult(sorted(results, key=lambda each: get_args(Status).index(each.status)), self.alone, unread)

    def _compare(self, group: list[_Candidate], on_read: OnRead) -> list[Comparison | UnreadCopy]:
        sides, outcomes = [], list[Comparison | UnreadCopy]()
        for source in (copy.source for copy in group):
            if isinstance(source, ReplicaCopy):
                sides.append(source)
                continue
            try:
                summary = summarise(source, self.settings(source.log_dir.broker.cluster), self.faults_in, on_read)
                sides.append(ReplicaCopy(summary, source))
            except SegscopeError as error:
                outcomes.append(UnreadCopy(source.path, error.message))
        if len(sides) > 1:
            sides.sort(key=lambda side: side.summary.broker or 0)
            outcomes.append(compare_copies(group[0].key, sides, on_read))
        for partition in _folders(group):
            partition.forget()
        return outcomes


def _folders(group: list[_Candidate]) -> list[Partition]:
    return [copy.source for copy in group if isinstance(copy.source, Partition)]


def _bytes_to_read(group: list[_Candidate]) -> int:
    return len(group) * sum(each.log_bytes for each in _folders(group))


def _key(folder: str, key: tuple[str, int]) -> tuple[str, int]:
    """The topic and partition by a folder's name, in which `orders-0.bak` counts as `orders-0`."""
    named = parse_folder_name(folder) or parse_folder_name(folder.rpartition(".")[0])
    return (named.topic, named.partition) if named else key


def _groups(copies: list[_Candidate]) -> Iterator[list[_Candidate]]:
    """The copies in groups that are to be compared with each other."""
    if len(copies) == 2 and (copies[0].key == copies[1].key or any(not _is_named(copy) for copy in copies)):
        yield sorted(copies, key=lambda copy: not _is_named(copy))  # two folders were given, to be compared
        return
    by_key: dict[tuple[str, int], list[_Candidate]] = defaultdict(list)
    for copy in copies:
        by_key[copy.key].append(copy)
    for _, namesakes in sorted(by_key.items()):
        serving = {copy.topic_id for copy in namesakes if not copy.stage}
        # A folder that awaits deletion is usually of an earlier topic.
        kept = (copy for copy in namesakes if copy.stage != "delete")
        wanted = [copy for copy in kept if not copy.stage or copy.topic_id in {*serving, None}]
        clusters = sorted({copy.cluster_id for copy in wanted if copy.cluster_id})
        if len(clusters) > 1:
            groups = ([copy for copy in wanted if copy.cluster_id == cluster_id] for cluster_id in (*clusters, None))
            yield from filter(None, groups)
        elif wanted:
            yield wanted


def _is_named(copy: _Candidate) -> bool:
    """Whether the copy's folder is named like a partition."""
    source = copy.source
    return copy.key[0] != (source.name if isinstance(source, Partition) else Path(source.summary.path).name)

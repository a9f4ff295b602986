"""Replicas and duplicate folders side by side: the first offset that differs, who is ahead, and who is whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple

from segments.disk.discovery import discover
from segments.disk.partition import Partition
from segments.disk.site import Cluster
from segments.doctor.compare.digest import Progress, is_digest, read_digest
from segments.doctor.compare.pair import Found, Side, first_difference
from segments.doctor.compare.summary import DamagedRange, EpochRange, Summary, summarise
from segments.doctor.findings import offsets_text
from segments.errors import SegscopeError
from segments.format.names import parse_folder_name
from segments.insight.settings import Settings

Status = Literal["diverged", "other-topic", "damaged", "behind", "same"]  # worst first
_ORDER = ("diverged", "other-topic", "damaged", "behind", "same")


class Replica(NamedTuple):
    broker: int | None
    path: Path
    digest: Path | None  # the file that stands in for it
    topic_id: str | None
    log_start_offset: int
    log_end_offset: int
    ahead: bool  # no other goes further, and some end sooner
    whole: bool
    damage: tuple[DamagedRange, ...]
    epochs: tuple[EpochRange, ...]


class Difference(NamedTuple):
    """The first between two replicas, which are given by their places in the list."""

    kind: str
    first_offset: int
    last_offset: int
    exact: bool  # or else it lies somewhere between the two offsets
    replicas: tuple[int, int]
    leader_epochs: tuple[int | None, int | None]
    message: str


class Comparison(NamedTuple):
    topic: str
    partition: int
    status: Status
    first_difference: int | None
    summary: str
    replicas: tuple[Replica, ...]
    differences: tuple[Difference, ...]
    unverified_offsets: int

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"

    @property
    def is_bad(self) -> bool:
        return self.status not in ("same", "behind")


class Compared(NamedTuple):
    partitions: list[Comparison]  # worst first
    alone: list[str]  # partitions of which only one copy was given


class _Copy(NamedTuple):
    """A side that has not been read yet."""

    key: tuple[str, int]
    cluster_id: str | None
    stage: str
    topic_id: str | None
    source: Partition | Side


def compare_paths(
    paths: Sequence[Path], *, cluster: str | None = None, topic: str | None = None, progress: Progress | None = None
) -> Compared:
    """Each path is a PATH or a digest."""
    digests = [path for path in paths if is_digest(path)]
    sides = [Side(summary, None, path.absolute()) for path in digests for summary in read_digest(path).replicas]
    # A single file says nothing of the log around it.
    folders = [
        path.parent if path.suffix == ".log" and path.is_file() else path for path in paths if path not in digests
    ]
    partitions = list(discover(folders, cluster=cluster).partitions) if folders else []
    compared = compare(partitions, sides, topic=topic, progress=progress)
    if not compared.partitions:
        what = f"topic {topic!r}" if topic else "any partition"
        raise SegscopeError(
            "nothing-to-compare", f"There are no two copies of {what} here. Give a second PATH or a digest."
        )
    return compared


def compare(
    partitions: Iterable[Partition],
    digests: Iterable[Side] = (),
    *,
    topic: str | None = None,
    progress: Progress | None = None,
) -> Compared:
    copies = [_Copy(_key(p.name, p.key), p.log_dir.broker.cluster.id, p.stage, p.topic_id, p) for p in partitions]
    for side in digests:
        own = side.summary
        copies.append(
            _Copy(_key(Path(own.path).name, (own.topic, own.partition)), own.cluster_id, own.stage, own.topic_id, side)
        )
    groups = [group for group in _groups(copies) if topic in (None, group[0].key[0])]
    settings: dict[Cluster, Settings] = {}

    def read(source: Partition | Side) -> Side:
        if isinstance(source, Side):
            return source
        cluster = source.log_dir.broker.cluster
        return Side(summarise(source, settings.get(cluster) or settings.setdefault(cluster, Settings(cluster))), source)

    results, several = [], [group for group in groups if len(group) > 1]
    for done, group in enumerate(several):
        if progress:
            progress(done, len(several), "{}-{}".format(*group[0].key))
        results.append(_judge(group[0].key, [read(copy.source) for copy in group]))
        for copy in group:
            if isinstance(copy.source, Partition):
                copy.source.forget()
    alone = ["{}-{}".format(*group[0].key) for group in groups if len(group) == 1]
    return Compared(sorted(results, key=lambda each: _ORDER.index(each.status)), alone)


def _key(folder: str, key: tuple[str, int]) -> tuple[str, int]:
    """`orders-0.bak` is a copy of `orders-0`."""
    named = parse_folder_name(folder) or parse_folder_name(folder.rpartition(".")[0])
    return (named.topic, named.partition) if named else key


def _groups(copies: list[_Copy]) -> Iterator[list[_Copy]]:
    if len(copies) == 2 and (copies[0].key == copies[1].key or any(not _is_named(copy) for copy in copies)):
        yield sorted(copies, key=lambda copy: not _is_named(copy))  # two folders were given, to be compared
        return
    by_key: dict[tuple[str, int], list[_Copy]] = defaultdict(list)
    for copy in copies:
        by_key[copy.key].append(copy)
    for _, namesakes in sorted(by_key.items()):
        serving = {copy.topic_id for copy in namesakes if not copy.stage}
        # A folder that awaits deletion is usually of an earlier topic.
        wanted = [
            copy
            for copy in namesakes
            if copy.stage != "delete" and (not copy.stage or copy.topic_id in {*serving, None})
        ]
        clusters = sorted({copy.cluster_id for copy in wanted if copy.cluster_id})
        for cluster_id in [*clusters, None] if len(clusters) > 1 else [None]:
            if group := [copy for copy in wanted if len(clusters) < 2 or copy.cluster_id == cluster_id]:
                yield group


def _is_named(copy: _Copy) -> bool:
    source = copy.source
    return copy.key[0] != (source.name if isinstance(source, Partition) else Path(source.summary.path).name)


def _judge(key: tuple[str, int], sides: list[Side]) -> Comparison:
    summaries, labels = [side.summary for side in sides], _labels([side.summary for side in sides])
    differences, unverified, lacking = [], 0, set[int]()
    for left, right in combinations(range(len(sides)), 2):
        if len({summaries[left].topic_id, summaries[right].topic_id} - {None}) < 2:
            found, unseen = first_difference(sides[left], sides[right])
            unverified = max(unverified, unseen)
            if found:
                differences.append(_difference(found, (left, right), sides, labels))
                lacking |= {number for number in (left, right) if sides[number] is found.lacking}
    differences.sort(key=lambda each: each.first_offset)

    ends = [each.log_end_offset for each in summaries]
    replicas = tuple(
        Replica(
            *(each.broker, Path(each.path), side.digest, each.topic_id, each.log_start_offset, each.log_end_offset),
            ahead=min(ends) < each.log_end_offset == max(ends),
            whole=not each.damage and number not in lacking,
            damage=each.damage,
            epochs=each.epochs,
        )
        for number, (side, each) in enumerate(zip(sides, summaries, strict=True))
    )
    harms = [(each.damage[0], label) for each, label in zip(summaries, labels, strict=True) if each.damage]
    sentences = [differences[0].message] if differences else []
    other_topic = len({each.topic_id for each in summaries} - {None}) > 1
    if other_topic:
        sentences.append("The topic ids differ, so these are not all copies of one log.")
    sentences += [f"Damaged: {label}, at {offsets_text(harm.first_offset, harm.last_offset)}." for harm, label in harms]
    if not all(each.whole for each in replicas):
        whole = [label for each, label in zip(replicas, labels, strict=True) if each.whole]
        sentences.append(f"Whole: {', '.join(whole)}." if whole else "None is whole.")
    status: Status = "diverged" if differences else "other-topic" if other_topic else "damaged" if harms else "same"
    if status == "same":
        sentences.append("They agree." if min(ends) == max(ends) else "They agree as far as all go.")
    if min(ends) < max(ends):
        status = "behind" if status == "same" else status
        ahead = ", ".join(label for each, label in zip(replicas, labels, strict=True) if each.ahead)
        sentences.append(f"Ahead: {ahead}, by {max(ends) - min(ends):,} (log end {max(ends)}).")
    firsts = [each.first_offset for each in (*differences, *(harm for harm, _ in harms))]
    return Comparison(
        *key, status, min(firsts, default=None), " ".join(sentences), replicas, tuple(differences), unverified
    )


def _labels(summaries: list[Summary]) -> list[str]:
    brokers = [each.broker for each in summaries]
    return [
        f"broker {each.broker}" if each.broker is not None and brokers.count(each.broker) == 1 else each.path
        for each in summaries
    ]


def _difference(found: Found, pair: tuple[int, int], sides: list[Side], labels: list[str]) -> Difference:
    one, other = (labels[number] for number in pair)
    epochs = sides[pair[0]].epoch_at(found.first_offset), sides[pair[1]].epoch_at(found.first_offset)
    where = f"From offset {found.first_offset}" if found.exact else f"Somewhere in {offsets_text(*found[1:3])}"
    if found.kind == "missing":
        lacks, has = (one, other) if found.lacking is sides[pair[0]] else (other, one)
        what = f"{lacks} lacks records that {has} has"
    elif epochs[0] != epochs[1]:
        what = f"{one} has records of leader epoch {epochs[0]}, and {other} of epoch {epochs[1]}"
    else:
        what = f"{one} and {other} have different records"
    return Difference(*found[:4], pair, epochs, f"{where}, {what}.")

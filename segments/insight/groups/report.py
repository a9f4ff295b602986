"""Groups: how far each has read, how far behind it is, who its members are, and how much log it causes."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from segments.disk.inventory import Cluster, Partition
from segments.disk.partition_cache import PartitionCache
from segments.disk.replicas import Replicas
from segments.errors import FormatError, SegscopeError, did_you_mean
from segments.format.records import iter_records
from segments.format.walk import Run
from segments.insight import coordinators
from segments.insight.caveats import Caveat
from segments.insight.coordinators import Coverage, Loaded
from segments.insight.groups.positions import MemberInfo, Position, Positions, Shares
from segments.insight.groups.stuck import Stuck, StuckGroups
from segments.insight.rows import Rows, one_each
from segments.parallel import default_threads
from segments.payloads.internal import OFFSETS_TOPIC, SHARE_TOPIC
from segments.progress import OnRead
from segments.replay.coordinator import SharePositions
from segments.replay.groups import Group, Key, replay_groups


class GroupInfo(NamedTuple):
    group: str
    type: str
    state: str
    protocol_type: str
    assignor: str | None
    epoch: int | None
    coordinator_partition: int
    coordinator: int | None
    coordinator_address: str | None
    lag: int | None  # over the partitions where it is known
    partitions: int
    warnings: int
    committed_at: int | None
    members: tuple[MemberInfo, ...]
    complete: bool  # False where its newest commits and members may lie in damage
    stuck: bool = False


class GroupUsage(NamedTuple):
    """A group's share of `__consumer_offsets`, in one replica."""

    group: str
    partition: int
    records: int
    bytes: int
    compactable_bytes: int
    deleted: bool


@dataclass(frozen=True)
class GroupsReport:
    """The groups by name. Positions are in the order of group, topic and partition."""

    offsets: Rows[Position]
    uncommitted: Rows[Position]  # assigned to a member, or with a pending commit, but with no commit that counts
    groups: list[GroupInfo]
    usage: Rows[GroupUsage]  # heaviest first
    stuck: list[Stuck]
    complete: bool
    incomplete_because: list[Caveat]
    notes: list[Caveat]
    _warned: Rows[Position]

    @property
    def warned(self) -> Rows[Position]:
        """Those of `offsets` that have a warning other than that their partition is not here."""
        return self._warned


_GROUPS = PartitionCache[Loaded[dict[str, Group]]](512)
_SHARES = PartitionCache[Loaded[Shares]](512)


def _load_groups(partition: Partition, on_read: OnRead | None = None) -> Loaded[dict[str, Group]]:
    return _GROUPS.get(partition, lambda: coordinators.load_latest(partition, replay_groups, on_read))


def _load_shares(partition: Partition, on_read: OnRead | None = None) -> Loaded[Shares]:
    shares = SharePositions()

    def add(run: Run) -> Iterator[FormatError]:
        for batch in run.batches():
            try:
                for record in iter_records(batch):
                    shares.apply(record)
            except FormatError as error:
                yield FormatError(error.cause, position=batch.position)

    def read() -> Loaded[Shares]:
        return Loaded(shares.positions, partition.log_dir.broker.id, coordinators.read_log(partition, add, on_read))

    return _SHARES.get(partition, read)


def bytes_to_read(cluster: Cluster, names: Collection[str] = ()) -> int:
    """About how much `describe_groups` reads."""
    replicas = Replicas(cluster)
    only = coordinators.homes_of(replicas, OFFSETS_TOPIC, names) if names else None
    copies = coordinators.best_copies(replicas, OFFSETS_TOPIC, only)
    copies += () if names else coordinators.best_copies(replicas, SHARE_TOPIC)
    return sum(copy.log_bytes for copy in copies)


def describe_groups(
    cluster: Cluster,
    names: Collection[str] = (),
    topic: str | None = None,
    on_read: OnRead | None = None,
    now: int | None = None,
    threads: int | None = None,
) -> GroupsReport:
    """All groups, or those named. A name that cannot be found is an error, which says whether it might exist."""
    replicas, threads = Replicas(cluster), threads or default_threads()
    loaded, notes = _read_coordinators(replicas, names, threads, on_read)
    every = ((index, group) for index, each in loaded.items() for group in each.state.values())
    found = sorted((item for item in every if not names or item[1].name in names), key=lambda item: item[1].name)
    homes = {index: loaded[index] for index, _ in found}
    if names:
        notes = coordinators.damage_notes(OFFSETS_TOPIC, homes.values())

    shares: Shares = {}
    if any(group.type == "share" for _, group in found):
        states = coordinators.load_topic(replicas, SHARE_TOPIC, _load_shares, threads, on_read)
        notes += coordinators.coverage(replicas, SHARE_TOPIC, states, dict.fromkeys(states, ())).notes
        shares = {key: position for each in states.values() for key, position in each.state.items()}

    # Positions are made once here for the sums, and again for whoever wants to see them.
    finder, shown, infos, uncommitted, warned = Positions(replicas, shares), list[Group](), [], [], []
    obstacles = StuckGroups(replicas, cluster.now() if now is None else now, threads, on_read)
    for index, group in (item for item in found if item[1].exists):
        if on_read:
            on_read(0)
        members = finder.members(group)
        rows = list(finder.of(group, members, topic))
        if rows or topic is None:
            shown.append(group)
            infos.append(info := _summary(group, index, members, rows, replicas, not loaded[index].faults))
            uncommitted.append([row.committed_offset for row in rows].count(None))
            warned.append(info.warnings and sum(map(_is_warned, rows)))
            if info.complete:  # a commit from a damaged log may be an old one, which says nothing of where the group is
                obstacles.add(group, rows)
    stuck = sorted(obstacles.find())
    stuck_groups = {each.group for each in stuck}
    notes += [*finder.missing_ends.values(), *obstacles.caveats]
    if absent := sorted(key for key, bounds in finder.bounds.items() if bounds.warning == "partition-not-here"):
        listed = coordinators.some_partitions(absent) + replicas.whereabouts(absent)
        notes.append(Caveat("missing-partitions", f"Lag is unknown in partitions that are not here: {listed}."))

    def positions(counts: list[int], is_wanted: Callable[[Position], bool]) -> Rows[Position]:
        return Rows(shown, counts, lambda group: filter(is_wanted, finder.of(group, finder.members(group), topic)))

    committed = [info.partitions - count for info, count in zip(infos, uncommitted, strict=True)]
    read = [*finder.bounds, *((OFFSETS_TOPIC, index) for index in homes)]
    return GroupsReport(
        offsets=positions(committed, lambda row: row.committed_offset is not None),
        uncommitted=positions(uncommitted, lambda row: row.committed_offset is None),
        groups=[info._replace(stuck=True) if info.group in stuck_groups else info for info in infos],
        usage=one_each(sorted(found, key=lambda item: -item[1].bytes), lambda item: _usage(*item)),
        stuck=stuck,
        complete=not notes,
        incomplete_because=notes,
        notes=notes + coordinators.replica_notes(replicas, read) + _remote_notes(sorted(finder.read_remotely)),
        _warned=positions(warned, _is_warned),
    )


def _read_coordinators(
    replicas: Replicas, names: Collection[str], threads: int, on_read: OnRead | None
) -> tuple[dict[int, Loaded[dict[str, Group]]], list[Caveat]]:
    """The partitions that hold the named groups, or else all of them with what is missing."""

    def load(only: set[int] | None) -> tuple[dict[int, Loaded[dict[str, Group]]], str | None]:
        loaded = coordinators.load_topic(replicas, OFFSETS_TOPIC, _load_groups, threads, on_read, only)
        here = {name for each in loaded.values() for name in names if name in each.state and each.state[name].exists}
        return loaded, next((name for name in names if name not in here), None)

    if names:
        loaded, lacking = load(coordinators.homes_of(replicas, OFFSETS_TOPIC, names))
        if lacking is None:
            return loaded, []
    # A name that is not at home may be misspelt, or the topic may have another number of partitions than is assumed.
    loaded, lacking = load(None)
    covered = coordinators.coverage(replicas, OFFSETS_TOPIC, loaded, {n: each.state for n, each in loaded.items()})
    if lacking is not None:
        raise _not_found(lacking, covered, loaded, replicas)
    return loaded, list(covered.notes)


def _is_warned(row: Position) -> bool:
    return row.has_warning and row.committed_offset is not None


def _usage(index: int, group: Group) -> GroupUsage:
    return GroupUsage(group.name, index, group.records, group.bytes, group.bytes - group.live_bytes, not group.exists)


def _remote_notes(keys: list[Key]) -> list[Caveat]:
    message = f"A group reads next from remote storage in {coordinators.some_partitions(keys)}."
    return [Caveat("remote", f"{message} The broker serves those records, but they are not here.")] if keys else []


def positions_in(cluster: Cluster, topic: str, partition: int, budget: int = 8 << 20) -> list[Position] | None:
    """Every group's position in one partition, without reading more than `budget` bytes.

    Where the coordinators' logs are larger, it goes by the last `describe_groups`; None if there has been none.
    """
    replicas, cheap = Replicas(cluster), bytes_to_read(cluster) <= budget
    copies = [coordinators.best_copies(replicas, name) for name in (OFFSETS_TOPIC, SHARE_TOPIC)]
    groups = [_load_groups(copy) if cheap else _GROUPS.last(copy) for copy in copies[0]]
    shares = [_load_shares(copy) if cheap else _SHARES.last(copy) for copy in copies[1]]
    if None in groups:
        return None
    finder = Positions(replicas, {key: value for each in shares if each for key, value in each.state.items()})
    readers = (group for each in groups if each for group in each.state.values())
    rows = (row for group in readers for row in finder.of(group, [], topic, partition))
    return sorted((row for row in rows if row.committed_offset is not None), key=lambda row: row.group)


def _not_found(
    name: str, covered: Coverage, loaded: dict[int, Loaded[dict[str, Group]]], replicas: Replicas
) -> SegscopeError:
    if (home := covered.home_of(name)) is not None and home in covered.missing:
        where = f"{OFFSETS_TOPIC}-{home}{replicas.whereabouts([(OFFSETS_TOPIC, home)])}"
        message = f"Group {name!r} would be in {where}, which is not under the given paths."
        return SegscopeError("coordinator-not-found", message, field="group")
    if home is not None and (faults := loaded[home].faults):
        message = f"Group {name!r} may be in the part of {OFFSETS_TOPIC}-{home} that cannot be read: {faults[0]}"
        return SegscopeError("coordinator-not-found", message, field="group")
    groups = [group for each in loaded.values() for group in each.state.values()]
    if any(group.name == name for group in groups):
        return SegscopeError("group-not-found", f"Group {name!r} was deleted, or has expired.", field="group")
    hint = did_you_mean(name, (group.name for group in groups if group.exists))
    return SegscopeError("group-not-found", f"There is no group {name!r}.{hint}", field="group")


def _summary(
    group: Group, index: int, members: list[MemberInfo], rows: list[Position], replicas: Replicas, complete: bool
) -> GroupInfo:
    coordinator, lags = replicas.leader(OFFSETS_TOPIC, index), [row.lag for row in rows if row.lag is not None]
    return GroupInfo(
        group=group.name,
        type=group.type,
        state=group.state,
        protocol_type=group.protocol_type,
        assignor=group.assignor,
        epoch=group.epoch,
        coordinator_partition=index,
        coordinator=coordinator,
        coordinator_address=replicas.address(coordinator),
        lag=sum(lags) if lags else None,
        partitions=len(rows),
        warnings=sum(row.has_warning for row in rows),
        committed_at=max([row.committed_at for row in rows if row.committed_at is not None], default=None),
        members=tuple(members),
        complete=complete,
    )

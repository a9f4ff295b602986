"""A group's commits and assignments, set against the partitions that they are about."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from segments.disk.remote import remote_offsets
from segments.disk.replicas import Replicas
from segments.insight.caveats import Caveat
from segments.insight.missing import missing_end
from segments.replay.coordinator import SharePosition
from segments.replay.groups import Assigned, Group, Key, Member, OffsetCommit

Shares = dict[tuple[str, str, int], SharePosition]

WARNINGS = {
    "below-log-start": "The commit is below the log start: the records in between are gone unread.",
    "beyond-log-end": "The commit is beyond the log end: the log was cut or made anew, or this copy is behind.",
    "earlier-topic": "The commit was made in an earlier topic of this name.",
    "topic-deleted": "The topic no longer exists.",
    "partition-not-here": "The partition is not under the given paths, so its log end is unknown.",
    "partition-unreadable": "The partition cannot be read, so its log end is unknown.",
    "log-end-missing": "The end of the log is damaged or missing, so the lag may be higher.",
}


class Position(NamedTuple):
    """A group's position in one partition.

    A share group's `committed_offset` is its start offset, and its lag leaves out what is done beyond that.
    """

    group: str
    topic: str
    partition: int
    committed_offset: int | None
    log_end_offset: int | None
    lag: int | None
    group_type: str
    log_start_offset: int | None
    committed_at: int | None
    pending_offset: int | None  # committed inside a transaction that is still open
    member_id: str | None
    warning: str | None  # a key of WARNINGS

    @property
    def has_warning(self) -> bool:
        """Whether the group is in trouble here. A partition that is not at hand is no sign of that."""
        return self.warning not in (None, "partition-not-here")


class MemberAssignment(NamedTuple):
    topic: str
    partitions: tuple[int, ...]


class MemberInfo(NamedTuple):
    member_id: str
    instance_id: str | None
    client_id: str
    host: str
    subscription: tuple[str, ...]
    assignment: tuple[MemberAssignment, ...]


class _Bounds(NamedTuple):
    """What a position needs to know of its partition. Without a start and an end, `warning` says why."""

    start: int | None = None
    end: int | None = None
    topic_id: str | None = None
    remote: range = range(0)  # the offsets that are only in remote storage
    warning: str | None = None


class Positions:
    """Works out groups' positions and lag. It reads each partition's bounds once."""

    def __init__(self, replicas: Replicas, shares: Shares) -> None:
        self.replicas = replicas
        self.bounds: dict[Key, _Bounds] = {}
        self.read_remotely: set[Key] = set()  # where the record at a commit is only in remote storage
        self.missing_ends: dict[Key, Caveat] = {}
        self._shares: dict[str, dict[tuple[str, int], SharePosition]] = {}
        for (group, topic_id, partition), position in shares.items():
            self._shares.setdefault(group, {})[topic_id, partition] = position

    def members(self, group: Group) -> list[MemberInfo]:
        def described(member: Member) -> MemberInfo:
            assignment = (
                MemberAssignment(self._name(each), tuple(sorted(each.partitions))) for each in member.assignment
            )
            identity = member.member_id, member.instance_id, member.client_id, member.host
            return MemberInfo(*identity, member.subscription, tuple(sorted(assignment)))

        return sorted(map(described, group.members()), key=lambda member: member.member_id)

    def of(
        self, group: Group, members: list[MemberInfo], topic: str | None, partition: int | None = None
    ) -> Iterator[Position]:
        owners = {(a.topic, index): m.member_id for m in members for a in m.assignment for index in a.partitions}
        kind = group.type
        shared, done = self._shared(group) if kind == "share" else ({}, {})
        others = dict.fromkeys([*owners, *group.pending]) | shared
        commits = {key: each for key, each in others.items() if topic in (None, key[0]) and partition in (None, key[1])}
        commits |= group.commits_in(topic, partition)
        pending = {key: commit[0] for key, commit in group.pending.items()}
        for key, commit in sorted(commits.items()):
            start, end, topic_id, remote, warning = self.bounds.get(key) or self._read_bounds(key)
            stored, when, its_topic_id, _ = commit or (-1, None, None, None)
            offset, lag = stored if stored >= 0 else None, None
            if offset is not None and offset in remote:
                self.read_remotely.add(key)
            if its_topic_id and topic_id and its_topic_id != topic_id:
                warning = "earlier-topic"
            elif offset is not None and start is not None and end is not None:
                lag = None if (skipped := done.get(key, 0)) is None else end - offset - skipped
                if offset < start:
                    warning = "below-log-start"
                elif key in self.missing_ends:
                    warning = "log-end-missing"
                elif offset > end:
                    warning = "beyond-log-end"
            awaited, owner = pending.get(key), owners.get(key)
            yield Position(group.name, key[0], key[1], offset, end, lag, kind, start, when, awaited, owner, warning)

    def _shared(self, group: Group) -> tuple[dict[Key, OffsetCommit | None], dict[Key, int | None]]:
        """A share group's start offsets as commits, and how many records beyond each are done with."""
        topics = {topic.topic_id: topic for topic in group.share_topics()}
        commits: dict[Key, OffsetCommit | None] = {
            (self._name(t), n): None for t in topics.values() for n in t.partitions
        }
        done = {}
        for (topic_id, index), share in self._shares.get(group.name, {}).items():
            if share.start_offset is not None:
                key = self._name(topics.get(topic_id) or Assigned(None, topic_id, ())), index
                commits[key], done[key] = (share.start_offset, share.updated_at, topic_id, None), share.delivered
        return commits, done

    def _read_bounds(self, key: Key) -> _Bounds:
        copy = self.replicas.best(*key)
        if missing := copy and missing_end(copy, self.replicas.ranked(*key)):
            self.missing_ends[key] = missing
        if copy is None:
            deleted = self.replicas.knows_all_topics and self.replicas.state(*key) is None
            bounds = _Bounds(warning="topic-deleted" if deleted else "partition-not-here")
        elif missing and missing.code == "unreadable":
            bounds = _Bounds(warning="partition-unreadable")
        else:
            remote = remote_offsets(copy)
            bounds = _Bounds(remote.start, copy.log_end_offset, copy.topic_id, remote)
        self.replicas.release(*key)
        return self.bounds.setdefault(key, bounds)

    def _name(self, assigned: Assigned) -> str:
        """The topic's name, or failing all else its id."""
        topic_id, image = assigned.topic_id or "", self.replicas.image_of()
        if assigned.topic is not None:
            return assigned.topic
        if image and topic_id in image.topics_by_id:
            return image.topics_by_id[topic_id].name
        return self._folder_names.get(topic_id, topic_id)

    @cached_property
    def _folder_names(self) -> dict[str | None, str]:
        folders = (copies[0] for topic in self.replicas.cluster.topics.values() for copies in topic.replicas.values())
        return {folder.topic_id: folder.topic for folder in folders}

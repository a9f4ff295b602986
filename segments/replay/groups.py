"""Groups, their members and their committed offsets, from the surviving records of `__consumer_offsets`."""

import builtins
from array import array
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from segments.errors import FormatError
from segments.payloads import internal
from segments.payloads.schemas import ZERO_UUID, Fields
from segments.replay.latest import LatestByKey

GroupType = Literal["classic", "consumer", "share", "streams"]
Key = tuple[str, int]  # a topic and a partition

_OFFSET_COMMIT = 1
_COMMITS = ("OffsetCommitKey", "LegacyOffsetCommitKey")
_PREFIXES: dict[GroupType, str] = {"consumer": "ConsumerGroup", "streams": "StreamsGroup", "share": "ShareGroup"}
_STABLE_MEMBER = {"consumer": 0, "streams": 1}

# The offset, its timestamp, the topic's id, and when it expires, which only clients before Kafka 2.1 chose.
# A plain tuple is made three times as fast as a named one, and there are millions.
OffsetCommit = tuple[int, int, str | None, int | None]


class _Columns(NamedTuple):
    """What a group's commits have besides their numbers. Groups that read the same partitions share one."""

    keys: tuple[Key, ...] = ()
    topic_ids: tuple[str | None, ...] = ()
    expiries: tuple[int | None, ...] = ()


_NO_COLUMNS = _Columns()
_NOTHING: Mapping[Any, Any] = MappingProxyType({})  # even an empty dict for each of 100,000 groups adds up


class Assigned(NamedTuple):
    """A member's partitions of one topic, which is given by its name, its id or its streams subtopology."""

    topic: str | None
    topic_id: str | None
    partitions: tuple[int, ...]


class Member(NamedTuple):
    member_id: str
    instance_id: str | None
    client_id: str
    host: str
    subscription: tuple[str, ...]
    assignment: tuple[Assigned, ...]


@dataclass(slots=True)
class Group:
    """A group's commits, members and share of the log."""

    name: str
    pending: Mapping[Key, OffsetCommit]  # inside open transactions
    values: Mapping[str, dict[str, Fields]]  # by record type, then by member id or ""
    records: int = 0  # in the log, superseded ones included
    bytes: int = 0
    live_bytes: int = 0  # what compaction would keep
    _columns: _Columns = _NO_COLUMNS
    _numbers: builtins.bytes = b""  # the commits' offsets and then their timestamps, as 64-bit integers

    @property
    def commits(self) -> dict[Key, OffsetCommit]:
        """The commits that count. They are unpacked at each call."""
        return self.commits_in(None, None)

    def commits_in(self, topic: str | None, partition: int | None) -> dict[Key, OffsetCommit]:
        (keys, topic_ids, expiries), numbers = self._columns, array("q", self._numbers)
        every = zip(
            keys, zip(numbers[: len(keys)], numbers[len(keys) :], topic_ids, expiries, strict=True), strict=True
        )
        if topic is None and partition is None:
            return dict(every)
        return {key: commit for key, commit in every if topic in (None, key[0]) and partition in (None, key[1])}

    @property
    def exists(self) -> bool:
        return bool(self._numbers or self.pending or self.values)

    @property
    def type(self) -> GroupType:
        """The group's type. A group that has nothing but commits counts as classic, as it does for Kafka."""
        if not self.values:
            return "classic"
        if "ShareGroupStatePartitionMetadata" in self.values:  # all that a group has which a reset made
            return "share"
        return next((kind for kind, prefix in _PREFIXES.items() if prefix + "Metadata" in self.values), "classic")

    @property
    def protocol_type(self) -> str:
        return self._value("GroupMetadata").get("protocolType", "") if self.type == "classic" else self.type

    @property
    def assignor(self) -> str | None:
        if self.type == "classic":
            return self._value("GroupMetadata").get("protocol")
        chosen = [member.get("serverAssignor") for member in self._of_members("MemberMetadata").values()]
        return max(filter(None, chosen), key=chosen.count, default=None)

    @property
    def epoch(self) -> int | None:
        """The group's epoch, or a classic group's generation."""
        if self.type == "classic":
            return self._value("GroupMetadata").get("generation")
        return self._own("Metadata").get("epoch")

    @property
    def changed_at(self) -> int | None:
        """When a classic group entered its state. None before Kafka 2.1."""
        time: int = self._value("GroupMetadata").get("currentStateTimestamp", -1)
        return None if time == -1 else time

    @property
    def state(self) -> str:
        """The group's state. A classic group writes nothing while it rebalances, so it is only seen Empty or Stable."""
        if not (self._value("GroupMetadata").get("members") or self._of_members("MemberMetadata")):
            return "Empty"
        if self.type in ("classic", "share"):
            return "Stable"
        validated = self._own("Metadata").get("validatedTopologyEpoch")
        if self.type == "streams" and validated != self._own("Topology").get("epoch"):
            return "NotReady"
        target = self._own("TargetAssignmentMetadata").get("assignmentEpoch", 0)
        if (self.epoch or 0) > target:
            return "Assigning"
        current, wanted = self._of_members("CurrentMemberAssignment"), (_STABLE_MEMBER[self.type], target)
        members = [current.get(member, {}) for member in self._of_members("MemberMetadata")]
        return "Stable" if all((m.get("state"), m.get("memberEpoch")) == wanted for m in members) else "Reconciling"

    def members(self) -> list[Member]:
        if self.type == "classic":
            consumers = self.protocol_type == "consumer"
            return [_classic_member(member, consumers) for member in self._value("GroupMetadata").get("members", ())]
        current = self._of_members("CurrentMemberAssignment")
        return [
            Member(
                member_id,
                member.get("instanceId"),
                member["clientId"],
                member["clientHost"],
                member.get("subscribedTopicNames", ()),
                self._assignment(current.get(member_id, {})),
            )
            for member_id, member in self._of_members("MemberMetadata").items()
        ]

    def share_topics(self) -> list[Assigned]:
        """The partitions for which a share group has state in `__share_group_state`."""
        topics = self._value("ShareGroupStatePartitionMetadata").get("initializedTopics", ())
        return [Assigned(topic["topicName"], topic["topicId"], topic["partitions"]) for topic in topics]

    def _assignment(self, current: Fields) -> tuple[Assigned, ...]:
        sources = {
            part["subtopologyId"]: (*part["sourceTopics"], *(t["name"] for t in part["repartitionSourceTopics"]))
            for part in self._own("Topology").get("subtopologies", ())
        }
        return (
            *(Assigned(None, item["topicId"], item["partitions"]) for item in current.get("assignedPartitions", ())),
            *(
                Assigned(topic, None, task["partitions"])
                for task in current.get("activeTasks", ())
                for topic in sources.get(task["subtopologyId"], ())
            ),
        )

    def _value(self, record_type: str) -> Fields:
        return self.values.get(record_type, {}).get("", {})

    def _own(self, suffix: str) -> Fields:
        return self._value(_PREFIXES.get(self.type, "") + suffix)

    def _of_members(self, suffix: str) -> dict[str, Fields]:
        return self.values.get(_PREFIXES.get(self.type, "") + suffix, {})


def _classic_member(member: Fields, is_consumer: bool) -> Member:
    subscription, assignment = (
        (internal.member_blob(member, name) if is_consumer else None) or {} for name in ("subscription", "assignment")
    )
    return Member(
        member["memberId"],
        member.get("groupInstanceId"),
        member["clientId"],
        member["clientHost"],
        subscription.get("topics", ()),
        tuple(Assigned(item["topic"], None, item["partitions"]) for item in assignment.get("assignedPartitions", ())),
    )


def _commit(value: bytes) -> OffsetCommit:
    # The oldest brokers paired the legacy key with any version of the value; its version 0 is the same layout.
    fields = internal.decode_value("group", _OFFSET_COMMIT, value).fields
    topic_id = fields.get("topicId", ZERO_UUID)
    topic_id, expiry = None if topic_id == ZERO_UUID else topic_id, fields.get("expireTimestamp", -1)
    return fields["offset"], fields["commitTimestamp"], topic_id, None if expiry == -1 else expiry


def replay_groups(log: LatestByKey) -> tuple[dict[str, Group], list[FormatError]]:
    """The groups of one partition, deleted ones included, and the faults of the records that could not be decoded."""
    groups: dict[str, Group] = {}
    # By the group's name.
    commits, awaited = defaultdict[str, dict[Key, OffsetCommit]](dict), defaultdict[str, dict[Key, OffsetCommit]](dict)
    values = defaultdict[str, dict[str, dict[str, Fields]]](dict)
    faults: list[FormatError] = []
    # A commit's key is a group and then a partition. Each half recurs in many keys, and is decoded once.
    owners: dict[bytes, Group] = {}
    places: dict[bytes, Key] = {}
    pending = log.pending_by_key()
    # In the log's order, since one commit can have had two spellings of its key.
    for raw_key, (offset, value, size, records, total) in log.in_order():
        try:
            cut = 4 + int.from_bytes(raw_key[2:4])
            group, place = owners.get(raw_key[:cut]), places.get(raw_key[cut:])
            if group is None or place is None:
                key, place = internal.decode_key("group", raw_key), None
                name, *rest = key.fields.values()
                group = groups.get(name) or groups.setdefault(name, Group(name, _NOTHING, _NOTHING))
                if key.name in _COMMITS:
                    owners[raw_key[:cut]], place = group, places.setdefault(raw_key[cut:], (rest[0], rest[1]))
            group.records += records
            group.bytes += total
            if value is not None:
                group.live_bytes += size
            if place is not None:
                if value is not None:
                    commits[group.name][place] = _commit(value)
                else:
                    commits[group.name].pop(place, None)
                for written in pending.get(raw_key, ()):
                    if written.value is not None and written.offset > offset:
                        awaited[group.name][place] = _commit(written.value)
            elif value is not None:
                fields = internal.decode_value("group", key.type_id, value).fields
                values[group.name].setdefault(key.name.removesuffix("Key"), {})[rest[0] if rest else ""] = fields
        except FormatError as error:
            faults.append(FormatError(f"the record at offset {offset}: {error.cause}", code=error.code))
    shared: dict[Any, Any] = {}
    for name, group in groups.items():
        group.pending, group.values = awaited.get(name, _NOTHING), values.get(name, _NOTHING)
        if own := commits.get(name):
            offsets, timestamps, topic_ids, expiries = zip(*own.values(), strict=True)
            columns = _Columns(tuple(own), tuple(map(shared.setdefault, topic_ids, topic_ids)), expiries)
            group._columns, group._numbers = (
                shared.setdefault(columns, columns),
                bytes(array("q", offsets + timestamps)),
            )
    return groups, faults

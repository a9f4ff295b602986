"""Metadata records in words: what each one changes, given the cluster as it was just before."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from segments.payloads.internal import Message
from segments.payloads.schemas import Fields
from segments.payloads.secrets import is_secret_config
from segments.replay.metadata import BROKER, GROUP, NO_LEADER, TOPIC, ClusterImage, PartitionImage
from segments.units import brokers_text

KINDS = ("topic", "config", "leader", "isr", "replicas", "broker", "quorum", "access")
PARTITION_KINDS = frozenset({"leader", "isr", "replicas"})  # the only ones that records about partitions give
HIDDEN = "(hidden)"

_Words = Callable[[PartitionImage, PartitionImage], str]  # for the step from one state to the next
_RESOURCES = {TOPIC: "topic", BROKER: "broker", GROUP: "group", 8: "broker logger", 16: "client metrics"}


class HistoryEvent(NamedTuple):
    timestamp: int | None
    offset: int | None  # in the metadata log
    kind: str
    message: str
    topic: str | None = None
    partition: int | None = None
    brokers: tuple[int, ...] = ()  # those that it is about


class Change(NamedTuple):
    """An event without its time and place. Most are never shown, so the common ones put off their wording."""

    kind: str
    message: str | Callable[[], str]
    topic: str | None = None
    partition: int | None = None
    brokers: tuple[int, ...] = ()

    def event(self, timestamp: int | None, offset: int | None) -> HistoryEvent:
        message = self.message if isinstance(self.message, str) else self.message()
        return HistoryEvent(timestamp, offset, self.kind, message, self.topic, self.partition, self.brokers)


def shown(resource_type: int, name: str, value: str, show_secrets: bool) -> str:
    """A setting's value, or `HIDDEN`."""
    return value if show_secrets or not is_secret_config(resource_type, name) else HIDDEN


def replay(message: Message, epoch: int, image: ClusterImage, show_secrets: bool = False) -> Iterable[Change]:
    """Apply a record to the image, and return what it has changed."""
    name, record = message.name, message.fields
    if name == "PartitionChangeRecord":
        if not (changed := image.change_partition(record)):
            return ()
        (topic, old, new), index = changed, record["partitionId"]
        return [
            Change(kind, partial(_worded, topic, index, words, old, new), topic, index, brokers)
            for kind, brokers, words in _partition(old, new)
        ]
    if name == "ConfigRecord":
        changes = [_setting(record, image, show_secrets)]
    else:
        changes = _topics(name, record, image) or _brokers(name, record, image) or _others(name, record, epoch, image)
    image.apply(message)
    return changes


def _ids(brokers: Iterable[int]) -> str:
    return ", ".join(map(str, brokers)) or "none"


def _topics(name: str, record: Fields, before: ClusterImage) -> list[Change]:
    if name == "TopicRecord":
        return [Change("topic", f"Topic {record['name']} was created, with id {record['topicId']}.", record["name"])]
    if name not in ("RemoveTopicRecord", "PartitionRecord"):
        return []
    known = before.topics_by_id.get(record["topicId"])
    topic = known.name if known else record["topicId"]
    if name == "RemoveTopicRecord":
        return [Change("topic", f"Topic {topic} was deleted. Its id was {record['topicId']}.", topic)]
    index, replicas, leader = record["partitionId"], record["replicas"], record["leader"]
    return [Change("replicas", partial(_placed, topic, index, replicas, leader), topic, index, replicas)]


def _placed(topic: str, index: int, replicas: tuple[int, ...], leader: int) -> str:
    return f"{topic}-{index} was placed on {brokers_text(replicas)}, led by {leader}."


def _worded(topic: str, index: int, words: _Words, old: PartitionImage, new: PartitionImage) -> str:
    return f"{topic}-{index}: {words(old, new)}."


def _partition(old: PartitionImage, new: PartitionImage) -> Iterator[tuple[str, tuple[int, ...], _Words]]:
    """The kind, the brokers and the wording of each difference."""
    same_move = new.adding == old.adding and new.removing == old.removing
    if new.replicas != old.replicas or not same_move:
        if same_move and set(new.replicas) == set(old.replicas):
            yield "replicas", new.replicas, _reordered
        else:
            yield "replicas", tuple(sorted({*old.replicas, *new.replicas})), _reassigned
    if new.directories != old.directories or new.replicas != old.replicas:
        for broker in new.replicas:
            if (was := old.directory_of(broker)) and (now := new.directory_of(broker)) and was != now:
                yield "replicas", (broker,), partial(_moved, broker)
    if new.leader != old.leader:
        yield "leader", tuple([leader for leader in (old.leader, new.leader) if leader != NO_LEADER]), _elected
    if new.isr != old.isr:
        left, joined = _left_and_joined(old.isr, new.isr)
        if left or joined:
            yield "isr", left + joined, _synced


@lru_cache(1 << 12)
def _left_and_joined(old: tuple[int, ...], new: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return tuple(sorted({*old} - {*new})), tuple(sorted({*new} - {*old}))


def _reordered(_: PartitionImage, new: PartitionImage) -> str:
    return f"the order of replicas is now {_ids(new.replicas)}"


def _moved(broker: int, _: PartitionImage, new: PartitionImage) -> str:
    return f"the replica on {broker} moved to the log dir with id {new.directory_of(broker)}"


def _reassigned(old: PartitionImage, new: PartitionImage) -> str:
    text = f"replicas {_ids(old.replicas)} → {_ids(new.replicas)}"
    if new.adding or new.removing:
        text += f" (a reassignment is adding {_ids(new.adding)} and removing {_ids(new.removing)})"
    return text


def _elected(old: PartitionImage, new: PartitionImage) -> str:
    names = ["none" if leader == NO_LEADER else leader for leader in (old.leader, new.leader)]
    is_clean = new.leader in (NO_LEADER, *old.isr, *old.elr)
    unclean = "" if is_clean else "; it was not in sync, so records may be lost"
    return f"leader {names[0]} → {names[1]}, in epoch {new.leader_epoch}{unclean}"


def _synced(old: PartitionImage, new: PartitionImage) -> str:
    left, joined = _left_and_joined(old.isr, new.isr)
    moves = " and ".join(f"{brokers_text(who)} {did}" for who, did in ((left, "left"), (joined, "joined")) if who)
    now = f"holds {brokers_text(new.isr)}" if new.isr else "is empty"
    return f"{moves} the in-sync set, which now {now}"


def _setting(record: Fields, before: ClusterImage, show_secrets: bool) -> Change:
    kind, resource, key = record["resourceType"], record["resourceName"], record["name"]
    old = before.configs.get((kind, resource), {}).get(key)
    owner = f"{_RESOURCES.get(kind, 'resource')} {resource}" if resource else "all brokers"
    did = "was removed" if record["value"] is None else f"was set to {shown(kind, key, record['value'], show_secrets)}"
    was = "" if old is None else f" (before: {shown(kind, key, old, show_secrets)})"
    message = f"{key} of {owner} {did}{was}."
    brokers = (int(resource),) if kind == BROKER and re.fullmatch("[0-9]{1,10}", resource) else ()
    return Change("config", message, resource if kind == TOPIC else None, None, brokers)


def _brokers(name: str, record: Fields, before: ClusterImage) -> list[Change]:
    broker: int = record.get("brokerId") or record.get("id") or 0
    fenced, unfenced = "was fenced, and serves no clients", "was unfenced, and serves clients"
    did = []
    match name:
        case "RegisterBrokerRecord":
            places = ", ".join(f"{point['host']}:{point['port']}" for point in record["endPoints"])
            again = " again" if broker in before.brokers else ""
            rack = "" if record["rack"] is None else f", in rack {record['rack']}"
            did.append(f"registered{again} at {places}{rack}")
        case "UnregisterBrokerRecord":
            did.append("was removed from the cluster")
        case "FenceBrokerRecord" | "UnfenceBrokerRecord":
            did.append(fenced if name == "FenceBrokerRecord" else unfenced)
        case "BrokerRegistrationChangeRecord":
            if record["fenced"]:
                did.append(fenced if record["fenced"] > 0 else unfenced)
            if record.get("inControlledShutdown"):
                did.append("began a controlled shutdown")
            if log_dirs := record.get("logDirs"):
                did.append(f"now has the log dirs {', '.join(log_dirs)}")
            if cordoned := record.get("cordonedLogDirs"):
                did.append(f"cordoned the log dirs {', '.join(cordoned)}")
    return [Change("broker", f"Broker {broker} {each}.", brokers=(broker,)) for each in did]


def _others(name: str, record: Fields, epoch: int, before: ClusterImage) -> list[Change]:
    match name:
        case "LeaderChangeMessage":
            message = f"Node {record['leaderId']} became the active controller, in epoch {epoch}."
            return [Change("quorum", message, brokers=(record["leaderId"],))]
        case "VotersRecord":
            voters = tuple(sorted(voter["voterId"] for voter in record["voters"]))
            return [Change("quorum", f"The controller quorum's voters are {_ids(voters)}.", brokers=voters)]
        case "RegisterControllerRecord" | "UnregisterControllerRecord":
            did = "registered" if name == "RegisterControllerRecord" else "was removed"
            return [Change("quorum", f"Controller {record['controllerId']} {did}.", brokers=(record["controllerId"],))]
        case "FeatureLevelRecord":
            was = f" (before: {before.features[record['name']]})" if record["name"] in before.features else ""
            return [Change("config", f"The feature {record['name']} was set to level {record['featureLevel']}{was}.")]
        case "ClientQuotaRecord":
            who = ", ".join(f"{part['entityType']} {part['entityName'] or '(default)'}" for part in record["entity"])
            did = "was removed" if record["remove"] else f"was set to {record['value']:.15g}"
            return [Change("config", f"The quota {record['key']} of {who} {did}.")]
        case "AccessControlEntryRecord":
            message = f"ACL {record['id']} was added, for {record['principal']} on {record['resourceName']}."
            return [Change("access", message)]
        case "RemoveAccessControlEntryRecord":
            return [Change("access", f"ACL {record['id']} was removed.")]
        case "UserScramCredentialRecord" | "RemoveUserScramCredentialRecord":
            did = "removed" if name.startswith("Remove") else "set"
            return [Change("access", f"A SCRAM credential of {record['name']} was {did}.")]
    return []

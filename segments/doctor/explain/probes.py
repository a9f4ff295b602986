"""Looks at the files for errors whose cause is no damage, so that no finding of a check shows it."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from segments import units
from segments.disk.inventory import Broker, Cluster
from segments.disk.lookup import find_offset
from segments.disk.metadata import broker_metadata
from segments.disk.registry import schema_registry
from segments.disk.remote import remote_offsets
from segments.doctor.check.options import CheckOptions
from segments.doctor.explain.places import ErrorScope
from segments.doctor.explain.result import ErrorLocation
from segments.doctor.findings.finding import offsets_text, sentence
from segments.errors import SegscopeError
from segments.format.names import META_PROPERTIES, METADATA_TOPIC
from segments.format.records import iter_records
from segments.insight.groups.report import describe_groups
from segments.insight.transactions import describe_transactions
from segments.payloads.internal import OFFSETS_TOPIC
from segments.payloads.poison import fit_of

_STORED_CLUSTER_ID = re.compile(r"(?:stored clusterId Some\(|but read )([\w-]{1,99})")
_STORED_NODE_ID = re.compile(r"[Ss]tored (?:broker|node)[. ]id (?:Some\()?(\d{1,10})")
_FEATURE_LEVEL = re.compile(r"feature level (\d{1,5})\b")
_GROUP = re.compile(r"groupId=([^\],\s]{1,999})")
_HIDES_A_MARKER = ("damaged", "end-lost", "unreadable")


class ProbeContext(NamedTuple):
    """An error, with what a probe may consult."""

    text: str
    scope: ErrorScope
    options: CheckOptions
    clusters: list[Cluster]  # all that are at hand, even those that are not checked

    def quoted(self, pattern: re.Pattern[str]) -> str | None:
        return match[1] if (match := pattern.search(self.text)) else None


class Observation(NamedTuple):
    """What a probe saw. Without `advice` or `places`, the usual ones stand."""

    conclusion: str
    confirms: bool
    advice: str | None = None
    places: list[ErrorLocation] | None = None


Probe = Callable[[ProbeContext], Observation | None]


def identities(context: ProbeContext) -> Observation | None:
    """The ids in meta.properties, against those that the error quotes and those of the other nodes."""
    brokers = [broker for cluster in context.clusters for broker in cluster.brokers]
    named = {broker: broker.config.named_quorum for broker in brokers if broker.config}
    for quorum in filter(None, named.values()):
        peers = [broker for broker, own in named.items() if own == quorum]
        if len({each.cluster.id for each in peers} - {None}) > 1:
            conclusion = f"Nodes whose settings name the same controllers or ZooKeeper differ: {_cluster_ids(peers)}."
            return Observation(conclusion, True, places=_identity_files(peers))
    cluster_id, node_id = context.quoted(_STORED_CLUSTER_ID), context.quoted(_STORED_NODE_ID)
    if holders := [each for each in brokers if cluster_id and each.cluster.id == cluster_id]:
        conclusion = f"meta.properties has the cluster id {cluster_id}, which the broker refused."
        return Observation(conclusion, True, places=_identity_files(holders))
    if node_id and (holders := [each for each in brokers if each.id == int(node_id) and not each.config]):
        conclusion = f"meta.properties has the node id {node_id}, which the broker refused."
        return Observation(conclusion, True, places=_identity_files(holders))
    return Observation(f"In the files here, {known}.", False) if (known := _cluster_ids(brokers)) else None


def _cluster_ids(brokers: list[Broker]) -> str:
    holders: dict[str, list[int]] = {}
    for broker in brokers:
        if broker.cluster.id and broker.id is not None:
            holders.setdefault(broker.cluster.id, []).append(broker.id)
    return "; ".join(f"the cluster id of {units.brokers_text(ids)} is {id}" for id, ids in holders.items())


def _identity_files(brokers: list[Broker]) -> list[ErrorLocation]:
    log_dirs = (log_dir for broker in brokers for log_dir in broker.log_dirs if META_PROPERTIES in log_dir.files)
    return [ErrorLocation(log_dir.broker.id, log_dir.path / META_PROPERTIES) for log_dir in log_dirs]


def metadata_version(context: ProbeContext) -> Observation | None:
    """The level of metadata.version in the nodes' own metadata, against the one that the error quotes."""
    found = (broker_metadata(broker) for cluster in context.scope.clusters for broker in cluster.brokers)
    levels = {str(level) for each in found if each and (level := each.image.features.get("metadata.version"))}
    if (refused := context.quoted(_FEATURE_LEVEL)) in levels:
        return Observation(f"The metadata here has metadata.version at level {refused}.", True)
    if levels:
        return Observation(f"The metadata here has metadata.version at level {' and '.join(sorted(levels))}.", False)
    return None


def metadata_record(context: ProbeContext) -> Observation | None:
    """The batch of the metadata log that holds the offset which the error names."""
    clues = context.scope.clues._replace(topic=METADATA_TOPIC, partition=0)
    places = [place for place in ErrorScope(context.scope.clusters, clues).places() if place.first_offset is not None]
    if not places:
        return None
    conclusion = f"The batch with offset {clues.offset} is whole, so the record is as a controller wrote it."
    return Observation(conclusion, False, places=places)


def poison_record(context: ProbeContext) -> Observation | None:
    """How the record that the error names stands to its schema, if it is here in a batch that has no finding."""
    offset = context.scope.clues.offset
    for partition in context.scope.partitions if offset is not None else ():
        with suppress(SegscopeError, OSError):
            place = find_offset(partition, offset or 0)
            batch = place and place.batch and place.segment.batch_at(place.batch.position)
            for record in (each for each in iter_records(batch) if each.offset == offset) if batch else ():
                fit = fit_of(partition.topic, record, schema_registry(partition.log_dir.broker.cluster))
                whole = "The batch is whole, so the record is as its producer sent it."
                cause = sentence(fit.cause) if fit.state == "poison" else ""
                return Observation(f"{whole} {cause}".rstrip(), bool(cause))
    return None


def log_range(context: ProbeContext) -> Observation | None:
    """Whether the offset lies outside every replica here. A fetch at the log's end is valid."""
    scope, offset = context.scope, context.scope.clues.offset
    if offset is None or scope.clues.partition is None or not (absence := scope.absence()) or not scope.partitions:
        return None
    is_held = any(remote_offsets(each).start <= offset <= each.log_end_offset for each in scope.partitions)
    return Observation(absence, not is_held)


def replica_ends(context: ProbeContext) -> Observation | None:
    """What the followers hold beyond the end of the leader that the error names."""
    clues = context.scope.clues
    copies = [each for each in context.scope.partitions if not each.stage and clues.partition is not None]
    leader = next(
        (each for each in copies if clues.broker is not None and each.log_dir.broker.id == clues.broker), None
    )
    if leader is None or leader.log_dir.broker.live:  # a live leader's log grows while the others are read
        return None
    end = leader.log_end_offset
    if not (ahead := [each for each in copies if each.log_end_offset > end and each.topic_id == leader.topic_id]):
        return None
    longest = max(ahead, key=lambda each: each.log_end_offset)
    ids = [id for each in ahead if (id := each.log_dir.broker.id) is not None]
    conclusion = (
        f"The log of broker {clues.broker} ends at offset {end}. It lacks "
        f"{offsets_text(end, longest.log_end_offset - 1)}, and the log is longer on {units.brokers_text(ids)}."
    )
    advice = (
        f"Copy {longest.path} to a place outside the log dirs before that broker follows broker {clues.broker}, "
        "because it then drops those records. `segscope read` exports them from the copy."
    )
    return Observation(conclusion, True, advice)


def cleanup_policy(context: ProbeContext) -> Observation | None:
    """The cleanup.policy of the topic that the error names, where the files record it."""
    scope, options = context.scope, context.options
    if not scope.partitions:
        return None
    topic, broker = scope.partitions[0].topic, scope.partitions[0].log_dir.broker
    settings = options.settings(broker.cluster)
    if settings.is_assumed(topic, broker):
        return Observation(f"The files here do not record the settings of {topic}.", False)
    policy = settings.of_topic(topic, broker)["cleanup.policy"]
    if policy.source == "assumed":
        return Observation(f"{topic} takes its cleanup.policy from server.properties, which is not at hand.", False)
    return Observation(f"{topic} has cleanup.policy={policy.value}.", policy.value != "compact")


def pending_commit(context: ProbeContext) -> Observation | None:
    """The open transaction that holds a commit of the group, in the partition that the error names."""
    clues, group = context.scope.clues, context.quoted(_GROUP)
    for cluster in (each for each in context.scope.clusters if OFFSETS_TOPIC in each.topics):
        report = describe_groups(cluster)
        homes = {each.group: each.coordinator_partition for each in report.groups}
        now = cluster.now() if context.options.now is None else context.options.now
        for row in (*report.offsets, *report.uncommitted):
            is_named = group in (None, row.group) and clues.topic in (None, row.topic)
            if not is_named or row.pending_offset is None or clues.partition not in (None, row.partition):
                continue
            found = describe_transactions(cluster, now, topic=OFFSETS_TOPIC, partition=homes[row.group])
            if not found.transactions or any(note.code in _HIDES_A_MARKER for note in found.notes):
                return Observation(f"Damage in {OFFSETS_TOPIC} may hide the end of the commit's transaction.", False)
            names = [each.transactional_id or f"producer {each.producer_id}" for each in found.transactions]
            conclusion = (
                f"The commit of offset {row.pending_offset} by {row.group} in {row.topic}-{row.partition} is in a "
                f"transaction that has not ended. These have a transaction open in {OFFSETS_TOPIC}-{homes[row.group]}: "
                f"{units.names_text(names)}."
            )
            return Observation(conclusion, True)
    return None

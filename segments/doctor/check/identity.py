"""Who a broker's disks say that they are, and whose its folders are by the cluster's metadata."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from segments import units
from segments.disk.inventory import Broker, LogDir
from segments.disk.loading import Surveys
from segments.disk.metadata import cluster_metadata
from segments.doctor.check.partition import CheckedReplica
from segments.doctor.findings.codes import CODES
from segments.doctor.findings.finding import Finding, Severity, finding
from segments.doctor.forecast import log_dirs as forecast_log_dirs
from segments.doctor.forecast.cluster_id import cluster_id_fault
from segments.doctor.forecast.majority import load_metadata
from segments.doctor.forecast.metadata import AssignedReplica, MetadataForecast
from segments.doctor.forecast.result import Reason, is_partial_copy
from segments.doctor.forecast.settings import config_faults
from segments.format import names
from segments.units import names_text

if TYPE_CHECKING:
    from segments.disk.node_settings import NodeSettings

_REFUSES = "The broker refuses to start."
_SET_ASIDE = "The next start renames the folder to -stray"
_HAS_LEADER = "Make sure with kafka-topics.sh --describe that another broker leads the partition. Then start this one."
_FOLLOW_FROM_IDENTITY = ("node-id-mismatch", "missing-metadata-log")
_OTHER_CLUSTER = (
    "Find out which id the cluster has, with kafka-cluster.sh cluster-id. A node that has never held records can be "
    "emptied and formatted with that id. Do not wipe one that has: see whether the wrong disk is mounted."
)
_ADVICE = {
    "other-cluster": _OTHER_CLUSTER,
    "no-majority": "Do not format any node. Correct what stops those voters first: their own findings say what.",
    "metadata-forgotten": "Do not start any node. Repair the metadata log of a voter, or restore it from a backup.",
}
# The forecast's reasons that are findings as they stand.
_CODES = {
    "misplaced-metadata": "misplaced-metadata-log",
    "no-metadata-snapshot": "missing-metadata-snapshot",
    "metadata-lost": "missing-metadata-log",
    "other-cluster": "cluster-id-mismatch",
    "bad-metadata-record": "bad-metadata-record",
    "bad-setting": "bad-setting",
    "changed-directory-id": "changed-directory-id",
    "majority-lacks-metadata": "majority-lacks-metadata",
    "metadata-forgotten": "majority-lacks-metadata",
    "no-majority": "no-quorum",
    "no-quorum": "no-quorum",
    "wrong-mode": "wrong-mode",
}


def judge_broker(broker: Broker, replicas: list[CheckedReplica], surveys: Surveys, partial: bool) -> Iterator[Finding]:
    yield from _duplicates(broker, replicas)
    yield from _set_aside(broker, replicas)
    yield from _without_segments(broker, replicas)
    if forecast_log_dirs.is_fragment(broker):
        return
    kraft = broker.presumed_kraft
    yield from (_from_reason(each) for each in config_faults(broker) if each.code in _CODES)
    of_disks = list(_identities(broker, kraft)) or list(_registered_elsewhere(broker))
    yield from of_disks
    quorum = load_metadata(broker, surveys) if kraft else MetadataForecast(None, [])
    partial |= is_partial_copy(quorum.reasons)
    of_metadata = list(_metadata(broker, quorum, replicas, partial)) if kraft else []
    if not kraft and (fault := cluster_id_fault(broker, ())):
        yield _from_reason(fault)
    yield from (each for each in of_metadata if not of_disks or each.code not in _FOLLOW_FROM_IDENTITY)
    # With the wrong identity or the wrong metadata, every folder would seem to be another's.
    if quorum.forgets or any(each.code.endswith("-mismatch") for each in (*of_disks, *of_metadata)):
        quorum = MetadataForecast(None, [])
    if kraft and all(each.code != "wrong-mode" for each in of_metadata):
        yield from _topic_ids(broker, quorum, replicas)
    if not of_disks and all(each.path.name != names.META_PROPERTIES for each in of_metadata):
        yield from _directory_ids(broker, quorum)
    if quorum.replicas is not None or not broker.live:  # the rows of a deleted topic stay for up to a minute
        yield from _absent_folders(broker, quorum, replicas, partial)
    if not (broker.live or partial):
        yield from _absent_disks(broker, quorum)


def _set_aside(broker: Broker, replicas: list[CheckedReplica]) -> Iterator[Finding]:
    """Findings for the -stray folders, and for the -delete folders whose records a start would erase."""
    for replica in replicas:
        partition = replica.partition
        if partition.stage == "delete" and not broker.running and (size := partition.log_bytes):
            message = f"Its topic was deleted, or its replica was moved. The next start erases its {units.size(size)}."
            yield finding("deleted-folder", partition.path, message)
        elif partition.stage == "stray":
            message = f"It holds {units.size(replica.size)} that the broker loads but does not serve."
            if partition.log_bytes and _is_forgotten(broker, replica.topic_id):
                message += " The cluster's metadata has never had its topic, so it may be the only copy."
                yield finding("stray-folder", partition.path, message, severity="warning")
            else:
                yield finding("stray-folder", partition.path, message)


def _is_forgotten(broker: Broker, topic_id: str | None) -> bool:
    """Whether the metadata has never had this topic. Only a log that was replayed from its start can show that."""
    metadata = None if broker.cluster.sandbox else cluster_metadata(broker.cluster)
    if not (topic_id and metadata and metadata.complete) or metadata.snapshot:
        return False
    return topic_id not in metadata.image.topics_by_id and topic_id not in metadata.image.removed_topics


def _without_segments(broker: Broker, replicas: list[CheckedReplica]) -> Iterator[Finding]:
    """A finding where there was no log to check, unless the folders' own findings say why."""
    if broker.cluster.sandbox or any(each.partition.segment_count or each.partition.only for each in replicas):
        return
    if all(found.severity == "note" for each in replicas for found in each.findings):
        yield finding("no-segments", broker.log_dirs[0].path, "There is no .log file here, so no record was checked.")


def _from_reason(reason: Reason) -> Finding:
    """A reason as a finding. It is an error where the harm is certain, or where only care can prevent it."""
    is_error = reason.effect in ("fatal", "loss") or reason.code in ("other-cluster", "majority-lacks-metadata")
    severity: Severity = "error" if is_error else "warning"
    span, advice = (reason.position, None), _ADVICE.get(reason.code)
    return finding(_CODES[reason.code], reason.path, reason.message, severity=severity, span=span, advice=advice)


def _identities(broker: Broker, kraft: bool | None) -> Iterator[Finding]:
    for reason in forecast_log_dirs.identity_faults(broker, kraft is not False):
        if reason.effect == "unknown":
            yield finding("unreadable", reason.path, reason.message)
        elif reason.code == "identity-mismatch":
            continue  # told below, with the values of all log dirs
        elif reason.path.exists():
            yield finding("bad-meta-properties", reason.path, f"{reason.message} {_REFUSES}")
        else:
            severity: Severity = "error" if kraft else "warning"
            yield finding("missing-meta-properties", reason.path, reason.message, severity=severity)

    config, disks = broker.config, [log_dir for log_dir in broker.log_dirs if log_dir.identity.version is not None]
    for field, code in (("node_id", "node-id-mismatch"), ("cluster_id", "cluster-id-mismatch")):
        values = {log_dir: value for log_dir in disks if (value := getattr(log_dir.identity, field)) is not None}
        votes = list(values.values())
        said = [f"{log_dir.path} has {value}" for log_dir, value in values.items()]
        right = max(votes, key=votes.count, default=None)
        if config and config.node_id is not None and field == "node_id":
            key = "node.id" if config.properties.get("node.id") else "broker.id"
            right, said = config.node_id, [f"{config.label} has {key}={config.node_id}", *said]
        elif config and config.node and config.cluster_id and field == "cluster_id" and config.cluster_id not in votes:
            yield from _other_cluster_id(config.label, config.node, list(values)[:1])
        if odd := [log_dir for log_dir, value in values.items() if value != right]:
            message = f"The {field.replace('_', ' ')}s differ: {'; '.join(said)}. {_REFUSES}"
            yield finding(code, odd[0].path / names.META_PROPERTIES, message)
    seen: dict[str, LogDir] = {}
    for log_dir in disks:
        if (id := log_dir.identity.directory_id) and (twin := seen.setdefault(id, log_dir)) is not log_dir:
            message = f"It has the directory id {id}, and so has {twin.path}. {_REFUSES}"
            yield finding("duplicate-directory-id", log_dir.path / names.META_PROPERTIES, message)


def _other_cluster_id(label: str, node: "NodeSettings", log_dirs: list[LogDir]) -> Iterator[Finding]:
    for log_dir in log_dirs:
        on_disk = log_dir.identity.cluster_id
        effect = "The image refuses to start." if node.checks_cluster_id else "The image may refuse to start."
        message = f"{label} has {node.cluster_id_from}={node.cluster_id}, but {log_dir.path} has {on_disk}. {effect}"
        advice = (
            f"If this is the right volume, set {node.cluster_id_from.split()[-1]} to {on_disk}. Otherwise mount the "
            "right volume. Do not delete or edit meta.properties."
        )
        severity: Severity = "error" if node.checks_cluster_id else "warning"
        path = log_dir.path / names.META_PROPERTIES
        yield finding("cluster-id-mismatch", path, message, severity=severity, advice=advice)


def _registered_elsewhere(broker: Broker) -> Iterator[Finding]:
    """Findings for log dirs that another broker has registered as its own.

    Without a server.properties, a disk with the wrong node id passes for a broker that has no metadata log.
    """
    if broker.metadata_partition or broker.cluster.sandbox or not (metadata := cluster_metadata(broker.cluster)):
        return
    for log_dir in broker.log_dirs:
        for id, registered in metadata.image.brokers.items():
            if log_dir.identity.directory_id in registered.log_dirs and log_dir.identity.node_id != id:
                message = (
                    f"It has node.id={log_dir.identity.node_id}, but broker {id} registered this log dir as its own."
                )
                yield finding("node-id-mismatch", log_dir.path / names.META_PROPERTIES, f"{message} {_REFUSES}")


def _metadata(
    broker: Broker, quorum: MetadataForecast, replicas: list[CheckedReplica], partial: bool
) -> Iterator[Finding]:
    for reason in quorum.reasons:
        path = reason.path
        if reason.code in _CODES:
            yield _from_reason(reason)
        elif reason.code == "identity-mismatch":
            code = "node-id-mismatch" if path.name == names.META_PROPERTIES else "wrong-topic-id"
            yield finding(code, path, reason.message)
        elif reason.code == "bad-file" and path.name == names.QUORUM_STATE:
            yield finding("bad-quorum-state", path, f"It is empty, or is not the JSON that Kafka writes. {_REFUSES}")
    told = any(reason.path.name == names.METADATA_FOLDER for reason in quorum.reasons)
    if replicas and not (broker.metadata_partition or broker.cluster.sandbox or told):
        home = (broker.config and broker.config.metadata_log_dir) or broker.log_dirs[0].path
        message = (
            "No log dir that was given has it. If it is not in one that was left out, the node must fetch it from "
            "other controllers; a lone one starts with no topics and sets every folder aside as stray."
        )
        yield finding("missing-metadata-log", home / names.METADATA_FOLDER, message, severity="warning")


def _directory_ids(broker: Broker, quorum: MetadataForecast) -> Iterator[Finding]:
    """Findings for log dirs whose partitions the controller knows under a directory id that no log dir has."""
    assigned = {key: replica.directory_id for key, replica in (quorum.replicas or {}).items()}
    here = {None, *(log_dir.identity.directory_id for log_dir in broker.log_dirs)}
    for log_dir in broker.log_dirs:
        known_as = {assigned.get(each.key) for each in log_dir.partitions.values() if not each.stage} - {None}
        if len(known_as) == 1 and known_as.isdisjoint(here) and not broker.live:
            message = (
                f"The controller knows this log dir by directory.id={known_as.pop()}, which the file no longer has. "
                "If the controller hears of the new id late, these partitions get no leader until one more restart."
            )
            yield finding("changed-directory-id", log_dir.path / names.META_PROPERTIES, message)


def _topic_ids(broker: Broker, quorum: MetadataForecast, replicas: list[CheckedReplica]) -> Iterator[Finding]:
    metadata = None if broker.cluster.sandbox else cluster_metadata(broker.cluster)
    live = broker.live
    metadata_is_cut = any(each.findings for each in replicas if each.partition.is_metadata)
    for replica in replicas:
        partition = replica.partition
        if partition.stage or partition.is_metadata or not replica.is_listed:
            continue
        assigned = (quorum.replicas or {}).get(partition.key)
        has_records = replica.end_offset is None or replica.end_offset > replica.start_offset
        severity: Severity = "error" if has_records else "warning"
        right = f" The id of {partition.topic} is {assigned.topic_id}." if assigned else ""
        epoch = replica.epochs[-1].epoch if replica.epochs else -1
        ahead = ""
        if assigned and epoch > assigned.leader_epoch and not live:
            ahead = f" Its records reach leader epoch {epoch}, and the partition only {assigned.leader_epoch}."
        advice = CODES["epoch-ahead"].advice if ahead else None
        if quorum.replicas is not None and assigned is None:
            message = f"The cluster's metadata does not place {partition.name} on this broker. {_SET_ASIDE}."
            yield finding("unassigned-partition", partition.path, message)
        elif not replica.has_id_file and (has_records or not live):  # it is written before the first record
            message = f"It is missing. {_SET_ASIDE} and serves the partition empty.{right}"
            path = partition.path / names.PARTITION_METADATA
            yield finding("missing-topic-id", path, message + ahead, severity=severity, advice=advice)
        elif assigned and replica.topic_id not in (None, assigned.topic_id):
            other = metadata.image.topics_by_id.get(replica.topic_id or "") if metadata else None
            gone = metadata and replica.topic_id in metadata.image.removed_topics
            unnamed = "that of a deleted topic" if gone else "no known topic's"
            whose = f"that of {other.name}" if other else unnamed
            message = f"It has the id {replica.topic_id}, which is {whose}.{right} {_SET_ASIDE}, or does not serve it."
            path = partition.path / names.PARTITION_METADATA
            yield finding("wrong-topic-id", path, message + ahead, severity=severity, advice=advice)
        elif ahead and not metadata_is_cut and not replica.findings:
            message = "A consumer that commits the higher epoch reads nothing more after its own restart."
            yield finding("epoch-ahead", partition.path, f"{ahead.strip()} {message}")


def _absent_folders(
    broker: Broker, quorum: MetadataForecast, replicas: list[CheckedReplica], partial: bool
) -> Iterator[Finding]:
    """Findings for partitions that have no folder, although a checkpoint shows that they held records."""
    here = {replica.partition.key for replica in replicas}
    for log_dir in broker.log_dirs:
        starts, absent = log_dir.checkpoint(names.LOG_START_OFFSETS), []
        checkpointed = {*log_dir.checkpoint(names.RECOVERY_POINTS), *log_dir.checkpoint(names.HIGH_WATERMARKS)}
        for key in sorted(checkpointed - here):
            offsets = starts.get(key, 0), forecast_log_dirs.checkpointed_end(log_dir, key) - 1
            is_linked = f"{key[0]}-{key[1]}" in log_dir.listing.links
            if offsets[0] <= offsets[1] and not is_linked and (quorum.replicas is None or key in quorum.replicas):
                absent.append((f"{key[0]}-{key[1]}", offsets, (quorum.replicas or {}).get(key)))
        if absent and partial:
            listed = names_text([name for name, *_ in absent], 5)
            message = f"The checkpoints list records of {listed}, which this copy lacks."
            advice = "Nothing needs doing if they were left out of the copy on purpose."
            if all(assigned and assigned.fetches_from and not assigned.may_lead for *_, assigned in absent):
                message += " If they were moved out, the broker fetches them again: it is only their follower."
                advice = f"{advice} Otherwise: {_HAS_LEADER}"
            yield finding("missing-partition", log_dir.path, message, severity="note", advice=advice)
            continue
        yield from (_absent_folder(log_dir.path / name, offsets, assigned) for name, offsets, assigned in absent)


def _absent_disks(broker: Broker, quorum: MetadataForecast) -> Iterator[Finding]:
    """A finding for partitions that were in a log dir which has been replaced, or has been taken out of log.dirs."""
    here = {None, *(log_dir.identity.directory_id for log_dir in broker.log_dirs)}
    folders = {each.key for each in broker.partitions if each.stage in ("", "future")}
    gone = {
        f"{key[0]}-{key[1]}": replica
        for key, replica in sorted((quorum.replicas or {}).items())
        if replica.directory_id not in here and key not in folders
        if not any(forecast_log_dirs.checkpointed_end(log_dir, key) for log_dir in broker.log_dirs)
    }
    lost = [name for name, replica in gone.items() if not replica.fetches_from]
    if at_risk := lost or [name for name, replica in gone.items() if replica.may_lead]:
        message = f"The log dir that held {names_text(at_risk, 5)} is not here. The next start creates them empty"
        message += ", and no other replica is in sync." if lost else ", and this broker still counts as their leader."
        advice = "Do not start the broker yet. See whether that disk is mounted, and whether log.dirs still names it."
        severity: Severity = "error" if lost else "warning"
        path = broker.log_dirs[0].path / at_risk[0]
        yield finding("missing-partition", path, message, severity=severity, advice=advice if lost else _HAS_LEADER)


def _absent_folder(path: Path, offsets: tuple[int, int], assigned: AssignedReplica | None) -> Finding:
    message = f"The checkpoints say that it reached offset {offsets[1] + 1}. The next start creates it empty"
    found = finding("missing-partition", path, f"{message}.", offsets=offsets)
    if assigned is None:
        return found._replace(severity="warning", message=f"{message}, unless it has been deleted or moved.")
    if not assigned.fetches_from:
        return found
    in_sync = units.brokers_text(assigned.fetches_from)
    return found._replace(
        severity="warning",
        message=f"{message}, and fetches its records from {in_sync}, in sync by the metadata at hand.",
        advice=_HAS_LEADER,
    )


def _duplicates(broker: Broker, replicas: list[CheckedReplica]) -> Iterator[Finding]:
    def key(replica: CheckedReplica) -> tuple[str, int, str]:
        return *replica.partition.key, replica.partition.stage

    def progress(replica: CheckedReplica) -> tuple[int, int]:
        return (replica.epochs[-1].epoch if replica.epochs else -1), replica.end_offset or 0

    loaded = sorted((each for each in replicas if each.partition.stage in ("", "future")), key=key)
    for (topic, _, _), group in groupby(loaded, key):
        copies = sorted(group, key=progress, reverse=True)
        # A copy with another id, or with none, is set aside before it can clash.
        if len(copies) < 2 or topic == names.METADATA_TOPIC or len({each.topic_id for each in copies}) > 1:
            continue
        described = "; ".join(
            f"{each.partition.path} has offsets from {each.start_offset} up to {each.end_offset or 'an unknown end'}"
            + (f", last written in epoch {each.epochs[-1].epoch}" if each.epochs else "")
            for each in copies
        )
        is_tie = progress(copies[0]) == progress(copies[1])
        ahead = "Neither is" if is_tie else f"The one in {copies[0].partition.log_dir.path} is"
        effect = _REFUSES if broker.config else "A broker that has both in its log.dirs refuses to start."
        yield finding("duplicate-partition", copies[-1].partition.path, f"{described}. {ahead} ahead. {effect}")

"""Whether a KRaft node gets through its metadata log, and which partitions it will then hold to be its own.

A node that is the only controller believes whatever recovery leaves of that log. Any other is taken here to fetch the
rest again. `majority.py` sees whether it can.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from segments.disk.files import File
from segments.disk.inventory import Broker, Cluster, Partition
from segments.disk.loading import Surveys, load_partition
from segments.disk.lookup import find_offset
from segments.disk.metadata import MetadataReader, broker_metadata, cluster_metadata
from segments.disk.replicas import sandbox_image
from segments.disk.segment import walk_file
from segments.doctor.forecast import quorum
from segments.doctor.forecast.cluster_id import cluster_id_fault
from segments.doctor.forecast.log_dirs import gaps_in_copy
from segments.doctor.forecast.partition import PartitionForecaster
from segments.doctor.forecast.result import Loss, Reason, is_partial_copy, loss_reason, reason_for
from segments.errors import SegscopeError
from segments.format import names
from segments.format.checkpoints import TopicPartition
from segments.format.damage import Damage
from segments.format.names import FileKind
from segments.policy.config.effective import log_config
from segments.policy.recovery.load import LoadPlan
from segments.policy.recovery.rules import METADATA_SHUTDOWN
from segments.replay.metadata import ClusterImage, PartitionImage

FETCHED_AGAIN = "metadata-fetched-again"
_METADATA_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAQ"


class AssignedReplica(NamedTuple):
    """A replica that the metadata assigns to the node."""

    topic_id: str
    directory_id: str | None
    leader_epoch: int
    fetches_from: tuple[int, ...]  # the other replicas that have every committed record
    may_lead: bool  # it counts as having them too, and no other replica leads
    is_behind: bool  # it does not count as having them


class MetadataForecast(NamedTuple):
    """The result of loading the metadata log. `replicas` are those assigned to the node; None if unknown."""

    replicas: dict[TopicPartition, AssignedReplica] | None
    reasons: list[Reason]
    recovery_bytes: int = 0
    forgets: bool = False  # the metadata itself loses records
    cut_at: int | None = None  # where the node's own log ends after recovery, if that is not its end now
    losses: tuple[Loss, ...] = ()  # what recovery takes out of the node's own log


def load_own_metadata(broker: Broker, surveys: Surveys) -> MetadataForecast:
    if broker.cluster.sandbox:
        return MetadataForecast(assigned_replicas(sandbox_image(broker.cluster), broker.id) or {}, [])
    folder, voters = broker.metadata_partition, quorum.voters_of(broker)
    reasons = [*_misplaced(broker), *quorum.membership_faults(broker, voters)]
    reasons += filter(None, [cluster_id_fault(broker, voters)])
    if folder is None and _has_no_records(broker):
        return _without_records(broker, voters, reasons)
    if folder is None:
        message = "The metadata log is not here. It may be in a metadata.log.dir: give server.properties as the PATH."
        reasons.append(Reason("partial-copy", "unknown", broker.log_dirs[0].path, message))
        best = cluster_metadata(broker.cluster)
        return MetadataForecast(assigned_replicas(best.image if best and best.complete else None, broker.id), reasons)

    plan = load_partition(folder, METADATA_SHUTDOWN, log_config(), surveys)
    if plan.failure:
        reason = reason_for(plan.failure, folder.path)
        reasons.append(reason._replace(effect="fatal") if reason.effect == "offline" else reason)
        return MetadataForecast(None, reasons, plan.bytes_to_read)
    reasons += _fatal_files(folder, plan)
    if _has_no_records(broker):
        return _without_records(broker, voters, reasons)
    reasons += _refused_record(broker, folder, voters)
    own = broker_metadata(broker)
    if broker.config and not voters and own and own.complete and (fault := quorum.bootstrap_fault(broker.config)):
        advice = "Run `segscope rescue` with this server.properties as the PATH: it records the voters."
        reasons.append(fault._replace(message=f"{fault.message} {advice}"))

    losses = tuple(PartitionForecaster(folder, plan, surveys, crashed=True, live=broker.live).losses())
    alone = voters.keys() == {broker.id}
    best = own if alone else cluster_metadata(broker.cluster)
    image = best.image if best and best.complete else None
    snapshot_end = max((file.base_offset or 0 for file in folder.files_of(FileKind.KRAFT_SNAPSHOT)), default=0)
    cut_at = plan.log_end_offset if losses and snapshot_end <= plan.log_end_offset else None
    forgets = alone and cut_at is not None
    if losses:
        lost = loss_reason("The metadata log", losses)
        if alone:
            image = image_after_recovery(folder, plan.log_end_offset)
            remedy = (
                "No other controller has them."
                if forgets
                else f"The node falls back on its snapshot at {snapshot_end}."
            )
        else:
            lost, remedy = lost._replace(code=FETCHED_AGAIN), "The node fetches them again from the other controllers."
        reasons.append(lost._replace(effect="loss" if forgets else "note", message=f"{lost.message} {remedy}"))
    if image:
        reasons += _registered_otherwise(broker, image)
    return MetadataForecast(assigned_replicas(image, broker.id), reasons, plan.bytes_to_read, forgets, cut_at, losses)


def _has_no_records(broker: Broker) -> bool:
    """Whether the node's metadata log is empty or gone, and was not just left out of a copy."""
    folder = broker.metadata_partition
    if folder is None:
        return bool(broker.config and broker.config.metadata_log_dir)
    has_snapshot = any(file.base_offset for file in folder.files_of(FileKind.KRAFT_SNAPSHOT))
    return not (folder.log_bytes or has_snapshot or folder.listing.error or is_partial_copy(gaps_in_copy(broker)))


def has_ever_run(cluster: Cluster) -> bool:
    return any(not (each.stage or each.is_metadata) for each in cluster.partitions) or bool(cluster_metadata(cluster))


def _without_records(broker: Broker, voters: quorum.Voters, reasons: list[Reason]) -> MetadataForecast:
    """The forecast for a node that has lost its metadata log, or has been formatted since it last ran."""
    cluster, config, folder = broker.cluster, broker.config, broker.metadata_partition
    path, best = quorum.metadata_path(broker), cluster_metadata(cluster)
    has_run = has_ever_run(cluster)
    code, state = "metadata-lost", "The metadata log is gone"
    if folder:
        state = "The metadata log is empty, as after formatting"
    if all(log_dir.identity.version == 0 for log_dir in broker.log_dirs):
        code, state = "wrong-mode", "These log dirs were a ZooKeeper broker's, and hold no KRaft metadata"

    if voters and voters.keys() <= {each.id for each in cluster.brokers if _has_no_records(each)}:
        if has_run:
            is_split = best is not None and voters.keys() == {broker.id}
            why = "It names this node as the only voter" if is_split else "No controller has the topics"
            message = f"{state}. {why}, so every partition folder is renamed to -stray."
            reasons.append(Reason(code, "loss", path, message))
        return MetadataForecast({}, reasons, forgets=has_run, cut_at=0)
    others_vote = best is not None and bool(best.voters.keys() - {broker.id})
    if config and not voters and not others_vote and (fault := quorum.bootstrap_fault(config)):
        reasons.append(fault)
    elif has_run and best is None and (code == "wrong-mode" or not config):
        message = f"{state}. Unless another controller has the topics, every partition folder is renamed to -stray."
        reasons.append(Reason(code, "unknown", path, message))
    return MetadataForecast(
        assigned_replicas(best.image if best and best.complete else None, broker.id), reasons, cut_at=0
    )


def _misplaced(broker: Broker) -> Iterator[Reason]:
    holders = [log_dir.path for log_dir in broker.log_dirs if names.METADATA_FOLDER in log_dir.partitions]
    rightful = (broker.config and broker.config.metadata_log_dir) or next(iter(holders), None)
    for path in holders:
        if path != rightful:
            message = f"There is a metadata log in {path}, but it belongs in {rightful} alone."
            yield Reason("misplaced-metadata", "fatal", path / names.METADATA_FOLDER, message)


def _fatal_files(folder: Partition, plan: LoadPlan) -> Iterator[Reason]:
    """The files of the metadata log's folder that stop the node."""

    def fatal(code: str, file: File, cause: str, position: int | None = None) -> Reason:
        return Reason(code, "fatal", file.path, f"{file.folder.name}/{file.name}: {cause}.", position)

    if folder.topic_id not in (None, _METADATA_TOPIC_ID):
        yield fatal("identity-mismatch", folder.files[names.PARTITION_METADATA], "it has another topic's id")
    if (state := folder.files.get(names.QUORUM_STATE)) and quorum.quorum_state(folder) is None:
        yield fatal("bad-file", state, "it is empty, or is not the JSON that Kafka writes")

    newest = max(folder.files_of(FileKind.KRAFT_SNAPSHOT), key=lambda file: file.name, default=None)
    if plan.log_start_offset > ((newest and newest.base_offset) or 0):
        message = f"The metadata log starts at offset {plan.log_start_offset}, and no snapshot reaches that far."
        yield Reason("no-metadata-snapshot", "fatal", folder.path, message)
        newest = None
    for file in filter(None, (newest, folder.log_dir.files.get(names.BOOTSTRAP_CHECKPOINT))):
        damage = next((item for item in walk_file(file) if isinstance(item, Damage)), None)
        if damage and damage.kind == "unreadable":
            yield fatal("unreadable", file, damage.cause)._replace(effect="unknown")
        elif damage:
            yield fatal("bad-metadata-snapshot", file, damage.cause, damage.position)
        elif not file.size:
            yield fatal("bad-metadata-snapshot", file, "it is empty")


def _refused_record(broker: Broker, folder: Partition, voters: quorum.Voters) -> Iterator[Reason]:
    """A record that cannot be replayed. It ends a controller, while a mere broker logs the error and goes on."""
    own = broker_metadata(broker)
    if not (own and own.refused):
        return
    offset, cause = own.refused
    is_controller = broker.config.is_controller if broker.config else broker.id in voters
    path, position = folder.path, None
    with suppress(SegscopeError, OSError):
        if (place := find_offset(folder, offset)) and place.batch:
            path, position = place.segment.log.path, place.batch.position
    message = f"The metadata record at offset {offset} cannot be replayed: {cause}. A controller exits there."
    yield Reason("bad-metadata-record", "fatal" if is_controller else "note", path, message, position)


def image_after_recovery(folder: Partition, log_end_offset: int) -> ClusterImage:
    reader = MetadataReader(folder)
    image, _ = reader.load(reader.snapshots[::-1])
    for offset, _, _, message in reader.log():
        if offset >= log_end_offset:
            break
        image.apply(message)
    return image


def _registered_otherwise(broker: Broker, image: ClusterImage) -> Iterator[Reason]:
    """Where the node's last registration disagrees with its log dirs.

    Without server.properties, that registration stands in for it.
    """
    here = {log_dir.identity.directory_id for log_dir in broker.log_dirs}
    path = broker.log_dirs[0].path / names.META_PROPERTIES
    for registered in image.brokers.values():
        if registered.id != broker.id and here & set(registered.log_dirs) and broker.id is not None:
            message = f"{path} has node id {broker.id}, but this log dir last served node {registered.id}."
            if broker.config and broker.config.node_id == broker.id:
                message += " A start with this id can rename its partition folders to -stray, and then exits."
            yield Reason("identity-mismatch", "fatal", path, message)
        elif not broker.config and registered.id == broker.id and len(registered.log_dirs) > len(broker.log_dirs):
            message = (
                f"The broker last ran with {len(registered.log_dirs)} log dirs, and we have {len(broker.log_dirs)}."
            )
            yield Reason("partial-copy", "unknown", path.parent, message)


def assigned_replicas(image: ClusterImage | None, broker: int | None) -> dict[TopicPartition, AssignedReplica] | None:
    if image is None or broker is None:
        return None
    return {
        (topic.name, number): AssignedReplica(
            topic.id, state.directory_of(broker), state.leader_epoch, *_standing(state, broker)
        )
        for topic in image.topics.values()
        for number, state in topic.partitions.items()
        if broker in state.replicas
    }


def _standing(state: PartitionImage, broker: int) -> tuple[tuple[int, ...], bool, bool]:
    whole = state.isr or state.elr or state.last_known_elr
    others = tuple(each for each in whole if each != broker)
    return others, broker in whole and state.leader not in others, broker not in whole

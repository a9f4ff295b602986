"""Filling a new sandbox with a copy of real partitions, and the settings that are in force for them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from shutil import disk_usage

from segments import units
from segments.disk import inventory
from segments.disk.archive.places import shown
from segments.disk.discovery import discover
from segments.disk.files import File
from segments.disk.inventory import Partition
from segments.disk.sandbox import PartitionState, TopicState
from segments.engine.cluster import SandboxCluster
from segments.engine.log import Log
from segments.engine.reading import base_offsets, disk_segment, walk_segment
from segments.engine.rebuilding import producers_at, recover_segment, reopen
from segments.engine.topics import MAX_REPLICAS, new_id, why_without_effect
from segments.errors import SegscopeError
from segments.format import names
from segments.format.names import SEGMENT_KINDS, FileKind
from segments.format.source import read_bytes
from segments.format.walk import Run
from segments.insight.settings.pasted import Pasted
from segments.insight.settings.sources import Settings
from segments.policy.config.checks import broker_key, check_topic_name, is_legal_topic_name, topic_key
from segments.policy.config.keys import Key
from segments.policy.placement import classic_placement
from segments.replay.epochs import LeaderEpochs

_CHUNK = 1 << 20


def copyable_topics(cluster: inventory.Cluster) -> list[str]:
    """The topics that a sandbox can take. Not one of which only `-delete` or `-stray` folders are left."""
    topics = (each for each in cluster.topics.values() if each.replicas and max(each.replicas) < MAX_REPLICAS)
    return [each.name for each in topics if is_legal_topic_name(each.name) and each.name != names.METADATA_TOPIC]


class CopySource:
    """The real partitions and settings to copy. Of each partition it takes the replica that reaches furthest."""

    def __init__(
        self, original: Path | inventory.Cluster, topic: str | None, root: Path, pasted: Pasted | None
    ) -> None:
        cluster = original if isinstance(original, inventory.Cluster) else discover([original]).one_cluster(topic)
        path = cluster.log_dirs[0].path if isinstance(original, inventory.Cluster) else original
        if topic is not None:
            cluster.topic(topic)
        if any(root.is_relative_to(log_dir.path.resolve()) and not log_dir.partial for log_dir in cluster.log_dirs):
            raise SegscopeError("inside-log-dir", f"{root} lies in a log dir that is being copied.", field="path")
        self.settings = Settings(cluster, pasted)
        self.topics = {
            name: {number: max(folders, key=lambda each: each.log_end_offset) for number, folders in replicas.items()}
            for name, replicas, _ in cluster.topics.values()
            if replicas and topic in (None, name) and name != names.METADATA_TOPIC
        }
        if not self.topics:
            raise SegscopeError("nothing-to-copy", f"{path} holds no partition of a topic.", field="copy")
        state, layers = cluster.sandbox_state, self.settings.broker_layers()
        self.origin = state.copied_from if state else shown(str(path.resolve()))
        self.clock = cluster.now()
        self.static_configs = _usable(layers.static, broker_key)
        self.cluster_configs = _usable({**layers.cluster, **layers.broker}, broker_key)
        folders = [partition for partitions in self.topics.values() for partition in partitions.values()]
        self._total = sum(partition.usage.disk_bytes for partition in folders)
        self._done = 0

    def copy_into(self, cluster: SandboxCluster) -> str:
        if self._total > (free := disk_usage(cluster.journal.root).free):
            disk = f"the disk of {cluster.journal.root} has {units.size(free)} free"
            message = f"The copy needs {units.size(self._total)}, and {disk}."
            raise SegscopeError("disk-full", message, field="copy")
        for name, partitions in self.topics.items():
            self._copy_topic(cluster, name, partitions)
        count = sum(map(len, self.topics.values()))
        return f", and copied {units.plural(count, 'partition')} ({units.size(self._total)})"

    def _copy_topic(self, cluster: SandboxCluster, name: str, partitions: dict[int, Partition]) -> None:
        check_topic_name(name)
        if max(partitions) >= MAX_REPLICAS:
            raise SegscopeError("invalid-partitions", f"{name} has more partitions than a sandbox takes.", field="copy")
        layers, states = self.settings.layers(name), []
        topic_id = next(filter(None, (partition.topic_id for partition in partitions.values())), None) or new_id()
        topic = TopicState(name, topic_id, (), _usable({**layers.guessed, **layers.topic}, topic_key))
        cluster.set_topic(topic)
        if caveat := self.settings.caveat(name):
            cluster.context.note("config", caveat.partition(". ")[0] + ".", "assumed", topic=name)
        # Partitions keep their numbers, so those that are not at hand start empty.
        for number, (broker,) in enumerate(classic_placement(cluster.running(), max(partitions) + 1, 1)):
            if number in partitions:
                log = cluster.register(broker, name, number, cluster.emptiest_log_dir(broker))
                log.make_folder(topic_id)
                self._copy_files(partitions[number], log)
                _adopt(cluster, log, partitions[number])
            else:
                log = cluster.create_log(broker, topic, number)
            epoch = max(log.epochs.latest_epoch, 0)
            log.epochs.assign(epoch, log.end)
            states.append(PartitionState(number, (broker,), (broker,), broker, epoch))
        cluster.set_topic(TopicState(name, topic_id, tuple(states), topic.configs))

    def _copy_files(self, partition: Partition, log: Log) -> None:
        partition.forget()
        # A live broker writes the log before its indexes, so in this order no entry points past the copy's end.
        for kind in (FileKind.PRODUCER_SNAPSHOT, *reversed(SEGMENT_KINDS)):
            for file in partition.files_of(kind):
                with suppress(FileNotFoundError):  # retention took it meanwhile
                    self._copy_file(file, log, log.path(file.base_offset or 0, kind))

    def _copy_file(self, file: File, log: Log, target: Path) -> None:
        with file.open() as source:
            log.journal.create(target, source.size, file.modified)
            for position in range(0, source.size, _CHUNK):
                chunk = read_bytes(source, position, _CHUNK)
                if chunk != bytes(len(chunk)):
                    log.journal.write(target, position, chunk, file.modified)
                    self._done += len(chunk)
                log.context.report(self._done, self._total, "bytes", may_stop=False)
        if log.context.is_cancelled():
            raise SegscopeError("cancelled", "The copy was cancelled.")


def _usable(values: Mapping[str, str], key_of: Callable[[str], Key]) -> dict[str, str]:
    usable = {}
    for name, value in values.items():
        with suppress(SegscopeError):
            if not why_without_effect(name):
                usable[name] = key_of(name).check(value)
    return usable


def _adopt(cluster: SandboxCluster, log: Log, original: Partition) -> None:
    """Open the copy as a running broker would have it. Damage stays; only a half-written end is cut off."""
    memory, log.bases = log.memory, base_offsets(log.folder, FileKind.LOG)
    log.epochs = LeaderEpochs(original.leader_epochs)
    memory.log_start_offset = memory.log_end_offset = memory.recovery_point = original.log_start_offset
    memory.cleaner_offset = original.checkpointed(names.CLEANER_OFFSETS)
    if not log.bases:
        log.open_segment(log.start)
        return
    base, newest, whole = log.bases[-1], (-1, -1), True
    active = disk_segment(log.folder, base)
    size = active.size
    for item in walk_segment(log.folder, base):
        if isinstance(item, Run):
            newest = max(newest, (item.max_timestamp, item.offset_of_max_timestamp), key=lambda pair: pair[0])
        elif item.is_unfinished:
            size = item.position
            log.note("truncate", f"Left out the unfinished end of the active segment: {item.cause}.", item.kind.value)
        else:
            whole = False
    memory.log_end_offset = memory.recovery_point = max(active.next_offset, log.start)
    if whole and (size < active.size or not (active.index and active.time_index)):
        recover_segment(log, base, size, producers_at(log, base))
    log.producers = producers_at(log, log.end)
    if (last := active.tail.last_batch) and last.leader_epoch > log.epochs.latest_epoch:
        log.epochs.add(last)
    reopen(log, base)
    indexer = log.active.indexer
    if newest[0] > indexer.state.max_timestamp:
        indexer.state = indexer.state._replace(max_timestamp=newest[0], offset_of_max_timestamp=newest[1])
    highest = max((entry.producer_id for entry in log.producers.entries()), default=-1)
    cluster.memory.next_producer_id = max(cluster.memory.next_producer_id, highest + 1)
    copied = f"Copied offsets {log.start} to {log.end - 1} from {shown(str(original.path))}."
    log.note("copy", copied if log.end > log.start else "Copied; it is empty.")
    for entry in log.producers.open_transactions():
        message = (
            f"Producer {entry.producer_id} has a transaction open. Its coordinator was not copied, so here it hangs."
        )
        log.note("transaction", message, "hang", entry.current_txn_first_offset)

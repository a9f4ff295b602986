"""All that the given paths hold, as a tree: `Inventory`, `Cluster`, `Broker`, `LogDir`, `Partition`.

Each level knows its parent and its children. Nothing is read until it is asked for, and then only once. So the tree is
a snapshot: to see later changes, discover again or call `afresh`.
"""

import os
import re
import stat
import sys
import zlib
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from segments.disk.archive.places import shown, unpacked_root
from segments.disk.files import File, Listing, Parsed, list_folder, parse_file
from segments.disk.lock import lock_holder
from segments.disk.segment import Segment
from segments.disk.server_properties import Note, ServerProperties, read_overrides
from segments.errors import SegscopeError, did_you_mean
from segments.format import checkpoints, names
from segments.format.batch import Batch
from segments.format.damage import Damage
from segments.format.names import METADATA_TOPIC, FileKind, FolderName
from segments.format.properties import parse_properties, to_integer
from segments.policy.recovery.rules import Shutdown, shutdown_of
from segments.units import wall_clock

if TYPE_CHECKING:
    from segments.disk.broker_memory import Memory
    from segments.disk.sandbox import SandboxState

ROOT_FILES = frozenset({names.META_PROPERTIES, names.CLEAN_SHUTDOWN, *names.OFFSET_CHECKPOINTS})

# The partition folders that a narrow PATH named, each with the files that it named (None for all).
Selection = Mapping[str, Collection[str] | None]


class Usage(NamedTuple):
    log_bytes: int  # of the `.log` files in service: the size that Kafka reports and retention goes by
    disk_bytes: int  # of every file, as `du` counts them
    segments: int


class Partition:
    """A partition folder: the files of one replica."""

    def __init__(self, log_dir: "LogDir", name: str, only: Collection[str] | None = None) -> None:
        self.log_dir = log_dir
        self.name = sys.intern(name)  # a server holds several inventories of the same folders
        self.only = only  # the files that were asked for, where the PATH was narrower than the folder
        # Loose segment files may lie in a folder of any name.
        self.topic, self.index, self.stage = names.parse_folder_name(name) or FolderName(name, 0)
        self.key: checkpoints.TopicPartition = self.topic, self.index
        self.is_metadata = self.topic == METADATA_TOPIC
        self._parsed: dict[object, Any] = {}

    def __repr__(self) -> str:
        return f"Partition({self.path})"

    @cached_property
    def path(self) -> Path:
        return self.log_dir.path / self.name

    @cached_property
    def listing(self) -> Listing:
        listing = list_folder(self.path, self.only)
        for name in self.only or ():
            if (file := listing.files.get(name)) and (log := _log_by_content(file)):
                listing.files[name] = log
        return listing

    @property
    def files(self) -> dict[str, File]:
        return self.listing.files

    @cached_property
    def segments(self) -> list[Segment]:
        """The segments in service, oldest first. The last is the active one."""
        files = self.files
        return [
            Segment(log, files.get(f"{stem}.index"), files.get(f"{stem}.timeindex"), files.get(f"{stem}.txnindex"))
            for log in self.files_of(FileKind.LOG)
            for stem in [log.name[:-4]]
        ]

    @property
    def last_batch(self) -> Batch | None:
        """The header of the log's last good batch."""
        return next(filter(None, (segment.tail.last_batch for segment in reversed(self.segments))), None)

    def files_of(self, kind: FileKind) -> list[File]:
        """The files of one kind that are in service, by offset."""
        found = [file for file in self.files.values() if file.kind is kind and not file.stage]
        return sorted(found, key=lambda file: file.base_offset or 0)

    def segments_from(self, offset: int) -> list[Segment]:
        """The segment that would hold `offset`, and all later ones."""
        return self.segments[max(0, bisect_right(self.segments, offset, key=lambda s: s.base_offset) - 1) :]

    def afresh(self) -> "Partition":
        """The same folder with nothing read yet. What is read through the copy is freed with the copy."""
        return Partition(self.log_dir, self.name, self.only)

    def fingerprint(self) -> int:
        """A number that changes when a file or the log start offset does. It is valid within this process only."""
        files = ((file.name, file.inode, file.size, file.ctime_ns) for file in self.files.values())
        return hash((self.log_start_offset, *files))

    def is_being_written(self, log: File, damage: Damage) -> bool:
        """Whether `damage` may only be a batch that a live broker is still writing, or its preallocated space."""
        is_closed = any(segment.log.name == log.name for segment in self.segments[:-1])
        return damage.is_unfinished and self.log_dir.broker.live and not is_closed

    def is_unfinished_write(self, segment: Segment, damage: Damage) -> bool:
        """Whether `damage` is only the unfinished end of the log, which holds nothing that was acknowledged."""
        return damage.is_unfinished and segment is self.segments[-1]

    def forget(self) -> None:
        """Drop what was read: to see the folder afresh, or to keep memory flat over thousands of partitions."""
        for cached in ("listing", "segments"):
            self.__dict__.pop(cached, None)
        self._parsed.clear()

    def parse(self, file: File, parser: Callable[[bytes], Parsed]) -> Parsed:
        """`File.parse`, but a sound file is read only once."""
        if (key := (file.name, parser)) not in self._parsed:
            self._parsed[key] = file.parse(parser)
        parsed: Parsed = self._parsed[key]
        return parsed

    @cached_property
    def usage(self) -> Usage:
        """The folder's sizes, without a full listing: about as quick as `du`."""
        return self._measure("")

    @property
    def log_bytes(self) -> int:
        return self._usage_of_logs.log_bytes

    @property
    def segment_count(self) -> int:
        return self._usage_of_logs.segments

    @cached_property
    def _usage_of_logs(self) -> Usage:
        """Only about one file in four is a `.log`, and most callers need no other."""
        return self._measure(".log")

    def _measure(self, suffix: str) -> Usage:
        log_bytes = blocks = segments = 0
        with suppress(OSError):
            folder = os.open(f"{self.log_dir.path}/{self.name}", os.O_RDONLY | os.O_DIRECTORY)
            try:
                wanted = os.listdir(folder) if self.only is None else self.only
                for name in (name for name in wanted if name.endswith(suffix)):
                    try:
                        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    blocks += status.st_blocks
                    if name[-4:] == ".log" and (name[:-4].isdigit() or self.only):
                        log_bytes += status.st_size
                        segments += 1
            finally:
                os.close(folder)
        return Usage(log_bytes, blocks * 512, segments)

    @property
    def topic_id(self) -> str | None:
        """The id in `partition.metadata`. None where that is missing or bad; `File.parse` tells which."""
        return self._parse(names.PARTITION_METADATA, checkpoints.parse_partition_metadata)

    @property
    def leader_epochs(self) -> list[checkpoints.EpochEntry]:
        """The rows of `leader-epoch-checkpoint`. Empty where the file is missing or bad."""
        return self._parse(names.LEADER_EPOCHS, checkpoints.parse_leader_epochs) or []

    def _parse(self, name: str, parser: Callable[[bytes], Parsed]) -> Parsed | None:
        """Parse one small file without listing the folder, which takes far longer."""
        with suppress(SegscopeError):
            if self.only is None or name in self.only:
                return self._parsed.get((name, parser)) or parse_file(f"{self.path}/{name}", parser)
        return None

    def checkpointed(self, checkpoint: str) -> int | None:
        """This partition's row in one of `names.OFFSET_CHECKPOINTS`. A folder that was set aside has none."""
        return self.log_dir.checkpoint(checkpoint).get(self.key) if self.stage in ("", "future") else None

    @property
    def log_start_offset(self) -> int:
        first_base = self.segments[0].base_offset if self.segments else 0
        return max(first_base, self.checkpointed(names.LOG_START_OFFSETS) or 0)

    @property
    def log_end_offset(self) -> int:
        return self.segments[-1].next_offset if self.segments else self.log_start_offset


def _log_by_content(file: File) -> File | None:
    """A segment that was copied under another name, such as `broken.log`."""
    if file.kind not in (FileKind.SERVICE_LOG, FileKind.OTHER):
        return None
    first = Segment(file).batch_at(0)
    return file._replace(kind=FileKind.LOG, base_offset=first.base_offset) if first else None


class Identity(NamedTuple):
    """What `meta.properties` says. A ZooKeeper broker writes version 0, and formatting for KRaft version 1."""

    version: int | None = None
    cluster_id: str | None = None
    node_id: int | None = None
    directory_id: str | None = None


def _may_be_folder(link: Path) -> bool:
    try:
        return stat.S_ISDIR(os.stat(link).st_mode)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


class LogDir:
    """One of a broker's log dirs.

    Where the PATH was a partition or a file, `only` limits what is listed. The checkpoints and the identity are
    still read, since the offsets would be wrong without them.
    """

    broker: "Broker"

    def __init__(self, path: Path, only: Selection | None = None) -> None:
        self.path = path
        self.only = only
        self._checkpoints: dict[str, dict[checkpoints.TopicPartition, int]] = {}

    def __repr__(self) -> str:
        return f"LogDir({self.path})"

    @cached_property
    def id(self) -> str:
        """An id for addresses. It stays the same for as long as the folder stays where it is."""
        slug = re.sub(r"[^a-z0-9]+", "-", self.path.name.lower()).strip("-")[:24] or "dir"
        return f"{slug}-{zlib.crc32(os.fsencode(shown(str(self.path)))):08x}"

    @cached_property
    def listing(self) -> Listing:
        return list_folder(self.path, self.only)

    @property
    def files(self) -> dict[str, File]:
        return self.listing.files

    @property
    def service_logs(self) -> list[File]:
        """The broker's own text logs that lie among the partitions."""
        return [file for file in self.files.values() if file.kind is FileKind.SERVICE_LOG]

    def space(self) -> tuple[int, int] | None:
        """The total and the free bytes of its file system. None where that cannot be asked, as of an archive."""
        if unpacked_root(self.path):
            return None
        try:
            disk = os.statvfs(self.path)
        except OSError:
            return None
        return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize

    @property
    def partial(self) -> bool:
        """Whether only some partitions were given or copied, so that a missing file or folder means nothing."""
        return self.only is not None or ROOT_FILES.isdisjoint(self.files)

    @cached_property
    def partitions(self) -> dict[str, Partition]:
        """Its partitions by folder name, in order of topic and number, with `-delete`, `-future` and `-stray`."""
        if self.only is not None:
            found = [Partition(self, name, files) for name, files in self.only.items()]
        else:
            # Operators do move a partition to another disk and leave a link. One that we cannot follow may be one too.
            linked = [name for name in self.listing.links if _may_be_folder(self.path / name)]
            found = [Partition(self, name) for name in self.listing.folders + linked if names.parse_folder_name(name)]
        return {partition.name: partition for partition in sorted(found, key=lambda p: (p.topic, p.index, p.name))}

    @property
    def foreign_folders(self) -> list[str]:
        """Folders whose names are no partition's, such as `lost+found`."""
        known = {names.REMOTE_INDEX_CACHE, *self.partitions}
        return [name for name in self.listing.folders if name not in known]

    @cached_property
    def identity(self) -> Identity:
        """What `meta.properties` says. It is empty where that file is missing or bad."""
        try:
            meta = parse_file(self.path / names.META_PROPERTIES, parse_properties)
        except SegscopeError:
            return Identity()
        node_id = to_integer(meta.get("node.id") or meta.get("broker.id"))
        return Identity(to_integer(meta.get("version")), meta.get("cluster.id"), node_id, meta.get("directory.id"))

    def checkpoint(self, name: str) -> dict[checkpoints.TopicPartition, int]:
        """The rows of one of `names.OFFSET_CHECKPOINTS`. Empty where the file is missing or bad."""
        if name not in self._checkpoints:
            rows = {}
            with suppress(SegscopeError):
                rows = parse_file(self.path / name, checkpoints.parse_offset_checkpoint)
            self._checkpoints[name] = rows
        return self._checkpoints[name]

    @property
    def clean_shutdown(self) -> bool:
        return os.path.lexists(self.path / names.CLEAN_SHUTDOWN)

    def shutdown(self, *, running: bool, assume_crash: bool = False) -> Shutdown:
        """How the next start finds this log dir."""
        return shutdown_of(running=running, has_marker=self.clean_shutdown, assume_crash=assume_crash)

    @property
    def lock_holder(self) -> int | None:
        """The process that holds this log dir at this moment; see `lock.lock_holder`."""
        return lock_holder(self.path)


class Broker:
    """A broker: its log dirs, and its `server.properties` if that is at hand."""

    cluster: "Cluster"

    def __init__(
        self,
        id: int | None,
        log_dirs: list[LogDir],
        config: ServerProperties | None = None,
        quorum: Mapping[int, str] | None = None,
    ) -> None:
        self.id = id
        self.log_dirs = log_dirs
        self.config = config
        # By node id, the cluster id of each controller at hand whose settings name the same controllers as its own.
        # With ZooKeeper, that of each broker whose settings name the same ZooKeeper.
        self.quorum = quorum or {}
        for log_dir in log_dirs:
            log_dir.broker = self

    def __repr__(self) -> str:
        return f"Broker({self.id}, {self.log_dirs})"

    @property
    def label(self) -> str:
        return "Unknown broker" if self.id is None else f"Broker {self.id}"

    @property
    def partitions(self) -> Iterator[Partition]:
        return (partition for log_dir in self.log_dirs for partition in log_dir.partitions.values())

    @property
    def metadata_partition(self) -> Partition | None:
        folders = (log_dir.partitions.get(names.METADATA_FOLDER) for log_dir in self.log_dirs)
        return next(filter(None, folders), None)

    @property
    def kraft(self) -> bool | None:
        """Whether it is a KRaft node. False for a ZooKeeper broker; None where nothing at hand tells."""
        versions = {log_dir.identity.version for log_dir in self.log_dirs} - {None}
        if 1 in versions:
            return True
        # A node that has migrated to KRaft keeps version 0.
        if self.config and self.config.kraft is not None:
            return self.config.kraft
        if self.metadata_partition:
            return True
        return False if versions else None

    @property
    def presumed_kraft(self) -> bool | None:
        """As `kraft`, but a broker that has lost its `meta.properties` is taken to be run like its neighbours."""
        return next((each.kraft for each in (self, *self.cluster.brokers) if each.kraft is not None), None)

    @property
    def partial(self) -> bool:
        """Whether some of its data is not at hand."""
        return any(log_dir.partial for log_dir in self.log_dirs) or bool(self.config and self.config.missing)

    @property
    def live(self) -> bool:
        """Whether a real broker holds one of the log dirs at this moment."""
        return any(log_dir.lock_holder is not None for log_dir in self.log_dirs)

    @cached_property
    def overrides(self) -> dict[str, str]:
        """The settings on the command line of the process that holds its log dirs."""
        holders = (log_dir.lock_holder or 0 for log_dir in self.log_dirs)
        return next((read_overrides(pid) for pid in holders if pid > 0), {})

    @property
    def running(self) -> bool:
        """Whether it is live, or is a sandbox's broker that has not been stopped."""
        state = self.cluster.sandbox_state
        simulated = state.broker(self.id) if state and self.id is not None else None
        return bool(simulated and simulated.running) or self.live


class Topic(NamedTuple):
    name: str
    replicas: dict[int, list[Partition]]  # the folders in service, by partition number
    set_aside: list[Partition]  # `-delete`, `-future` and `-stray` folders


class Cluster:
    """The brokers that share a cluster id or a sandbox."""

    def __init__(self, id: str | None, key: str, brokers: list[Broker], sandbox: Path | None = None) -> None:
        self.id = id
        self.key = key  # for addresses: stable, and there even without an id
        self.brokers = brokers
        self.sandbox = sandbox  # its root folder, if it is one
        self.passed_over: list[Note] = []  # paths that could not be read, and may hold more of it
        self.neighbours: list[Broker] = []  # the real nodes at hand that have another cluster id
        self.remote: Path | None = None  # a copy of its remote store, for `remote.whole_log`
        for broker in brokers:
            broker.cluster = self

    def __repr__(self) -> str:
        return f"Cluster({self.key})"

    def afresh(self) -> "Cluster":
        """The same log dirs, with nothing read yet."""
        brokers = [
            Broker(each.id, [LogDir(log_dir.path, log_dir.only) for log_dir in each.log_dirs], each.config, each.quorum)
            for each in self.brokers
        ]
        cluster = Cluster(self.id, self.key, brokers, self.sandbox)
        cluster.passed_over, cluster.neighbours, cluster.remote = self.passed_over, self.neighbours, self.remote
        return cluster

    @cached_property
    def sandbox_state(self) -> "SandboxState | None":
        if self.sandbox is None:
            return None
        from segments.disk.sandbox import read_state  # slow to import

        return read_state(self.sandbox)

    @cached_property
    def sandbox_memory(self) -> "Memory | None":
        if self.sandbox is None:
            return None
        from segments.disk.sandbox import read_memory

        return read_memory(self.sandbox)

    def now(self) -> int:
        """The time by which this cluster is judged: a sandbox's own clock, or else the wall clock."""
        return self.sandbox_state.clock if self.sandbox_state else wall_clock()

    @property
    def log_dirs(self) -> list[LogDir]:
        return [log_dir for broker in self.brokers for log_dir in broker.log_dirs]

    @property
    def partitions(self) -> Iterator[Partition]:
        return (partition for broker in self.brokers for partition in broker.partitions)

    @cached_property
    def topics(self) -> dict[str, Topic]:
        """The topics that have a folder here, by name."""
        topics: dict[str, Topic] = {}
        for partition in sorted(self.partitions, key=lambda partition: partition.key):
            topic = topics.setdefault(partition.topic, Topic(partition.topic, {}, []))
            if partition.stage:
                topic.set_aside.append(partition)
            else:
                topic.replicas.setdefault(partition.index, []).append(partition)
        return topics

    def topic(self, name: str) -> Topic:
        if name not in self.topics:
            raise _no_topic(name, list(self.topics))
        return self.topics[name]


class Inventory:
    """The clusters that were found under the given paths, with notes on what was passed over."""

    def __init__(self, paths: list[Path], clusters: list[Cluster], notes: list[Note]) -> None:
        self.paths = paths
        self.clusters = clusters
        self.notes = notes

    def use_remote(self, store: Path | None) -> None:
        """Name the copy of the remote store. A sandbox has no tiered storage."""
        for cluster in self.clusters:
            cluster.remote = None if cluster.sandbox else store

    def pass_over(self, notes: list[Note]) -> None:
        """Tell each real cluster of paths that could not be read, since those may hold more of it."""
        for cluster in self.clusters:
            if cluster.sandbox is None:
                cluster.passed_over += notes

    @property
    def brokers(self) -> list[Broker]:
        return [broker for cluster in self.clusters for broker in cluster.brokers]

    @property
    def log_dirs(self) -> list[LogDir]:
        return [log_dir for cluster in self.clusters for log_dir in cluster.log_dirs]

    @property
    def partitions(self) -> Iterator[Partition]:
        return (partition for cluster in self.clusters for partition in cluster.partitions)

    def holds(self, real_path: Path) -> bool:
        """Whether a path lies in an inspected log dir, partition folder or store. Nothing may be written there."""
        folders = [each.path for each in self.log_dirs if each.only is None] + [each.path for each in self.partitions]
        folders += filter(None, (cluster.remote for cluster in self.clusters))
        return any(real_path.is_relative_to(os.path.realpath(folder)) for folder in folders)

    def one_cluster(self, topic: str | None = None) -> Cluster:
        """The only cluster, or the only one that has `topic`. It never guesses between several."""
        clusters = [cluster for cluster in self.clusters if topic is None or topic in cluster.topics]
        if topic is not None and not clusters:
            raise _no_topic(topic, [name for cluster in self.clusters for name in cluster.topics])
        if len(clusters) != 1:
            keys = ", ".join(cluster.key for cluster in clusters)
            message = f"{len(clusters)} clusters match. Choose one with --cluster: {keys}"
            raise SegscopeError("several-clusters", message, field="cluster")
        return clusters[0]


def _no_topic(name: str, known: list[str]) -> SegscopeError:
    message = f"No folder of topic {name!r} is under the given paths.{did_you_mean(name, known)}"
    return SegscopeError("unknown-topic", message, field="topic")

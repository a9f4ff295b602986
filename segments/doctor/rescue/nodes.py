"""The nodes that a rescue writes to: who they are, who of them votes, and whether all are here."""

import hashlib
import os
import re
from base64 import urlsafe_b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from segments.disk.discovery import discover
from segments.disk.finder import Finder
from segments.disk.inventory import Broker, Cluster, Inventory, LogDir
from segments.disk.node_settings import NodeSettings
from segments.disk.server_properties import ServerProperties
from segments.doctor.forecast.quorum import voters_of
from segments.doctor.rescue.history import FullImage, History, formatted_image, read_history
from segments.errors import SegscopeError
from segments.format.names import METADATA_FOLDER, FileKind
from segments.format.properties import to_integer
from segments.payloads.schemas import Fields
from segments.units import names_text, plural

_UUID = re.compile(r"[A-Za-z0-9_-]{21}[AQgw]")
_NOT_READ = (FileKind.OTHER, FileKind.SERVICE_LOG, FileKind.LOCK)
_GIVE_SETTINGS = "Give its server.properties as a PATH too."
_OVERWRITES = (
    "A voter that is left out would overwrite the result. Stop every voter, and give the directory and the "
    "server.properties of each as a PATH. If a voter's disk is gone for good, make its log dirs again as empty "
    "folders. If most voters still run and have the metadata, no rescue is needed: a node fetches it from them."
)


def derived_id(*parts: object) -> str:
    """A UUID in Kafka's form that follows from `parts`, so that the plan shows the id that will be written."""
    digest = hashlib.sha256(repr(parts).encode(errors="backslashreplace")).digest()
    return urlsafe_b64encode(b"\x6c" + digest[:15]).decode().rstrip("=")  # never a reserved id, nor a leading dash


class Node:
    """A node whose log dirs are all here."""

    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.config = broker.config if broker.config and broker.config.kraft else None
        where = broker.log_dirs[0].path
        if broker.id is None:
            raise SegscopeError("unknown-node", f"{where}: nothing says which node it belongs to. {_GIVE_SETTINGS}")
        self.id = broker.id
        if broker.config and broker.config.missing:
            message = (
                f"The log dir {broker.config.missing[0]} of node {self.id} is not here. Mount it. If it is gone for "
                "good, make it again as an empty folder."
            )
            raise SegscopeError("missing-log-dir", message)
        if broker.config and (left := set(broker.config.log_dirs) - {each.path for each in broker.log_dirs}):
            message = f"The log dir {min(left)} of node {self.id} is not under the given paths. {_GIVE_SETTINGS}"
            raise SegscopeError("missing-log-dir", message)
        for log_dir in broker.log_dirs:
            if log_dir.only is not None:
                raise SegscopeError("usage", f"A rescue needs whole log dirs. Give {log_dir.path} as the PATH.")
            _require_readable(log_dir)
            if log_dir.identity.node_id not in (None, self.id):
                message = (
                    f"{log_dir.path} belongs to node {log_dir.identity.node_id}, but node {self.id} is set to use it."
                )
                raise SegscopeError("node-id-mismatch", f"{message} See whether the wrong disk is mounted.")

    @cached_property
    def history(self) -> History | None:
        folder = self.broker.metadata_partition
        return read_history(folder) if folder else None

    @cached_property
    def formatted(self) -> FullImage:
        return formatted_image(self.broker)

    @property
    def recorded_voters(self) -> Mapping[int, Fields]:
        return (self.history and self.history.image.voters) or self.formatted.voters

    @cached_property
    def home(self) -> LogDir:
        """The log dir in which Kafka looks for the metadata."""
        broker = self.broker
        wanted = broker.config.metadata_log_dir if broker.config else None
        if named := [each for each in broker.log_dirs if each.path == wanted]:
            return named[0]
        if broker.metadata_partition:
            return broker.metadata_partition.log_dir
        if broker.log_dirs[1:] and broker.kraft and not broker.cluster.sandbox:
            message = f"Node {self.id} has several log dirs, and nothing says which holds the metadata."
            raise SegscopeError("needs-settings", f"{message} {_GIVE_SETTINGS}")
        return broker.log_dirs[0]

    @property
    def metadata_folder(self) -> Path:
        return self.home.path / METADATA_FOLDER

    def directory_id(self, log_dir: LogDir) -> str:
        own = log_dir.identity.directory_id
        return own if own and _UUID.fullmatch(own) else derived_id(self.id, str(log_dir.path))


def _require_readable(log_dir: LogDir) -> None:
    """What we may not read would pass for lost. Only their owner can read KRaft's snapshots."""
    for listing in (log_dir.listing, *(folder.listing for folder in log_dir.partitions.values())):
        if listing.error:
            raise listing.error
        for file in listing.files.values():
            if file.kind not in _NOT_READ and not os.access(file.path, os.R_OK) and os.path.lexists(file.path):
                raise SegscopeError("unreadable", f"{file.path}: cannot be read. Run the rescue as the broker's user.")


def discover_nodes(paths: Sequence[Path], cluster: str | None, nodes: Sequence[NodeSettings] = ()) -> Inventory:
    """As `discover`, with the nodes that an outage has made hard to know.

    Those are the ones with an empty log dir, and those of `cluster` that formatting has given another cluster id.
    """
    finder = Finder()
    for path in paths:
        finder.add(path)
    found, roots = {log_dir.path for log_dir in finder.log_dirs}, [path.resolve() for path in paths]

    def is_overlooked(log_dir: Path) -> bool:
        return log_dir not in found and any(map(log_dir.is_relative_to, roots))

    configs = (config for config in finder.configs.values() if config.kraft)
    overlooked = [config.path for config in configs if any(map(is_overlooked, config.log_dirs))]
    inventory = discover([*paths, *overlooked], nodes=nodes)
    if cluster is not None:
        own = discover(inventory.paths, cluster=cluster, nodes=nodes)
        named, ids = set(filter(None, map(_controllers_named, own.brokers))), {each.id for each in own.brokers}

        def belongs(other: Cluster) -> bool:
            return all(_controllers_named(each) in named and each.id not in ids for each in other.brokers)

        inventory.clusters = own.clusters + list(filter(belongs, inventory.clusters))
    return inventory


def nodes_of(inventory: Inventory) -> list[Node]:
    """The nodes of one cluster. A node that was formatted with another cluster id is known by its settings."""
    brokers = inventory.brokers
    if inventory.clusters[1:] and len({_controllers_named(each) or each for each in brokers}) > 1:
        inventory.one_cluster()
    for note in (note for cluster in inventory.clusters for note in cluster.passed_over):
        raise SegscopeError("unreadable", f"{note.path}: {note.message}. It may hold more of this cluster.")
    nodes = sorted(map(Node, brokers), key=lambda node: node.id)
    with_topics = {node.broker.cluster for node in nodes if node.history and node.history.image.topics}
    if len(with_topics) > 1 or len({node.id for node in nodes}) < len(nodes):
        inventory.one_cluster()
        message = "Two of the given directories have the same node id. Give only one copy of each node."
        raise SegscopeError("duplicate-node", message)
    return nodes


def require_stopped(nodes: Sequence[Node]) -> None:
    if live := [str(node.id) for node in nodes if node.broker.live]:
        message = f"Stop every node, and whatever restarts it. These are running: {names_text(live)}."
        raise SegscopeError("broker-running", message)


def _controllers_named(broker: Broker) -> frozenset[str]:
    return broker.config.named_quorum if broker.config else frozenset()


def cluster_id_of(nodes: Sequence[Node]) -> str:
    """The id of the log dirs that hold the most partitions, which clients and the other nodes have known."""
    weights = Counter[str]()
    for log_dir in (each for node in nodes for each in node.broker.log_dirs):
        if id := log_dir.identity.cluster_id:
            weights[id] += len(log_dir.partitions)
    return weights.most_common(1)[0][0] if weights else derived_id(*(str(node.home.path) for node in nodes))


class Quorum:
    """The voters, all of which are among `nodes`. `base` is the metadata that the rescue builds on."""

    def __init__(self, nodes: Sequence[Node], base: History | None) -> None:
        self.nodes = {node.id: node for node in nodes}
        # A voter that was formatted again with --standalone knows only itself.
        self._recorded = {node.id: own for node in nodes if (own := node.recorded_voters.get(node.id))}
        self._recorded |= base.image.voters if base else {}
        if not (base and base.image.voters):
            self._recorded = {id: each for node in nodes for id, each in node.recorded_voters.items()} | self._recorded
        configs = [node.config for node in nodes if node.config]
        is_static = any(config.listed("controller.quorum.voters") for config in configs)
        named = max((len(config.listed("controller.quorum.bootstrap.servers")) for config in configs), default=0)
        self.dynamic = bool(self._recorded or (named and not is_static))
        if self._recorded:
            known = set(self._recorded)
        elif self.dynamic:
            known = {node.id for node in nodes if node.config and node.config.is_controller}
        else:
            asked = [node for node in nodes if node.config] or nodes
            known = {id for node in asked for id in voters_of(node.broker)}
        self.is_assumed = not known and not self.dynamic
        may_vote = [node.id for node in nodes if not node.config or node.config.is_controller]
        self.voters = may_vote if self.is_assumed else sorted(known)
        if absent := [str(id) for id in self.voters if id not in self.nodes]:
            raise SegscopeError("missing-voter", f"These voters are not here: {names_text(absent)}. {_OVERWRITES}")
        if self.is_assumed and base:
            raise SegscopeError(
                "needs-settings", f"Nothing says who votes in node {nodes[0].id}'s quorum. {_GIVE_SETTINGS}"
            )
        # An observer may be among the servers, so only the cluster's own record of its voters outweighs their number.
        controllers = {*self.voters, *(node.id for node in nodes if node.config and node.config.is_controller)}
        is_certain = base and base.image.voters and not base.fault and base.image.topics
        if not self.voters or (self.dynamic and len(controllers) < named and not is_certain):
            message = f"Only {len(controllers)} of at least {plural(named or 1, 'controller')} are here."
            raise SegscopeError("missing-voter", f"{message} {_OVERWRITES}")

    def has_vote(self, node: Node) -> bool:
        """Whether the node's own metadata lets it vote. A dynamic quorum knows a voter by its directory id."""
        own = node.recorded_voters.get(node.id, {})
        return not self.dynamic or own.get("voterDirectoryId") == node.home.identity.directory_id is not None

    def voter_records(self) -> list[Fields]:
        """The voters of a dynamic quorum, each with the directory id that it has now."""
        return [self._voter_record(self.nodes[id]) for id in self.voters if self.dynamic]

    def _voter_record(self, node: Node) -> Fields:
        recorded = self._recorded.get(node.id)
        if not recorded:
            assert node.config
            versions = {"minSupportedVersion": 0, "maxSupportedVersion": 1}
            recorded = {"voterId": node.id, "endpoints": _endpoints(node.config), "kRaftVersionFeature": versions}
        return recorded | {"voterDirectoryId": node.directory_id(node.home)}


def _endpoints(config: ServerProperties) -> list[Fields]:
    """Where the other nodes reach a controller. Kafka takes `localhost` for a listener without a host."""
    listeners = (each.partition("://") for key in ("listeners", "advertised.listeners") for each in config.listed(key))
    addresses = {name.upper(): address for name, _, address in listeners}
    endpoints = []
    for name in config.listed("controller.listener.names") or [""]:
        host, _, written = addresses.get(name.upper(), "").rpartition(":")
        port = to_integer(written)
        if port is None or not 0 < port < 1 << 16 or host == "0.0.0.0" or "${" in host:
            message = f"{config.path}: write the controller's host and port into advertised.listeners."
            raise SegscopeError("needs-settings", f"{message} The voters of a dynamic quorum are recorded with them.")
        endpoints.append({"name": name.upper(), "host": host.strip("[]") or "localhost", "port": port})
    return endpoints

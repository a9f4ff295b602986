"""From PATHs to an `Inventory`: log dirs grouped into brokers, and brokers into clusters."""

import os
import zlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from segments.disk.archive.places import remarks_on
from segments.disk.finder import Finder
from segments.disk.inventory import Broker, Cluster, Inventory, LogDir
from segments.disk.sandbox_root import is_sandbox
from segments.disk.server_properties import Note, ServerProperties
from segments.errors import SegscopeError
from segments.format.names import METADATA_FOLDER

if TYPE_CHECKING:
    from segments.disk.node_settings import NodeSettings


def discover(
    paths: Iterable[Path | str],
    *,
    broker: int | None = None,
    cluster: str | None = None,
    nodes: Sequence["NodeSettings"] = (),
) -> Inventory:
    """Find the clusters, brokers and log dirs under the given paths.

    Reads folder names and identities only. `broker` and `cluster` (its id or key) narrow the result.
    `nodes` are settings for the brokers, from elsewhere.
    """
    given, finder = [Path(os.path.abspath(path)) for path in paths], Finder()
    for path in given:
        finder.add(path)
    finder.follow_containers()
    if finder.homeless and not finder.log_dirs:  # The user named the file, and should hear why it leads nowhere.
        raise finder.nothing_at(finder.homeless[min(finder.homeless)])
    brokers = _brokers(finder.log_dirs, list(finder.configs.values()), finder.homeless)
    clusters = narrowed(_clusters(brokers), None, cluster)
    give_settings(clusters, nodes, [*(finder.configs[path] for path in finder.homeless), *finder.containers])
    notes = [Note("archive-member", *remark) for path in given for remark in remarks_on(path)]
    if lacking := [each for one in clusters if not one.sandbox for each in one.brokers if not each.config]:
        notes += _give_found_settings(finder.found_containers(), lacking)
    _link_quorums(brokers)
    notes += finder.notes + [note for each in brokers if each.config for note in each.config.notes]
    unused = finder.configs.keys() - finder.homeless.keys() - {each.config.path for each in brokers if each.config}
    notes += [note for path in given if path in unused for note in finder.configs[path].notes]
    found = Inventory(given, narrowed(clusters, broker, None), list(dict.fromkeys(notes)))
    listed = {log_dir.path for log_dir in finder.log_dirs}  # These report their own folders.
    unread = (note for note in found.notes if note.code == "unreadable" and note.path.name != "lost+found")
    found.pass_over([note for note in unread if listed.isdisjoint((note.path, note.path.parent))])
    return found


def give_settings(
    clusters: list[Cluster], nodes: Sequence["NodeSettings"], configs: Sequence[ServerProperties] = ()
) -> None:
    """Match settings whose log dirs are elsewhere to the brokers of these clusters. A sandbox has its own."""
    if nodes or configs:
        from segments.disk.containers.matching import as_properties, attach, fill_from_logs  # slow to import

        brokers = [broker for cluster in clusters if not cluster.sandbox for broker in cluster.brokers]
        logs = [each for each in configs if each.node and each.node.is_from_log]
        attach([*(each for each in configs if each not in logs), *map(as_properties, nodes)], brokers)
        fill_from_logs(logs, brokers)


def _give_found_settings(files: list[list[ServerProperties]], brokers: list[Broker]) -> list[Note]:
    if not files:
        return []
    from segments.disk.containers.matching import fill_from_found  # slow to import

    return fill_from_found(files, brokers)


def _sandbox_of(log_dir: LogDir) -> Path | None:
    return next((root for root in log_dir.path.parents[:2] if is_sandbox(root)), None)


def _brokers(log_dirs: list[LogDir], configs: list[ServerProperties], homeless: Collection[Path]) -> list[Broker]:
    """Group log dirs into brokers.

    The dirs that one `server.properties` names are one broker's, even where their identities disagree.
    """
    free = {log_dir.path: log_dir for log_dir in log_dirs}

    def rank(config: ServerProperties) -> tuple[bool, bool, bool]:
        identities = [free[path].identity for path in config.log_dirs if path in free]
        other_mode = all(config.kraft != bool(each.version) for each in identities)
        return (
            config.node_id not in {each.node_id for each in identities},
            other_mode,
            config.path.name != "server.properties",
        )

    brokers, spare = [], []
    for config in sorted((each for each in configs if each.path not in homeless), key=rank):
        if own := [free.pop(path) for path in config.log_dirs if path in free]:
            brokers.append(Broker(own[0].identity.node_id if config.node_id is None else config.node_id, own, config))
        else:
            spare.append(config)

    groups: dict[Hashable, list[LogDir]] = {}
    for log_dir in free.values():
        cluster_id, node_id = log_dir.identity.cluster_id, log_dir.identity.node_id
        # Without a cluster id (before Kafka 2.4), only neighbours can be told to be one broker's.
        scope = cluster_id or log_dir.path.parent
        key = log_dir.path if node_id is None else (_sandbox_of(log_dir), scope, node_id)
        groups.setdefault(key, []).append(log_dir)
    for own in _reunited(list(groups.values())):
        node_id = own[0].identity.node_id
        brokers.append(Broker(node_id, own, _config_of_copy(node_id, own, spare)))
    for broker in brokers:
        if broker.config and broker.overrides:
            broker.config = broker.config.overridden(broker.overrides)
            broker.id = broker.id if broker.config.node_id is None else broker.config.node_id
    return sorted(brokers, key=lambda broker: (broker.id is None, broker.id or 0, broker.log_dirs[0].path))


def _reunited(groups: list[list[LogDir]]) -> list[list[LogDir]]:
    """The groups of log dirs, with each lone dir joined to the broker that it belongs to.

    A KRaft dir whose `meta.properties` is lost, or names another cluster, still belongs with its sibling.

    Every node has one metadata log, so a dir without it cannot be a node by itself.
    """

    def has_metadata(group: list[LogDir]) -> bool:
        return any(os.path.isdir(each.path / METADATA_FOLDER) for each in group)

    hosts = [group for group in groups if has_metadata(group)] if len(groups) > 1 else []
    left = []
    for group in groups:
        first = group[0]
        may_join = hosts and group not in hosts and first.identity.version != 0 and not first.partial
        may_join = may_join and not _sandbox_of(first)
        fitting = [
            host
            for host in hosts
            if may_join
            and first.identity.node_id in (None, host[0].identity.node_id)
            and any(each.path.parent == first.path.parent for each in host)
            and all(each.partitions.keys().isdisjoint(first.partitions) for each in host)
        ]
        if len(fitting) == 1:
            fitting[0] += group
        else:
            left.append(group)
    return left


def _config_of_copy(node_id: int | None, own: list[LogDir], spare: list[ServerProperties]) -> ServerProperties | None:
    """The `server.properties` of a copied broker, if there is one.

    A copy's settings still name the paths of the original. They apply if they have its node id, and lie nearby.
    """
    fitting = [config for config in spare if node_id is not None and config.node_id == node_id]
    nearby = [config for config in fitting if own[0].path.is_relative_to(config.path.parent.parent)]
    if len(nearby) != 1:
        return None
    why = f"its log dirs are elsewhere; it is taken for the copy in {own[0].path}"
    return nearby[0].for_copy([log_dir.path for log_dir in own], why)


def _link_quorums(brokers: list[Broker]) -> None:
    """Tell each node the cluster ids of its controllers. One with another id is listed as another cluster's."""
    quorums: dict[frozenset[str], list[Broker]] = {}
    for broker in brokers:
        if broker.config:
            quorums.setdefault(broker.config.named_quorum, []).append(broker)
    for named_controllers, nodes in quorums.items():
        # Where a node id comes twice, these are several clusters that were set up alike.
        if named_controllers and len({node.id for node in nodes}) == len(nodes):
            controllers = (
                node for node in nodes if node.config and (node.config.is_controller or not node.config.kraft)
            )
            ids = {node.id: id for node in controllers if node.id is not None and (id := _cluster_id(node))}
            for node in filter(_cluster_id, nodes):
                node.quorum = ids


def _clusters(brokers: list[Broker]) -> list[Cluster]:
    ids = {broker: _cluster_id(broker) for broker in brokers}
    known = {(_sandbox_of(broker.log_dirs[0]), id) for broker, id in ids.items() if id}
    nameless = Counter(broker.id for broker, id in ids.items() if not id and broker.id is not None)
    groups: dict[tuple[Path | None, str | None, Path | None], list[Broker]] = {}
    for broker, id in ids.items():
        first = broker.log_dirs[0]
        sandbox, apart = _sandbox_of(first), None
        beside = [other for root, other in known if root == sandbox]
        unidentified = all(log_dir.identity.node_id is None for log_dir in broker.log_dirs)
        if id is None and unidentified and len(beside) == 1 and not broker.partial:
            id = beside[0]  # a broker that has lost its meta.properties
        elif id is None and (max(nameless.values(), default=0) > 1 or len(beside) > 1):
            apart = first.path  # a heap of unrelated directories
        groups.setdefault((sandbox, id, apart), []).append(broker)
    clusters = [
        Cluster(id, _key(sandbox, id, apart), members, sandbox) for (sandbox, id, apart), members in groups.items()
    ]
    real = [cluster for cluster in clusters if cluster.id and not cluster.sandbox]
    for cluster in real:
        cluster.neighbours = [broker for other in real if other is not cluster for broker in other.brokers]
    return sorted(clusters, key=lambda cluster: (cluster.sandbox is not None, cluster.log_dirs[0].path))


def _cluster_id(broker: Broker) -> str | None:
    votes = Counter(log_dir.identity.cluster_id for log_dir in broker.log_dirs if log_dir.identity.cluster_id)
    return votes.most_common(1)[0][0] if votes else None


def _key(sandbox: Path | None, cluster_id: str | None, apart: Path | None) -> str:
    if place := sandbox or apart:
        return LogDir(place).id
    if cluster_id is None:
        return "unknown"
    plain = cluster_id.isascii() and cluster_id.replace("-", "").replace("_", "").isalnum()
    return cluster_id if plain else f"cluster-{zlib.crc32(cluster_id.encode()):08x}"


def narrowed(clusters: list[Cluster], broker: int | None, cluster: str | None) -> list[Cluster]:
    """The clusters that match. With `broker`, their other brokers are taken out of them."""
    if cluster is not None:
        keys = ", ".join(each.key for each in clusters)
        if not (clusters := [each for each in clusters if cluster in (each.id, each.key)]):
            raise SegscopeError("unknown-cluster", f"No cluster {cluster!r} is here, only: {keys}", field="cluster")
    if broker is not None:
        ids = ", ".join(dict.fromkeys(member.label for each in clusters for member in each.brokers))
        for each in clusters:
            each.brokers = [member for member in each.brokers if member.id == broker]
        if not (clusters := [each for each in clusters if each.brokers]):
            raise SegscopeError("unknown-broker", f"No broker {broker} is here, only: {ids}", field="broker")
    return clusters

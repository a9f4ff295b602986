"""Gives settings that name a container's paths to the brokers whose volumes are at hand."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TypeVar

from segments.disk.archive.places import unpacked_root
from segments.disk.inventory import Broker
from segments.disk.node_settings import NodeSettings
from segments.disk.server_properties import Note, ServerProperties
from segments.errors import SegscopeError
from segments.format import names
from segments.format.properties import Properties, Property, to_list
from segments.units import names_text

T = TypeVar("T")


def as_properties(node: NodeSettings) -> ServerProperties:
    """The node's settings, with all its log dirs still to be found."""
    path, values = Path(node.file), node.values
    entries = {key: Property(key, value, value, 0) for key, value in values.items()}
    listed = "" if "log.dirs" in node.unknown else values.get("log.dirs") or values.get("log.dir") or ""
    if values.get("process.roles") == "controller" and values.get("metadata.log.dir"):
        listed = ""
    named = dict.fromkeys(to_list(listed) + to_list(values.get("metadata.log.dir")))
    lead = f"in {node.name}, " if node.name else ""
    notes = [Note("container-settings", path, lead + remark) for remark in node.remarks]
    if node.mounts and (loose := [name for name in named if _mount_of(node, name) is None]):
        message = f"{lead}no volume is mounted at the log dir {loose[0]}, so a new container starts without its data"
        notes.append(Note("container-settings", path, message))
    return ServerProperties(path, Properties(entries, []), [], list(named), None, notes, node)


def reachable_log_dirs(config: ServerProperties) -> Iterator[Path]:
    """Where a container's log dirs are on this machine: behind its mounts, or else under their own names."""
    archive = unpacked_root(config.path)
    for name in config.missing:
        mounted = _host_path(config, name)
        inside = Path(os.path.realpath((archive or Path("/")) / name.lstrip("/")))
        for place in (mounted, inside):
            # An archive comes from another machine, so its settings lead only to what it holds itself.
            if place and place.is_relative_to(archive or "/") and os.path.isfile(place / names.META_PROPERTIES):
                yield place
                break


def attach(configs: Iterable[ServerProperties], brokers: Sequence[Broker]) -> None:
    """Make each file's settings those of its brokers. Raises if a file fits none, or if there are several ways."""
    files: dict[Path, list[ServerProperties]] = {}
    for config in configs:
        files.setdefault(config.path, []).append(config)
    matches = {path: _matches(nodes, brokers) for path, nodes in files.items()}
    left = [broker for broker in brokers if not any(broker in found for found in matches.values())]
    for path, nodes in files.items():
        if not matches[path]:
            # One node and one volume were given for each other. The check then reports that their ids differ.
            if len(nodes) != 1 or len(left) != 1:
                volumes = names_text([_volume(broker) for broker in brokers], 5) or "only sandboxes"
                raise _refusal(path, f"It describes {_listed(nodes)}, and at hand are: {volumes}.")
            matches[path] = {left.pop(): (nodes[0], "which is the only volume")}
        for broker, (config, how) in matches[path].items():
            _give(broker, config, how)


def fill_from_logs(configs: Iterable[ServerProperties], brokers: Sequence[Broker]) -> None:
    """Give what logs have printed to the brokers that lack settings.

    A log among the PATHs may be there for its errors. It may be another broker's, or older than a settings file.
    """
    for config in configs:
        lacking = [each for each in brokers if not each.config or each.config.provided]
        with suppress(SegscopeError):
            for broker, (_, how) in _matches([config], brokers).items():
                if broker in lacking:
                    _give(broker, config, how)


def fill_from_found(files: list[list[ServerProperties]], brokers: Sequence[Broker]) -> list[Note]:
    """Give these brokers the settings that lie beside them. Returns a note on each file that is not used.

    Nobody has said that such a file is theirs. So it must fit by a mount or a node id, and no other may contradict it.
    """
    offers: dict[Broker, list[tuple[ServerProperties, str]]] = {}
    for nodes in files:
        folder = nodes[0].path.parent
        near = [each for each in brokers if each.log_dirs[0].path.is_relative_to(folder)]
        near += [each for each in brokers if each not in near and any(_is_mounted(node, each) for node in nodes)]
        with suppress(SegscopeError):
            for broker, (config, how) in _matches(nodes, near).items():
                if config.node_id is not None or _is_mounted(config, broker):
                    offers.setdefault(broker, []).append((config, how))
    used = set()
    for broker, found in offers.items():
        fullest, how = min(found, key=lambda offer: (bool(offer[0].provided), -len(offer[0].values)))
        if all(_agrees(config, fullest) for config, _ in found):
            _give(broker, fullest, how)
            used |= {config.path for config, _ in found}
    if all(broker.config for broker in brokers):
        return []
    message = "this file was not used, since it may be another broker's. To use its settings, give it as a PATH too"
    return [Note("container-settings", nodes[0].path, message) for nodes in files if nodes[0].path not in used]


def _agrees(one: ServerProperties, other: ServerProperties) -> bool:
    has_one_id = len({one.cluster_id, other.cluster_id} - {None}) < 2
    return has_one_id and all(other.values.get(key, value) == value for key, value in one.values.items())


def _matches(nodes: list[ServerProperties], brokers: Sequence[Broker]) -> dict[Broker, tuple[ServerProperties, str]]:
    mounted = {broker: [node for node in nodes if _is_mounted(node, broker)] for broker in brokers}
    placed = {id(node) for found in mounted.values() for node in found}
    free, matches = [node for node in nodes if id(node) not in placed], {}
    for broker in brokers:
        if found := _candidates(broker, mounted[broker], free):
            if any(each.values != found[0][0].values for each in found[0]):
                raise _refusal(nodes[0].path, f"{_volume(broker)} fits each of {_listed(found[0])}.")
            matches[broker] = found[0][0], found[1]
    for node in free:
        takers = [broker for broker, (taken, _) in matches.items() if taken is node]
        right = [broker for broker in takers if node.cluster_id and broker.cluster.id == node.cluster_id] or takers
        if len({broker.cluster.key for broker in right}) > 1:
            keys = names_text(list(dict.fromkeys(broker.cluster.key for broker in right)), 5)
            raise _refusal(node.path, f"It fits brokers of several clusters: {keys}. --cluster chooses one.")
        for broker in set(takers) - set(right):
            del matches[broker]
    return matches


def _candidates(
    broker: Broker, mounted: list[ServerProperties], free: list[ServerProperties]
) -> tuple[list[ServerProperties], str] | None:
    """The nodes that fit a broker best, and by what."""
    ids = {log_dir.identity.node_id for log_dir in broker.log_dirs} - {None}
    has_topics = any(partition.topic != names.METADATA_TOPIC for partition in broker.partitions) if free else False
    without_id = [
        node
        for node in free
        if node.node_id is None and not (has_topics and node.listed("process.roles") == ["controller"])
    ]
    for found, how in (
        (mounted, "by the mount"),
        ([node for node in free if node.node_id in ids], "by the node id in meta.properties"),
        (without_id, "since they state no node id"),
    ):
        if found:
            found = _best(found, lambda node: node.node_id in ids)
            found = _best(found, lambda node: node.cluster_id == broker.cluster.id)
            found = _best(found, lambda node: node.kraft == broker.kraft)
            found = _best(found, lambda node: _is_named_after(node, broker))
            return _best(found, lambda node: has_topics or node.listed("process.roles") == ["controller"]), how
    return None


def _best(items: list[T], is_better: Callable[[T], object]) -> list[T]:
    return list(filter(is_better, items)) or items


def _mount_of(node: NodeSettings, log_dir: str) -> tuple[str, PurePosixPath] | None:
    """The source of the mount that holds a log dir, and the log dir's path within it."""
    inside = PurePosixPath(log_dir)
    target = max((each for each in node.mounts if each and inside.is_relative_to(each)), key=len, default=None)
    return None if target is None else (node.mounts[target], inside.relative_to(target))


def _mounts(config: ServerProperties) -> list[tuple[str, PurePosixPath]]:
    found = (_mount_of(config.node, name) for name in config.missing if config.node)
    return [mount for mount in found if mount and mount[0]]


def _host_path(config: ServerProperties, log_dir: str) -> Path | None:
    mount = _mount_of(config.node, log_dir) if config.node else None
    if (
        not mount
        or not mount[0].startswith(("/", ".") if config.path.is_absolute() else "/")
        or "\0" in mount[0] + log_dir
    ):
        return None
    return Path(os.path.realpath(config.path.parent / mount[0] / mount[1]))


def _is_mounted(config: ServerProperties, broker: Broker) -> bool:
    """Whether the container mounts this very folder, or Docker's volume of that name."""
    paths = [log_dir.path for log_dir in broker.log_dirs]
    endings = tuple(f"{mark}{PurePosixPath(name, '_data', rest)}" for name, rest in _mounts(config) for mark in "/_")
    return any(_host_path(config, name) in paths for name in config.missing) or str(paths[0]).endswith(endings)


def _is_named_after(config: ServerProperties, broker: Broker) -> bool:
    """Whether a folder on the way to the log dir has the name of the container or of its volume."""
    own = {config.node.name if config.node else "", *(PurePosixPath(source).name for source, _ in _mounts(config))}
    return not own.isdisjoint(broker.log_dirs[0].path.parts)


def _give(broker: Broker, config: ServerProperties, how: str) -> None:
    if (earlier := broker.config) and config.node:
        config = _on_top_of(earlier, config.node)
    whose = f"the settings of {config.node.name}" if config.node and config.node.name else "these settings"
    paths = [log_dir.path for log_dir in broker.log_dirs]
    why = f"{whose} were matched to {broker.label.lower()} in {', '.join(map(str, paths))}, {how}"
    if elsewhere := [name for name in config.missing if Path(name) not in paths]:
        why += f"; they name {', '.join(elsewhere)}"
    config = config.for_copy(paths, why)
    if earlier:
        config = config._replace(notes=[*earlier.notes, *config.notes])
    broker.config = config.overridden(broker.overrides) if broker.overrides else config


def _on_top_of(earlier: ServerProperties, node: NodeSettings) -> ServerProperties:
    """Whole settings replace earlier ones. A part of them is added to those."""
    before = earlier.node or NodeSettings()
    if not node.cluster_id_from:
        ids = {name: getattr(before, name) for name in ("cluster_id", "cluster_id_from", "checks_cluster_id")}
        node = replace(node, **ids)
    if node.incomplete or {"process.roles", "zookeeper.connect"}.isdisjoint(node.places):
        below = {key: value for key, value in earlier.values.items() if key not in node.places}
        # A server.properties is the settings file that was missing, but it does not tell of other variables.
        still_lacks = "settings file" not in node.incomplete and not earlier.node
        node = replace(
            node,
            values=below | node.values,
            places={key: f"from {earlier.place_of(key)}" for key in below} | node.places,
            unknown=[*node.unknown, *(key for key in before.unknown if key not in node.places)],
            incomplete=node.incomplete if still_lacks else before.incomplete,
            has_defaults=node.has_defaults or before.has_defaults,
        )
    return as_properties(node)


def _volume(broker: Broker) -> str:
    return f"{broker.log_dirs[0].path} ({broker.label.lower()})"


def _listed(nodes: list[ServerProperties]) -> str:
    ids = ("no known node id" if each.node_id is None else f"node {each.node_id}" for each in nodes)
    return names_text([f"{each.label} ({id})" for each, id in zip(nodes, ids, strict=True)], 5)


def _refusal(path: Path, cause: str) -> SegscopeError:
    advice = "Give the settings and the volume of one broker, such as the `docker inspect` of its container."
    return SegscopeError("unmatched-settings", f"{path}: cannot be matched to a volume. {advice} {cause}")

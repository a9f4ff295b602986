"""A broker's `server.properties`, and where its log dirs are on this machine."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from segments.disk.archive.places import unpacked_root
from segments.disk.files import parse_file
from segments.format.properties import Properties, Property, parse_properties, to_integer, to_list
from segments.units import names_text

if TYPE_CHECKING:
    from segments.disk.node_settings import NodeSettings

DEFAULT_LOG_DIR = "/tmp/kafka-logs"


class Note(NamedTuple):
    """Something about a PATH that its user should hear."""

    code: str
    path: Path
    message: str


class ServerProperties(NamedTuple):
    path: Path
    properties: Properties
    log_dirs: list[Path]  # those that exist, in the file's order, the metadata log dir included
    missing: list[str]  # those that do not, as Java reads them
    metadata_log_dir: Path | None  # where the metadata log belongs: `metadata.log.dir`, or else the first
    notes: list[Note]
    node: "NodeSettings | None" = None  # what these were made from, if it was not a file that Java reads

    @property
    def label(self) -> str:
        return f"{self.node.name} in {self.path.name}" if self.node and self.node.name else self.path.name

    def place_of(self, key: str) -> str:
        """Where a key is set, for a message."""
        if self.node and key in self.node.places:
            return f"{self.label}, {self.node.places[key]}"
        if entry := self.properties.entries.get(key):
            return f"{self.label}, line {entry.line}" if entry.line else "--override"
        return self.label

    @property
    def cluster_id(self) -> str | None:
        """The id with which a container formats its volume."""
        return self.node.cluster_id if self.node else None

    @property
    def values(self) -> dict[str, str]:
        return self.properties.values

    @property
    def node_id(self) -> int | None:
        node_id = to_integer(self.properties.get("node.id") or self.properties.get("broker.id"))
        return node_id if node_id is not None and node_id >= 0 else None

    def listed(self, key: str) -> list[str]:
        """The items of a setting that is a list."""
        return to_list(self.properties.get(key))

    @property
    def kraft(self) -> bool | None:
        """Whether these are the settings of a KRaft node. False for a ZooKeeper broker; None if they do not tell."""
        if self.properties.get("process.roles"):
            return True
        return False if self.properties.get("zookeeper.connect") else None

    @property
    def named_quorum(self) -> frozenset[str]:
        """The addresses of the controllers, or of ZooKeeper. Nodes that name the same are meant to be one cluster."""
        if self.kraft is False:
            return frozenset(self.listed("zookeeper.connect"))
        return frozenset(self.listed("controller.quorum.voters") or self.listed("controller.quorum.bootstrap.servers"))

    @property
    def is_controller(self) -> bool:
        return "controller" in self.listed("process.roles")

    @property
    def provided(self) -> set[str]:
        """The keys whose values are filled in at the start, by a config provider or by what runs the container."""
        marks = [f"${{{provider}:" for provider in self.listed("config.providers")]
        keys = {key for key, value in self.values.items() if any(mark in value for mark in marks)}
        if self.node and self.node.incomplete:
            from segments.policy.config.keys import start_keys  # slow to import

            keys |= {*start_keys(), "listeners", "remote.log.storage.system.enable"} - self.properties.entries.keys()
        return keys | ({*self.node.unknown} - self.properties.entries.keys() if self.node else set())

    @property
    def why_provided(self) -> str:
        """A sentence without its full stop, for where `provided` is not empty."""
        if self.node and self.node.incomplete:
            return f"{self.label} does not show all settings, because {self.node.incomplete}"
        keys = names_text(sorted(self.provided), 5)
        if self.node and self.node.unknown:
            return f"{self.label} does not hold the value of {keys}"
        return f"{self.label} takes {keys} from a config provider"

    def overridden(self, overrides: Mapping[str, str]) -> "ServerProperties":
        """The settings under a running broker's `--override`. Those have the line number 0."""
        entries = self.properties.entries | {key: Property(key, value, value, 0) for key, value in overrides.items()}
        note = Note("overridden", self.path, f"the running broker's --override sets {', '.join(overrides)}")
        return self._replace(properties=self.properties._replace(entries=entries), notes=[*self.notes, note])

    def for_copy(self, paths: list[Path], why: str) -> "ServerProperties":
        """The settings, with these log dirs in place of those that they name."""
        named, here = [*map(str, self.log_dirs), *self.missing], {path.name for path in paths}
        named.sort(key=lambda name: os.path.basename(name) not in here)
        notes = [
            *(each for each in self.notes if each.code != "missing-log-dir"),
            Note("copied-log-dir", self.path, why),
        ]
        home = paths[0] if len(named) == len(paths) == 1 else None
        return self._replace(log_dirs=paths, missing=named[len(paths) :], metadata_log_dir=home, notes=notes)

    def is_for(self, log_dir: Path) -> bool:
        """Whether a broker with these settings would open this very folder, and not the one that it is a copy of."""
        names = self.listed("log.dirs") or self.listed("log.dir")
        names = [*names, *self.listed("metadata.log.dir")]
        return any(os.path.isabs(name) and os.path.realpath(name) == os.path.realpath(log_dir) for name in names)

    @property
    def names_log_dirs(self) -> bool:
        return any(key in self.properties.entries for key in ("log.dirs", "log.dir", "metadata.log.dir"))


def read_server_properties(path: Path) -> ServerProperties:
    properties = parse_file(path, parse_properties, follow=True)
    notes = [Note(note.code, path, f"line {note.line}: {note.message}") for note in properties.notes]
    listed = properties.get("log.dirs") or properties.get("log.dir")
    metadata = properties.get("metadata.log.dir")
    if not listed and not (metadata and properties.get("process.roles") == "controller"):
        listed = DEFAULT_LOG_DIR
        notes.append(Note("default-log-dir", path, f"neither log.dirs nor log.dir is set, so Kafka uses {listed}"))
    written = to_list(listed) + to_list(metadata)
    places = {name: _locate(name, path, notes) for name in dict.fromkeys(written)}
    missing = [name for name, place in places.items() if place is None]
    notes.extend(Note("missing-log-dir", path, f"the log dir {name!r} is not on this machine") for name in missing)
    found = list(dict.fromkeys(place for place in places.values() if place))
    return ServerProperties(path, properties, found, missing, places.get(metadata or next(iter(written), "")), notes)


def read_overrides(pid: int) -> dict[str, str]:
    """What `--override` sets on a process's command line. Empty where that cannot be read, as on macOS."""
    try:
        line = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return {}
    return {key: value.strip() for key, value in re.findall("\0--override[\0=]([^\0=]+)=([^\0]*)", line)}


def _locate(name: str, config: Path, notes: list[Note]) -> Path | None:
    portable = name.replace("\\", "/")
    if drive := re.fullmatch(r"([A-Za-z]):/(.*)", portable):
        tries = [(Path("/mnt", drive[1].lower(), drive[2]), "as WSL mounts it")]
    elif os.path.isabs(name):
        tries = [(Path(name), "")]
    else:
        # Kafka takes it from its working folder, which only the person who started it knows.
        tries = [
            (config.parent / portable, "relative to the file's folder"),
            (config.parent.parent / portable, "relative to the parent of the file's folder"),
        ]
    # An archive comes from another machine, so its settings lead only to what it holds itself.
    if (archive := unpacked_root(config)) and os.path.isabs(name):
        tries = [(archive / name.lstrip("/"), "")]
    for place, how in tries:
        if os.path.isdir(place) and (place := Path(os.path.realpath(place))).is_relative_to(archive or "/"):
            if how:
                notes.append(Note("relative-log-dir", config, f"the log dir {name!r} was taken {how}: {place}"))
            return place
    return None

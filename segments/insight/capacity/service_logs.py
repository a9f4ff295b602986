"""The broker's own text logs: where they are, how large, and whether anything ever removes them.

Kafka's start script writes them to `LOG_DIR`, by default `logs/` in the Kafka home. That is not `log.dirs`, though the
two are often confused. Only names and sizes are read.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from segments.disk.archive.places import unpacked_root
from segments.disk.files import File, list_folder, parse_file
from segments.disk.inventory import Broker, Cluster
from segments.errors import SegscopeError
from segments.format.names import FileKind
from segments.format.text import decode_text

if TYPE_CHECKING:
    from segments.insight.capacity.log4j import Appender

# In the order in which kafka-server-start.sh looks for them.
_LOG4J_FILES = ("log4j.properties", *(f"log4j2.{kind}" for kind in ("properties", "xml", "yaml", "yml", "json")))
_SCRIPTS = ("kafka-server-start.sh", "kafka-run-class.sh")
_LOG_DIR_LINE = re.compile(r"""^[ \t]*(?:export[ \t]+)?LOG_DIR=["']?(/[^"'$\s]+)["']?[ \t]*$""", re.MULTILINE)
_JAVA_FLAG = re.compile(r"-D(kafka\.logs\.dir|log4j\.configuration|log4j2\.configurationFile)=(?:file:)?(.+)")
_FAMILY = re.compile(r"(.*?)(?:[.-][0-9]{4}[0-9._-]*)?\.(log|out)\b")


class LogFamily(NamedTuple):
    """One log with its rotated copies. `removed` is None where no configuration at hand speaks of it."""

    name: str
    files: int
    size: int
    oldest: int | None
    removed: bool | None
    max_bytes: int | None
    reason: str


class ServiceLogs(NamedTuple):
    broker: int | None
    path: Path
    found_by: str
    size: int
    in_log_dir: bool
    shares_disk: bool
    log4j: Path | None
    logs: tuple[LogFamily, ...]


class Hints(NamedTuple):
    """Where to look for service logs, apart from beside each broker's server.properties."""

    homes: Sequence[Path] = ()  # the PATHs, any of which may be a Kafka home
    log_dir_variable: Path | None = None
    ask_brokers: bool = False  # for the command line of a broker that runs on this machine


def find_service_logs(cluster: Cluster, hints: Hints) -> tuple[list[ServiceLogs], list[str]]:
    """The folders that hold service logs, and notes on what could not be read."""
    found: dict[Path, ServiceLogs] = {}
    notes: list[str] = []
    for broker in cluster.brokers:
        log4j, home = _installation(broker, hints.homes)
        flags = _java_paths(broker) if hints.ask_brokers else {}
        log4j = flags.get("log4j2.configurationFile") or flags.get("log4j.configuration") or log4j
        variable = flags.get("kafka.logs.dir") or hints.log_dir_variable
        appenders = []
        try:
            appenders = _appenders(log4j) if log4j else []
        except SegscopeError as error:
            notes.append(error.message)
        for folder, found_by, its_appenders in _places(broker, home, appenders, variable):
            if unpacked_root(broker.log_dirs[0].path) and not unpacked_root(Path(os.path.realpath(folder))):
                continue  # An archive's settings name another machine's folders.
            place = _describe(broker, folder, found_by, log4j, its_appenders)
            if place.logs and (place.size or not place.in_log_dir):
                found.setdefault(folder, place)
    return list(found.values()), list(dict.fromkeys(notes))


def _appenders(log4j: Path) -> list["Appender"]:
    from segments.insight.capacity.log4j import parse_appenders  # here, since its XML parser is slow to import

    return parse_file(log4j, partial(parse_appenders, log4j.name), follow=True)


def _java_paths(broker: Broker) -> dict[str, Path]:
    """What the start script told a running broker of its logging. Only Linux shows that."""
    pid = next(filter(None, (log_dir.lock_holder for log_dir in broker.log_dirs)), 0)
    try:
        words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0") if pid > 0 else []
        flags = filter(None, map(_JAVA_FLAG.fullmatch, words))
        return {flag[1]: Path(os.path.realpath(Path(f"/proc/{pid}/cwd", flag[2]), strict=True)) for flag in flags}
    except OSError:
        return {}


def _installation(broker: Broker, given: Iterable[Path]) -> tuple[Path | None, Path | None]:
    """The log4j configuration and the Kafka home."""
    folders = [path / "config" for path in given if os.path.isdir(path / "config")]
    if broker.config:
        beside = broker.config.path.parent
        folders = [beside, beside.parent] if beside.name == "kraft" else [beside]
    log4j = next((folder / name for folder in folders for name in _LOG4J_FILES if os.path.isfile(folder / name)), None)
    home = next((folder.parent if folder.name == "config" else folder for folder in reversed(folders)), None)
    return log4j, home


def _places(
    broker: Broker, home: Path | None, appenders: list["Appender"], variable: Path | None
) -> Iterator[tuple[Path, str, list["Appender"]]]:
    relative = [appender for appender in appenders if not os.path.isabs(appender.file)]
    absolute: dict[Path, list[Appender]] = {}
    for appender in appenders:
        if os.path.isabs(appender.file) and "\0" not in appender.file:
            absolute.setdefault(Path(appender.file).parent, []).append(appender)
    scripted = _scripted_log_dir(home) if home else None
    log_dirs = {log_dir.path: "among the partitions" for log_dir in broker.log_dirs}
    candidates = {variable: "LOG_DIR", scripted: "LOG_DIR in the start script"}
    candidates.setdefault(home and home / "logs", "the default LOG_DIR")
    in_force = next(filter(None, candidates), None)
    for folder, found_by in (log_dirs | dict.fromkeys(absolute, "named in the log4j settings") | candidates).items():
        if folder and (folder == in_force or folder in absolute or _has_service_logs(folder)):
            yield folder, found_by, [*absolute.get(folder, []), *relative]


def _scripted_log_dir(home: Path) -> Path | None:
    for name in _SCRIPTS:
        with suppress(SegscopeError):
            if match := _LOG_DIR_LINE.search(parse_file(home / "bin" / name, decode_text).replace("\0", "")):
                return Path(match[1])
    return None


def _has_service_logs(folder: Path) -> bool:
    return any(file.kind is FileKind.SERVICE_LOG for file in list_folder(folder).files.values())


def _describe(
    broker: Broker, folder: Path, found_by: str, log4j: Path | None, appenders: list["Appender"]
) -> ServiceLogs:
    writers = {family_of(appender.file.rpartition("/")[2]): appender for appender in appenders}
    families: dict[str, list[File]] = {}
    for file in list_folder(folder).files.values():
        if file.kind is FileKind.SERVICE_LOG or (file.kind is FileKind.OTHER and family_of(file.name) in writers):
            families.setdefault(family_of(file.name), []).append(file)
    # Settings are worth knowing even where the files are not at hand.
    names = families or {name: [] for name in writers}
    logs = sorted((_judge(name, files, writers.get(name)) for name, files in names.items()), key=lambda log: -log.size)
    data = [log_dir.path for log_dir in broker.log_dirs]
    shares_disk = not unpacked_root(folder) and device_of(folder) in {device_of(path) for path in data} - {None}
    size = sum(log.size for log in logs)
    return ServiceLogs(broker.id, folder, found_by, size, folder in data, shares_disk, log4j, tuple(logs))


def family_of(name: str) -> str:
    """The name of the log that a file is, or is a rotated copy of."""
    match = _FAMILY.match(name)
    return f"{match[1]}.{match[2]}" if match else name


def _judge(name: str, files: list[File], appender: "Appender | None") -> LogFamily:
    removed, most, reason = None, None, "No log4j configuration at hand names it."
    if appender:
        removed, most, reason = appender.removes, appender.max_bytes, appender.reason
    elif name.endswith("gc.log"):
        removed, reason = True, "The JVM rotates it: 10 files of 100 MB, unless KAFKA_GC_LOG_OPTS says otherwise."
    elif name.endswith(".out"):
        removed, reason = False, "The console output of -daemon. Only the next start empties it."
    oldest = min((file.modified for file in files), default=None)
    return LogFamily(name, len(files), sum(file.size for file in files), oldest, removed, most, reason)


def device_of(path: Path) -> int | None:
    try:
        return os.stat(path).st_dev
    except OSError:
        return None

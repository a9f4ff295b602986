"""A cluster's last check, looked up by broker, log dir, topic or partition folder."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence, Set
from copy import copy
from pathlib import Path
from typing import NamedTuple

from segments import units
from segments.disk.inventory import Broker, LogDir, Partition
from segments.doctor.check.result import INCOMPLETE, CheckResult
from segments.doctor.findings.finding import Finding
from segments.format.names import parse_folder_name

Subject = Broker | LogDir | Partition | str  # a string is a topic's name


class StoredCheck(NamedTuple):
    """What is stored of a check."""

    result: CheckResult
    log_dirs: list[Path]
    folders: list[str]  # the paths of the partition folders that there were
    assumed_crash: bool
    remote_files: tuple[tuple[Path, Path], ...] = ()  # each with findings, and the folder of a replica that reads it


class Condition(NamedTuple):
    tone: str
    label: str
    findings: Sequence[Finding] = ()  # without the notes


NOT_CHECKED = Condition("unknown", "Not checked")


class Health:
    def __init__(self, stored: StoredCheck) -> None:
        self.result, self._log_dirs, folders, self.assumed_crash, remote_files = stored
        readers = defaultdict(list)
        for file, folder in remote_files:
            readers[str(file)].append(folder)
        self._folders = set(map(sys.intern, folders))
        self._topics = {_topic(folder.rpartition("/")[2]) for folder in folders}
        self._by_place: dict[str, list[Finding]] = defaultdict(list)  # by text, since paths are slow to make
        self._by_topic: dict[str, list[Finding]] = defaultdict(list)
        self._by_broker: dict[int | None, list[Finding]] = defaultdict(list)
        # The cause of a loss may lie far from the folder, such as in the metadata log.
        losing = [each for forecast in self.result.restart for each in forecast.partitions if each.losses]
        self._losing = {place for each in losing for place in (each.log_dir / each.name, each.log_dir, each.topic)}
        roots = [(str(each), os.path.join(each, "")) for each in self._log_dirs]
        for found in (each for each in self.result.findings if each.severity != "note"):
            self._by_broker[found.broker].append(found)
            place = str(copy(found.path))  # a path keeps its text, which would add a fifth to each finding
            for folder in readers.get(place, ()):
                self._by_place[str(folder)].append(found)
            for topic in {_topic(folder.name) for folder in readers.get(place, ())}:
                self._by_topic[topic].append(found)
            for log_dir, prefix in roots:
                if f"{place}/".startswith(prefix):
                    self._by_place[log_dir].append(found)
                    if name := place[len(prefix) :].partition("/")[0]:
                        self._by_place[sys.intern(prefix + name)].append(found)
                        self._by_topic[_topic(name)].append(found)

    @property
    def doubted(self) -> Set[str]:
        """The log dirs and folders that have errors or warnings."""
        return self._by_place.keys()

    def has_error(self, folder: Path) -> bool:
        return any(each.severity == "error" for each in self._by_place.get(str(folder), ()))

    def of(self, subject: Subject) -> Condition:
        if isinstance(subject, str):
            known, findings = subject in self._topics, self._by_topic.get(subject, [])
        elif isinstance(subject, Partition):
            known, findings = str(subject.path) in self._folders, self._by_place.get(str(subject.path), [])
            known &= subject.stage != "delete"
        else:
            log_dirs = subject.log_dirs if isinstance(subject, Broker) else [subject]
            paths = [each.path for each in log_dirs]
            known = all(path in self._log_dirs for path in paths)
            findings = self._by_place.get(str(paths[0]), [])
            if isinstance(subject, Broker):  # its server.properties lies in no log dir
                findings = self._by_broker.get(subject.id, [])
        if errors := sum(each.severity == "error" for each in findings):
            return Condition("error", units.plural(errors, "error"), findings)
        if any(each.code in INCOMPLETE for each in findings):
            return Condition("unknown", "Not all checked", findings)
        if findings:
            return Condition("warning", units.plural(len(findings), "warning"), findings)
        if known and (subject if isinstance(subject, str) else getattr(subject, "path", None)) in self._losing:
            return Condition("error", "A start loses records")
        if not known:
            return NOT_CHECKED
        if self.result.checked.quick:
            return Condition("unknown", "Quick check only")
        # Not "Healthy": only the verdict says that, once every claim about the whole cluster holds.
        return Condition("ok", "No damage")


def _topic(folder: str) -> str:
    return parsed.topic if (parsed := parse_folder_name(folder)) else folder

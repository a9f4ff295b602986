"""Would this broker start, and what would each partition hold afterwards?

The steps are the broker's own: identities, the metadata log, each log dir's checkpoints, each partition, and then the
first retention check. A broker stops at its first fault; the forecast goes on, so that all of them are named at once.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args

from segments import units
from segments.disk.inventory import Broker, Partition
from segments.disk.loading import Surveys
from segments.doctor.forecast import log_dirs
from segments.doctor.forecast.cluster_id import cluster_id_fault
from segments.doctor.forecast.loader import Loaded, PartitionLoader
from segments.doctor.forecast.majority import load_metadata
from segments.doctor.forecast.metadata import AssignedReplica, MetadataForecast
from segments.doctor.forecast.result import (
    Assumptions,
    Effect,
    Forecast,
    Loss,
    Outcome,
    PartitionForecast,
    Reason,
    Removal,
    is_partial_copy,
    loss_reason,
)
from segments.doctor.forecast.settings import config_faults
from segments.format.checkpoints import TopicPartition
from segments.insight.settings.sources import Settings

KRAFT_RULES, ZOOKEEPER_RULES = "4.4", "3.9"
_OUTCOMES: dict[Effect, Outcome] = {
    "fatal": "fails",
    "unknown": "unknown",
    "offline": "log-dir-offline",
    "loss": "loses-data",
    "note": "starts",
}
_VERDICTS: dict[Outcome, str] = {
    "fails": "will not start",
    "unknown": "cannot be forecast",
    "log-dir-offline": "will start with a log dir offline",
    "loses-data": "will start, but lose data",
    "starts": "will start",
}


def forecast_broker(
    broker: Broker,
    *,
    now: int,
    assume_crash: bool = False,
    surveys: Surveys | None = None,
    settings: Settings | None = None,
    loaded: Mapping[Path, Loaded] | None = None,
) -> Forecast:
    """Forecast a broker's next start.

    `surveys` spares a second reading of the segments that were found flawless, and `loaded` that of whole folders.
    """
    settings = settings or Settings(broker.cluster)
    return _BrokerForecaster(broker, now, assume_crash, surveys or {}, settings).forecast(loaded or {})


class _BrokerForecaster:
    """Follows one broker's start, and collects the reasons that bear on it."""

    def __init__(self, broker: Broker, now: int, assume_crash: bool, surveys: Surveys, settings: Settings) -> None:
        self.broker = broker
        self.now = now
        self.assume_crash = assume_crash
        self.surveys = surveys
        self.settings = settings
        self.loader = PartitionLoader(broker, now, assume_crash, settings)
        self.live, self.running = self.loader.live, self.loader.running
        self.fragment = log_dirs.is_fragment(broker)
        self.kraft = broker.presumed_kraft
        self.data_dirs = log_dirs.data_dirs(broker)
        self.config = settings.broker_config(broker)
        self.reasons: list[Reason] = []
        self.metadata = MetadataForecast(None, [])
        self.recovery_bytes = 0
        self.is_partial = False

    def forecast(self, known: Mapping[Path, Loaded]) -> Forecast:
        self._prepare()
        self.is_partial = is_partial_copy(self.reasons)
        partitions = self._load_partitions(known)
        offline = self._offline_dirs()
        reasons = sorted(self.reasons, key=lambda reason: get_args(Effect).index(reason.effect))
        if self.fragment:
            reasons.sort(key=lambda reason: reason.code != "partial-copy")
        outcome = _OUTCOMES[reasons[0].effect] if reasons else "starts"
        partitions = [each.unserved() if outcome == "fails" or each.log_dir in offline else each for each in partitions]
        return Forecast(
            broker=self.broker.id,
            assumes=self._assumptions(),
            outcome=outcome,
            summary=self._summary(outcome, reasons),
            recovery_bytes=self.recovery_bytes,
            reasons=tuple(reasons),
            partitions=tuple(partitions),
        )

    def _prepare(self) -> None:
        """Judge all that comes before the partitions: identities, the metadata log and the checkpoints."""
        self.reasons += log_dirs.gaps_in_copy(self.broker)
        if self.fragment:
            return
        if self.kraft is None:
            message = "There is no meta.properties: a KRaft node refuses to start so, and a ZooKeeper broker does not."
            self.reasons.append(Reason("no-identity", "unknown", self.broker.log_dirs[0].path, message))
        self.reasons += config_faults(self.broker)
        self.reasons += log_dirs.identity_faults(self.broker, bool(self.kraft))
        if self.kraft:
            self.metadata = load_metadata(self.broker, self.surveys)
            self.reasons += self.metadata.reasons
            self.recovery_bytes += self.metadata.recovery_bytes
        elif fault := cluster_id_fault(self.broker, ()):
            self.reasons.append(fault)
        for log_dir in self.data_dirs:
            self.reasons += log_dirs.root_faults(log_dir, cleaner_runs=self.config.cleaner_runs)
        if not self.broker.cluster.sandbox:
            self.reasons += filter(None, map(log_dirs.lack_of_room, self.broker.log_dirs))
        if not self.running:
            self.reasons += self._erased()

    def _erased(self) -> Iterator[Reason]:
        sizes = [size for each in self.broker.partitions if each.stage == "delete" and (size := each.log_bytes)]
        if sizes:
            message = (
                f"The broker erases {units.size(sum(sizes))} of records in {units.plural(len(sizes), 'folder')} "
                f"marked -delete, about {units.duration(self.config.log_segment_delete_delay_ms)} after the start."
            )
            yield Reason("deleted-folder", "note", self.broker.log_dirs[0].path, message)

    def _load_partitions(self, known: Mapping[Path, Loaded]) -> list[PartitionForecast]:
        replicas = self.metadata.replicas
        assigned_ids = {(replica.topic_id, number) for (_, number), replica in (replicas or {}).items()}
        current: dict[TopicPartition, PartitionForecast] = {}
        future: dict[TopicPartition, PartitionForecast] = {}
        strays: dict[TopicPartition, PartitionForecast] = {}
        for partition in (each for log_dir in self.data_dirs for each in log_dir.partitions.values()):
            if partition.is_metadata:
                continue
            folder = known.get(partition.path)
            if not folder or folder.live != self.live or (self.live and not partition.path.exists()):
                folder = self.loader.load(partition.afresh(), self.surveys)
            loaded, key = folder.forecast, partition.key
            self.reasons += folder.reasons
            self.recovery_bytes += loaded.recovery_bytes
            topic_id = folder.topic_id if self.kraft and not self.fragment else ""
            if partition.stage in ("delete", "stray"):
                continue
            is_stray = topic_id is None or (replicas is not None and (topic_id, partition.index) not in assigned_ids)
            if is_stray and loaded.log_end_offset is not None:
                strays[key] = self._set_aside(partition, folder)
            elif (twin := (future if partition.stage else current).setdefault(key, loaded)) is not loaded:
                self.reasons.append(self._duplicate(partition, twin.log_dir))
            elif replicas and key in replicas and topic_id not in (None, replicas[key].topic_id):
                message = (
                    f"{partition.name} has the id of another topic on this broker, so it is loaded but not served."
                )
                self.reasons.append(Reason("wrong-topic-id", "loss", partition.path, message))
                current[key] = loaded.unserved()

        by_id = {log_dir.identity.directory_id: log_dir.path for log_dir in self.data_dirs}
        for key, replica in (replicas or {}).items():
            assigned = by_id.get(replica.directory_id) if replica.directory_id else None
            if key in future and future[key].log_dir == assigned:  # the move was recorded as done
                current[key] = future[key]
            elif key not in current and self.data_dirs:
                current[key] = strays.get(key) or self._created(key, assigned, replica)
            elif key in current and self._catches_up(current[key], replica):
                short, others = current[key], units.brokers_text(replica.fetches_from)
                message = f"{short.name} has lost its end. It is not in sync, and fetches that again from {others}."
                self.reasons.append(Reason("log-shortened", "note", short.losses[0].path, message))
                current[key] = short._replace(losses=())
        partitions = [forecast for _, forecast in sorted((strays | current).items())]
        self.reasons += (loss_reason(each.name, each.losses) for each in partitions if each.losses)
        return partitions

    def _catches_up(self, forecast: PartitionForecast, replica: AssignedReplica) -> bool:
        """Whether it only lacks its end, cannot lead, and each replica that can is at hand with those offsets."""
        is_short = [loss.code for loss in forecast.losses] == ["log-shortened"]
        if not (is_short and replica.is_behind and replica.fetches_from):
            return False
        copies = self.broker.cluster.topic(forecast.topic).replicas.get(forecast.partition, ())
        holders = {
            each.log_dir.broker.id
            for each in copies
            if each.topic_id == replica.topic_id and each.log_end_offset > (forecast.losses[0].last_offset or 0)
        }
        return holders.issuperset(replica.fetches_from)

    def _duplicate(self, partition: Partition, other_dir: Path) -> Reason:
        message = f"{partition.topic}-{partition.index} is in both {other_dir} and {partition.log_dir.path}."
        if self.broker.config or self.kraft or self.broker.cluster.sandbox:
            return Reason("duplicate-partition", "fatal", partition.path, message)
        # Containers leave a log dir for each host name that they ever had, all with one broker id.
        message += " The start fails if log.dirs names both: give server.properties as the PATH."
        return Reason("duplicate-partition", "unknown", partition.path, message)

    def _set_aside(self, partition: Partition, folder: Loaded) -> PartitionForecast:
        """The forecast for a folder that the broker renames to `-stray`."""
        loaded, records = folder.forecast, folder.record_count
        replicas, start, end = self.metadata.replicas, loaded.log_start_offset or 0, loaded.log_end_offset or 0
        wanted = replicas is None or partition.key in replicas
        if folder.topic_id is None:
            why = "It has no partition.metadata"
        elif wanted:
            why = "Its topic id is not the topic's"
        else:
            why = "The metadata no longer knows it" if self.metadata.forgets else "It is not assigned to this broker"
        message = f"{why}, so the folder is renamed to -stray{' and the partition starts empty' if wanted else ''}."
        losses: tuple[Loss, ...] = ()
        if end > start and not partition.stage and (wanted or self.metadata.forgets):
            losses = (Loss("stray", partition.path, 0, partition.log_bytes, start, end - 1, records, message),)
        elif not self.live:
            self.reasons.append(Reason("stray", "note", partition.path, f"{partition.name}: {message}"))
        stray = loaded.unserved()._replace(
            losses=losses, removals=(Removal(partition.path, message),), retention_frees=0
        )
        return _emptied(stray) if wanted else stray

    def _created(self, key: TopicPartition, assigned: Path | None, replica: AssignedReplica) -> PartitionForecast:
        """The forecast for an assigned partition that has no folder."""
        log_dir = assigned or self.data_dirs[0].path
        empty = PartitionForecast(log_dir, *key)
        if self.is_partial:
            return empty
        reached = max(log_dirs.checkpointed_end(each, key) for each in self.data_dirs)
        disk_is_gone = replica.directory_id is not None and assigned is None
        if self.live or not (reached or disk_is_gone):
            return _emptied(empty)
        path, others = log_dir / empty.name, units.brokers_text(replica.fetches_from) if replica.fetches_from else ""
        if others and replica.may_lead:
            message = f"{empty.name} has no folder. Its records are lost unless {others} can take the lead first."
            self.reasons.append(Reason("folder-missing", "unknown", path, message))
        elif others:
            message = f"{empty.name} has no folder, so the broker fetches it again from {others}."
            self.reasons.append(Reason("folder-missing", "note", path, message))
        else:
            message = f"Its {'folder is missing' if reached else 'log dir is gone'}, so it is created empty."
            loss = Loss("folder-missing", path, 0, 0, 0, reached - 1 if reached else None, 0, message)
            empty = empty._replace(losses=(loss,))
        return _emptied(empty)

    def _offline_dirs(self) -> set[Path]:
        """The log dirs that go offline. Losing the metadata log's dir, or the last dir, is made fatal here."""

        def dir_of(reason: Reason) -> Path:
            paths = [log_dir.path for log_dir in self.broker.log_dirs if reason.path.is_relative_to(log_dir.path)]
            return max(paths, default=reason.path)

        offline = {dir_of(reason) for reason in self.reasons if reason.effect == "offline"}
        metadata, none_left = self.broker.metadata_partition, all(each.path in offline for each in self.data_dirs)
        for at, reason in enumerate(self.reasons):
            if reason.effect == "offline":
                holds_metadata = metadata is not None and metadata.log_dir.path == dir_of(reason)
                ending = ", and none is left" if none_left else ""
                if holds_metadata:
                    ending = ", which holds the metadata log"
                message = f"{reason.message} That takes the log dir offline{ending}."
                # In a partial copy, the last dir that we have need not be the broker's last.
                fatal = holds_metadata or (none_left and not self.is_partial)
                self.reasons[at] = reason._replace(effect="fatal" if fatal else "offline", message=message)
        return offline

    def _assumptions(self) -> Assumptions:
        crashed = not self.data_dirs or any(self.loader.shutdowns[log_dir] == "unclean" for log_dir in self.data_dirs)
        version = ZOOKEEPER_RULES if self.kraft is False else KRAFT_RULES
        return Assumptions(version, "unclean" if crashed else "clean", tuple(self._assumed_in_words(version, crashed)))

    def _assumed_in_words(self, version: str, crashed: bool) -> Iterator[str]:
        yield f"The broker follows the rules of Kafka {version}{' with ZooKeeper' if self.kraft is False else ''}."
        if self.kraft and not self.broker.config and self.broker.log_dirs[0].identity.version == 0:
            yield "It has a metadata log, so its migration from ZooKeeper is taken to be finished."
        if self.assume_crash:
            yield "It stops without a clean shutdown, and loses nothing that is in the files now."
        elif self.running:
            yield "It is running, and will be stopped cleanly (--assume-crash forecasts a crash)."
        else:
            yield "It was not stopped cleanly: a log dir lacks the marker." if crashed else "It was stopped cleanly."
        yield f"Retention is judged at {units.date(self.now)}, with every record replicated."
        if caveat := self.settings.caveat(broker=self.broker):
            yield caveat
        if self.kraft and self.metadata.replicas is None and not self.fragment:
            yield "The cluster's metadata is not wholly at hand, so every folder is taken to be assigned to it."

    def _summary(self, outcome: Outcome, reasons: list[Reason]) -> str:
        verdict = f"{self.broker.label} {_VERDICTS[outcome]}"
        if outcome == "starts":
            reading = f", after reading {units.size(self.recovery_bytes)} in recovery" if self.recovery_bytes else ""
            return f"{verdict}{reading}."
        others = sum(reason.effect == reasons[0].effect for reason in reasons) - 1
        return f"{verdict}. {reasons[0].message}" + (f" ({units.plural(others, 'more reason')}.)" if others else "")


def _emptied(forecast: PartitionForecast) -> PartitionForecast:
    return forecast._replace(
        log_start_offset=0, log_end_offset=0, log_start_offset_after_retention=0, bytes_after_retention=0
    )

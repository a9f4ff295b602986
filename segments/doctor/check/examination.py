"""Judging one cluster: each folder, each broker and the replicas beside each other; then the forecast."""

import functools
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from segments.disk.files import list_folder
from segments.disk.inventory import Broker, Cluster, Partition
from segments.doctor.check import grounds
from segments.doctor.check import replicas as across
from segments.doctor.check.expiry import judge_expiry
from segments.doctor.check.folder import judge_named_files
from segments.doctor.check.identity import judge_broker
from segments.doctor.check.log_dir import judge_log_dir
from segments.doctor.check.partition import CheckedReplica, judge_partition
from segments.doctor.check.restart import with_fewer_removals, with_forecast
from segments.doctor.check.scanned import LogDirContext, ScannedPartition
from segments.doctor.check.scheduler import ScanScheduler
from segments.doctor.findings.claims import Doubt, Ground
from segments.doctor.findings.finding import Finding, folded
from segments.doctor.forecast.loader import Loaded, PartitionLoader
from segments.doctor.forecast.log_dirs import gaps_in_copy
from segments.doctor.forecast.result import Forecast, is_partial_copy
from segments.doctor.forecast.run import forecast_broker
from segments.format import names
from segments.parallel import default_threads, ordered_map
from segments.replay.survey import Survey

# What a live broker has half done looks like damage. A finding there stands only if it is seen again after each pause.
PAUSES = (0.3, 1.2)
Blame = tuple[CheckedReplica, Finding]


class ClusterCheck:
    """The check of one cluster. `findings` runs it, and fills `forecasts`, `grounds` and `read`."""

    def __init__(self, cluster: Cluster, scheduler: ScanScheduler) -> None:
        self.cluster = cluster
        self.scheduler = scheduler
        self.options = options = scheduler.options
        self.settings = options.settings(cluster)
        self.now = cluster.now() if options.now is None else options.now
        self.forecasts: list[Forecast] = []
        self.grounds: list[Ground] = []
        self.read: Counter[str] = Counter()
        self._surveys: dict[str, Survey] = {}  # only of the folders that a forecast has yet to load
        self._loaded: dict[Path, Loaded] = {}
        self._so_far: Counter[str] = Counter()
        self._changed = False  # a folder with findings changed while it was read

    def findings(self) -> list[Finding]:
        self.settings.metadata_of(None)  # all of it is needed, so a narrower replay for the settings would be wasted
        seen = {broker: self._settled(broker) for broker in self.cluster.brokers}
        groups = list(across.by_partition(replica for replicas, _ in seen.values() for replica in replicas))
        differing = self._compare([copies for copies in groups if len(copies) > 1])
        for copies in groups:
            found = [*across.judge_divergence(copies), *differing.get(copies[0].partition.key, ())]
            if any(copy.has_open_transaction for copy in copies) and not self.options.quick:
                if copies[0].partition.only is None:
                    found += across.judge_hanging(self.cluster, copies, self.now, self.grounds)
                else:
                    self.grounds.append(Doubt("transactions", "One is open in these files.", "Give the whole log dir."))
            across.advise(copies)
            for replica, each in found:
                replica.findings.append(each)
                replica.partition.forget()

        findings: list[Finding] = []
        for broker, (replicas, own) in seen.items():
            own += (each for replica in replicas for each in replica.findings)
            for replica in replicas:
                self.grounds += replica.doubts
                self.read.update(replica.read)
            if self.options.forecast and not self.options.quick:
                own += judge_expiry(broker, self.settings, self.now)
            forecast, standing = self._settled_forecast(broker) if self.options.forecast else (None, None)
            if forecast:
                self.forecasts.append(with_fewer_removals(forecast) if self.options.fold else forecast)
            findings += _of_broker(broker, with_forecast(broker, own, standing))
            self.grounds += grounds.of_broker(broker, forecast, self.options.quick)
        self.grounds += grounds.of_quorum(self.cluster, self.forecasts)
        self.grounds += grounds.of_replicas(self.cluster, self.settings, groups)
        return findings

    def _compare(self, groups: list[list[CheckedReplica]]) -> dict[tuple[str, int], list[Blame]]:
        """The findings from comparing each partition's copies batch by batch."""
        if self.options.quick or not groups:
            return {}
        from segments.doctor.check.agreement import judge_batches  # slow to import, and one broker has no use for it

        judge = functools.partial(judge_batches, settings=self.settings, remember=self.options.store is not None)
        threads = self.options.threads or default_threads()
        results = ordered_map(judge, groups, threads, lambda _: self.scheduler.report())
        return {found[0][0].partition.key: found for found in results if found}

    def _settled_forecast(self, broker: Broker) -> tuple[Forecast, Forecast]:
        """A broker's forecast; and the same with only those reasons that were more than a moment in a change."""
        forecast = self._forecast(broker)
        standing = {(each.code, each.path) for each in forecast.reasons}
        for pause in PAUSES:
            if forecast.outcome in ("starts", "unknown") or not broker.live:
                break
            time.sleep(pause)
            for path in (path for each in forecast.reasons for path in (each.path, each.path.parent)):
                self._loaded.pop(path, None)
            forecast = self._forecast(self._afresh(broker))
            standing &= {(each.code, each.path) for each in forecast.reasons}
        reasons = tuple(each for each in forecast.reasons if (each.code, each.path) in standing)
        return forecast, forecast._replace(reasons=reasons)

    def _forecast(self, broker: Broker) -> Forecast:
        self.scheduler.report()
        now, crash, settings = self.now, self.options.assume_crash, self.settings
        return forecast_broker(
            broker, now=now, assume_crash=crash, surveys=self._surveys, settings=settings, loaded=self._loaded
        )

    def _afresh(self, broker: Broker) -> Broker:
        return self.cluster.afresh().brokers[self.cluster.brokers.index(broker)]

    def _settled(self, broker: Broker) -> tuple[list[CheckedReplica], list[Finding]]:
        """A broker's folders and its own findings, without those that were only a moment in a change."""
        self._changed = False
        replicas, own = self._look(broker, [], None)
        for pause in PAUSES:
            doubts = [each for each in own if each.severity != "note"]
            suspects = {each.partition.path for each in replicas if each.findings}
            suspects |= {path for each in doubts for path in (each.path, each.path.parent)}
            if not suspects or not (self._changed or broker.live):
                break
            time.sleep(pause)
            again, own_again = self._look(self._afresh(broker), replicas, suspects)
            standing = {_key(each) for each in (*own, *(found for each in replicas for found in each.findings))}
            replicas = [each._replace(findings=_among(each.findings, standing)) for each in again]
            own = _among(own_again, standing)
        return replicas, own

    def _look(
        self, broker: Broker, earlier: list[CheckedReplica], suspects: Collection[Path] | None
    ) -> tuple[list[CheckedReplica], list[Finding]]:
        """Scan and judge a broker's folders. Of those judged `earlier`, only the `suspects` are read again."""
        loader = PartitionLoader(broker, self.now, self.options.assume_crash, self.settings)
        live, running = loader.live, loader.running
        partial = is_partial_copy(gaps_in_copy(broker))
        known = {each.partition.path: each for each in earlier if each.partition.path not in (suspects or ())}
        findings: list[Finding] = []
        replicas: list[CheckedReplica] = []
        contexts = {}
        for log_dir in broker.log_dirs:
            for name in names.OFFSET_CHECKPOINTS:  # before the logs, which on a live broker are then never behind them
                log_dir.checkpoint(name)
            context = LogDirContext.of(log_dir, self.settings, self.now, assume_crash=self.options.assume_crash)
            contexts[log_dir] = context._replace(partial=partial and (log_dir.only is None or context.partial))
            findings += judge_log_dir(log_dir, running)
            replicas += (known[each.path] for each in log_dir.partitions.values() if each.path in known)

        self._tell(findings, live)

        unread = [partition for partition in broker.partitions if partition.path not in known]
        for partition, segments, scans in self.scheduler.partitions(unread, contexts, afresh=suspects is not None):
            log_dir = partition.log_dir
            replica = judge_partition(ScannedPartition(partition, segments, scans, contexts[log_dir]))
            given = log_dir.partitions[partition.name]
            surveys = {segments[at].log.location: scan.survey for at, scan in scans.items() if scan.survey.size}
            if partition.is_metadata or (live and replica.findings):
                self._surveys |= surveys
            if self.options.forecast and not partition.is_metadata:
                self._loaded[given.path] = loader.load(given, surveys)
            if replica.findings and live:
                self.scheduler.hold(segments, scans)
            elif replica.findings:
                self._changed |= list_folder(partition.path, partition.only).files != partition.files
            if self.options.fold:
                replica.findings[:] = folded(replica.findings, self._so_far)
            replica.findings[:] = _of_broker(broker, replica.findings)  # now, so that not all are copied at once
            replicas.append(_within_path(replica, given))
            self._tell(replicas[-1].findings, live)
            partition.forget()
        findings += judge_broker(broker, replicas, self._surveys, partial)
        return replicas, findings

    def _tell(self, findings: list[Finding], live: bool) -> None:
        """Pass findings to the listener at once, unless a second look may withdraw them."""
        if findings and self.options.on_found and not (live or self._changed):
            self.options.on_found(findings)


def _of_broker(broker: Broker, findings: list[Finding]) -> list[Finding]:
    return [each if each.broker == broker.id else each._replace(broker=broker.id) for each in findings]


def _within_path(replica: CheckedReplica, given: Partition) -> CheckedReplica:
    """Where single files were named, their siblings served as evidence only."""
    if given.only is None:
        return replica
    named = [each for each in replica.findings if each.path.name in given.only]
    foreign = {each.path: each for each in judge_named_files(given)}
    named = [each for each in named if each.path not in foreign]
    return replica._replace(partition=given, findings=[*named, *foreign.values()])


def _key(found: Finding) -> tuple[object, ...]:
    """What makes a finding the same as one of an earlier look."""
    return found.code, found.path, found.position, found.first_offset


def _among(findings: list[Finding], standing: set[tuple[object, ...]]) -> list[Finding]:
    return [each for each in findings if _key(each) in standing]

"""The part of a broker's forecast that each folder settles alone. The check does it while it has the folder open."""

from typing import NamedTuple

from segments.disk.inventory import Broker, Partition
from segments.disk.loading import Surveys, load_partition
from segments.disk.ownership import owner_of
from segments.doctor.forecast.log_dirs import barred_file
from segments.doctor.forecast.partition import PartitionForecaster
from segments.doctor.forecast.result import PartitionForecast, Reason, reason_for
from segments.doctor.forecast.settings import lacks_tiering
from segments.insight.settings.sources import Settings
from segments.policy.config.effective import LogConfig
from segments.policy.retention import retention_runs


class Loaded(NamedTuple):
    """A folder once it is loaded, before the cluster's metadata has a say."""

    forecast: PartitionForecast
    reasons: tuple[Reason, ...]
    topic_id: str | None
    record_count: int  # as far as there were surveys
    live: bool  # whether the broker was writing then


class PartitionLoader:
    """Follows the loading of one broker's folders."""

    def __init__(self, broker: Broker, now: int, assume_crash: bool, settings: Settings) -> None:
        self.broker = broker
        self.now = now
        self.settings = settings
        self.live, self.running = broker.live, broker.running
        self.shutdowns = {at: at.shutdown(running=self.running, assume_crash=assume_crash) for at in broker.log_dirs}
        self._owners = {log_dir: owner_of(log_dir.path) for log_dir in broker.log_dirs}

    def load(self, partition: Partition, surveys: Surveys) -> Loaded:
        config, shutdown = self.settings.log_config(partition.topic, self.broker), self.shutdowns[partition.log_dir]
        if config.remote_storage_enable and lacks_tiering(self.broker):
            config = config._replace(remote_storage_enable=False)
        for attempt in range(3 if self.live else 1):  # a live broker may remove a file after our listing
            partition = partition.afresh() if attempt else partition
            plan = load_partition(partition, shutdown, config, surveys)
            if not plan.failure:
                break
        forecaster = PartitionForecaster(partition, plan, surveys, crashed=shutdown == "unclean", live=self.live)
        forecast = forecaster.forecast(config if self._retention_comes(partition, config) else None, self.now)
        reasons = [barred_file(self._owners[partition.log_dir], partition.files.values())]
        if plan.failure:
            forecast = forecast.unserved()
            if not self.live or partition.path.exists():
                reasons.append(reason_for(plan.failure, partition.path))
        records = sum(survey.record_count for each in partition.segments if (survey := surveys.get(each.log.location)))
        return Loaded(forecast, tuple(filter(None, reasons)), partition.topic_id, records, self.live)

    def _retention_comes(self, partition: Partition, config: LogConfig) -> bool:
        if not (config.compact and self.broker.cluster.sandbox):  # after a real start, damage stops no first check
            return retention_runs(config, self.settings.broker_config(self.broker))
        # Imported here, since they would add a twentieth to the start of every check.
        from segments.insight.retention.blockers import ReplicaContext
        from segments.insight.retention.cleaner import retention_is_stopped

        return not retention_is_stopped(ReplicaContext.of(partition, self.settings, self.now))

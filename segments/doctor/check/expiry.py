"""Committed offsets that the coordinator removes soon after a start, as on a disk that was restored or long unused."""

from collections.abc import Iterator

from segments import units
from segments.disk.inventory import Broker
from segments.disk.replicas import Replicas
from segments.doctor.findings.finding import Finding, finding
from segments.insight.settings.sources import Settings
from segments.payloads.internal import OFFSETS_TOPIC

_KEY = "offsets.retention.minutes"
_SOON = units.HOUR


def judge_expiry(broker: Broker, settings: Settings, now: int) -> Iterator[Finding]:
    """One finding for the partitions of `__consumer_offsets` of which this broker has the best copy."""
    cluster = broker.cluster
    if cluster.sandbox or OFFSETS_TOPIC not in cluster.topics or any(each.live for each in cluster.brokers):
        return  # a coordinator that runs removes them whether or not this broker starts
    # Here, since they are slow to import, and the check of a running broker has no use for them.
    from segments.insight import coordinators
    from segments.policy.offset_expiry import expires_at
    from segments.replay.groups import replay_groups

    config = settings.broker_config(broker)
    retention, interval = config.offsets_retention_minutes * units.MINUTE, config.offsets_retention_check_interval_ms
    doomed, commits, place = list[str](), 0, None
    for copy in coordinators.best_copies(Replicas(cluster), OFFSETS_TOPIC):
        if copy.log_dir.broker.id != broker.id or copy.only is not None:
            continue
        loaded = coordinators.load_latest(copy.afresh(), replay_groups, None)
        for group in () if loaded.faults else loaded.state.values():  # damage may hide newer commits
            times = (expires_at(group, *each, retention) for each in group.commits.items())
            if due := sum(time is not None and time <= now + max(interval, _SOON) for time in times):
                doomed.append(group.name)
                commits, place = commits + due, place or copy.path
    if place:
        layers = settings.broker_layers(broker)
        is_assumed = _KEY in layers.provided or (layers.static_unknown and _KEY not in layers.static)
        message = (
            f"From {units.duration(interval)} after a start, the coordinator removes "
            f"{units.plural(commits, 'committed offset')} of {units.names_text(sorted(doomed), 5)}, unless the "
            f"consumers are back by then. {_KEY} is {'taken to be ' if is_assumed else ''}"
            f"{config.offsets_retention_minutes} ({units.duration(retention)})."
        )
        yield finding("offsets-expire", place, message)

"""Deleting old segments: the retention check, and a client's request to raise the log start offset."""

from collections.abc import Callable

from segments import units
from segments.disk.sandbox import PartitionState
from segments.engine.cleaner.rounds import dirty_range_of
from segments.engine.cluster import SandboxCluster
from segments.engine.log import Log
from segments.engine.reading import disk_segment
from segments.errors import SegscopeError
from segments.insight.retention.cleaner import first_uncleanable_batch
from segments.insight.retention.report import SegmentVerdict
from segments.policy.retention import (
    LogState,
    SegmentAge,
    explain_retention,
    plan_retention,
    retention_runs,
    without_check,
)


def log_state(log: Log) -> LogState:
    ages = [SegmentAge(segment.base_offset, segment.size, segment.largest_timestamp) for segment in log.segments()]
    return LogState.caught_up(ages, log.start, log.end)


def cleaner_gives_up(log: Log) -> bool:
    """Whether Kafka's cleaner would give up on this log. It then no longer applies retention to it either."""
    if not log.config.compact:
        return False
    log.drain()
    segments = (disk_segment(log.folder, base_offset) for base_offset in log.bases)
    dirty = dirty_range_of(log, log.segments(), log.now)
    return first_uncleanable_batch(segments, dirty) is not None


def apply(log: Log) -> int:
    """Delete what retention takes from this log now, and return the number of segments."""
    plan = plan_retention(log_state(log), log.config, log.now)
    if plan.roll_first:
        log.roll("retention", "retention takes every segment, and a partition always needs one")
    log.raise_start(plan.log_start_offset)
    log.retire([deletion.base_offset for deletion in plan.deletions])
    for each in plan.deletions:
        log.note("delete", f"Marked segment {each.base_offset} as .deleted. {each.reason}", each.rule, each.base_offset)
    return len(plan.deletions)


def raise_follower_starts(cluster: SandboxCluster, topic: str, partition: PartitionState) -> None:
    """Raise the followers' log start offset to the leader's, as their next fetch would."""
    if partition.leader is not None:
        leader, *followers = cluster.in_sync(topic, partition)
        for follower in followers:
            follower.raise_start(leader.start)


def check(
    cluster: SandboxCluster, topic: str | None, on_verdict: Callable[[SegmentVerdict], object] | None = None
) -> str:
    """Run a check on every running replica. `on_verdict` is told what it does with each segment."""
    chosen, deleted = list(cluster.select(topic)), 0
    for done, (name, partition) in enumerate(chosen):
        cluster.context.report(done, len(chosen), "partitions")
        for log in cluster.replicas(name, partition):
            is_off = not retention_runs(log.config, log.host.config)
            runs = not is_off and not cleaner_gives_up(log)
            if on_verdict:
                _report_verdicts(log, runs, on_verdict)
            if not runs:
                state, code = ("is off", "cleaner-off") if is_off else ("gives up at damage", "cleaner-stopped")
                log.note("keep", f"The cleaner {state}, and it alone applies retention to a compacted topic.", code)
                continue
            deleted += apply(log)
            oldest = explain_retention(log_state(log), log.config, cluster.context.clock)[0]
            log.note("keep", f"Kept segment {oldest.base_offset}. {oldest.reason}", oldest.rule, oldest.base_offset)
        raise_follower_starts(cluster, name, partition)
    return f"Retention deleted {units.plural(deleted, 'segment')}."


def _report_verdicts(log: Log, runs: bool, on_verdict: Callable[[SegmentVerdict], object]) -> None:
    """Report the verdicts of the plan that `apply` carries out on this log as it is now."""
    state, key = log_state(log), (log.topic, log.partition)
    for segment, planned in zip(state.segments, explain_retention(state, log.config, log.now), strict=True):
        verdict = planned if runs else without_check(planned)
        on_verdict(SegmentVerdict.of(log.host.id, log.folder.parent, key, segment, verdict))


def delete_records(cluster: SandboxCluster, requests: list[tuple[str, int | None, int]]) -> str:
    """Raise log start offsets, and return a summary.

    Each request is a topic, a partition or None for all, and the first offset to keep; -1 is the log end.
    """
    moved = 0
    for topic, number, offset in requests:
        for _, partition in cluster.select(topic, number):
            logs = cluster.in_sync(topic, partition)
            leader = logs[0]
            if leader.config.compact and not leader.config.delete:
                message = f"Records of {topic} cannot be deleted by offset: its cleanup.policy is compact alone."
                raise SegscopeError("policy-violation", message, field="topic")
            if not -1 <= offset <= leader.end:
                message = f"The offset for {leader.folder.name} must be from 0 to {leader.end}, or -1 for the log end."
                raise SegscopeError("offset-out-of-range", message, field="offset")
            before = leader.start
            for log in logs:
                log.raise_start(leader.end if offset == -1 else offset)
            moved += leader.start - before
            message = (
                f"The log now starts at {leader.start}. Segments wholly below that go at the next retention check."
            )
            leader.note("log-start", message, "delete-records", leader.start)
    return f"The log start moved past {units.plural(moved, 'offset')}."

"""Moving the clock: every job of the brokers that falls due on the way, in order.

A year holds 100,000 retention checks, and nearly all do nothing. So each job's first turn that has work is found by a
search over time with the policy's own function: once a job is due, it stays due until it runs.
"""

import heapq
import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial

from segments import units
from segments.disk.broker_memory import PendingDeletion
from segments.disk.sandbox import PartitionState, stays_inside
from segments.engine import replication, retention, transactions
from segments.engine.cleaner import rounds
from segments.engine.cluster import SandboxCluster
from segments.engine.log import Log, RunningBroker
from segments.errors import SegscopeError
from segments.format.snapshot import ProducerEntry
from segments.policy.retention import plan_retention, retention_runs
from segments.replay.producers import Producers

LATEST_TIME = 7_258_118_400_000  # the year 2200; file times end in 2262
_EXPIRY_CHECK_MS = 600_000

# A broker's background job on one log.
_Job = Callable[[Log], object]


def move_clock(cluster: SandboxCluster, advance: int, *, jobs: bool = True) -> str:
    """Move the clock forward by `advance` milliseconds. Without `jobs`, those that fall due run at the next move."""
    context = cluster.context
    start, target = context.clock, context.clock + advance
    if advance < 0 or target > LATEST_TIME:
        message = f"The clock moves only forward, and no further than {units.date(LATEST_TIME)}."
        raise SegscopeError("invalid-value", message, field="advance")
    if jobs:
        replication.reconcile(cluster)  # a follower that was stuck tries again
        for due, transactional_id in sorted(_timeouts(cluster, target)):
            _Schedule(cluster, start, target).run_until(max(due, context.clock))
            context.note("transaction", f"Transaction {transactional_id} passed its transaction.timeout.ms.", "timeout")
            transactions.end(cluster, transactional_id, "abort", "timeout")
        _Schedule(cluster, start, target).run_until(max(target, context.clock))
    context.clock = max(target, context.clock)
    done = [("delete", "segment", "deleted"), ("compact", "log", "compacted"), ("flush", "log", "flushed")]
    said = [f"{units.plural(context.counts[kind], noun)} {verb}" for kind, noun, verb in done if kind in context.counts]
    outcome = "" if jobs else ", and no job ran"
    if said:
        outcome = f": {', '.join(said)}"
    return f"The clock moved {units.duration(advance)} to {units.date(context.clock)}{outcome}."


def _timeouts(cluster: SandboxCluster, target: int) -> Iterator[tuple[int, str]]:
    for known in cluster.state.transactions:
        if known.partitions and known.timeout_ms and known.started_at is not None:
            led = all(cluster.partition(p.topic, p.partition).leader is not None for p in known.partitions)
            if led and known.started_at + known.timeout_ms <= target:
                yield known.started_at + known.timeout_ms, known.transactional_id


class _Schedule:
    """The queue of the brokers' jobs during one move of the clock."""

    def __init__(self, cluster: SandboxCluster, start: int, target: int) -> None:
        self.cluster = cluster
        self.context = cluster.context
        self.start, self.target = start, target
        self.until = target
        self.hosts = [cluster.host(broker) for broker in cluster.running()]
        self.uncleanable: set[Log] = set()
        self.queue: list[tuple[int, int, str, PartitionState, list[tuple[_Job, Log]]]] = []
        self.without_retention: set[Log] = set()  # fewer: our cleaner also refuses a bad CRC, which Kafka's passes
        self.order = itertools.count()

    def run_until(self, until: int) -> None:
        self.until = until
        for topic, partition in self.cluster.select():
            self._plan(topic, partition, None)
        while self.queue:
            time, _, topic, partition, jobs = heapq.heappop(self.queue)
            self.context.report(self.context.clock - self.start, self.target - self.start, "milliseconds")
            self._delete_files(time)
            self.context.clock = time
            for job, log in jobs:
                job(log)
            retention.raise_follower_starts(self.cluster, topic, partition)
            self._plan(topic, partition, time)
        self._delete_files(until)
        self.context.clock = until
        for host in self.hosts:
            host.memory.jobs_ran_until = until

    def _plan(self, topic: str, partition: PartitionState, ran_until: int | None) -> None:
        """Queue a partition's next jobs. Its replicas go together, as one's work can change another's log start."""
        due: dict[int, list[tuple[_Job, Log]]] = {}
        for log in self.cluster.replicas(topic, partition):
            for time, job in self._turns(log, log.host.memory.jobs_ran_until if ran_until is None else ran_until):
                if time is not None and time <= self.until:
                    due.setdefault(time, []).append((job, log))
        if due:
            heapq.heappush(self.queue, (min(due), next(self.order), topic, partition, due[min(due)]))

    def _turns(self, log: Log, after: int) -> Iterator[tuple[int | None, _Job]]:
        """Each job of a log, with the time at which it next has work."""
        broker, started = log.host.config, log.host.memory.started_at
        if log.memory.unflushed_since is not None:
            yield max(log.flush_due_at(log.now), log.now), lambda log: log.flush("flush.ms", log.now)
        if producers := log.producers.entries():
            expires = partial(_any_expires, producers, broker.producer_id_expiration_ms)
            yield self._first_turn(started + _EXPIRY_CHECK_MS, _EXPIRY_CHECK_MS, after, expires), _expire_producers
        if not retention_runs(log.config, broker):
            return
        turns = started + broker.log_initial_task_delay_ms, broker.log_retention_check_interval_ms
        if log.config.compact:
            turns = started, max(broker.log_cleaner_backoff_ms, 1)
        if log.config.compact and log not in self.uncleanable:
            segments = log.segments()
            time = self._first_turn(*turns, after, lambda now: rounds.dirty_range_of(log, segments, now).due)
            yield time, self._clean
        if log not in self.without_retention:
            state = retention.log_state(log)
            time = self._first_turn(*turns, after, lambda now: bool(plan_retention(state, log.config, now).deletions))
            yield time, self._retain

    def _first_turn(self, first: int, interval: int, after: int, has_work: Callable[[int], bool]) -> int | None:
        """The first turn after `after` that has work. One that the clock has already passed is made up for now."""

        def time_of(turn: int) -> int:
            return max(first + turn * interval, self.context.clock)

        low, high = max((after - first) // interval + 1, 0), (self.until - first) // interval
        if low > high or not has_work(time_of(high)):
            return None
        return time_of(bisect_left(range(high), True, low, key=lambda turn: has_work(time_of(turn))))

    def _clean(self, log: Log) -> None:
        if not rounds.clean_while_due(log):
            self.uncleanable.add(log)
            if retention.cleaner_gives_up(log):
                self.without_retention.add(log)

    def _retain(self, log: Log) -> None:
        if log not in self.without_retention:
            retention.apply(log)

    def _delete_files(self, until: int) -> None:
        due: list[tuple[PendingDeletion, RunningBroker]] = []
        for host in self.hosts:
            due += [(deletion, host) for deletion in host.memory.deletions if deletion.due <= until]
            host.memory.deletions = [deletion for deletion in host.memory.deletions if deletion.due > until]
        journal = self.context.journal
        for deletion, host in sorted(due, key=lambda pair: pair[0].due):
            self.context.clock = max(self.context.clock, deletion.due)
            present = [path for name in deletion.paths if stays_inside(name) and (path := journal.root / name).exists()]
            if present:
                what = "the folder" if present[0].is_dir() else f"{units.plural(len(present), 'file')}, among them"
                name = journal.relative(present[0]).split("/", 2)[-1]
                message = f"Removed {what} {name}: the delete delay has passed."
                self.context.note("remove", message, "delay", broker=host.id)
            for path in present:
                journal.remove(path)


def _any_expires(entries: list[ProducerEntry], expiration_ms: int, now: int) -> bool:
    trial = Producers(entries)
    trial.expire(now, expiration_ms)
    return len(trial) < len(entries)


def _expire_producers(log: Log) -> None:
    before, limit = len(log.producers), log.host.config.producer_id_expiration_ms
    log.producers.expire(log.now, limit)
    idle = units.plural(before - len(log.producers), "producer")
    log.note("expire", f"Forgot {idle}, idle for producer.id.expiration.ms ({units.duration(limit)}).", "idle")

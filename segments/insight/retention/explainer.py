"""Why is this still here? For every segment, what keeps it and when it can go; nothing is touched.

The verdicts are those of `policy.retention`, which the engine acts on. They are for the next check of a running broker,
or the first check of a stopped one.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from segments import units
from segments.disk.inventory import Partition
from segments.disk.uploads import uploads_of
from segments.format.names import METADATA_TOPIC
from segments.insight.caveats import Caveat
from segments.insight.missing import unread_folders
from segments.insight.retention.blockers import Blocker, ReplicaContext, offset_span_blockers, time_blockers
from segments.insight.retention.cleaner import Cleaner, Compaction, offsets_topic_blockers
from segments.insight.retention.facts import READ_BUDGET, Budget
from segments.insight.retention.remote import remote_verdicts
from segments.insight.retention.report import Leftover, ReplicaRetention, RetentionReport, SegmentVerdict
from segments.insight.retention.transactions import (
    NO_READS,
    TransactionReads,
    Transactions,
    last_stable_offset,
    missing_indexes,
    never_used,
)
from segments.insight.settings.sources import Settings
from segments.parallel import default_threads, ordered_map
from segments.payloads.internal import OFFSETS_TOPIC
from segments.policy.retention import (
    RetentionVerdict,
    SegmentAge,
    explain_retention,
    retention_limits,
    without_check,
)
from segments.policy.roll import rolls_at
from segments.progress import OnRead


class _Allowed(NamedTuple):
    """A replica, and what the budgets allow to be read of it."""

    partition: Partition
    context: ReplicaContext
    transactions: TransactionReads = NO_READS
    cleaner: Cleaner | None = None  # as if no transaction were open
    for_damage: int = 0  # bytes


class _Read(NamedTuple):
    """What that reading showed."""

    partition: Partition
    context: ReplicaContext
    last_stable_offset: int
    cleaner: Cleaner | None
    missing_indexes: list[Blocker]
    unanswered: int


def _bytes_to_read(allowed: _Allowed) -> int:
    return allowed.transactions.size + allowed.for_damage


def _read(allowed: _Allowed, on_read: OnRead | None) -> _Read:
    """All long reads of one replica. They change nothing that is shared, so any thread can do them."""
    partition, context, transactions, cleaner, for_damage = allowed
    found = last_stable_offset(context, transactions.for_state, on_read)
    stable, unanswered = context.facts.log_end_offset if found is None else found, int(found is None)
    if cleaner and stable != cleaner.last_stable_offset:
        cleaner = Cleaner(context, stable)
    if cleaner and cleaner.bytes_to_search:
        if for_damage:
            cleaner.search(on_read)
        else:
            unanswered += 1
    missing = list(missing_indexes(context, transactions.for_indexes, on_read))
    return _Read(partition, context, stable, cleaner, missing, unanswered)


class RetentionExplainer:
    """Explains replica after replica, so that memory stays flat. Call `conclude` after the last one.

    A few causes show only when whole segments are read. `budget` bounds those reads, in bytes; None lifts the bound.
    """

    def __init__(
        self,
        settings: Settings,
        now: int,
        budget: int | None = READ_BUDGET,
        on_read: OnRead | None = None,
        threads: int | None = None,
    ) -> None:
        self.settings = settings
        self.now = now
        self._on_read = on_read
        self._threads = threads or default_threads()
        self._for_damage, self._for_groups, self._unanswered = Budget(budget), Budget(budget), 0
        self._transactions = Transactions(settings.cluster, budget, self._threads, on_read)
        self._notes: dict[str, None] = {}
        self._unread = unread_folders(settings.cluster)

    def conclude(self, report: RetentionReport) -> None:
        report.incomplete_because += [each for each in self._unread if each not in report.incomplete_because]
        notes = [*self._notes, *(each.message for each in self._unread)]
        report.notes += [note for note in notes if note not in report.notes]
        report.unanswered += self._unanswered + self._for_groups.refused + self._transactions.skipped

    def replicas(self, topic: str | None = None, report: RetentionReport | None = None) -> Iterator[ReplicaRetention]:
        """Each replica's explanation in turn. All but the segments are also added to `report`."""
        cluster, report = self.settings.cluster, report or RetentionReport()
        report.now = self.now
        topics = cluster.topics.values() if topic is None else [cluster.topic(topic)]
        partitions = (each for one in topics for some in (*one.replicas.values(), one.set_aside) for each in some)
        allowed = map(self._allow, partitions)
        for read in ordered_map(_read, allowed, self._threads, self._on_read, _bytes_to_read):
            replica = self._explain(read)
            report.add(replica)
            yield replica
        if topic is None:
            report.blockers += self._disk_blockers()
        self.conclude(report)
        report.notes += filter(None, [self.settings.absent_brokers(topic)])

    def _disk_blockers(self) -> Iterator[Blocker]:
        """The blockers that belong to a log dir and not to a partition."""
        for log_dir in self.settings.cluster.log_dirs:
            logs = log_dir.service_logs
            if size := sum(file.size for file in logs):
                message = (
                    f"{units.size(size)} of service logs, such as {logs[0].name}, lie among the partitions. "
                    "Retention never touches them; segscope capacity tells whether log4j does. Point LOG_DIR elsewhere."
                )
                yield Blocker(log_dir.broker.id, log_dir.path, None, None, None, "service-logs", message, size)

    def explain(self, partition: Partition) -> ReplicaRetention:
        return self._explain(_read(self._allow(partition), self._on_read))

    def _allow(self, partition: Partition) -> _Allowed:
        context = ReplicaContext.of(partition, self.settings, self.now)
        if self._on_read:
            self._on_read(0)
        if partition.stage or not context.facts.segments or partition.is_metadata:
            return _Allowed(partition, context)
        transactions = self._transactions.allow(context, search=not never_used(self.settings))
        cleaner = Cleaner(context, context.facts.log_end_offset) if context.config.compact else None
        size = cleaner.bytes_to_search if cleaner else 0
        return _Allowed(partition, context, transactions, cleaner, size if self._for_damage.take(size) else 0)

    def _explain(self, read: _Read) -> ReplicaRetention:
        context, partition = read.context, read.partition
        self._unanswered += read.unanswered
        facts, broker = context.facts, partition.log_dir.broker
        if facts.error:
            self._unread.append(Caveat("unreadable", facts.error))
        leftovers = tuple(_leftovers(context))
        if partition.stage == "stray" and facts.size:
            stray = context.blocker("stray-folder", None, f"{partition.name}: {leftovers[0].reason}", held=facts.size)
            return ReplicaRetention(partition, blockers=(stray,), leftovers=leftovers)
        if partition.stage or not facts.segments:
            return ReplicaRetention(partition, leftovers=leftovers)
        if partition.topic == METADATA_TOPIC:
            reason = "The metadata log goes by metadata.max.retention.bytes and .ms, once a snapshot covers it."
            verdicts = [
                RetentionVerdict(segment.base_offset, "keep", "policy", reason, None) for segment in facts.segments
            ]
            return ReplicaRetention(partition, tuple(_rows(context, verdicts, False)), leftovers=leftovers)

        uploads = uploads_of(broker.cluster) if broker.cluster.remote and context.config.remote_storage_enable else None
        uploaded = uploads.up_to(context.partition) if uploads and uploads.knows(partition) else None
        is_taken_as_uploaded = context.config.tiered and uploaded is None
        assumed = self.settings.is_assumed(partition.topic, broker) or is_taken_as_uploaded
        if caveat := self.settings.caveat(partition.topic, broker):
            self._notes[caveat] = None
        if is_taken_as_uploaded:
            why = uploads.lacking if uploads and uploads.lacking else "With --remote, their uploads are looked up."
            self._notes[f"Closed segments of tiered topics are taken to have been uploaded. {why}"] = None
        if uploaded is not None:
            context = context._replace(facts=facts._replace(state=facts.state._replace(uploaded_up_to=uploaded)))
        verdicts, blockers, compaction = self._judge(context, read)
        rows = tuple(_rows(context, verdicts, assumed))
        remote = () if uploaded is None else remote_verdicts(context, assumed)
        return ReplicaRetention(partition, rows, tuple(blockers), compaction, leftovers, remote)

    def _judge(
        self, context: ReplicaContext, read: _Read
    ) -> tuple[list[RetentionVerdict], list[Blocker], Compaction | None]:
        verdicts = _verdicts(context)
        blockers = [*time_blockers(context, verdicts), *offset_span_blockers(context)]
        stable, cleaner = read.last_stable_offset, read.cleaner
        held_up = list(self._transactions.blockers(context, stable, cleaner.held_behind(stable) if cleaner else 0))
        if cleaner:
            stop = cleaner.stop()
            held_up += [stop] if stop else cleaner.delays()
            stopped = cleaner.stops_retention()
            verdicts = [_with_cleaner(verdict, cleaner.describe(at), stopped) for at, verdict in enumerate(verdicts)]
            if context.partition.topic == OFFSETS_TOPIC:
                troubled = any(each.held_bytes for each in held_up)
                held_up += offsets_topic_blockers(context, troubled, self._for_groups, self._on_read)
        blockers += [*held_up, *read.missing_indexes]
        return verdicts, blockers, cleaner.state() if cleaner else None


def _verdicts(context: ReplicaContext) -> list[RetentionVerdict]:
    """One verdict for each segment on disk."""
    judged = {each.base_offset: each for each in explain_retention(context.facts.state, context.config, context.now)}
    reason = "The broker removes it when it starts, before any retention check. segscope check says why."
    return [
        judged.get(segment.base_offset)
        or RetentionVerdict(segment.base_offset, "delete", "restart", reason, context.now)
        for segment in context.facts.segments
    ]


def _with_cleaner(verdict: RetentionVerdict, description: str, stopped: bool) -> RetentionVerdict:
    if stopped and verdict.deletable_at is not None and verdict.rule != "restart":
        return without_check(verdict)
    return verdict if verdict.action == "delete" else verdict._replace(reason=f"{verdict.reason} {description}")


def _rows(context: ReplicaContext, verdicts: Iterable[RetentionVerdict], assumed: bool) -> Iterator[SegmentVerdict]:
    log_dir, facts = context.partition.log_dir, context.facts
    for segment, verdict in zip(facts.segments, verdicts, strict=True):
        reason = verdict.reason
        if verdict.rule in ("time", "young", "blocked") and segment.aged_by != segment.newest:
            sources = {segment.modified: "its file's modification time", 0: "the zero padding of its time index"}
            reason += f" Kafka takes its age from {sources.get(segment.aged_by, 'its time index')}."
        if context.config.tiered and assumed and verdict.rule in ("time", "size"):
            reason += (
                " It goes only once it has been uploaded. If it stays, look for upload errors in the broker's log."
            )
        if segment is facts.segments[-1] and verdict.rule != "restart":
            reason += _about_the_active_segment(context, verdict)
        age = SegmentAge(segment.base_offset, segment.size, segment.aged_by)
        verdict = verdict._replace(reason=reason)
        yield SegmentVerdict.of(log_dir.broker.id, log_dir.path, context.partition.key, age, verdict, assumed=assumed)


def _about_the_active_segment(context: ReplicaContext, verdict: RetentionVerdict) -> str:
    since = context.facts.active_since
    if verdict.action == "delete":
        return " It is the active segment, so a new one is rolled first."
    if since is None or context.partition.topic == METADATA_TOPIC:
        return ""
    roll = rolls_at(since, context.config)
    full = units.size(context.config.segment_bytes)
    when = "the next write" if roll <= context.now else f"the first write after {units.date(roll)}, or at {full}"
    moves = roll > context.now and retention_limits(context.config).millis is not None
    return f" It is the active segment, and rolls with {when}.{' Each write to it moves its date.' if moves else ''}"


def _leftovers(context: ReplicaContext) -> Iterator[Leftover]:
    partition, facts = context.partition, context.facts
    if not partition.stage and not facts.deleted_bytes:
        return
    delay = f"file.delete.delay.ms ({units.duration(context.config.file_delete_delay_ms)})"
    reason = {
        "": f"Deleted segments linger as .deleted files for {delay}, or until the next start.",
        "delete": f"The replica was deleted or moved away. A running broker removes the folder after {delay}.",
        "future": "A copy on its way to this log dir. It replaces the original once it has caught up.",
        "stray": "The broker set this folder aside as not its own, and never removes it. Delete it by hand once "
        "you are sure that another replica has its records.",
    }[partition.stage]
    size = facts.disk_bytes if partition.stage else facts.deleted_bytes
    yield Leftover(partition.log_dir.broker.id, partition.path, partition.stage or "deleted-files", size, reason)

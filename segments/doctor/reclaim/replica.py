"""What may be taken from one replica, and at what cost."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile

from segments.disk.inventory import Broker, Partition
from segments.disk.producers import producer_state
from segments.disk.segment import Segment
from segments.disk.uploads import Uploads
from segments.doctor.offsets import Offsets
from segments.doctor.reclaim.result import Kept, Step, StepCode
from segments.errors import SegscopeError
from segments.format import names
from segments.format.indexes import TimeIndex
from segments.format.names import FileKind
from segments.format.snapshot import parse_snapshot
from segments.insight.retention.facts import log_facts
from segments.insight.settings.sources import Settings
from segments.policy.config.effective import LogConfig, topic_setting
from segments.policy.recovery.files import clear_leftovers, is_misnamed
from segments.policy.retention import (
    RetentionVerdict,
    is_expired,
    plan_retention,
    retention_limits,
    retention_runs,
)

_UNKNOWN = (
    "The topic's settings are unknown, so it may be compacted or kept for ever. Give server.properties as PATH, or "
    "the settings with --settings. If you know that it is not compacted, name it with --topic."
)


class ReclaimContext:
    """What all replicas are judged by."""

    def __init__(self, settings: Settings, now: int, uploads: Uploads, named: Collection[str]) -> None:
        self.settings = settings
        self.now = now
        self.uploads = uploads
        self.named = named  # the topics of --topic

    @cached_property
    def compacting_by_default(self) -> set[Broker]:
        """The brokers whose cleaner has been in a topic that has no cleanup.policy of its own."""
        found = set()
        for log_dir in self.settings.cluster.log_dirs:
            for topic in {topic for topic, _ in log_dir.checkpoint(names.CLEANER_OFFSETS)}:
                layers = self.settings.layers(topic, log_dir.broker)
                if not layers.dynamic_unknown and "cleanup.policy" not in layers.topic:
                    found.add(log_dir.broker)
        return found


class Replica:
    """A partition folder in service on the full disk. Its segments go oldest first, and `taken` counts them."""

    def __init__(self, folder: Partition, context: ReclaimContext) -> None:
        self.folder = folder
        self.segments = folder.segments
        self.taken = 0
        self.config = context.settings.log_config(folder.topic, folder.log_dir.broker)
        self._context = context
        self._settings = context.settings

    def leftovers(self) -> Step | None:
        """The files that a start deletes before it loads the log."""
        listed = [name for name in self.folder.files if not is_misnamed(name) and not name.startswith("segscope-")]
        # With no offset for its end, a finished compaction replaces nothing. That is for a start to judge.
        found = [step.name for step in clear_leftovers(listed, lambda name: 0) if step.action == "delete"]
        if self.segments and not any(name.endswith(".swap") for name in listed):
            indexes = (file for kind in names.INDEX_KINDS for file in self.folder.files_of(kind))
            found += [file.name for file in indexes if (file.base_offset or 0) < self.segments[0].base_offset]
        files = tuple(name for name in found if not is_shared(self.folder, name))
        # A `.swap` file without its `.cleaned` file would be put in service.
        if any(name.endswith(".swap") for name in {*found} - {*files}):
            return None
        return Step.of("leftovers", self.folder, files, "A start would delete them.") if files else None

    def expired(self) -> Iterator[tuple[int, Step]]:
        """The next segments that the first retention check would delete, each with its time."""
        for index, verdict in enumerate(self._condemned()):
            if index >= self._limit[0] or (verdict.rule == "time" and not self._is_really_expired(index)):
                return
            yield self.time_of(index), self.step("expired", index, verdict.reason)

    def closed(self) -> range:
        """The places of the segments that --allow-loss may take."""
        return range(self.taken, self.taken if self._state_rule else self._limit[0])

    def kept(self) -> Kept | None:
        """The closed segments that not even --allow-loss may take."""
        rule = self._state_rule or self._limit[1]
        size = sum(segment.size for segment in self.segments[max(self.taken, self.closed().stop) : -1])
        return Kept(rule[0], self.folder.log_dir.broker.id, self.folder.path, size, rule[1]) if rule and size else None

    def offsets(self, index: int) -> Offsets:
        return Offsets(self.segments[index].base_offset, self.segments[index + 1].base_offset - 1)

    def time_of(self, index: int) -> int:
        return log_facts(self.folder).segments[index].after_restart

    def step(self, code: StepCode, index: int, message: str) -> Step:
        segment = self.segments[index]
        files = [file.name for file in segment.files]
        snapshot = names.segment_file_name(segment.base_offset, FileKind.PRODUCER_SNAPSHOT)
        # The newest one stays: it may be all that tells of a transaction that began in a deleted segment.
        if snapshot in self.folder.files and (self._newest_snapshot[0] > segment.base_offset):
            files.append(snapshot)
        return Step.of(code, self.folder, tuple(files), message)._replace(offsets=self.offsets(index))

    @property
    def log_start_offset(self) -> int:
        """Where the log starts once the taken segments are gone. A tiered log starts in remote storage."""
        if self.config.remote_storage_enable:
            return self.folder.checkpointed(names.LOG_START_OFFSETS) or 0
        return max(self.folder.log_start_offset, self.segments[self.taken].base_offset)

    @property
    def is_internal(self) -> bool:
        return self.folder.topic.startswith("__") or self.folder.topic == "_schemas"

    @cached_property
    def is_known(self) -> bool:
        """Whether the settings at hand are this folder's. One with another id is not of the topic that they name."""
        settings, folder = self._settings, self.folder
        if settings.is_assumed(folder.topic, folder.log_dir.broker):
            return False
        recorded = settings.image.topics.get(folder.topic) if settings.image else None
        return not (recorded and settings.metadata) or (settings.metadata.complete and recorded.id == folder.topic_id)

    @cached_property
    def may_be_compacted(self) -> bool:
        """Whether the settings or the cleaner's traces say so. An unknown broker default may be `compact` too."""
        by_default = self.folder.log_dir.broker in self._context.compacting_by_default
        return self._settings.is_compacted(self.folder) or (by_default and self.is_assumed("cleanup.policy"))

    @cached_property
    def may_be_tiered(self) -> bool:
        """Whether its settings are unknown, and it has uploads or a log start that only a tiered log would record."""
        row = self.folder.checkpointed(names.LOG_START_OFFSETS)
        starts_early = row is not None and bool(self.segments) and row <= self.segments[0].base_offset
        return not self.is_known and (starts_early or bool(self._context.uploads.of(self.folder)))

    def is_assumed(self, key: str) -> bool:
        layers = self._settings.layers(self.folder.topic, self.folder.log_dir.broker)
        return topic_setting(key, layers).source == "assumed"

    @cached_property
    def _state_rule(self) -> tuple[str, str] | None:
        """Why its oldest records may be the present state of something."""
        if self.is_internal:
            return "internal", "It is an internal topic, whose old records are state that Kafka needs."
        if self.may_be_compacted:
            return "compacted", "It is compacted, or may be, so an old record may be a key's only value."
        if not (self.is_known or self.folder.topic in self._context.named):
            return "unknown-settings", _UNKNOWN
        return None

    def _condemned(self) -> Iterator[RetentionVerdict]:
        """Retention's verdicts, as far as they rest on no assumed setting."""
        if len(self.segments) < 2 or self.is_internal:
            return iter(())
        state = log_facts(self.folder).state
        verdicts = plan_retention(state, self._certain_config, self._context.now).deletions
        bases = (segment.base_offset for segment in self.segments)
        # A start that cuts a damaged log has other segments than the disk.
        agreed = takewhile(lambda pair: pair[0].base_offset == pair[1], zip(verdicts, bases, strict=False))
        return (verdict for verdict, _ in agreed)

    @cached_property
    def _certain_config(self) -> LogConfig:
        """The settings without those limits that are only assumed."""
        config, broker = self.config, self._settings.broker_config(self.folder.log_dir.broker)
        doubtful_policy = self.is_assumed("cleanup.policy") and self.may_be_compacted
        if not self.is_known or doubtful_policy or not retention_runs(config, broker):
            return config._replace(cleanup_policy=(), remote_storage_enable=False)
        keys = ["retention.ms", "retention.bytes", *(["local.retention.ms", "local.retention.bytes"] * config.tiered)]
        unlimited = {key.replace(".", "_"): -1 for key in keys if self.is_assumed(key)}
        return config._replace(**unlimited)  # type: ignore[arg-type]

    def _is_really_expired(self, index: int) -> bool:
        """A crash can leave a time index that makes a young segment look old, so its batches must agree."""
        millis = retention_limits(self._certain_config).millis
        return millis is not None and is_expired(_newest_seen(self.segments[index]), millis, self._context.now)

    @cached_property
    def _limit(self) -> tuple[int, tuple[str, str] | None]:
        """How many segments may go at most, and the rule that keeps the next, unless it is the active one."""
        folder, closed = self.folder, self.segments[:-1]
        if not closed:
            return 0, None
        finished_swap = {name for name in folder.files if name.endswith(".swap")}
        finished_swap -= set(leftovers.files if (leftovers := self.leftovers()) else ())
        if folder.listing.error or folder.listing.links or finished_swap:
            return 0, ("unsettled", "It has a `.swap` file or a link, or cannot be listed. Run `segscope check` on it.")
        count, rule = len(closed), None
        for at, segment in enumerate(closed):
            if is_shared(folder, segment.log.name):
                count, rule = at, ("hard-link", f"{segment.log.name} has another hard link, so it would free nothing.")
                break
        for offset, code, message in self._bounds():
            if (below := sum(later.base_offset <= offset for later in self.segments[1:])) < count:
                count, rule = below, (code, message)
        return count, rule

    def _bounds(self) -> Iterator[tuple[int, str, str]]:
        """The offsets from which on the log must stay."""
        folder, row = self.folder, self.folder.checkpointed(names.LOG_START_OFFSETS)
        if self.config.remote_storage_enable:
            offset = max(self._context.uploads.up_to(folder), row or 0)
            yield offset, "not-uploaded", f"Nothing at hand shows that tiered storage has offset {offset:,} and later."
        elif self.may_be_tiered:
            yield 0, "not-uploaded", "It may be tiered, and its settings are unknown. Give them with --settings."
        offset, oldest_open = self._newest_snapshot
        active = self.segments[-1].base_offset
        if offset < active or oldest_open < active:  # or else the snapshot spares us the log
            stable = producer_state(folder).last_stable_offset
            message = f"A transaction is open from offset {stable:,}. `segscope transactions` tells whether it hangs."
            yield stable, "open-transaction", message

    @cached_property
    def _newest_snapshot(self) -> tuple[int, int]:
        """The offset of the newest sound producer snapshot, and where its oldest open transaction begins."""
        for file in reversed(self.folder.files_of(FileKind.PRODUCER_SNAPSHOT)):
            if (offset := file.base_offset or 0) <= self.folder.log_end_offset:
                with suppress(SegscopeError):
                    firsts = (entry.current_txn_first_offset for entry in file.parse(parse_snapshot))
                    return offset, min((first for first in firsts if first >= 0), default=offset)
        return -1, -1


def set_aside(folder: Partition) -> Step | Kept:
    """What --allow-loss takes of a `-delete` folder, or why a folder that is not in service stays."""
    where = folder.log_dir.broker.id, folder.path, folder.usage.disk_bytes
    if folder.stage == "stray":
        advice = "Move it off the disk by hand once you know that its records are elsewhere, or not needed."
        return Kept("stray", *where, f"A stray folder may be the only copy of a topic. {advice}")
    if folder.stage == "future":
        return Kept("future", *where, "It is a replica on its way to this log dir, which a start finishes.")
    if folder.topic.startswith("__"):
        return Kept("internal", *where, "It is a deleted replica of an internal topic. A start removes it.")
    if not is_plain(folder):
        return Kept("unsettled", *where, "It holds links or folders, or cannot be listed.")
    message = "A deleted replica. A start would remove it, but until then it can be rescued."
    return Step.of("deleted-folder", folder, tuple(folder.files), message)


def is_plain(folder: Partition) -> bool:
    """Whether the folder holds nothing but files, whose removal frees their bytes."""
    listing = folder.listing
    odd = listing.error or listing.links or listing.folders or listing.special or os.path.islink(folder.path)
    return not odd and not any(is_shared(folder, name) for name in listing.files)


def is_shared(folder: Partition, name: str) -> bool:
    with suppress(OSError):
        return os.lstat(folder.path / name).st_nlink > 1
    return False


def _newest_seen(segment: Segment) -> int:
    """The largest timestamp in the time index's last entry, the first batch and the last batch."""
    times = [batch.max_timestamp for batch in (segment.first_batch, segment.tail.last_batch) if batch]
    with suppress(OSError), segment.open_index(TimeIndex) as index:
        times += [index[-1].timestamp] if len(index) else []
    return newest if (newest := max(times, default=-1)) >= 0 else segment.log.modified

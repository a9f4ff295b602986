"""Adapts a partition on disk to `plan_load`, which holds Kafka's rules for loading it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from segments.disk.files import File
from segments.disk.inventory import Partition
from segments.disk.uncached import open_uncached
from segments.errors import FormatError, SegscopeError
from segments.format import checkpoints, names
from segments.format.source import Source
from segments.policy.config.effective import LogConfig
from segments.policy.recovery.files import effect_of_bad_file, parse_epoch_history
from segments.policy.recovery.load import LoadedSegment, LoadPlan, plan_load
from segments.policy.recovery.reading import LoadFailure
from segments.policy.recovery.rules import Shutdown
from segments.policy.retention import LogState, SegmentAge, largest_timestamp
from segments.replay.survey import Survey

# By the `location` of each `.log`.
Surveys = Mapping[str, Survey]


class PartitionFolder:
    """A partition's files, as the `Folder` that `plan_load` reads."""

    def __init__(self, partition: Partition, surveys: Surveys | None = None) -> None:
        self.partition = partition
        self.files = partition.files
        self.sizes = {name: file.size for name, file in self.files.items()}
        self._surveys = surveys or {}

    @contextmanager
    def open(self, name: str) -> Iterator[Source]:
        try:
            with open_uncached(self.files[name]) as source:
                yield source
        except OSError as error:
            raise LoadFailure("unreadable", f"we cannot read it: {error.strerror}", name, None, "unknown") from None

    def survey(self, name: str) -> Survey | None:
        survey = self._surveys.get(self.files[name].location)
        return survey if survey and survey.size == self.sizes[name] else None

    def plan(self, shutdown: Shutdown, config: LogConfig) -> LoadPlan:
        """What a start would do to the segments, given the log dir's checkpoints."""
        partition = self.partition

        def checkpointed(name: str) -> int:
            # The metadata log has no checkpoints. A folder that was set aside shares the row of its namesake.
            if partition.is_metadata:
                return 0
            return partition.log_dir.checkpoint(name).get(partition.key, 0)

        return plan_load(
            self,
            shutdown,
            config,
            recovery_point=checkpointed(names.RECOVERY_POINTS),
            log_start_offset=checkpointed(names.LOG_START_OFFSETS),
            marked_for_deletion=partition.stage == "delete",
        )


def load_partition(
    partition: Partition, shutdown: Shutdown, config: LogConfig, surveys: Surveys | None = None
) -> LoadPlan:
    """What a start would do to this folder: to its segments, and because of its small files."""
    epochs, identity = partition.files.get(names.LEADER_EPOCHS), partition.files.get(names.PARTITION_METADATA)
    if failure := _unlisted(partition) or bad_file(epochs, parse_epoch_history, partition.parse):
        return LoadPlan(steps=(), cuts=(), bytes_to_read=0, failure=failure)
    plan = PartitionFolder(partition, surveys).plan(shutdown, config)
    failure = plan.failure or bad_file(identity, checkpoints.parse_partition_metadata, partition.parse)
    return plan._replace(failure=failure, segments=()) if failure else plan


def state_after_load(partition: Partition, plan: LoadPlan, now: int) -> LogState:
    """The log as the first retention check after a start sees it."""

    def age(segment: LoadedSegment) -> SegmentAge:
        file = partition.files.get(segment.stored_as)
        modified = file.modified if file and file.size == segment.size else now
        return SegmentAge(segment.base_offset, segment.size, largest_timestamp(segment.max_timestamp, modified))

    return LogState.caught_up([age(segment) for segment in plan.segments], plan.log_start_offset, plan.log_end_offset)


def bad_file(
    file: File | None, parser: Callable[[bytes], object], read: Callable[..., object] = File.parse
) -> LoadFailure | None:
    """How one of Kafka's small text files stops a start, if it does."""
    if file is None:
        return None
    try:
        read(file, parser)
    except FormatError as error:
        if effect := effect_of_bad_file(file.name, error):
            cause = f"line {error.line}: {error.cause}" if error.line else error.cause
            return LoadFailure("bad-file", cause, file.name, None, effect)
    except SegscopeError as error:
        if error.code != "not-found":
            return LoadFailure("unreadable", "we cannot read it", file.name, None, "unknown")
    return None


def _unlisted(partition: Partition) -> LoadFailure | None:
    """Why the broker may see files that we do not: the listing failed, or a file is a link, which it follows."""
    if partition.listing.error:
        return LoadFailure("unreadable", "we cannot list it", effect="unknown")
    if linked := next((name for name in partition.listing.links if name[:1].isdigit()), None):
        return LoadFailure("unreadable", "it is a link, which we do not follow", linked, None, "unknown")
    return None

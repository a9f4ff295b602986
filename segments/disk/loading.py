"""A partition folder, put before Kafka's rules for loading it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from segments.disk.files import File
from segments.disk.gentle import open_gently
from segments.disk.partition import Partition
from segments.errors import FormatError, SegscopeError
from segments.format import checkpoints, names
from segments.format.source import Source
from segments.policy.config import LogConfig
from segments.policy.recovery.files import effect_of_bad_file
from segments.policy.recovery.load import LoadPlan, Shutdown, plan_load
from segments.policy.recovery.reading import LoadFailure
from segments.replay.survey import Survey

# By the path of each `.log`.
Surveys = Mapping[Path, Survey]


class PartitionFolder:
    """A `policy.recovery.Folder`."""

    def __init__(self, partition: Partition, surveys: Surveys | None = None) -> None:
        self.files = partition.files
        self.sizes = {name: file.size for name, file in self.files.items()}
        self._surveys = surveys or {}

    @contextmanager
    def open(self, name: str) -> Iterator[Source]:
        try:
            with open_gently(self.files[name]) as source:
                yield source
        except OSError as error:
            raise LoadFailure("unreadable", f"we cannot read it: {error.strerror}", name, None, "unknown") from None

    def survey(self, name: str) -> Survey | None:
        return self._surveys.get(self.files[name].path)


def load_partition(
    partition: Partition, shutdown: Shutdown, config: LogConfig, surveys: Surveys | None = None
) -> LoadPlan:
    """What a start would do to this folder, given its log dir's checkpoints."""
    failure = _unlisted(partition) or bad_file(partition.files.get(names.LEADER_EPOCHS), _leader_epochs)
    if failure:
        return LoadPlan(steps=(), cuts=(), bytes_to_read=0, failure=failure)

    def checkpointed(name: str) -> int:
        # The metadata log has no checkpoints. A folder that was set aside shares the row of its namesake.
        return (
            0 if partition.topic == names.METADATA_TOPIC else partition.log_dir.checkpoint(name).get(partition.key, 0)
        )

    plan = plan_load(
        PartitionFolder(partition, surveys),
        shutdown,
        config,
        recovery_point=checkpointed(names.RECOVERY_POINTS),
        log_start_offset=checkpointed(names.LOG_START_OFFSETS),
        marked_for_deletion=partition.stage == "delete",
    )
    identity = partition.files.get(names.PARTITION_METADATA)
    failure = plan.failure or bad_file(identity, checkpoints.parse_partition_metadata)
    return plan._replace(failure=failure, segments=()) if failure else plan


def bad_file(file: File | None, parser: Callable[[bytes], object]) -> LoadFailure | None:
    """How one of Kafka's small text files stops a start, if it does."""
    if file is None:
        return None
    try:
        file.parse(parser)
    except FormatError as error:
        if effect := effect_of_bad_file(file.name, error):
            cause = f"line {error.line}: {error.cause}" if error.line else error.cause
            return LoadFailure("bad-file", cause, file.name, None, effect)
    except SegscopeError as error:
        if error.code != "not-found":
            return LoadFailure("unreadable", "we cannot read it", file.name, None, "unknown")
    return None


def _leader_epochs(data: bytes) -> None:
    for line, entry in enumerate(checkpoints.parse_leader_epochs(data), 3):
        if min(entry) < 0:
            raise FormatError("an epoch or an offset is negative", line=line, code="not-a-number")


def _unlisted(partition: Partition) -> LoadFailure | None:
    """The broker follows links to files, which we do not, so it may see more than we do."""
    if partition.listing.error:
        return LoadFailure("unreadable", "we cannot list it", effect="unknown")
    if linked := next((name for name in partition.listing.links if name[:1].isdigit()), None):
        return LoadFailure("unreadable", "it is a link, which we do not follow", linked, None, "unknown")
    return None

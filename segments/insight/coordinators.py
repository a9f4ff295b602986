"""Reading the topics in which coordinators keep their state, and keeping account of the parts that are not at hand."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from segments.disk.inventory import Partition
from segments.disk.replicas import Replicas
from segments.errors import FormatError
from segments.format.names import LOG_START_OFFSETS
from segments.format.properties import to_integer
from segments.format.walk import Run
from segments.insight.caveats import Caveat
from segments.insight.missing import is_uncleaned, missing_end
from segments.insight.records import log
from segments.parallel import ordered_map
from segments.payloads.internal import OFFSETS_TOPIC, SHARE_TOPIC, TRANSACTIONS_TOPIC
from segments.policy.placement import coordinator_partition
from segments.progress import OnRead
from segments.replay.latest import LatestByKey
from segments.units import names_text

State = TypeVar("State")

DEFAULT_PARTITIONS = 50
_COUNT_SETTINGS = {
    OFFSETS_TOPIC: "offsets.topic.num.partitions",
    TRANSACTIONS_TOPIC: "transaction.state.log.num.partitions",
    SHARE_TOPIC: "share.coordinator.state.topic.num.partitions",
}


class Loaded(NamedTuple, Generic[State]):
    state: State
    broker: int | None
    faults: list[str]  # what could not be read, with file and position


def read_log(partition: Partition, add: Callable[[Run], Iterable[FormatError]], on_read: OnRead | None) -> list[str]:
    """Hand every good run to `add`, and return the first few faults. `load_topic` judges the log's end."""
    faults, start = [], partition.log_start_offset
    if start > (partition.checkpointed(LOG_START_OFFSETS) or 0) and is_uncleaned(partition, start):
        faults.append(f"No segment of {partition.path} holds the offsets below {start}.")
    for item in log.read_log(partition, start):
        if isinstance(item, log.SegmentRun):
            found = [error.in_file(item.segment.log.path).message for error in add(item.run)]
            if on_read:
                on_read(item.run.size)
        else:
            found = [] if item.code == log.UNFINISHED else [item.message]
        faults = (faults + found)[:5]
    return faults


def load_latest(
    partition: Partition, replay: Callable[[LatestByKey], tuple[State, list[FormatError]]], on_read: OnRead | None
) -> Loaded[State]:
    """What `replay` makes of the latest value of each key in a coordinator's partition."""
    latest = LatestByKey(partition.log_start_offset)
    faults = read_log(partition, latest.add, on_read)
    state, undecoded = replay(latest)
    faults += [error.in_file(partition.path).message for error in undecoded[:5]]
    return Loaded(state, partition.log_dir.broker.id, faults)


def load_topic(
    replicas: Replicas,
    topic: str,
    load: Callable[[Partition, OnRead], Loaded[State]],
    threads: int,
    on_read: OnRead | None,
    only: Collection[int] | None = None,
) -> dict[int, Loaded[State]]:
    """Each partition at hand, from its best copy; or, where that is damaged, from a whole one that is as long."""

    def load_whole(copies: list[Partition], report: OnRead) -> tuple[int, Loaded[State]]:
        def load_one(copy: Partition) -> Loaded[State]:
            # Not in `load`, whose result is cached: the end is judged by files outside the folder too.
            loaded, end = load(copy, report), missing_end(copy, copies)
            return loaded._replace(faults=[end.message]) if end and not loaded.faults else loaded

        report(0)
        first = load_one(copies[0])
        others = (load_one(copy) for copy in copies[1:] if copy.log_end_offset >= copies[0].log_end_offset)
        return copies[0].index, next((other for other in others if not other.faults), first) if first.faults else first

    ranked = (replicas.ranked(*copy.key) for copy in best_copies(replicas, topic, only))
    return dict(ordered_map(load_whole, ranked, threads, on_read, lambda copies: copies[0].log_bytes))


def best_copies(replicas: Replicas, topic: str, only: Collection[int] | None = None) -> list[Partition]:
    folders = replicas.cluster.topics.get(topic)
    wanted = (index for index in folders.replicas if only is None or index in only) if folders else ()
    return [copy for index in wanted if (copy := replicas.best(topic, index))]


def homes_of(replicas: Replicas, topic: str, names: Iterable[str]) -> set[int]:
    """The partitions in which these groups or ids belong, as far as that is known before any is read."""
    folders = replicas.cluster.topics.get(topic)
    count, _ = partition_count(replicas, topic, dict.fromkeys(folders.replicas if folders else (), ()))
    return {coordinator_partition(name, count) for name in names if count}


class Coverage(NamedTuple):
    """How much of a coordinator's topic was read. `partitions` is 0 where the topic is known not to exist."""

    topic: str
    partitions: int
    missing: list[int]
    notes: list[Caveat]

    def home_of(self, name: str) -> int | None:
        return coordinator_partition(name, self.partitions) if self.partitions else None


def coverage(
    replicas: Replicas, topic: str, loaded: Mapping[int, Loaded[State]], names: Mapping[int, Iterable[str]]
) -> Coverage:
    """How much of a coordinator's topic was read. `names` are the groups or ids found in each partition."""
    count, assumed = partition_count(replicas, topic, names)
    missing = [index for index in range(count) if index not in loaded]
    notes = damage_notes(topic, loaded.values())
    if missing:
        where = replicas.whereabouts((topic, index) for index in missing)
        basis = " (the default count is assumed)" if assumed else ""
        message = f"{len(missing)} of the {count} partitions of {topic}{basis} are not here: {ranges(missing)}{where}."
        whole = f"No folder of {topic} is under the given paths{where}."
        notes.append(Caveat("missing-partitions", message if loaded else whole))
    return Coverage(topic, count, missing, notes)


def damage_notes(topic: str, loaded: Iterable[Loaded[State]]) -> list[Caveat]:
    return [Caveat("damaged", f"Part of {topic} cannot be read: {fault}") for each in loaded for fault in each.faults]


def partition_count(replicas: Replicas, topic: str, names: Mapping[int, Iterable[str]]) -> tuple[int, bool]:
    """The number of partitions of a coordinator's topic, and whether it is only assumed.

    Without metadata, the partitions in which names were found narrow it down.
    """
    least = max(names, default=-1) + 1
    if known := replicas.topic(topic):
        return max(least, len(known.partitions)), False
    if replicas.knows_all_topics and not least:
        return 0, False
    configs = (broker.config.values for broker in replicas.cluster.brokers if broker.config)
    configured = next(filter(None, (to_integer(values.get(_COUNT_SETTINGS[topic])) for values in configs)), 0)
    for count in (configured, DEFAULT_PARTITIONS):
        fits = (coordinator_partition(name, count) == index for index, found in names.items() for name in found)
        if max(least, 1) <= count <= 100_000 and all(fits):
            return count, count != configured
    return least, False


def ranges(numbers: Iterable[int]) -> str:
    """Numbers as text, such as `0-3, 7`."""
    spans: list[list[int]] = []
    for number in sorted(numbers):
        if spans and spans[-1][1] + 1 == number:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def replica_notes(replicas: Replicas, partitions: Iterable[tuple[str, int]]) -> list[Caveat]:
    """Notes on where the copies at hand disagree, or may have fallen behind one that is not at hand."""
    keys = sorted(set(partitions))
    differences = [message for key in keys if (message := replicas.caveat(*key))]
    notes = [Caveat("replicas-differ", message) for message in differences[:10]]
    if differences[10:]:
        notes.append(Caveat("replicas-differ", f"The same holds for {len(differences) - 10:,} more partitions."))
    if behind := [key for key in keys if replicas.may_be_behind(*key)]:
        message = f"No replica that was last in sync is here for {some_partitions(behind)}, so there may be newer data."
        notes.append(Caveat("may-be-behind", message))
    return notes


def some_partitions(keys: list[tuple[str, int]]) -> str:
    return names_text([f"{topic}-{index}" for topic, index in keys], 5)

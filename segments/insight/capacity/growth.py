"""How fast a replica grows, where that ends, and how well its records compress."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from segments.disk.inventory import Partition
from segments.disk.segment import SMALL_CHUNK, Segment
from segments.errors import FormatError
from segments.format.batch import HEADER_SIZE
from segments.format.records import records_bytes
from segments.format.walk import Run
from segments.insight.retention.blockers import CLOCK_SKEW, ReplicaContext
from segments.insight.retention.cleaner import Compaction
from segments.insight.retention.facts import LogFacts
from segments.policy.retention import retention_limits
from segments.policy.roll import max_segment_ms
from segments.units import DAY, MINUTE

WINDOW = 7 * DAY  # long enough to even out weekends
SHORTEST_SPAN = 5 * MINUTE
_EARLIEST = 10**11  # before 1973: a timestamp in seconds
Item = TypeVar("Item")
NO_PLATEAU = {"nothing": "no limit", "blocked": "never: blocked", "unknown": "unknown"}


class Plateau(NamedTuple):
    """The size at which a replica levels off, just before its oldest segment goes. None is no limit, or unknown."""

    size: int | None
    limited_by: str  # time, size, compaction, snapshots, nothing, blocked or unknown


class Compression(NamedTuple):
    ratio: float | None
    codecs: tuple[str, ...]
    sampled_bytes: int


def last_write(facts: LogFacts, now: int) -> int:
    return max((s.newest for s in facts.segments if s.newest and s.newest <= now + CLOCK_SKEW), default=0)


def growth_per_day(facts: LogFacts, until: int, first_offset: int = 0) -> int | None:
    """Bytes written in the week before `until`, in the segments from `first_offset` on. None where too little shows.

    A segment's bytes are spread evenly over the time since its predecessor's newest record. One with an unbelievable
    timestamp takes the time of the next believable one.
    """

    def believable(timestamp: int | None) -> int | None:
        return timestamp if timestamp and _EARLIEST <= timestamp <= until + CLOCK_SKEW else None

    if not facts.size:
        return 0
    start = previous = believable(facts.oldest)
    written, waiting = 0.0, 0
    for segment in facts.segments:
        newest = believable(segment.newest)
        if segment.base_offset < first_offset:
            start = previous = newest or previous
            continue
        waiting += segment.size
        if newest is None:
            continue
        if previous is None:
            start = previous = newest  # how long these bytes took is unknown
        elif newest > until - WINDOW:
            written += waiting * (min(1, (newest - until + WINDOW) / (newest - previous)) if newest > previous else 1)
        previous, waiting = max(previous, newest), 0
    if start is None or until - start < SHORTEST_SPAN:
        return None
    return round((written + waiting) * DAY / min(until - start, WINDOW))


def plateau(context: ReplicaContext, growth: int | None, compaction: Compaction | None) -> Plateau:
    config, limits = context.config, retention_limits(context.config)
    segment = config.segment_bytes
    if growth is not None:
        segment = min(segment, growth * max_segment_ms(config) // DAY)
    blocked = limits.millis is not None and bool(context.future_segments())
    bounds = []
    if limits.millis is not None and growth is not None and not blocked:
        bounds.append(Plateau(growth * limits.millis // DAY + segment, "time"))
    if limits.bytes is not None:
        bounds.append(Plateau(limits.bytes + segment, "size"))
    if compaction and compaction.threshold < 1:
        # With no new keys, the dirty part grows to its share and is cleaned away again.
        settled = round(compaction.clean_bytes / (1 - compaction.threshold)) + segment
        bounds.append(Plateau(max(settled, context.facts.size), "compaction"))
    if bounds:
        return min(bounds)
    if blocked:
        return Plateau(None, "blocked")
    return Plateau(None, "nothing" if limits.millis is None else "unknown")


def metadata_plateau(context: ReplicaContext, growth: int | None) -> Plateau:
    """The metadata log has settings of its own. Like any log, it loses only whole segments."""
    own, size = context.broker_config, context.facts.size
    segment = own.metadata_log_segment_bytes
    kept = [own.metadata_max_retention_bytes] if own.metadata_max_retention_bytes >= 0 else []
    if growth is not None:
        segment = min(segment, growth * own.metadata_log_segment_ms // DAY)
        if own.metadata_max_retention_ms >= 0:
            kept.append(growth * own.metadata_max_retention_ms // DAY)
    if not kept:
        return Plateau(None, "nothing" if own.metadata_max_retention_ms < 0 else "unknown")
    return Plateau(max(min(kept) + segment, size), "snapshots")


def days_until_full(free: int, growers: Iterable[tuple[int, int | None]]) -> float | None:
    """The days until `free` bytes are used up, or None for never.

    Each grower is bytes a day, and the bytes that it can still add (None for no end).
    """
    growing = [(rate, room) for rate, room in growers if rate > 0 and (room is None or room > 0)]
    rate, day, left = sum(rate for rate, _ in growing), 0.0, float(free)
    for stops_on, its_rate in sorted((room / rate, rate) for rate, room in growing if room is not None):
        if rate * (stops_on - day) >= left:
            break
        left -= rate * (stops_on - day)
        day, rate = stops_on, rate - its_rate
    return day + left / rate if rate else None


def sample_compression(replicas: Sequence[Partition], budget: int) -> Compression:
    """Decompressed over stored bytes, from the first batches of segments spread over the topic."""
    places = max(budget // SMALL_CHUNK, 1)
    chosen = [replica.afresh() for replica in _spread(replicas, min(places, 8))]
    segments = [s for each in chosen for s in _spread([s for s in each.segments if s.size], places // len(chosen))]
    weighted, weight, sampled, codecs = 0.0, 0, 0, set[str]()
    for segment in segments:
        stored, plain = _sample(segment, budget // len(segments), codecs)
        if stored:
            weighted += segment.size * plain / stored
            weight += segment.size
            sampled += stored
    return Compression(round(weighted / weight, 2) if weight else None, tuple(sorted(codecs)), sampled)


def _spread(items: Sequence[Item], count: int) -> Sequence[Item]:
    return items if len(items) <= count else [items[-1 - at * len(items) // count] for at in range(count)]


def _sample(segment: Segment, budget: int, codecs: set[str]) -> tuple[int, int]:
    stored = plain = 0
    for run in segment.walk(chunk=SMALL_CHUNK):
        if not isinstance(run, Run):
            break
        if run.codecs == 1 and "none" in codecs and stored + run.size < budget:  # its batches would tell nothing new
            stored, plain = stored + run.size, plain + run.size
            continue
        for batch in run.batches():
            try:
                header_size = HEADER_SIZE if batch.magic >= 2 else 0
                plain += header_size + len(records_bytes(batch)) if batch.codec_id else batch.size
            except FormatError:
                return stored, plain
            stored += batch.size
            if batch.record_count and not batch.is_control:
                codecs.add(batch.codec)
            if stored >= budget:
                return stored, plain
    return stored, plain

"""Scenarios of a healthy log: rolling, indexing, retention and compaction."""

from segments.engine.options import ProducerOptions
from segments.engine.producer import ProducerRecord
from segments.engine.sandbox import Sandbox
from segments.format.indexes import OffsetIndex
from segments.lab.scenarios.outcome import StepOutcome
from segments.lab.scenarios.steps import TOPIC, Scenario, ScenarioStep, StepLink, pass_days, write_orders
from segments.lab.shop import Shop
from segments.units import DAY, HOUR, duration, plural, size

_FILES = StepLink("The partition's files", "partition")
_WHY = StepLink("Why is this still here?", "retention")


def _rolled_by_size(seen: StepOutcome) -> str:
    closed = " and ".join(f"{each:,}" for each in seen.after.sizes[:-1])
    return f"The log rolled {plural(len(seen.events('roll')), 'time')}, and its closed segments hold {closed} bytes."


ROLL = Scenario(
    "roll",
    "A segment rolls",
    "A partition is a row of files. See what ends one and starts the next.",
    {"segment.bytes": 20_000, "retention.ms": -1},
    (
        ScenarioStep(
            "Write 60 orders",
            "New records go to the active segment, whose name is its first offset. Its two indexes are 10 MiB each "
            "already: the broker sets that room aside, and the file system stores none of the zeros.",
            lambda box: write_orders(box, 60),
            (_FILES,),
            lambda seen: (
                f"The orders take {size(sum(seen.after.sizes))}, in {plural(len(seen.after.sizes), 'segment')}."
            ),
        ),
        ScenarioStep(
            "Write 200 more",
            "Before each append the broker asks whether the batch would pass segment.bytes, 20,000 here. If so it "
            "rolls first, so a batch is never split and closed segments end a little short. Their indexes are trimmed.",
            lambda box: write_orders(box, 200),
            (_FILES, StepLink("The first segment", ".log", 0)),
            _rolled_by_size,
        ),
        ScenarioStep(
            "Wait eight days",
            "Eight days are longer than segment.ms, seven days, and yet nothing rolls. There is no timer: the broker "
            "asks only when a batch arrives.",
            lambda box: box.advance_clock(8 * DAY),
            observe=lambda seen: f"The log still has {plural(len(seen.after.sizes), 'segment')}.",
        ),
        ScenarioStep(
            "Write one order",
            "This batch is more than segment.ms younger than the active segment's first, so it starts a new segment, "
            "though the old one still had room.",
            lambda box: write_orders(box, 1),
            (_FILES,),
            lambda seen: f"The active segment was closed at {seen.after.sizes[-2]:,} bytes.",
        ),
    ),
)


def _denser(box: Sandbox) -> None:
    box.alter_topic(TOPIC, {"index.interval.bytes": 512})
    box.roll(TOPIC)  # a segment keeps the interval that it was made with
    write_orders(box, 300)


def _index_density(seen: StepOutcome) -> str:
    segment = seen.log.segments[-1]
    with segment.open_index(OffsetIndex) as index:
        entries = len(index)
    batches = sum(1 for _ in segment.batches())
    return (
        f"The active segment has {batches} batches in {size(segment.size)}, and {entries} of them have an index entry: "
        f"one for every {size(segment.size / entries)} of log."
    )


SPARSE_INDEX = Scenario(
    "sparse-index",
    "The sparse index",
    "Kafka indexes one batch after every 4 KiB or so, and finds the rest by reading on.",
    {},
    (
        ScenarioStep(
            "Write 15 orders",
            "The log is under index.interval.bytes, 4,096, so the index has no entry at all. None is needed: a reader "
            "starts at position 0.",
            lambda box: write_orders(box, 15),
            (StepLink("The empty index", ".index"),),
            lambda seen: f"The log holds {sum(seen.after.sizes):,} bytes.",
        ),
        ScenarioStep(
            "Write 300 more",
            "A batch gets an entry once more than 4,096 bytes were written since the last entry, so the gaps are "
            "somewhat larger than that. An entry is 8 bytes: the batch's last offset and its position. To find an "
            "offset, the broker searches the entries, jumps to the nearest one below, and reads on through one gap.",
            lambda box: write_orders(box, 300),
            (StepLink("Entries over the batches", ".index"), StepLink("Step through a look-up", "lookup", offset=222)),
            _index_density,
        ),
        ScenarioStep(
            "Index every 512 bytes",
            "In the new segment every batch but the first has an entry. Look-ups read less of the log, and the index "
            "is several times the size. That is the whole trade.",
            _denser,
            (StepLink("The dense index", ".index"), StepLink("The sparse one", ".index", 0)),
            _index_density,
        ),
    ),
)


def _renamed(seen: StepOutcome) -> str:
    renamed = sum(seen.before.sizes) - sum(seen.after.sizes)
    return (
        f"{plural(len(seen.events('delete')), 'segment')} with {size(renamed)} were renamed to .deleted, so all "
        f"segments together still take {size(sum(seen.before.sizes))}. "
        f"The log now starts at offset {seen.after.start:,}."
    )


RETENTION = Scenario(
    "retention",
    "Retention deletes whole segments",
    "Records do not expire one by one. A file goes when its newest record is old enough.",
    {"retention.ms": 3 * DAY, "segment.bytes": 20_000},
    (
        ScenarioStep(
            "Six days of orders",
            "retention.ms is three days, and no check has run yet. The grey segments are due. The next one holds some "
            "records older than three days too, but its newest is younger, and that one decides.",
            lambda box: pass_days(box, 6, 80, jobs=False),
            (_WHY,),
            lambda seen: f"The oldest of the {seen.written} orders is {duration(seen.oldest_age)} old.",
        ),
        ScenarioStep(
            "Run the retention check",
            "The log start offset jumps to the base of the first survivor, so consumers no longer see the old records. "
            "No space is free yet: the files stay for a while, in case a reader still has them open.",
            lambda box: box.retention(TOPIC),
            (_FILES,),
            _renamed,
        ),
        ScenarioStep(
            "Wait a minute",
            "After file.delete.delay.ms the renamed files are removed, and the disk has its space back.",
            lambda box: box.advance_clock(61_000),
            (_FILES,),
            lambda seen: f"The segments now take {size(sum(seen.after.sizes))}.",
        ),
    ),
)


def _oldest_record(seen: StepOutcome) -> str:
    segments = plural(len(seen.after.sizes), "segment")
    return (
        f"The log has {segments}. Its oldest record, at offset {seen.after.start}, is {duration(seen.oldest_age)} old."
    )


QUIET_PARTITION = Scenario(
    "quiet-partition",
    "A quiet partition outlives retention",
    "Retention is two days, and a record stays for more than a week. Nothing is broken.",
    {"retention.ms": 2 * DAY},
    (
        ScenarioStep(
            "Six days of a trickle",
            "The check has run every five minutes and deleted nothing. All records share one segment, and each new one "
            "makes that segment young again, however old the first is.",
            lambda box: pass_days(box, 6, 5, jobs=True),
            (_WHY,),
            _oldest_record,
        ),
        ScenarioStep(
            "Three more days",
            "At last a batch arrives more than segment.ms, seven days, after the first, and the segment rolls. No "
            "newer record can join it now. It goes when its newest record is two days old, counted from that record's "
            "timestamp and not from the roll.",
            lambda box: pass_days(box, 3, 5, jobs=True),
            (_WHY,),
            _oldest_record,
        ),
        ScenarioStep(
            "Two more days",
            "The old segment is gone. A record can stay for segment.ms plus retention.ms, so where data must go on "
            "time, lower segment.ms too.",
            lambda box: pass_days(box, 2, 5, jobs=True),
            (_FILES,),
            _oldest_record,
        ),
    ),
)


def _microseconds(box: Sandbox) -> None:
    pass_days(box, 1, 100, jobs=True)
    box.produce(TOPIC, [Shop().order()._replace(timestamp=box.state.clock * 1000)])


def _free_by_size(box: Sandbox) -> None:
    box.alter_topic(TOPIC, {"retention.bytes": 30_000})
    box.advance_clock(HOUR)


def _deleted(seen: StepOutcome) -> str:
    gone, left = plural(len(seen.events("delete")), "segment"), size(sum(seen.after.sizes))
    return f"Retention deleted {gone}. The log now starts at offset {seen.after.start:,}, and holds {left}."


FUTURE_TIMESTAMP = Scenario(
    "future-timestamp",
    "A future timestamp blocks retention",
    "One producer sends microseconds, and the disk fills behind a single record.",
    {"retention.ms": 2 * DAY, "segment.bytes": 20_000, "message.timestamp.after.max.ms": (1 << 63) - 1},
    (
        ScenarioStep(
            "One record in microseconds",
            "Read as milliseconds, its time lies more than 50,000 years ahead. This topic takes any timestamp, as "
            "every topic did by default before Kafka 4.0.",
            _microseconds,
            (StepLink("The record", ".log"),),
            lambda seen: f"The bad record is at offset {seen.after.end - 1}.",
        ),
        ScenarioStep(
            "Six ordinary days",
            "What lay before the bad record's segment went on time. But retention works from the oldest segment on and "
            "stops at the first survivor, so all that follows that record stays, however old.",
            lambda box: pass_days(box, 6, 80, jobs=True),
            (_WHY,),
            _deleted,
        ),
        ScenarioStep(
            "Set retention.bytes",
            "Retention by size ignores timestamps, and removes the blocking segment with the others. To keep such "
            "records out, set message.timestamp.after.max.ms.",
            _free_by_size,
            (_FILES,),
            _deleted,
        ),
    ),
)


def _statuses(box: Sandbox, changes: list[tuple[int, str | None]]) -> None:
    records = [ProducerRecord(f"order-{n}".encode(), status.encode() if status else None) for n, status in changes]
    box.produce(TOPIC, records, ProducerOptions(batch_records=4))
    box.roll(TOPIC)


def _three_statuses(box: Sandbox) -> None:
    for status in ("placed", "paid", "shipped"):
        _statuses(box, [(number, status) for number in range(1, 9)])


def _erase(box: Sandbox) -> None:
    _statuses(box, [(3, None), *((number, "delivered") for number in (1, 2, 4, 5, 6, 7, 8))])
    box.compact(TOPIC, force=True)


def _after_the_horizon(box: Sandbox) -> None:
    box.advance_clock(DAY + HOUR)
    _statuses(box, [(number, "placed") for number in range(9, 21)])
    box.compact(TOPIC, force=True)


def _records_left(seen: StepOutcome) -> str:
    runs = [run for segment in seen.log.segments for run in segment.good_runs()]
    records, closed = sum(run.record_count for run in runs), len(seen.after.sizes) - 1
    return f"The log holds {plural(records, 'record')}, in {plural(closed, 'closed segment')}."


COMPACTION = Scenario(
    "compaction",
    "Compaction and tombstones",
    "A compacted topic keeps the last value of each key. Deleting a key takes two passes.",
    {"cleanup.policy": "compact"},
    (
        ScenarioStep(
            "Eight orders, three statuses each",
            "Each order is one key, and was placed, paid and shipped. The cleaner never touches the active segment, "
            "which is empty here.",
            _three_statuses,
            (StepLink("The first segment", ".log", 0),),
            _records_left,
        ),
        ScenarioStep(
            "Run the cleaner",
            "Only 'shipped' is left of each key. The survivors keep their offsets, so the log now starts with a gap, "
            "and the closed segments have become one under the first one's name.",
            lambda box: box.compact(TOPIC),
            (StepLink("The cleaned segment", ".log", 0),),
            _records_left,
        ),
        ScenarioStep(
            "Delete order-3, and clean again",
            "A null value is a tombstone. The pass removes the key's older value but keeps the tombstone, so that slow "
            "consumers hear of it, and stamps its batch with a delete horizon a day ahead.",
            _erase,
            (StepLink("The tombstone", "offset", offset=24),),
            _records_left,
        ),
        ScenarioStep(
            "A day later, clean once more",
            "The horizon has passed, and now the tombstone goes. It took new records to make that happen: an expired "
            "tombstone alone never wakes the cleaner.",
            _after_the_horizon,
            (StepLink("The cleaned segment", ".log", 0),),
            _records_left,
        ),
    ),
)

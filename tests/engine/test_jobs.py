"""Retention, compaction and deletion, on request and as the clock moves."""

import pytest

from segments.engine.options import ProducerOptions
from segments.engine.producer import ProducerRecord
from segments.errors import SegscopeError
from tests.support.sandboxes import (
    DAY,
    HOUR,
    MINUTE,
    SINGLY,
    START,
    bases,
    batches,
    contents,
    flip,
    folder,
    keyed,
    offsets,
    reasons,
    records,
    replica,
)

COMPACT = {"cleanup.policy": "compact", "segment.bytes": 1000}


def test_segments_are_marked_at_a_check_and_removed_after_the_delay(make):
    box = make({"retention.ms": MINUTE, "segment.bytes": 1000, "file.delete.delay.ms": 7000})
    box.produce("t", keyed(20), SINGLY)
    box.advance_clock(5 * MINUTE)  # the checks come at 30 s, then at 5 min 30 s
    assert bases(box) == [0, 8, 16]
    run = box.advance_clock(30_000)
    assert {event.time for event in run.events} == {START + 330_000}
    assert bases(box) == [20] and len(list(folder(box).glob("*.log.deleted"))) == 3
    box.advance_clock(7000)
    assert not list(folder(box).glob("*.deleted"))


def test_one_long_move_equals_many_short_ones(make):
    configs = {"cleanup.policy": "compact,delete", "retention.ms": 5 * HOUR, "segment.bytes": 600}
    configs |= {"min.compaction.lag.ms": HOUR, "min.cleanable.dirty.ratio": 0.3, "flush.ms": 20 * MINUTE}
    told = []
    for steps in (1, 36):
        box = make(configs, brokers=2, settings={"producer.id.expiration.ms": 2 * HOUR})
        dated = [
            record._replace(timestamp=START - (50 - n) * 3 * MINUTE) for n, record in enumerate(keyed(50, keys=30))
        ]
        box.produce("t", dated, ProducerOptions(batch_records=1, idempotent=True))
        events = [event for _ in range(steps) for event in box.advance_clock(6 * HOUR // steps).events]
        assert [event.time for event in events] == sorted(event.time for event in events)
        told.append(events)
    assert told[0] == told[1]
    assert {event.kind for event in told[0]} == {"compact", "delete", "remove", "roll", "flush", "expire"}


def test_jobs_that_were_passed_over_run_at_the_next_move(make):
    box = make()
    box.produce("t", keyed(3))
    assert not box.advance_clock(8 * DAY, jobs=False).events
    assert reasons(box.advance_clock(0), "delete") == ["time"]


def test_the_check_interval_takes_effect(make):
    box = make({"retention.ms": MINUTE}, settings={"log.retention.check.interval.ms": DAY})
    box.produce("t", keyed(3))
    assert not box.advance_clock(23 * HOUR).events
    box.alter_broker(None, {"log.retention.check.interval.ms": 1000}, static=True)
    assert box.advance_clock(1000).has_event("delete")


def test_each_broker_goes_by_its_own_settings(make):
    box = make({"segment.bytes": 1000}, brokers=2, settings={"log.retention.hours": 1})
    box.alter_broker(None, {"log.retention.ms": DAY})
    box.alter_broker(2, {"log.retention.ms": 2 * HOUR})
    box.produce("t", keyed(5))
    assert not box.advance_clock(90 * MINUTE).events
    box.advance_clock(HOUR)
    assert (offsets(box, broker=1), offsets(box, broker=2)) == ([0, 1, 2, 3, 4], [])


def test_delete_records_moves_the_start_and_retention_follows(make):
    box = make({"segment.bytes": 1000}, brokers=2)
    box.produce("t", keyed(20), SINGLY)
    box.delete_records([("t", 0, 10)])
    assert [replica(box, broker=broker).log_start_offset for broker in (1, 2)] == [10, 10]
    assert reasons(box.retention(), "delete") == ["log-start-offset"] * 2
    assert bases(box) == [8, 16]
    with pytest.raises(SegscopeError, match="from 0 to 20"):
        box.delete_records([("t", 0, 21)])


def test_a_deleted_topic_lingers_for_the_delay_and_its_name_is_free(make):
    box = make(partitions=2)
    box.produce("t", keyed(5))
    box.delete_topic("t")
    box.create_topic("t")
    assert len(list(box.root.glob("*/*/t-?.*-delete"))) == 2 and offsets(box) == []
    box.advance_clock(MINUTE)
    assert [path.name for path in box.root.glob("*/*/t-*")] == ["t-0"]


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_tombstone_needs_two_rounds(make, codec):
    box = make(COMPACT | {"delete.retention.ms": HOUR})
    box.produce("t", [*keyed(30, keys=3), ProducerRecord(b"k0", None)], ProducerOptions(codec=codec, batch_records=4))
    box.roll("t")
    box.compact("t")
    assert offsets(box) == [28, 29, 30] and batches(box)[-1].delete_horizon == box.state.clock + HOUR
    assert not box.advance_clock(2 * HOUR).has_event("compact")  # an expired tombstone alone starts nothing
    box.compact("t", force=True)
    assert [record.key for record in records(box)] == [b"k1", b"k2"]


@pytest.mark.parametrize(
    ("configs", "settings", "reason"),
    [
        ({"min.compaction.lag.ms": HOUR}, {}, "min-compaction-lag"),
        ({"min.cleanable.dirty.ratio": 1}, {}, "active-segment"),
        ({}, {"log.cleaner.enable": "false"}, "cleaner-off"),
        ({"cleanup.policy": "delete"}, {}, "policy"),
    ],
)
def test_the_cleaner_says_why_it_waits(make, configs, settings, reason):
    box = make(COMPACT | configs, settings=settings)
    box.produce("t", keyed(40))
    assert reasons(box.compact("t"), "skip") == [reason]
    box.advance_clock(MINUTE)
    assert len(offsets(box)) == 40


def test_the_cleaner_stops_at_an_open_transaction(make):
    box = make(COMPACT)
    box.produce("t", keyed(2), ProducerOptions(transactional_id="x", ending="hang"))
    box.produce("t", keyed(40))
    assert reasons(box.compact("t"), "skip") == ["open-transaction"]


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_the_cleaner_never_puts_a_fresh_crc_on_damage(make, codec):
    box = make(COMPACT)
    box.produce("t", keyed(40, keys=35), ProducerOptions(codec=codec))
    box.roll("t")
    flip(folder(box) / f"{0:020}.log", 100)
    before = contents(folder(box))
    assert reasons(box.compact("t"), "uncleanable") == ["bad-crc"]
    assert reasons(box.advance_clock(DAY), "uncleanable") == ["bad-crc"]
    assert contents(folder(box)) == before

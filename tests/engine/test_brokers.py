"""Stops, crashes and restarts, with one broker and with several."""

import random
import shutil

import pytest

from segments.disk.discovery import discover
from segments.doctor.forecast.run import forecast_broker
from segments.engine.options import ProducerOptions
from segments.errors import SegscopeError
from tests.support.sandboxes import (
    HOUR,
    SINGLY,
    assert_healthy,
    bases,
    batches,
    flip,
    folder,
    keyed,
    offsets,
    reasons,
    replica,
)

SMALL = {"segment.bytes": 1000, "index.interval.bytes": 100}


def restart(box, how, broker=1):
    box.broker(broker, how)
    return box.broker(broker, "start")


def state(box):
    return box.state.topics[0].partitions[0]


@pytest.mark.parametrize("preallocate", ["false", "true"])
@pytest.mark.parametrize(("how", "left"), [("stop", 22), ("kill", 22), ("power-cut", 19)])
def test_only_a_power_cut_loses_what_was_not_flushed(make, how, left, preallocate):
    box = make(SMALL | {"preallocate": preallocate})
    box.produce("t", keyed(16), SINGLY)
    box.alter_topic("t", {"flush.messages": 1})
    box.produce("t", keyed(3), SINGLY)
    box.alter_topic("t", delete=["flush.messages"])
    box.produce("t", keyed(3), SINGLY)
    box.broker(1, how)
    assert (folder(box).parent / ".kafka_cleanshutdown").exists() == (how == "stop")
    with pytest.raises(SegscopeError, match="no leader"):
        box.produce("t", keyed(1))
    box.broker(1, "start")
    box.produce("t", keyed(1))
    assert offsets(box) == list(range(left + 1))


def test_a_kill_does_not_flush(make):
    box = make()
    box.produce("t", keyed(5))
    restart(box, "kill")
    restart(box, "power-cut")
    assert offsets(box) == []


@pytest.mark.parametrize("settings", [{}, {"log.flush.scheduler.interval.ms": 500}])
def test_flush_ms_saves_records_from_a_power_cut(make, settings):
    box = make({"flush.ms": 1000}, settings=settings)
    box.produce("t", keyed(5))
    assert box.advance_clock(2000).fsyncs == 3
    restart(box, "power-cut")
    assert len(offsets(box)) == 5


def test_damage_stays_until_a_restart_and_then_costs_what_was_forecast(make):
    box = make()
    box.produce("t", keyed(10), SINGLY)
    log = folder(box) / f"{0:020}.log"
    flip(log, batches(box)[4].position + 70)
    damaged = log.read_bytes()
    box.produce("t", keyed(2))
    box.advance_clock(HOUR)
    assert log.read_bytes().startswith(damaged)
    box.broker(1, "kill")
    (expected,) = forecast_broker(discover([box.root]).brokers[0], now=box.state.clock).partitions
    assert reasons(box.broker(1, "start"), "truncate") == ["truncated"]
    assert offsets(box) == list(range(expected.log_end_offset)) == [0, 1, 2, 3]


def test_a_deleted_index_stays_deleted_until_a_restart_rebuilds_it(make):
    box = make({"index.interval.bytes": 0})
    index = folder(box) / f"{0:020}.index"
    box.produce("t", keyed(3), SINGLY)
    index.unlink()
    box.produce("t", keyed(3), SINGLY)
    box.roll("t")
    assert not index.exists()
    restart(box, "stop")
    assert index.stat().st_size == 5 * 8


def test_a_segment_whose_last_offset_overflows_is_split(make):
    box = make()
    box.produce("t", keyed(3), SINGLY)
    box.broker(1, "kill")
    flip(folder(box) / f"{0:020}.log", batches(box)[2].position + 3)
    box.broker(1, "start")
    assert bases(box) == [0, 2**32 + 2] and offsets(box) == [0, 1, 2**32 + 2]


def test_a_foreign_folder_keeps_the_broker_down(make):
    box = make()
    box.broker(1, "stop")
    (foreign := folder(box).with_name("lost+found")).mkdir()
    assert reasons(box.broker(1, "start"), "start-failed") == ["foreign-folder"]
    assert not box.state.brokers[0].running
    foreign.rmdir()
    assert not box.broker(1, "start").has_event("start-failed")


def test_partitions_spread_over_log_dirs_and_one_dir_can_go_offline(make):
    box = make(partitions=4, log_dirs=2)
    assert [folder(box, f"t-{number}").parent.name[-1] for number in range(4)] == ["1", "2", "1", "2"]
    box.broker(1, "stop")
    (folder(box, "t-1").parent / "recovery-point-offset-checkpoint").write_text("junk")
    assert box.broker(1, "start").has_event("offline")
    assert [partition.leader for partition in box.state.topics[0].partitions] == [1, None, 1, None]


def test_a_stopped_leader_is_replaced_falls_behind_and_catches_up(make):
    box = make(SMALL, brokers=3)
    box.produce("t", keyed(10), SINGLY)
    box.broker(1, "stop")
    box.produce("t", keyed(20), ProducerOptions(transactional_id="x", ending="abort"))
    assert (state(box).leader, state(box).leader_epoch, state(box).isr) == (2, 1, (2, 3))
    assert len(offsets(box, broker=1)) == 10
    box.broker(1, "start")
    assert state(box).isr == (1, 2, 3)
    assert batches(box, broker=1) == batches(box, broker=2)
    assert replica(box, broker=1).leader_epochs == [(0, 0), (1, 10)]
    assert [path.read_bytes() for path in folder(box, broker=1).glob("*.txnindex")] == [
        path.read_bytes() for path in folder(box, broker=2).glob("*.txnindex")
    ]


def test_an_unclean_election_makes_the_old_leader_drop_its_records(make):
    box = make(SMALL, brokers=2)
    box.produce("t", keyed(5), SINGLY)
    box.broker(2, "stop")
    box.produce("t", keyed(20), SINGLY)
    box.broker(1, "stop")
    box.broker(2, "start")
    assert state(box).leader is None
    box.alter_topic("t", {"unclean.leader.election.enable": "true"})
    box.produce("t", keyed(2, first=100), SINGLY)
    assert reasons(box.broker(1, "start"), "truncate") == ["diverged"]
    assert batches(box, broker=1) == batches(box, broker=2) and len(offsets(box)) == 7


def test_min_insync_replicas_refuses_acks_all(make):
    box = make({"min.insync.replicas": 2}, brokers=2)
    box.broker(2, "kill")
    with pytest.raises(SegscopeError, match=r"min\.insync\.replicas is 2"):
        box.produce("t", keyed(1))
    assert box.produce("t", keyed(1), ProducerOptions(acks="1")).produced.records == 1


def test_a_replica_without_its_folder_is_fetched_again_but_not_past_damage(make):
    box = make(SMALL, brokers=2)
    box.produce("t", keyed(20), SINGLY)
    box.broker(2, "stop")
    shutil.rmtree(folder(box, broker=2))
    flip(folder(box) / f"{8:020}.log", 70)
    assert reasons(box.broker(2, "start"), "stuck") == ["bad-crc"]
    assert state(box).isr == (1,) and offsets(box, broker=2) == list(range(8))
    flip(folder(box) / f"{8:020}.log", 70)
    box.advance_clock(1)
    assert state(box).isr == (1, 2) and batches(box, broker=2) == batches(box)


def test_a_topic_deleted_while_a_broker_was_down_is_set_aside(make):
    box = make(brokers=2)
    box.broker(2, "stop")
    box.delete_topic("t")
    assert box.broker(2, "start").has_event("stray")
    assert len(list(box.root.glob("broker-2/*/t-0.*-stray"))) == 1


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 30))])
def test_replicas_agree_and_are_healthy_after_any_failures(make, segscope, seed):
    pick = random.Random(seed).choice
    configs = {"unclean.leader.election.enable": pick(["true", "false"]), "retention.bytes": pick([-1, 3000])}
    box = make(SMALL | configs, brokers=3)
    for step in range(60):
        broker = pick(box.state.brokers)
        action = pick(["produce", "produce", "produce", "broker", "broker", "clock", "delete-records"])
        if action == "broker":
            box.broker(broker.id, pick(["stop", "kill", "power-cut"]) if broker.running else "start")
        elif action == "clock":
            box.advance_clock(HOUR)
        elif (leader := state(box).leader) and action == "delete-records":
            box.delete_records([("t", 0, max(0, replica(box, broker=leader).log_end_offset - 15))])
        elif leader:
            transaction = ProducerOptions(transactional_id="x", ending=pick(["commit", "abort"]))
            box.produce("t", keyed(pick([1, 5, 12]), first=100 * step), pick([SINGLY, transaction]))
    for broker in box.state.brokers:
        if not broker.running:
            box.broker(broker.id, "start")
    box.produce("t", keyed(1))
    assert state(box).isr == (1, 2, 3)
    start = max(replica(box, broker=broker).log_start_offset for broker in (1, 2, 3))
    logs = [[batch.data for batch in batches(box, broker=broker) if batch.last_offset >= start] for broker in (1, 2, 3)]
    assert logs[0] == logs[1] == logs[2] != []
    assert_healthy(segscope, box.root)

"""Real Kafka after a reclaim. The proofs of `full_disk` each get a mount namespace of their own."""

import re
import sys

import pytest

from tests.doctor.reclaim.asking import carry_out
from tests.support.checkout import ROOT
from tests.support.oracle.kafka import need_kafka
from tests.support.oracle.quorum import Quorum
from tests.support.tools import mounted, run


@pytest.mark.full
@pytest.mark.kafka
@pytest.mark.parametrize("proof", ["the_broker_dies", "one_of_two_log_dirs_fills"])
def test_real_kafka_starts_after_a_reclaim(proof, tmp_path):
    need_kafka()
    (disk := tmp_path / "disk").mkdir()
    before = mounted('mount -t tmpfs -o size=12m,nr_inodes=1000 none "$0"', disk)
    run(*before, sys.executable, "-m", "tests.doctor.reclaim.full_disk", proof, disk, tmp_path / "work", cwd=ROOT)


@pytest.mark.full
@pytest.mark.kafka
def test_other_replicas_keep_the_records_only_until_this_broker_leads(tmp_path):
    with Quorum(need_kafka(), tmp_path / "nodes") as quorum:
        quorum.create({1: "broker,controller", 2: "broker", 3: "broker"}, settings={"log.roll.ms": 1})
        quorum.start()
        quorum.fill("orders", [[2, 3]], 30)
        before = quorum.consume()["orders-0"].records
        quorum.stop(3)
        (start,) = carry_out(quorum.properties(3), size=1, allow_loss=True).plan.partitions
        assert start.new_log_start_offset > 0
        assert quorum.start(3) == {3: "starts"} and quorum.consume()["orders-0"].records == before

        def wait_until(is_true):
            assert any(is_true() for _ in range(60))

        wait_until(lambda: re.search(r"Isr: \d,\d", quorum.tool("topics", "--describe").stdout))
        quorum.stop(2)
        wait_until(lambda: "Leader: 3" in quorum.tool("topics", "--describe").stdout)
        quorum.start(2)
        wait_until(lambda: re.search(r"Isr: \d,\d", quorum.tool("topics", "--describe").stdout))
        quorum.stop(3)
        wait_until(lambda: "Leader: 2" in quorum.tool("topics", "--describe").stdout)
        assert quorum.consume()["orders-0"].records == before[start.new_log_start_offset :]

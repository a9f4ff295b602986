"""`segscope perf` beside `dd`, and beside Kafka's perf test against a broker on this machine. Nobody calls fsync."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import MB, MIB, Bench, Command, Row, claim_memory, kafka, segscope
from segments.engine.creation import create_sandbox
from segments.engine.sandbox import open_sandbox
from tests.support.oracle.broker import Broker
from tests.support.oracle.kafka import Kafka

BATCH_RECORDS, BATCH_BYTES = 16, 16_205


def _perf(root: Path, size: int) -> Command:
    def empty_sandbox() -> None:
        shutil.rmtree(root, ignore_errors=True)
        create_sandbox(root)
        with open_sandbox(root) as box:
            box.create_topic("bench")
        claim_memory(root.parent, size)

    return segscope("perf", root, *_flags(size), before=empty_sandbox)


def _flags(size: int) -> list[object]:
    records = size // BATCH_BYTES * BATCH_RECORDS
    return ["--topic", "bench", "--num-records", records, "--record-size", 1000, "--throughput", -1]


def run(bench: Bench) -> Iterator[Row]:
    work = f"`perf`, {bench.size // MIB} MiB of 1,000-byte records"
    with bench.scratch() as scratch:
        zeros, perf = scratch / "zeros", _perf(scratch / "sandbox", bench.size)
        dd = ["dd", "if=/dev/zero", f"of={zeros}", f"bs={MIB}", f"count={bench.size // MIB}"]

        def no_zeros() -> None:
            zeros.unlink(missing_ok=True)
            claim_memory(scratch, bench.size)

        ours, floor, tenth = bench.race(perf, Command(dd, no_zeros), _perf(scratch / "tenth", bench.size // 10))
        yield Row(work, ours, "`dd`", floor, at_most=3, max_memory=100 * MB)
        yield Row(work, ours, "itself on a tenth", tenth, at_most=10)
        zeros.unlink()
        with Broker(Kafka(quick=False), [scratch / "logs"], scratch / "broker") as broker:
            broker.format()
            broker.start()
            broker.create_topics({"bench": 1})
            ours, theirs = bench.race(perf, kafka("perf", "--bootstrap-server", broker.address, *_flags(bench.size)))
        yield Row(work, ours, "ProducerPerformance, local broker", theirs, faster=5)

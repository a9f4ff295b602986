"""`segscope read --format jsonl` beside Kafka's dump of the same records."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import GIB, MB, MIB, Bench, Row, kafka, segscope, warm


def run(bench: Bench) -> Iterator[Row]:
    size = 200 * MIB * bench.size // GIB
    log = bench.segment("170b", size)
    ours, theirs = bench.race(
        segscope("read", log.parent, "--format", "jsonl", before=partial(warm, log)),
        kafka("dump", "--print-data-log", "--files", log),
    )
    work = f"`read --format jsonl`, {size // MIB} MiB of 170-byte records"
    yield Row(work, ours, "DumpLogSegments `--print-data-log`", theirs, faster=8, max_memory=100 * MB)

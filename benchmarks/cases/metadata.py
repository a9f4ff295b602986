"""Commands on a broker with a long metadata log, beside Kafka's dump of that log."""

from collections.abc import Iterator

from benchmarks.brokers import METADATA_LOG, broker
from benchmarks.harness import MB, Bench, Command, Row, kafka, segscope


def run(bench: Bench) -> Iterator[Row]:
    long, short = broker(bench, "metadata"), broker(bench, "metadata", 0)
    command = "dump", "--cluster-metadata-decoder", "--files", long.path / METADATA_LOG
    theirs, dump, check = bench.race(
        kafka(*command, before=long.warm), segscope(*command), segscope("check", long.path)
    )
    beside = "DumpLogSegments `--cluster-metadata-decoder`"
    yield Row(f"`check`, {long.words}", check, beside, theirs, faster=4, max_memory=100 * MB)
    yield Row(f"`dump --cluster-metadata-decoder`, {long.words}", dump, beside, theirs, faster=2, max_memory=100 * MB)

    def read_one(path: object) -> Command:
        return segscope("read", path, "--topic", "topic0", "--max-messages", 1)

    ours, alone = bench.race(read_one(long.path), read_one(short.path))
    yield Row(f"`read --max-messages 1`, {long.words}", ours, "the same with a short metadata log", alone)

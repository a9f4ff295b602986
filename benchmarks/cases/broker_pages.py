"""The first load of each page on each shape of broker, beside its first load on a broker of 20 partitions."""

import statistics
from collections.abc import Iterator

from benchmarks.brokers import SHAPES, broker
from benchmarks.harness import Bench, Row, Timing
from benchmarks.server import PAGES, visit


def run(bench: Bench) -> Iterator[Row]:
    visits = [visit(bench, broker(bench, "partitions", 0))[0] for _ in range(bench.runs)]
    empty = {name: statistics.median(loads[name] for loads in visits) for name in PAGES}
    for shape in SHAPES:
        node = broker(bench, shape)
        loads, _ = visit(bench, node)
        name = max(PAGES, key=lambda name, loads=loads: loads[name] / empty[name])
        work = f"The slowest page ({name}), {node.words}"
        yield Row(work, Timing(loads[name]), "the same page of 20 partitions", Timing(empty[name]), at_most=10)

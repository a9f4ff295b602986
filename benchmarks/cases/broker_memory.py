"""The server's memory on ten times each shape of broker, once every page has filled in."""

from collections.abc import Iterator

from benchmarks.brokers import SHAPES, broker
from benchmarks.harness import MB, Bench, Row
from benchmarks.server import visit


def run(bench: Bench) -> Iterator[Row]:
    for shape in SHAPES:
        node = broker(bench, shape, 10)
        yield Row(f"The server with every page filled in, {node.words}", visit(bench, node)[1], max_memory=300 * MB)

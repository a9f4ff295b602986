"""The first load of each page on each shape of broker, beside its first load on a broker of 20 partitions."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.brokers import SHAPES, Broker, broker
from benchmarks.harness import MB, Bench, Row, Timing
from benchmarks.server import peak_memory, serving, timed, wait_for_jobs

PAGES = {
    "Overview": "",
    "Doctor": "doctor",
    "Topic": "topics/topic0",
    "Groups": "groups",
    "Transactions": "transactions",
    "Retention": "retention",
    "Capacity": "capacity",
    "History": "history",
    "Settings": "configs",
    "Repair": "doctor/repair",
}


def _visit(bench: Bench, node: Broker) -> tuple[dict[str, float], Timing]:
    """The slower of each page's two loads, before and after its job; and the time and memory of the whole visit."""
    node.warm()
    loads, start = {}, time.perf_counter()
    with serving(bench, node.path) as server:
        for name, address in PAGES.items():
            first = timed(f"{server.url}/{address}")
            wait_for_jobs(server)
            loads[name] = max(first, timed(f"{server.url}/{address}"))
        return loads, Timing(time.perf_counter() - start, peak_memory(server))


def run(bench: Bench) -> Iterator[Row]:
    visits = [_visit(bench, broker(bench, "partitions", 0))[0] for _ in range(bench.runs)]
    empty = {name: statistics.median(loads[name] for loads in visits) for name in PAGES}
    for shape in SHAPES:
        node = broker(bench, shape)
        loads, _ = _visit(bench, node)
        name = max(PAGES, key=lambda name, loads=loads: loads[name] / empty[name])
        work = f"The slowest page ({name}), {node.words}"
        yield Row(work, Timing(loads[name]), "the same page of 20 partitions", Timing(empty[name]), at_most=10)
    for shape in SHAPES:
        node = broker(bench, shape, 10)
        yield Row(f"The server with every page filled in, {node.words}", _visit(bench, node)[1], max_memory=300 * MB)

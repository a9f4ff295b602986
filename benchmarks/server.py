"""Start the web app, and time its answers."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import urlopen

from benchmarks.brokers import Broker
from benchmarks.harness import PROGRAM, PROGRAM_ENV, Bench, Timing
from tests.support.browser import Server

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


@contextmanager
def serving(bench: Bench, *paths: Path) -> Iterator[Server]:
    with bench.scratch() as home:
        server = Server([*paths, "--no-token"], home, (*PROGRAM, "serve", "--port", "0"), PROGRAM_ENV)
        try:
            yield server
        finally:
            server.stop()


def get(url: str) -> bytes:
    with urlopen(url) as response:
        return response.read()


def timed(url: str) -> float:
    start = time.perf_counter()
    get(url)
    return time.perf_counter() - start


def is_busy(server: Server) -> bool:
    return any(job["ended_at"] is None for job in json.loads(get(f"{server.url}/api/v1/jobs"))["jobs"])


def wait_for_jobs(server: Server) -> None:
    while is_busy(server):
        time.sleep(0.2)


def peak_memory(server: Server) -> int:
    """Linux keeps the peak; elsewhere `ps` has the present."""
    status = f"/proc/{server.process.pid}/status"
    if os.path.exists(status):
        with open(status) as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])) * 1024


def until_filled(url: str, wait: Callable[[], None]) -> list[float]:
    """The times of a page's loads, up to the first that shows its result and no progress."""
    times = []
    while True:
        start = time.perf_counter()
        is_filling = b"data-filling" in get(url)
        times.append(time.perf_counter() - start)
        if not is_filling:
            return times
        wait()


def visit(bench: Bench, node: Broker) -> tuple[dict[str, float], Timing]:
    """The slowest load of each page, before or after its jobs; and the time and memory of the whole visit."""
    node.warm()
    loads, start = {}, time.perf_counter()
    with serving(bench, node.path) as server:
        for name, address in PAGES.items():
            first = timed(url := f"{server.url}/{address}")
            wait_for_jobs(server)
            loads[name] = max(first, *until_filled(url, partial(wait_for_jobs, server)))
        return loads, Timing(time.perf_counter() - start, peak_memory(server))

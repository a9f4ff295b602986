"""The figures behind /metrics. They are taken in the background, so that a scrape never waits for a large broker."""

import logging
import time
from functools import partial
from typing import NamedTuple

from inspector.options import options
from inspector.services import background, inventories, pacing
from segments.disk.inventory import Cluster
from segments.disk.uncached import Throttler
from segments.doctor.stop.result import Stop
from segments.doctor.stop.run import judge_stops
from segments.errors import SegscopeError
from segments.insight.metrics import ClusterMetrics, Monitor
from segments.progress import Cancelled
from segments.units import wall_clock

MAX_WAIT_SECONDS = 3  # Prometheus gives up after 10
READ_RATE = 50_000_000  # bytes a second, where transactions have to be followed

log = logging.getLogger(__name__)


class MetricsReading(NamedTuple):
    clusters: dict[str, ClusterMetrics]  # by key
    stops: dict[str, list[Stop]]
    missing_paths: int
    failed: bool
    ended_at: int
    seconds: float


class MetricsCollector:
    def __init__(self) -> None:
        self._reading = background.BackgroundValue[MetricsReading]()
        self._monitors: dict[str, Monitor] = {}

    def latest(self) -> MetricsReading | None:
        """The latest reading, or None until the first has ended. It waits for a new one only if the last was quick."""
        last = self._reading.value
        self._reading.refresh(self._take, MAX_WAIT_SECONDS if last is None or last.seconds < MAX_WAIT_SECONDS else 0)
        return self._reading.value

    def _take(self) -> MetricsReading:
        started, found, missing, failed = time.monotonic(), dict[str, ClusterMetrics](), 0, True
        stops: dict[str, list[Stop]] = {}
        try:
            clusters, missing = _watched()
            self._monitors = {one.key: self._monitors.get(one.key) or Monitor() for one in clusters}
            for one in clusters:
                found[one.key] = self._monitors[one.key].read(one, one.now(), partial(_pace, Throttler(READ_RATE)))
            stops = {one.key: judge_stops(one) for one in clusters}  # last, since they age fastest
            failed = False
        except (SegscopeError, OSError) as error:
            log.error("The figures for /metrics could not be taken: %s", error)
        except Exception:
            log.exception("The figures for /metrics could not be taken")
        return MetricsReading(found, stops, missing, failed, wall_clock(), time.monotonic() - started)


def _pace(throttler: Throttler, size: int) -> None:
    if background.stopping.is_set():
        raise Cancelled
    pacing.give_way()
    throttler.spend(size)


def _watched() -> tuple[list[Cluster], int]:
    """The clusters, and how many paths have gone. The demo's damage must not page anyone, so it is left out."""
    inventory, given = inventories.current(), {path.resolve() for path in options().paths}
    own = {root.resolve() for root in inventories.own_sandboxes()} - given if given else set()
    clusters = [one for one in inventory.clusters if one.sandbox not in own]
    configured = sum(len(broker.config.missing) for one in clusters for broker in one.brokers if broker.config)
    return clusters, len(given - {path.resolve() for path in inventory.paths}) + configured

"""How to check."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple, Protocol

from segments.disk.inventory import Cluster
from segments.disk.segment import Segment
from segments.doctor.check.scan.result import Depth, Scan
from segments.doctor.findings.finding import Finding
from segments.insight.settings.sources import Settings


class ScanStore(Protocol):
    """Remembers what earlier checks read, for as long as a segment's files stay as they were."""

    def get(self, segment: Segment) -> Scan | None: ...

    def put(self, segment: Segment, depth: Depth, scan: Scan) -> None: ...


class CheckOptions(NamedTuple):
    deep: bool = False  # also decode keys and values
    assume_crash: bool = False
    now: int | None = None  # None: a sandbox's clock, or else the wall's
    threads: int | None = None  # None: every core, up to `parallel.MAX_THREADS`
    max_read_rate: int | None = None  # bytes a second
    forecast: bool = True
    store: ScanStore | None = None
    settings: Callable[[Cluster], Settings] = Settings  # another, where more is known than the files tell
    reads: Callable[[Segment], bool] | None = None  # which segments; the others are not judged
    fold: bool = False  # where warnings, notes or removals run into thousands, one stands for all in its folder
    on_found: Callable[[list[Finding]], object] | None = None  # is told early, of a stopped broker's folders
    quick: bool = False  # only the segments that a start reads through
    doubted: Container[Path] = ()  # folders that a quick check reads whole all the same

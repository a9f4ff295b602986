"""How the parts of a plan are made, verified and written: on several threads, at the set rate, and with progress."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from segments.disk.uncached import ReportingThrottler, current_throttler, throttled
from segments.parallel import WORTH_A_THREAD, Item, Result, default_threads, ordered_map
from segments.progress import OnRead, Progress


class Workers(NamedTuple):
    """`threads` is None for every core. All their reads count against the caller's throttler."""

    threads: int | None = None
    progress: Progress | None = None

    def map(
        self,
        title: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        size_of: Callable[[Item], int],
        *,
        syncs: bool = False,
    ) -> list[Result]:
        """The result for each item, in order. No thread is at work any more when it returns or raises.

        `size_of` gives an item's bytes. Work that `syncs` waits for the disk, and so is worth a thread at any size.
        """
        shared, sizes, results = current_throttler(), [max(1, size_of(item)) for item in items], list[Result]()
        total, finished, read = sum(sizes), 0, 0

        def run(number: int, report: OnRead) -> Result:
            with throttled(ReportingThrottler(shared, report)):
                return work(items[number])

        def tell(count: int) -> None:
            nonlocal read
            read = min(read + count, sizes[len(results)])  # some work reads its bytes several times
            if self.progress:
                self.progress(finished + read, total, title)

        def weight(number: int) -> int:
            return WORTH_A_THREAD if syncs and len(items) > 1 else sizes[number]

        with closing(ordered_map(run, range(len(items)), self.threads or default_threads(), tell, weight)) as mapped:
            for result in mapped:
                tell(total)
                finished, read = finished + read, 0
                results.append(result)
        return results

"""A cache for what reading a partition showed."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from cachetools import LRUCache

from segments.disk.inventory import Partition

Result = TypeVar("Result")


class PartitionCache(Generic[Result]):
    """One result for each of at most `size` folders. A result is current until the folder's fingerprint changes.

    A large result takes the places of as many folders as `places` says.
    """

    def __init__(self, size: int, places: Callable[[Result], int] = lambda _: 1) -> None:
        self._lock = threading.Lock()
        self._results = LRUCache[Path, tuple[int, Result]](size, lambda entry: min(places(entry[1]), size))

    def get(self, partition: Partition, read: Callable[[], Result]) -> Result:
        """The current result, or else what `read` returns."""
        if (result := self.current(partition)) is None:
            self.put(partition, result := read())
        return result

    def put(self, partition: Partition, result: Result) -> None:
        entry = partition.fingerprint(), result
        with self._lock:
            self._results[partition.path] = entry

    def current(self, partition: Partition) -> Result | None:
        fingerprint, result = self._entry(partition)
        return result if result is not None and fingerprint == partition.fingerprint() else None

    def last(self, partition: Partition) -> Result | None:
        """The cached result, even if it is stale."""
        return self._entry(partition)[1]

    def _entry(self, partition: Partition) -> tuple[int | None, Result | None]:
        with self._lock:
            return self._results.get(partition.path, (None, None))

"""Results of reading a partition, kept for as long as its files stay the same."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from segments.disk.partition import Partition

Result = TypeVar("Result")


class Memo(Generic[Result]):
    """At most `size` partitions; the one that was read longest ago makes room."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._kept: dict[Path, tuple[int, Result]] = {}

    def get(self, partition: Partition, read: Callable[[], Result]) -> Result:
        if (result := self.current(partition)) is not None:
            return result
        result = read()
        with self._lock:
            self._kept.pop(partition.path, None)
            self._kept[partition.path] = _stamp(partition), result
            if len(self._kept) > self._size:
                del self._kept[next(iter(self._kept))]
        return result

    def current(self, partition: Partition) -> Result | None:
        kept = self._kept.get(partition.path)
        return kept[1] if kept and kept[0] == _stamp(partition) else None

    def last(self, partition: Partition) -> Result | None:
        """However much has been written since."""
        kept = self._kept.get(partition.path)
        return kept[1] if kept else None


def _stamp(partition: Partition) -> int:
    files = ((file.name, file.inode, file.size, file.ctime_ns) for file in partition.files.values())
    return hash((partition.log_start_offset, *files))

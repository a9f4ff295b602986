"""Where a replica is known to be damaged, in offsets."""

from collections.abc import Iterator

from inspector.drawing.strip import Harm
from segments.disk.partition import Partition


def harms(partition: Partition) -> Iterator[Harm]:
    yield from ()

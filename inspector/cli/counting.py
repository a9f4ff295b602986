"""Progress for readers that report each stretch of bytes as they finish it."""

from collections.abc import Callable


def counting(report: Callable[[int, int | None], object], total: int | None = None) -> Callable[[int], None]:
    done = 0

    def add(size: int) -> None:
        nonlocal done
        done += size
        report(done, total)

    return add

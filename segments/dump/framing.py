"""Finding batches as Kafka's file reader does: by their lengths alone, whatever their CRCs say.

This is not the walk, on purpose. A dump has to stop, go astray or fail exactly where Kafka's does.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from segments.errors import FormatError
from segments.format import limits
from segments.format.batch import HEADER_SIZE, LOG_OVERHEAD, MAGIC_AT, Batch, parse_header
from segments.format.kernel import kernel
from segments.format.source import Window

SMALLEST_LENGTH = 14
LONG_MIN, LONG_MAX = -(1 << 63), (1 << 63) - 1


def size_at(window: Window, position: int, end: int) -> int | None:
    """The size of the batch here, or None where Kafka ends quietly. Raises where it throws."""
    view = window.view(position, HEADER_SIZE)
    if min(len(view), end - position) <= MAGIC_AT + 1:
        return None
    if window.read_errors:
        require_readable(window, position, position + LOG_OVERHEAD)
    length = int.from_bytes(view[8:LOG_OVERHEAD], signed=True)
    if length < SMALLEST_LENGTH:
        cause = f"a batch has the length {length}, and the least possible is {SMALLEST_LENGTH}"
        raise FormatError(cause, position=position, code="bad-length")
    return LOG_OVERHEAD + length if position + LOG_OVERHEAD + length <= end else None


def require_readable(window: Window, start: int, end: int) -> None:
    if reason := window.read_error(start, end):
        raise FormatError(f"the disk cannot read this batch: {reason}", position=start, code="unreadable")


def header_at(window: Window, position: int, end: int) -> Batch | None:
    """A batch shorter than its header borrows the bytes that follow it, and the magic is signed: both as in Kafka."""
    if size_at(window, position, end) is None:
        return None
    view = window.view(position, HEADER_SIZE)
    magic = (view[MAGIC_AT] ^ 0x80) - 0x80
    if magic >= 2:
        header = parse_header(view, position)
    else:
        header = parse_header(bytes(view[:HEADER_SIZE]).ljust(HEADER_SIZE), position, as_magic=max(magic, 0))
        header = header and header._replace(magic=magic)
    if header is None:
        raise FormatError("the file ends inside the header of a batch", position=position, code="bad-length")
    return header


def require_within_limit(position: int, size: int) -> None:
    if size > limits.max_batch_bytes():
        error = limits.over_batch_limit(f"a batch that claims {size:,} bytes")
        raise FormatError(error.cause, position=position, code=error.code)


def loaded(window: Window, header: Batch) -> Batch:
    require_within_limit(header.position, header.size)
    data = bytes(window.view(header.position, header.size)[: header.size])
    if len(data) < header.size:
        raise FormatError("the file shrank while it was read", position=header.position, code="changed")
    if window.read_errors:
        require_readable(window, header.position, header.end)
    return Batch._make((*header[:-1], data))


def batches(window: Window, position: int, end: int) -> Iterator[Batch]:
    while header := header_at(window, position, end):
        yield loaded(window, header)
        position = header.end


def follow(window: Window, position: int, stop: int, highest: int = LONG_MAX) -> int:
    """The first batch at or beyond `stop`, or with an offset above `highest`; or else where the lengths give out."""
    while position < stop and (view := window.view(position, 2 * HEADER_SIZE)):
        # The kernel needs a batch's whole header to see its offsets.
        reach = len(view) if position + len(view) >= window.size else len(view) - HEADER_SIZE
        reach = min(reach, stop - position)
        passed = kernel.dump_frame(view, 0, reach, window.size - position, LONG_MIN, highest)[0]
        position += passed
        if passed < reach:
            break
    return position


def failures(window: Window, starts: Iterable[int]) -> dict[int, FormatError]:
    """For each start from which reading on to the end would throw, why. Shared stretches are read once."""
    ordered = sorted(set(starts))
    known, failed = bytearray(len(ordered)), dict[int, FormatError]()
    for first, position in enumerate(ordered):
        if known[first]:
            continue
        chain, error, ahead = [first], None, first + 1
        while True:
            stop = ordered[ahead] if ahead < len(ordered) else LONG_MAX
            position = follow(window, position, stop)
            if position < stop:
                try:
                    size_at(window, position, window.size)
                except FormatError as thrown:
                    error = thrown
                break
            ahead = bisect_right(ordered, position, ahead)
            if ordered[ahead - 1] == position:
                if known[ahead - 1]:
                    error = failed.get(position)
                    break
                chain.append(ahead - 1)
        for member in chain:
            known[member] = True
            if error:
                failed[ordered[member]] = error
    return failed

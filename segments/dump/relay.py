"""Dump one log on several cores, with the output in file order.

The file is cut into equal chunks, dealt out to the threads in turn. Each reads its chunk at once. Two batons then go
round the ring. The first says where the chunk's first batch starts: its holder follows the lengths to the next chunk
and passes it on, which is quick. The second is the right to write. Between the two, the threads format side by side.
"""

from _queue import SimpleQueue  # `queue` would load `threading`, which a small file never needs
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from segments.dump.framing import LONG_MAX, LONG_MIN, require_within_limit
from segments.dump.options import Options, Write
from segments.dump.printer import Printer, is_worth_threads
from segments.errors import FormatError
from segments.format import limits
from segments.format.batch import HEADER_SIZE
from segments.format.kernel import kernel
from segments.format.large import untouched_buffer
from segments.format.source import Source

CHUNK = 1 << 20
_SPARE = 2 << 20  # for the batch that crosses a chunk's end
_MOST_THREADS = 4  # each has buffers of its own, and one output is soon the limit
_MOST_REGRESSIONS = 100


class Progress(NamedTuple):
    """How far the lengths have led, and where offsets went backwards on the way: a count, and some of the pairs."""

    position: int = 0
    last_offset: int = LONG_MIN
    regressions: int = 0
    examples: tuple[tuple[int, int], ...] = ()


class _Abandoned(Exception):
    """A thread ahead in the ring has failed."""


class _Runner:
    def __init__(self, source: Source, end: int, options: Options, write: Write) -> None:
        self.starts: SimpleQueue[Progress | None] = SimpleQueue()
        self.turns: SimpleQueue[bool] = SimpleQueue()
        self.next = self
        self.outcome: Progress | BaseException | None = None
        self._source, self._end = source, end
        self._printer = Printer(source, options, write, self._await_turn)
        self._buffer = untouched_buffer(CHUNK + _SPARE)
        self._has_turn = False

    def run(self, first: int, step: int) -> None:
        try:
            for chunk in count(first, step):
                try:
                    if not self._chunk(chunk * CHUNK):
                        break
                except FormatError:
                    self._printer.flush()
                    raise
                self._has_turn = False
                self.next.turns.put(True)
        except _Abandoned:
            self.outcome = None
        except BaseException as error:
            self.outcome = error
        self.next.starts.put(None)
        self.next.turns.put(False)

    def _await_turn(self) -> None:
        if not self._has_turn and not self.turns.get():
            raise _Abandoned
        self._has_turn = True

    def _read(self, target: memoryview, position: int) -> int:
        try:
            return self._source.read_into(target, position)
        except OSError as error:
            cause = f"the disk cannot read some of the next {len(target):,} bytes: {error.strerror or error}"
            raise FormatError(cause, position=position, code="unreadable") from None

    def _chunk(self, low: int) -> bool:
        """Print the batches that start in this chunk. False if the dump ends here or before."""
        filled = self._read(self._buffer[: max(0, min(CHUNK + HEADER_SIZE, self._end - low))], low)
        start = self.starts.get()
        if start is None:
            return False
        at = start.position - low
        framed = kernel.dump_frame(self._buffer[:filled], at, CHUNK, self._end - low, start.last_offset, LONG_MAX)
        stop, last_offset, regressions, before, after = framed
        example = ((before, after),) if regressions and len(start.examples) < _MOST_REGRESSIONS else ()
        progress = Progress(low + stop, last_offset, start.regressions + regressions, start.examples + example)
        goes_on = stop >= CHUNK
        self.next.starts.put(progress if goes_on else None)

        last = stop
        if stop > min(len(self._buffer), limits.max_batch_bytes()):
            last = self._before_large_batch(at, min(stop, filled))
        elif stop > max(at, filled):
            filled += self._read(self._buffer[filled:stop], low + filled)
            if filled < stop:
                raise FormatError("the file shrank while it was read", position=low + filled, code="changed")
        self._printer.stretch(self._buffer[at:last], start.position)
        while last < stop:
            last += self._large_batch(low + last)
        self._printer.flush()
        if not goes_on:
            self.outcome = progress
        return goes_on

    def _before_large_batch(self, at: int, filled: int) -> int:
        room = min(filled, at + limits.max_batch_bytes())
        return kernel.dump_frame(self._buffer[:filled], at, CHUNK, room, LONG_MIN, LONG_MAX)[0]

    def _large_batch(self, position: int) -> int:
        self._await_turn()
        prefix = memoryview(bytearray(12))
        self._read(prefix, position)
        size = len(prefix) + int.from_bytes(prefix[8:])
        require_within_limit(position, size)
        data = untouched_buffer(size)
        self._printer.stretch(data[: self._read(data, position)], position)
        return size


def _start(runner: _Runner, first: int, step: int) -> Callable[[], None]:
    from threading import Thread

    thread = Thread(target=runner.run, args=(first, step), daemon=True)
    thread.start()
    return thread.join


def threads_for(size: int, options: Options) -> int:
    return min(options.threads, _MOST_THREADS, 1 + size // CHUNK) if is_worth_threads(options) else 1


def print_log(sources: Sequence[Source], end: int, options: Options, write: Write) -> Progress:
    """Print the batches up to `end`, or as far as their lengths lead. Raises where Kafka throws inside a batch.

    `sources` are the same file, once for each thread.
    """
    ring = [_Runner(source, end, options, write) for source in sources]
    threads = len(ring)
    for runner, following in zip(ring, ring[1:] + ring[:1], strict=True):
        runner.next = following
    ring[0].starts.put(Progress())
    ring[0].turns.put(True)
    joins = [_start(ring[n], n, threads) for n in range(1, threads)]
    ring[0].run(0, threads)
    if isinstance(ring[0].outcome, KeyboardInterrupt):
        raise ring[0].outcome  # another thread may be stuck on a full pipe
    for join in joins:
        join()
    outcomes = [runner.outcome for runner in ring if runner.outcome is not None]
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return next(outcome for outcome in outcomes if isinstance(outcome, Progress))

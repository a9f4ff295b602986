"""Memory for a batch so large that a process should hold only one at a time."""

import mmap
from _thread import allocate_lock  # a short dump has no other use for `threading`
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

MOST_PER_THREAD = 8 << 20  # a batch up to this size is within the bound on memory even if every thread holds one

_await_turn: ContextVar[Callable[[], object]] = ContextVar("await_turn", default=int)
_turn = allocate_lock()


def untouched_buffer(size: int) -> memoryview:
    """Its pages cost neither time nor memory until they are written."""
    try:
        return memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS))
    except OSError:
        raise MemoryError from None


def allocate(size: int) -> memoryview:
    """Room for one batch. For a large one, a thread that is `taking_turns` waits first."""
    if size > MOST_PER_THREAD:
        _await_turn.get()()
    return untouched_buffer(size)


def give_back(view: memoryview) -> None:
    """Free what `allocate` gave, though some loop variable still has a view of it. Its contents are lost."""
    if isinstance(view.obj, mmap.mmap):
        view.obj.madvise(mmap.MADV_DONTNEED)


@contextmanager
def taking_turns(await_turn: Callable[[], object]) -> Iterator[None]:
    """Inside it, this thread calls `await_turn` before it loads or decompresses a large batch."""
    before = _await_turn.set(await_turn)
    try:
        yield
    finally:
        _await_turn.reset(before)


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """For tasks that never wait for each other: from its first large batch to its end, a task has them to itself."""
    has_turn = False

    def await_turn() -> None:
        nonlocal has_turn
        has_turn = has_turn or held.enter_context(_turn)

    with ExitStack() as held, taking_turns(await_turn):
        yield

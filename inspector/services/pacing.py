"""Pages go first: a request waits only briefly for work, and work in the background pauses while one is answered."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import is_fragment, wants_json
from inspector.http.security import Handler
from segments.disk.inventory import Cluster

PAGE_SECONDS = 0.05  # after this, a page shows progress in place of what it was waiting for
_MIN_WAIT_SECONDS = 0.02
_MAX_PAUSE_SECONDS = 0.3

_answering: set[int] = set()  # the threads that are at work on a request
_urgent: set[int] = set()  # those whose job the first page waits for
_page_due: ContextVar[float | None] = ContextVar("page_due", default=None)
_turn = threading.local()


def pages_first(get_response: Handler) -> Handler:
    """The middleware that `patience` and `give_way` go by."""

    def middleware(request: HttpRequest) -> HttpResponse:
        # A program can wait, and so can a user who has the page already and asks for a part of it.
        is_page = not (wants_json(request) or is_fragment(request) or "HX-Target" in request.headers)
        before = _page_due.set(time.monotonic() + PAGE_SECONDS if is_page else None)
        _answering.add(threading.get_ident())
        try:
            return get_response(request)
        finally:
            _answering.discard(threading.get_ident())
            _page_due.reset(before)

    return middleware


def patience(cluster: Cluster, seconds: float) -> float:
    """How long this request may wait, `seconds` at most. A sandbox is small, and its pages should not flicker."""
    due = _page_due.get()
    return seconds if due is None or cluster.sandbox else min(seconds, max(due - time.monotonic(), _MIN_WAIT_SECONDS))


@contextmanager
def idle() -> Iterator[None]:
    """Let the background run, while this request waits for it."""
    own = _answering & {threading.get_ident()}
    _answering.difference_update(own)
    try:
        yield
    finally:
        _answering.update(own)


@contextmanager
def urgent() -> Iterator[None]:
    """Have other jobs give way to this short one. Each of its system calls would otherwise wait for their turn."""
    _urgent.add(threading.get_ident())
    try:
        yield
    finally:
        _urgent.discard(threading.get_ident())


def _is_in_the_way() -> bool:
    return bool(_answering) or (bool(_urgent) and threading.get_ident() not in _urgent)


def give_way() -> None:
    """Pause while requests are answered, since Python runs one thread at a time. The work keeps a third of the time."""
    if _is_in_the_way() and (began := time.monotonic()) > getattr(_turn, "ends", 0):
        while _is_in_the_way() and time.monotonic() < began + _MAX_PAUSE_SECONDS:
            time.sleep(0.005)
        ended = time.monotonic()
        _turn.ends = ended + (ended - began) / 2

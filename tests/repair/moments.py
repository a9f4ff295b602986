"""Every moment at which a repair or an undo can be killed, or can find the disk full."""

import errno
import os
import shutil
import stat
import threading
from contextlib import contextmanager

import pytest

from tests.support.damage.nodes import contents

WRITES = ["open", "pwrite", "ftruncate", "rename", "link", "symlink", "unlink", "mkdir", "rmdir"]
WRITES += ["chmod", "chown", "utime"]
NEED_ROOM = {"open", "pwrite", "rename", "link", "symlink", "mkdir"}


@contextmanager
def before_each_write(hook):
    """`hook(name)` runs before each call that changes a file system. Threads make those calls one at a time."""
    inside, turn = [], threading.RLock()

    def watched(name, real):
        def call(*arguments, **options):
            with turn:
                if not inside and (name != "open" or arguments[1] & os.O_CREAT):
                    inside.append(name)
                    try:
                        hook(name)
                    finally:
                        inside.clear()
                return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in WRITES:
            patch.setattr(os, name, watched(name, getattr(os, name)))
        yield


def states_during(action, folder):
    """What a kill would leave in `folder`, for each write: no handler has run, and nothing is cleaned up."""
    states = []

    def keep(name=None):
        if (state := contents(folder)) not in states[-1:]:
            states.append(state)

    with before_each_write(keep):
        action()
    keep()
    return states


def put_back(state, folder):
    now = contents(folder)
    for name in sorted(now, reverse=True):
        if name not in state or (now[name] != state[name] and now[name][0] is not None):
            (shutil.rmtree if now[name][0] is None else os.unlink)(folder / name)
    for name, (data, mode, _, _, time) in sorted(state.items()):
        if now.get(name) != state[name]:
            if data is None:
                (folder / name).mkdir(exist_ok=True)
            else:
                (folder / name).write_bytes(data)
                os.utime(folder / name, ns=(time, time))
            (folder / name).chmod(stat.S_IMODE(mode))


@contextmanager
def disk_full_after(count):
    """From then on, every write that needs room fails. Yields the list of those that did."""
    passed, failed = [], []

    def hook(name):
        if name in NEED_ROOM:
            (passed if len(passed) < count else failed).append(name)
            if failed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with before_each_write(hook):
        yield failed

"""Whether a broker holds a log dir.

Kafka takes a POSIX record lock on `.lock`. `F_GETLK` asks who holds it without taking it, so a broker that is just
starting is not disturbed. That the file exists proves nothing, and `flock` does not see this kind of lock.
"""

import fcntl
import os
import struct
import sys
from pathlib import Path

from segments.disk.source import FileSource
from segments.format.names import LOCK

# Closing any descriptor of a file drops this process's own lock on it. Whoever takes the lock of a log dir lists
# its resolved path here for that time, so that nothing else opens the file.
HELD_BY_US: set[Path] = set()


def lock_holder(log_dir: Path) -> int | None:
    """The holder's process id (0 or less if it is in another container), or None if nobody can be seen to hold it."""
    if HELD_BY_US and log_dir.resolve() in HELD_BY_US:
        return None
    try:
        with FileSource(log_dir / LOCK) as source:
            if sys.platform == "darwin":
                question = struct.pack("qqihh", 0, 0, 0, fcntl.F_WRLCK, os.SEEK_SET)
                _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(source.fd, fcntl.F_GETLK, question))
            else:
                question = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
                kind, _, _, _, pid = struct.unpack("hhqqi4x", fcntl.fcntl(source.fd, fcntl.F_GETLK, question))
    except OSError:
        return None
    return None if kind == fcntl.F_UNLCK else int(pid)

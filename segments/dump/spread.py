"""Dump several files on several cores, with the output in the order of the list.

Indexes, decoders and small logs are the interpreter's work, so threads would gain nothing: the files are dealt out to
forked workers in turn. Each sends what it would have printed down a pipe of its own, and runs only so far ahead.
"""

import os
import signal
import struct
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import BinaryIO, Self

from segments.dump.options import Warn, Write

_FRAME = struct.Struct("=BQ")  # a kind, and the size of what follows or else the exit code
_TEXT, _WARNING, _END = range(3)
_AHEAD_BYTES = 4 << 20
_PIECE = 1 << 20

DumpFile = Callable[[str, Write, Warn], int]


class Workers:
    """Call `relay` once for each of the paths, in their order."""

    def __init__(self, paths: Sequence[str], count: int, dump: DumpFile) -> None:
        self._pids: list[int] = []
        self._pipes: list[BinaryIO] = []
        try:
            for number in range(count):
                self._start(paths[number::count], dump)
        except BaseException:
            self.__exit__()
            raise
        self._turns = cycle(self._pipes)

    def _start(self, paths: Sequence[str], dump: DumpFile) -> None:
        reading, writing = os.pipe()
        self._pipes.append(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb", buffering=_AHEAD_BYTES) as pipe:
            if pid := os.fork():
                self._pids.append(pid)
                return
            try:
                for inherited in self._pipes:  # or it would never notice that the reader has gone
                    inherited.close()
                _work(paths, dump, pipe)
            finally:
                os._exit(0)

    def relay(self, write: Write, warn: Warn) -> int | None:
        """The next file's exit code, or None where its worker has died."""
        pipe = next(self._turns)
        while len(frame := pipe.read(_FRAME.size)) == _FRAME.size:
            kind, size = _FRAME.unpack(frame)
            if kind == _END:
                return int(size)
            if kind == _WARNING:
                warn(pipe.read(size).decode(errors="surrogatepass"))
            while kind == _TEXT and (piece := pipe.read(min(size, _PIECE))):
                write(piece)
                size -= len(piece)
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for pid in self._pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        for pipe in self._pipes:
            pipe.close()


def _work(paths: Sequence[str], dump: DumpFile, pipe: BinaryIO) -> None:
    def send(kind: int, data: bytes | memoryview) -> None:
        pipe.write(_FRAME.pack(kind, len(data)))
        pipe.write(data)

    def warn(text: str) -> None:
        send(_WARNING, text.encode(errors="surrogatepass"))

    for path in paths:
        pipe.write(_FRAME.pack(_END, dump(path, lambda text: send(_TEXT, text), warn)))
        pipe.flush()

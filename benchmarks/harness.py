"""Time whole processes beside a yardstick, and judge the ratio.

A case is a module in `cases/` whose `run(bench)` yields `Row`s:

    def run(bench):
        log = bench.segment("16k")
        ours, cat = bench.race(segscope("check", log.parent), Command(["cat", log]))
        yield Row("`check`, 16 KiB batches", ours, "`cat`", cat, at_most=3, max_memory=100 * MB)
"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import sized_logs
from tests.support.oracle.kafka import Kafka

ROOT = Path(__file__).resolve().parent.parent
# -P keeps the working folder off the import path, so that PYTHONPATH alone decides which code runs.
PROGRAM = ("-P", "-m", "inspector")
PROGRAM_ENV = {"PYTHONPATH": str(ROOT)}  # `--checkout` changes it
MB = 1_000_000
MIB = 1 << 20
GIB = 1 << 30
SLOW_SECONDS = 10
QUICK_SECONDS = 2  # for a round of all entrants

# A child inherits its parent's peak memory, so each command is started by this small process, which also times it.
_STOPWATCH = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime)
"""


class CommandFailed(Exception):
    """A timed command ended badly, so its time means nothing."""


@dataclass(frozen=True)
class Command:
    """A process to time. Its stdout goes to /dev/null; `before` runs untimed ahead of each run."""

    arguments: Sequence[object]
    before: Callable[[], object] | None = None
    exit_codes: tuple[int, ...] = (0,)
    env: dict[str, str] = field(default_factory=dict)

    def piped_to(self, *arguments: object) -> "Command":
        """Pipe into a filter. Its output is piped on, since grep stops at its first match when writing to /dev/null."""
        line = f"{shlex.join(map(str, self.arguments))} | {shlex.join(map(str, arguments))} | cat"
        return Command(["bash", "-o", "pipefail", "-c", line], self.before, self.exit_codes, self.env)


@dataclass(frozen=True)
class Timing:
    """The median of the runs, and the most memory (bytes resident) that any of them took."""

    seconds: float
    memory: int | None = None
    cpu_seconds: float = 0

    @property
    def on_cpu(self) -> "Timing":
        """The time that all cores spent on it, in place of the time that passed."""
        return Timing(self.cpu_seconds, self.memory)


@dataclass(frozen=True)
class Row:
    """One line of the table. The target is to be `faster` times as fast, or to take `at_most` times as long."""

    work: str
    ours: Timing
    beside: str = ""
    yardstick: Timing | None = None
    faster: float | None = None
    at_most: float | None = None
    max_memory: int | None = None

    @property
    def time_ratio(self) -> float | None:
        return self.ours.seconds / self.yardstick.seconds if self.yardstick else None

    @property
    def met(self) -> bool:
        ratio = self.time_ratio
        return (
            (self.faster is None or (ratio is not None and ratio * self.faster <= 1))
            and (self.at_most is None or (ratio is not None and ratio <= self.at_most))
            and (self.max_memory is None or (self.ours.memory is not None and self.ours.memory <= self.max_memory))
        )


def segscope(
    *arguments: object, before: Callable[[], object] | None = None, exit_codes: tuple[int, ...] = (0,)
) -> Command:
    """The command line of the checkout that is measured."""
    return Command([sys.executable, *PROGRAM, *arguments], before, exit_codes, dict(PROGRAM_ENV))


def kafka(tool: str | Path, *arguments: object, before: Callable[[], object] | None = None) -> Command:
    """One of Kafka 4.4.0's tools, or a Java source file, with the JVM flags of Kafka's own scripts."""
    return Command(Kafka(quick=False).command(tool, *arguments), before)


def claim_memory(folder: Path, size: int) -> None:
    """Leave free pages that were in use a moment ago. A virtual machine gives idle ones back to its host, and then
    whichever writer happens to get those, `dd` too, takes up to eight times as long."""
    block = bytes(2 * MIB)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(2 * size // len(block)):
            file.write(block)


def warm(*paths: Path | str) -> None:
    """Bring files into the page cache. Segscope's own scans do not, so give this as a command's `before`."""
    buffer = bytearray(MIB)
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def run_once(command: Command) -> Timing:
    if command.before:
        command.before()
    arguments = [str(argument) for argument in command.arguments]
    with tempfile.TemporaryFile() as errors:
        report = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _STOPWATCH, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, **command.env},
            cwd=ROOT,
        ).stdout.split()
        if not report or int(report[2]) not in command.exit_codes:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 2000))
            raise CommandFailed(f"{shlex.join(arguments)}\n{errors.read().decode(errors='replace')}")
    return Timing(float(report[0]), int(report[1]) * (1 if sys.platform == "darwin" else 1024), float(report[3]))


def _call_once(function: Callable[[], object]) -> Timing:
    start = time.perf_counter()
    function()
    return Timing(time.perf_counter() - start)


@dataclass(frozen=True)
class Bench:
    """What a case is given: the size of its input, somewhere to keep it, and the stopwatch."""

    size: int
    runs: int
    cache: Path

    def race(self, *entrants: Command | Callable[[], object]) -> list[Timing]:
        """Time commands (or calls in this process) in turns, so that a change in the machine's load hits all alike.

        The first round warms up and is dropped, unless the entrant is slow: then it is its only run. A quick round is
        run three times as often, since short times vary most.
        """
        timings: list[list[Timing]] = [[] for _ in entrants]
        for number in range(3 * self.runs + 1):
            if number > self.runs and sum(min(t.seconds for t in taken) for taken in timings) > QUICK_SECONDS:
                break
            for entrant, taken in zip(entrants, timings, strict=True):
                if not taken or taken[0].seconds < SLOW_SECONDS:
                    taken.append(run_once(entrant) if isinstance(entrant, Command) else _call_once(entrant))
        return [
            Timing(
                statistics.median(t.seconds for t in taken[1:] or taken),
                max(t.memory or 0 for t in taken) or None,
                statistics.median(t.cpu_seconds for t in taken[1:] or taken),
            )
            for taken in timings
        ]

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that `make` fills once, kept between runs. Put whatever shapes it, such as the size, in its name."""
        folder = self.cache / name
        if not folder.exists():
            print(f"making {folder}", file=sys.stderr)
            with self.scratch() as scratch:
                (scratch / name).mkdir()
                make(scratch / name)
                (scratch / name).rename(folder)
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the cache's disk, removed afterwards."""
        self.cache.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=self.cache))
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    def segment(self, shape: str, size: int | None = None) -> Path:
        """The `.log` of topic `bench`, partition 0, with its indexes, alone in a log dir and in the page cache.

        `shape` is a key of `sized_logs.SHAPES`. Never change these files: they are shared by all cases.
        """
        size = size or self.size
        log = (
            self.cached(f"{shape}-{size}", lambda folder: sized_logs.write_log_dir(folder, shape, size))
            / sized_logs.LOG
        )
        warm(log)
        return log

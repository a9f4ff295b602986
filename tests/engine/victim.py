"""`python -m tests.engine.victim SANDBOX N` works in the sandbox, and is killed at its Nth write to the disk."""

import itertools
import os
import signal
import sys

from segments.engine.creation import create_sandbox
from segments.engine.options import ProducerOptions
from segments.engine.sandbox import open_sandbox
from tests.support.sandboxes import HOUR, MINUTE, START, keyed

WRITES = ("write", "pwrite", "ftruncate", "truncate", "rename", "replace", "mkdir", "rmdir", "unlink", "utime")
PREPARING_RUNS = 3
FEW = ProducerOptions(batch_records=3, idempotent=True)
STEPS = [
    lambda box: box.produce("t", keyed(24), FEW),
    lambda box: box.produce("t", keyed(9), ProducerOptions(transactional_id="x", ending="abort")),
    lambda box: box.perf("plain", 300, 1000),
    lambda box: box.compact("t"),
    lambda box: box.broker(2, "power-cut"),
    lambda box: box.produce("t", keyed(12, keys=20), FEW),
    lambda box: box.broker(2, "start"),
    lambda box: box.delete_records([("plain", 0, 200)]),
    lambda box: box.advance_clock(2 * MINUTE),
    lambda box: box.broker(1, "stop"),
    lambda box: box.advance_clock(3 * HOUR),
]


def prepare(root):
    create_sandbox(root, brokers=2, clock=START, settings={"log.index.size.max.bytes": 2400, "log.retention.hours": 2})
    with open_sandbox(root) as box:
        box.create_topic("t", 1, 2, {"segment.bytes": 1000, "cleanup.policy": "compact,delete"})
        box.create_topic("plain", 1, 2, {"segment.bytes": 200_000, "preallocate": "true"})


def watched(function, before):
    def call(*arguments, **options):
        before(function, *arguments)
        return function(*arguments, **options)

    return call


def main(root, fatal):
    count = itertools.count()

    def maybe_die(function, *arguments):
        if next(count) == fatal:
            if function.__name__ in ("write", "pwrite"):  # a write can be cut short
                function(arguments[0], arguments[1][: len(arguments[1]) // 2], *arguments[2:])
            os.kill(os.getpid(), signal.SIGKILL)

    for name in WRITES:
        setattr(os, name, watched(getattr(os, name), maybe_die))
    with open_sandbox(root) as box:
        for step in STEPS:
            step(box)
            print("acknowledged", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

"""Commands on several large partitions with every core, beside themselves with one thread."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import MB, MIB, Bench, Row, segscope, warm

PARTITIONS = 10
COMMANDS = ("repair --allow-loss", "transactions", "retention --dry-run --deep --config cleanup.policy=compact")


def run(bench: Bench) -> Iterator[Row]:
    log = bench.segment("170b", size := bench.size // PARTITIONS)
    with bench.scratch() as log_dir:
        logs = [shutil.copytree(log.parent, log_dir / f"bench-{number}") / log.name for number in range(PARTITIONS)]
        for copy in logs:
            with copy.open("r+b") as file:
                os.pwrite(file.fileno(), bytes(4096), size // 2)
                os.fsync(file.fileno())
        for command in COMMANDS:
            run = partial(segscope, *command.split(), log_dir, before=partial(warm, *logs), exit_codes=(0, 1))
            ours, alone = bench.race(run(), run("--threads", 1))
            work = f"`{command}`, {PARTITIONS} damaged partitions of {size // MIB} MiB"
            yield Row(work, ours, "`--threads 1`", alone, max_memory=100 * MB)

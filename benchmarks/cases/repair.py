"""`repair --out` of one segment with a page of zeros in it, beside a plain copy; and `compare` and `digest`."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import MB, MIB, Bench, Command, Row, claim_memory, segscope, warm

SHAPES = {"16k": "16 KiB", "170b": "170-byte"}


def run(bench: Bench) -> Iterator[Row]:
    for shape, batches in SHAPES.items():
        log, size = bench.segment(shape), f"{bench.size // MIB} MiB of {batches} batches"
        with bench.scratch() as scratch:
            damaged, out = shutil.copytree(log.parent, scratch / log.parent.name), scratch / "out"
            with open(damaged / log.name, "r+b") as file:
                os.pwrite(file.fileno(), bytes(4096), log.stat().st_size // 2)
                os.fsync(file.fileno())  # or the first copy would wait for these writes

            def clear(damaged=damaged / log.name, out=out) -> None:
                shutil.rmtree(out, ignore_errors=True)
                warm(damaged)
                claim_memory(out.parent, bench.size)

            repair, copy = bench.race(
                segscope("repair", damaged, "--allow-loss", "--out", out, before=clear),
                Command(["sh", "-c", 'cp -R "$0" "$1" && sync "$1"/*', damaged, out], clear),
            )
            compare, digest, check = bench.race(
                segscope(
                    "compare", log.parent, damaged, exit_codes=(1,), before=partial(warm, log, damaged / log.name)
                ),
                segscope("digest", log.parent, "--out", scratch / "digest"),
                segscope("check", log.parent.parent),
            )
        yield Row(f"`repair --out`, {size}", repair, "`cp` and `sync`", copy, at_most=3, max_memory=100 * MB)
        yield Row(f"`digest`, {size}", digest, "`check`", check, at_most=3, max_memory=100 * MB)
        yield Row(f"`compare`, twice {size}", compare, max_memory=100 * MB)

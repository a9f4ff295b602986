"""`segscope check` of thousands of small partitions beside `cat`, and with its files out of the page cache."""

import os
from collections.abc import Iterator

from benchmarks.brokers import broker
from benchmarks.harness import MB, Bench, Command, Row, segscope


def run(bench: Bench) -> Iterator[Row]:
    many = broker(bench, "partitions")
    cat_all = Command(["find", many.path, "-type", "f", "-exec", "cat", "{}", "+"], many.warm)
    checks = (segscope("check", *flags, many.path, before=many.warm) for flags in ([], ["--quick"]))
    cat, check, quick = bench.race(cat_all, *checks)
    yield Row(f"`check`, {many.words}", check, "`cat` of every file", cat, at_most=2.5, max_memory=100 * MB)
    yield Row(f"`check --quick`, {many.words}", quick, "`cat` of every file", cat, at_most=1, max_memory=100 * MB)
    if hasattr(os, "posix_fadvise"):
        (cold,) = bench.race(segscope("check", many.path, before=many.evict))
        yield Row(f"CPU time of `check`, {many.words} not in the page cache", cold.on_cpu, "in it", check.on_cpu)

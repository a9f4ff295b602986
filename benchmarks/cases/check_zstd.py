"""`segscope check` of a compressed log beside `zstd -t` on the same frames. It needs the program `zstd`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import MB, MIB, Bench, Command, Row, segscope, warm
from segments.format.batch import HEADER

_FRAMES = "frames.zst"


def _write_frames(log: Path, folder: Path) -> None:
    """What follows the header of each batch is one zstd frame."""
    with log.open("rb") as batches, (folder / _FRAMES).open("wb") as frames:
        while header := batches.read(HEADER.size):
            _, length, *_ = HEADER.unpack(header)
            frames.write(batches.read(12 + length - HEADER.size))


def run(bench: Bench) -> Iterator[Row]:
    log = bench.segment("zstd")
    frames = bench.cached(f"frames-{bench.size}", partial(_write_frames, log)) / _FRAMES
    ours, theirs = bench.race(
        segscope("check", log.parent.parent, before=partial(warm, log)),
        Command(["zstd", "-tq", frames], partial(warm, frames)),
    )
    work = f"`check`, {bench.size // MIB} MiB in zstd, every record parsed"
    yield Row(work, ours, "`zstd -t`", theirs, at_most=1.25, max_memory=100 * MB)

"""What a starting broker makes of the names and the small files that it finds."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from segments.errors import FormatError
from segments.format import names
from segments.format.checkpoints import EpochEntry, parse_leader_epochs
from segments.policy.recovery.reading import Effect, LoadFailure

INDEX_SUFFIXES = (".index", ".timeindex", ".txnindex")
_NUMBERED_SUFFIXES = (".log", ".snapshot", ".swap", ".cleaned", *INDEX_SUFFIXES)
_NUMBER = re.compile(r"\+?([0-9]+)\.")


class LoadStep(NamedTuple):
    """One change to a partition folder, in Kafka's order. `name` is the file's name when its turn comes.

    delete   remove the file
    rename   to `target`, replacing a file of that name
    recover  keep the first `size` bytes of this `.log`, and rebuild its three indexes
    split    cut this `.log` into `pieces`, each a base offset and a position
    drop     rename this `.log` and its indexes to `.deleted`
    create   start an empty segment with this `.log`
    """

    action: Literal["delete", "rename", "recover", "split", "drop", "create"]
    name: str
    reason: str
    target: str = ""
    size: int = 0
    pieces: tuple[tuple[int, int], ...] = ()


@lru_cache(maxsize=4096)  # each step of a load asks again for each file
def offset_in_name(name: str) -> int | None:
    """What stands before the first dot, if Java can read it as an offset."""
    match = _NUMBER.match(name)
    return int(match[1]) if match and int(match[1]) < 1 << 63 else None


def is_misnamed(name: str) -> bool:
    """Whether this file in a partition folder stops the broker by its name alone."""
    return name.endswith(_NUMBERED_SUFFIXES) and offset_in_name(name) is None


def first_unfinished_compaction(files: Iterable[str]) -> int:
    """The offset from which `.swap` files are deleted, because a `.cleaned` file shows that writing did not finish."""
    return min((offset_in_name(name) or 0 for name in files if name.endswith(".cleaned")), default=1 << 63)


def clear_leftovers(files: Iterable[str], next_offset_of: Callable[[str], int]) -> list[LoadStep]:
    """Finish or undo the deletions and compactions that were under way. `next_offset_of` reads a `.log.swap`."""
    listing = sorted(files)
    if misnamed := next(filter(is_misnamed, listing), None):
        raise LoadFailure("bad-file-name", "its name does not start with an offset", misnamed)
    offsets = {name: offset for name in listing if (offset := offset_in_name(name)) is not None}
    unfinished_from = first_unfinished_compaction(listing)

    steps, swaps = [], []
    for name in listing:
        if name.endswith(".deleted") and not name.endswith(".checkpoint.deleted"):
            steps.append(LoadStep("delete", name, "It was already marked for deletion."))
        elif name.endswith(".cleaned") or (name.endswith(".swap") and offsets[name] >= unfinished_from):
            steps.append(LoadStep("delete", name, "It is from a compaction that did not finish writing."))
        elif name.endswith(".swap"):
            swaps.append(name)

    if logs := [name for name in swaps if name.endswith(".log.swap")]:
        first, end = min(offsets[name] for name in logs), max(map(next_offset_of, logs))
        settled = {step.name for step in steps} | set(swaps)
        reason = f"A finished compaction replaces every file named from offset {first} up to {end}."
        steps += [
            LoadStep("delete", name, reason) for name in offsets if name not in settled and first <= offsets[name] < end
        ]
    reason = "It is from a compaction that was written but not yet put in place."
    return steps + [LoadStep("rename", name, reason, name.removesuffix(".swap")) for name in swaps]


def effect_of_bad_file(name: str, error: FormatError) -> Effect | None:
    """What a text file that does not parse does to the start. None: the broker carries on without its content."""
    if name == names.PARTITION_METADATA:
        return "fatal" if error.code in ("empty", "bad-topic-id") else "offline"
    if error.code != "not-a-number":
        return "offline"
    return "fatal" if name in (names.LEADER_EPOCHS, names.HIGH_WATERMARKS) else None


def parse_epoch_history(data: bytes) -> list[EpochEntry]:
    """The rows of `leader-epoch-checkpoint`, as a starting broker reads them: it refuses negative numbers."""
    entries = parse_leader_epochs(data)
    for line, entry in enumerate(entries, 3):
        if min(entry) < 0:
            raise FormatError("an epoch or an offset is negative", line=line, code="not-a-number")
    return entries

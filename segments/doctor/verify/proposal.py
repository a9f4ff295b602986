"""What the verifier is given, and what it answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.doctor.changes import Change
from segments.doctor.offsets import Offsets
from segments.errors import SegscopeError


class Proposal(NamedTuple):
    """The changes to one partition folder, with the facts by which they are judged."""

    partition: Partition
    changes: Mapping[str, Change]  # by file name
    replicas: Sequence[Partition]
    compacted: bool
    reached: int  # an offset that the log is known to have reached
    clean_end: int | None  # the log end offset, where a clean stop recorded it
    allow_loss: bool

    @property
    def size(self) -> int:
        """The bytes of the new files."""
        return sum(change.size for change in self.changes.values())


class SpliceLoss(NamedTuple):
    """Offsets that go with the bytes that are removed at `position`."""

    path: Path
    position: int
    offsets: Offsets


class Approval(NamedTuple):
    """`missing` holds the offsets that the log lacked before and still lacks, unless they are proved absent."""

    losses: Sequence[SpliceLoss]
    missing: Sequence[Offsets]


def rejection(path: Path, why: str) -> SegscopeError:
    return SegscopeError("not-verified", f"The verifier rejected the new {path.name}: {why}.")

"""What is asked of a repair, and what its plan says."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from segments.disk.discovery import discover
from segments.disk.inventory import Inventory
from segments.doctor.changes import Commit
from segments.doctor.findings.finding import Severity
from segments.doctor.offsets import Offsets
from segments.doctor.scope import Scope


@dataclass(frozen=True, kw_only=True)
class Request(Scope):
    """What the user asks of a repair."""

    command = "repair"

    replicas: tuple[Path, ...] = ()  # --from
    allow_loss: bool = False
    allow_guess: bool = False

    def flags(self) -> list[tuple[str, object]]:
        switches = {"--allow-loss": self.allow_loss, "--allow-guess": self.allow_guess, "--deep": self.checking.deep}
        rate = ("--max-read-rate", self.checking.max_read_rate)
        return [*(("--from", path) for path in self.replicas), *switches.items(), rate]

    def other_data(self) -> list[Inventory]:
        return [discover(self.replicas)] if self.replicas else []


class Step(NamedTuple):
    """One change. `position` and `length` are bytes of the file as it is now, which hold these offsets."""

    code: str
    path: Path
    message: str
    broker: int | None = None
    position: int | None = None
    length: int | None = None
    first_offset: int | None = None
    last_offset: int | None = None
    loses: tuple[Offsets, ...] = ()
    odds: float | None = None  # that a located bit is the wrong one
    source: Path | None = None  # the replica that is copied from
    warnings: tuple[str, ...] = ()

    @property
    def offsets(self) -> Offsets | None:
        return None if self.first_offset is None else Offsets(self.first_offset, self.last_offset)


class Unrepaired(NamedTuple):
    """What is left alone. `needs` lists the flags of which each would allow a repair."""

    code: str
    path: Path
    message: str
    advice: str
    severity: Severity = "error"
    broker: int | None = None
    position: int | None = None
    length: int | None = None
    first_offset: int | None = None
    last_offset: int | None = None
    needs: tuple[str, ...] = ()

    @property
    def offsets(self) -> Offsets | None:
        return None if self.first_offset is None else Offsets(self.first_offset, self.last_offset)


class Advice(NamedTuple):
    """What to do before the repair, or in its place."""

    code: str
    broker: int | None
    path: Path
    message: str


class LossComparison(NamedTuple):
    """One partition after a plain restart, against the same after the repair and a restart."""

    broker: int | None
    path: Path
    topic: str
    partition: int
    log_start_offset: int
    log_end_offset: int  # as far as it is known to have reached
    restart_loses: tuple[Offsets, ...]
    restart_leaves_unreadable: tuple[Offsets, ...]
    repair_loses: tuple[Offsets, ...]
    repair_leaves_unreadable: tuple[Offsets, ...]
    restart_after_repair_loses: tuple[Offsets, ...]


class Restart(NamedTuple):
    """The forecast for one broker's next start."""

    broker: int | None
    outcome: str
    summary: str


class Plan(NamedTuple):
    """What a repair would do, and what it would leave alone."""

    id: str  # the same for the same steps on the same files
    complete: bool  # everything could be read
    advice: tuple[Advice, ...]
    steps: tuple[Step, ...]
    unrepaired: tuple[Unrepaired, ...]
    partitions: tuple[LossComparison, ...]
    restart: tuple[Restart, ...]  # without the repair

    @property
    def troubles(self) -> tuple[Unrepaired, ...]:
        """What is left alone, without the mere notes."""
        return tuple(each for each in self.unrepaired if each.severity != "note")

    @property
    def suffices(self) -> bool:
        return self.complete and all(each.severity != "error" for each in self.unrepaired)


@dataclass(slots=True)
class Work:
    """A plan in the making. Commits are in the order in which they are to be taken."""

    steps: list[Step] = field(default_factory=list)
    unrepaired: list[Unrepaired] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)

    def extend(self, other: "Work") -> None:
        self.steps += other.steps
        self.unrepaired += other.unrepaired
        self.commits += other.commits

    def of_broker(self, broker: int | None) -> "Work":
        steps = [step._replace(broker=broker) for step in self.steps]
        return Work(steps, [each._replace(broker=broker) for each in self.unrepaired], self.commits)

"""What a forecast says."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from segments import units
from segments.doctor.findings.finding import offsets_text
from segments.policy.recovery.reading import LoadFailure

Outcome = Literal["starts", "loses-data", "log-dir-offline", "fails", "unknown"]
Effect = Literal["fatal", "offline", "unknown", "loss", "note"]  # worst first


class Reason(NamedTuple):
    """One thing that bears on the outcome."""

    code: str
    effect: Effect
    path: Path
    message: str
    position: int | None = None


class Loss(NamedTuple):
    """Records that the restart takes out of a partition. `record_count` counts those that can still be read."""

    code: str
    path: Path
    position: int
    length: int
    first_offset: int
    last_offset: int | None
    record_count: int
    message: str


class Removal(NamedTuple):
    """A file or folder that the start deletes or sets aside."""

    path: Path
    message: str


class PartitionForecast(NamedTuple):
    """One partition after the start. The offsets are None where the broker would not serve it."""

    log_dir: Path
    topic: str
    partition: int
    log_start_offset: int | None = None
    log_end_offset: int | None = None
    log_start_offset_after_retention: int | None = None
    bytes_after_retention: int | None = None
    recovery_bytes: int = 0
    losses: tuple[Loss, ...] = ()
    removals: tuple[Removal, ...] = ()  # files that go, or are set aside, whether or not that costs records
    retention_frees: int = 0  # bytes, at the first check once the broker runs

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"

    @property
    def expires(self) -> bool:
        """Whether the first retention check after the start raises the log start offset."""
        return self.log_start_offset_after_retention != self.log_start_offset

    def unserved(self) -> "PartitionForecast":
        return self._replace(
            log_start_offset=None,
            log_end_offset=None,
            log_start_offset_after_retention=None,
            bytes_after_retention=None,
        )


class Assumptions(NamedTuple):
    """What a forecast takes for granted."""

    kafka_version: str
    shutdown: Literal["clean", "unclean"]
    notes: tuple[str, ...]  # all of them, in words


class Forecast(NamedTuple):
    """One broker's next start. `reasons` are worst first."""

    broker: int | None
    assumes: Assumptions
    outcome: Outcome
    summary: str
    recovery_bytes: int
    reasons: tuple[Reason, ...]
    partitions: tuple[PartitionForecast, ...]
    provisos: str = ""  # what a forecast of a good start takes for granted, as the end of `summary` says it

    def provided(self, clause: str) -> "Forecast":
        """The same forecast, on one more condition."""
        lead = ", and that " if self.provisos else ", provided that "
        provisos = f"{self.provisos}{lead}{clause}" if self.provisos else clause
        return self._replace(summary=f"{self.summary.removesuffix('.')}{lead}{clause}.", provisos=provisos)


def is_partial_copy(reasons: Iterable[Reason]) -> bool:
    return any(reason.code == "partial-copy" for reason in reasons)


def reason_for(failure: LoadFailure, folder: Path) -> Reason:
    """The reason that a partition's failure to load gives."""
    path = folder / failure.name
    place = f"{folder.name}/{failure.name}".rstrip("/")
    return Reason(failure.code, failure.effect, path, f"{place}: {failure.message.rstrip('.')}.", failure.position)


def loss_reason(name: str, losses: tuple[Loss, ...]) -> Reason:
    """One line for all that a partition loses. The first loss is the cause of the rest."""
    cause, records = losses[0], sum(loss.record_count for loss in losses)
    ends = [loss.last_offset for loss in losses if loss.last_offset is not None]
    first = min(loss.first_offset for loss in losses)
    offsets = offsets_text(first, max((end for end in ends if end >= first), default=None))
    readable = f" ({units.plural(records, 'record')} that can be read now)" if records else ""
    return Reason(cause.code, "loss", cause.path, f"{name} loses {offsets}{readable}. {cause.message}", cause.position)

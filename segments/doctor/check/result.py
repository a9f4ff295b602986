"""What a check found."""

from typing import Literal, NamedTuple

from segments import units
from segments.doctor.findings.claims import Claim, tally
from segments.doctor.findings.finding import Finding, offsets_text
from segments.doctor.findings.timeline import Timeline
from segments.doctor.forecast.result import Forecast

Tone = Literal["error", "warning", "unknown", "ok"]
INCOMPLETE = ("unreadable", "read-error", "over-limit", "not-kafka-data", "no-segments")
OUTCOMES: dict[str, tuple[Tone, str]] = {
    "starts": ("ok", "Will start"),
    "loses-data": ("error", "Will start, but lose data"),
    "log-dir-offline": ("error", "A log dir goes offline"),
    "fails": ("error", "Will not start"),
    "unknown": ("unknown", "Cannot be forecast"),
}


class CheckVerdict(NamedTuple):
    tone: Tone
    headline: str
    why: str
    next_step: str


class Checked(NamedTuple):
    """How much was looked at. Segments that had not changed since an earlier check are counted, but were not read."""

    partitions: int = 0
    segments: int = 0
    bytes: int = 0
    unchanged_segments: int = 0
    deep: bool = False
    started_at: int = 0
    ended_at: int = 0
    quick: bool = False
    skipped_segments: int = 0  # counted too, but neither read nor judged


class CheckResult(NamedTuple):
    """The result of a check, with the fields of `check --json`. Errors come first among the findings."""

    complete: bool
    verdict: CheckVerdict
    findings: list[Finding]
    restart: list[Forecast]
    checked: Checked
    claims: tuple[Claim, ...] = ()  # none in a result that release 1.0.0 stored
    timelines: tuple[Timeline, ...] = ()  # of the service logs that hold errors

    def number_of(self, severity: str) -> int:
        return sum(each.severity == severity for each in self.findings)

    @property
    def tally(self) -> str:
        return tally(self.findings)

    @property
    def established(self) -> int:
        return sum(each.state == "holds" for each in self.claims)

    @property
    def extent(self) -> str:
        checked = self.checked
        took = units.duration(checked.ended_at - checked.started_at)
        if checked.quick:
            read = f"{checked.segments - checked.skipped_segments:,} of {units.plural(checked.segments, 'segment')}"
            return f"what a start reads of {units.plural(checked.partitions, 'partition')} ({read} in full) in {took}"
        amounts = f"{units.plural(checked.partitions, 'partition')}, {units.plural(checked.segments, 'segment')}"
        how = ", keys and values included," if checked.deep else ""
        return f"{amounts}, {units.size(checked.bytes)}{how} in {took}"


def short_path(found: Finding) -> str:
    return "/".join(found.path.parts[-2:])


def place_of(found: Finding) -> str:
    """A finding's broker, bytes and offsets as text, as far as it has them."""
    place = [] if found.broker is None else [f"broker {found.broker}"]
    if found.position is not None:
        length = f", {units.plural(found.length, 'byte')}" if found.length else ""
        place.append(f"position {found.position}{length}")
    if found.first_offset is not None:
        place.append(offsets_text(found.first_offset, found.last_offset))
    return " · ".join(place)


def headline_of(forecast: Forecast) -> str:
    return forecast.summary.partition(". ")[0].rstrip(".")

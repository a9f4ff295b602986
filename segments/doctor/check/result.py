"""What a check found, and the verdict in a sentence."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from segments.doctor.findings import Finding
from segments.doctor.forecast_result import Forecast
from segments.policy import wording

Tone = Literal["error", "warning", "unknown", "ok"]
INCOMPLETE = ("unreadable", "read-error", "over-limit")


class Verdict(NamedTuple):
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


class CheckResult(NamedTuple):
    """Its fields are those of `check --json`. Errors come first among the findings."""

    complete: bool
    verdict: Verdict
    findings: list[Finding]
    restart: list[Forecast]
    checked: Checked

    def number_of(self, severity: str) -> int:
        return sum(each.severity == severity for each in self.findings)


def short_path(found: Finding) -> str:
    return "/".join(found.path.parts[-2:])


def tally(findings: Sequence[Finding]) -> str:
    counts = Counter(each.severity for each in findings)
    return ", ".join(
        wording.plural(counts[severity], severity) for severity in ("error", "warning") if counts[severity]
    )


def verdict_of(findings: Sequence[Finding], restart: Sequence[Forecast]) -> Verdict:
    """`findings` are sorted, worst first."""
    errors = [each for each in findings if each.severity == "error"]
    for outcome in ("fails", "log-dir-offline", "loses-data"):
        for forecast in (each for each in restart if each.outcome == outcome and errors):
            headline, _, why = forecast.summary.partition(": ")
            own, place = [each for each in errors if each.broker == forecast.broker], forecast.reasons[0].path
            exact = (each for each in own if each.path == place)
            cause = next(exact, None) or next((each for each in own if each.path.parent in (place, place.parent)), None)
            return Verdict("error", headline.rstrip("."), why, (cause or (own or errors)[0]).advice)

    def told(tone: Tone, headline: str, found: Finding) -> Verdict:
        return Verdict(tone, headline, f"{short_path(found)}: {found.message}", found.advice)

    if errors:
        return told("error", errors[0].title if len(errors) == 1 else f"Damage found: {tally(findings)}", errors[0])
    if unread := [each for each in findings if each.code in INCOMPLETE]:
        return told("unknown", f"Not everything could be checked ({wording.plural(len(unread), 'place')})", unread[0])
    if warnings := [each for each in findings if each.severity == "warning"]:
        return told("warning", f"No errors, but {wording.plural(len(warnings), 'warning')}", warnings[0])
    starts = restart and all(each.outcome == "starts" for each in restart)
    restarts = f" {'The broker' if len(restart) == 1 else 'Every broker'} would start." if starts else ""
    return Verdict("ok", "Healthy", f"No damage was found.{restarts}", "")

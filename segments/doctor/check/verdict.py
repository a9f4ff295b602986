"""From the claims to the verdict, the wording of the forecasts, and whether the check is complete."""

from collections.abc import Iterator, Sequence

from segments import units
from segments.doctor.check.result import (
    INCOMPLETE,
    Checked,
    CheckResult,
    CheckVerdict,
    Tone,
    headline_of,
    short_path,
)
from segments.doctor.findings.claims import OF_A_START, Claim, Doubt, Ground, all_of, settle
from segments.doctor.findings.finding import SEVERITIES, Finding, offsets_text
from segments.doctor.forecast.result import Forecast, is_partial_copy
from segments.format.names import METADATA_FOLDER, FileKind, parse_file_name

_HARMFUL = ("fails", "log-dir-offline", "loses-data")
_CHECK_THE_ORIGINAL = (
    "Do not start a broker on these files. Check its own log dirs, with its server.properties as PATH."
)


def result_of(findings: list[Finding], restart: list[Forecast], grounds: list[Ground], checked: Checked) -> CheckResult:
    findings.sort(key=lambda each: (SEVERITIES.index(each.severity), each.broker or 0, each.path, each.position or 0))
    grounds = [*(doubt for each in findings if each.code in INCOMPLETE for doubt in _doubts(each)), *grounds]
    grounds = [*_lacking_logs(findings, restart), *grounds]
    against = [each for each in findings if each.severity == "error" or _is_fault(each)]
    claims = tuple(_with_forecasts(each, restart, against) for each in settle(grounds, against))
    doubts = [each for each in grounds if isinstance(each, Doubt)]
    restart = [_with_provisos(each, claims, doubts) for each in restart]
    blocking = [each for each in doubts if each.blocks and (each.claim != "start" or claims[-1].state != "fails")]
    verdict = _failing(against, restart, claims, "error") or _blocked(blocking, findings)
    verdict = verdict or _failing(against, restart, claims, "warning") or _sound(claims, findings, restart, checked)
    return CheckResult(not blocking, verdict, findings, restart, checked, claims)


def _is_fault(found: Finding) -> bool:
    return found.severity == "warning" and found.code not in INCOMPLETE


def _doubts(found: Finding) -> Iterator[Doubt]:
    """The claims that are left open by a file or folder that could not be checked."""
    name = parse_file_name(found.path.name)
    if name.kind in (FileKind.META_PROPERTIES, FileKind.PARTITION_METADATA):
        claims = ["identities"]
    elif name.kind is FileKind.LOG:
        claims = ["bytes"]
    else:
        claims = ["bytes", "identities"] if name.kind is FileKind.OTHER else ["files", "offsets"]
    if METADATA_FOLDER in found.path.parts[-2:]:
        claims.append("metadata")
    for claim in claims:
        yield Doubt(claim, f"{short_path(found)}: {found.message}", found.advice, found.broker, found.path, True)


def _lacking_logs(findings: Sequence[Finding], restart: Sequence[Forecast]) -> Iterator[Doubt]:
    """A folder that was given without its logs is no error in a copy, but neither may it pass."""
    lacking = {each.broker for each in findings if (each.code, each.severity) == ("missing-segment", "warning")}
    for each in restart:
        if each.broker in lacking and each.outcome == "unknown" and is_partial_copy(each.reasons):
            yield Doubt("start", each.summary, _CHECK_THE_ORIGINAL, each.broker, blocks=True)


def _with_forecasts(claim: Claim, restart: Sequence[Forecast], against: Sequence[Finding]) -> Claim:
    """The claim about the start also fails on the findings of other claims, where the forecast shows their harm."""
    for forecast in (each for each in restart if claim.code == "start" and each.outcome in _HARMFUL):
        if own := [each for each in against if each.broker == forecast.broker]:
            cause = _cause(forecast, own)
            failed = claim._replace(state="fails", because=f"{headline_of(forecast)}.", supply="", doubts=())
            return failed._replace(severity=cause.severity, finding_codes=(cause.code,))
    return claim


def _cause(forecast: Forecast, own: Sequence[Finding]) -> Finding:
    """Of a broker's worst findings, the nearest to the forecast's first reason."""
    place = forecast.reasons[0].path
    worst = (each for each in own if each.severity == own[0].severity)
    return min(worst, key=lambda each: (each.path != place, each.path.parent not in (place, place.parent)))


def _with_provisos(forecast: Forecast, claims: Sequence[Claim], doubts: Sequence[Doubt]) -> Forecast:
    """A forecast that the broker will start, with what it takes for granted about this broker."""
    doubted = {each.claim for each in doubts if each.broker == forecast.broker}.intersection(OF_A_START)
    if forecast.outcome != "starts" or not doubted:
        return forecast
    return forecast.provided(all_of([each.clause for each in claims if each.code in doubted]))


def _starts(restart: Sequence[Forecast], claims: Sequence[Claim]) -> str:
    if not restart or any(each.outcome != "starts" for each in restart):
        return ""
    if claims[-1].state != "holds":
        return " Nothing in these files stops a start."
    return f" {'The broker' if len(restart) == 1 else 'Every broker'} would start."


def _where(found: Finding) -> str:
    broker = "" if found.broker is None else f" on broker {found.broker}"
    offsets = "" if found.first_offset is None else f", {offsets_text(found.first_offset, found.last_offset)}"
    return f"{short_path(found)}{broker}{offsets}."


def _failing(
    against: Sequence[Finding], restart: Sequence[Forecast], claims: Sequence[Claim], tone: Tone
) -> CheckVerdict | None:
    """The verdict if a claim fails with this severity."""
    if not (findings := [each for each in against if each.severity == tone]):
        return None
    for found in findings:
        if found.code == "unfinished-repair":  # any other advice would build on files that are half changed
            return CheckVerdict(tone, found.title, found.message, found.advice)
    for forecast in (each for outcome in _HARMFUL for each in restart if each.outcome == outcome):
        if own := [each for each in findings if each.broker == forecast.broker]:
            why = forecast.summary.partition(". ")[2]
            return CheckVerdict(tone, headline_of(forecast), why, _cause(forecast, own).advice)
    first, starts = findings[0], _starts(restart, claims)
    if tone == "warning":
        headline = f"No errors, but {units.plural(len(findings), 'warning')}"
        return CheckVerdict(tone, headline, f"{first.title}: {_where(first)}{starts}", first.advice)
    more = f", and {units.plural(len(findings) - 1, 'more error')}" if len(findings) > 1 else ""
    return CheckVerdict(tone, first.title + more, f"In {_where(first)}{starts}", first.advice)


def _blocked(blocking: Sequence[Doubt], findings: Sequence[Finding]) -> CheckVerdict | None:
    if unread := [each for each in findings if each.code in INCOMPLETE]:
        headline = f"Not everything could be checked ({units.plural(len(unread), 'place')})"
        return CheckVerdict("unknown", headline, f"{unread[0].title}: {_where(unread[0])}", unread[0].advice)
    if blocking:
        return CheckVerdict("unknown", "The next start is not certain", blocking[0].message, blocking[0].supply)
    return None


def _sound(
    claims: Sequence[Claim], findings: Sequence[Finding], restart: Sequence[Forecast], checked: Checked
) -> CheckVerdict:
    """The verdict where no claim fails. Payloads are the applications' affair, so "Healthy" does not wait for them."""
    starts = _starts(restart, claims)
    if erased := [each for each in findings if each.code == "deleted-folder"]:
        starts += f" A start erases the records in {units.plural(len(erased), 'folder')} marked -delete."
    if any(each.code == "offsets-expire" for each in findings):
        starts += " Committed offsets expire soon after a start."
    unknown = [each for each in claims if each.state != "holds" and each.code != "payloads"]
    if not unknown:
        return CheckVerdict("ok", "Healthy", f"No damage was found.{starts}", "")
    if checked.quick:
        why = f"Only what a start reads was checked, so the other records may still be damaged.{starts}"
        return CheckVerdict("ok", "No obstacle to a start was found", why, "")
    doubted = [each for each in unknown if each.doubts] or unknown
    why = f"It is not established that {doubted[0].clause}."
    if len(doubted) > 1:
        listed = ", ".join(f'"{each.statement}"' for each in doubted)
        why = f"These {len(doubted)} claims are not established: {listed}."
    return CheckVerdict("ok", "No damage was found", why + starts, "")

"""What the errors in one broker's service logs add to the findings and the verdict of a check.

A log tells what a copy of the files cannot, such as that the disk was full. Only known words of it are quoted.
"""

import os
from contextlib import suppress
from pathlib import Path

from segments import units
from segments.disk.inventory import Broker
from segments.doctor.check.result import CheckResult, CheckVerdict, short_path
from segments.doctor.explain.clues import find_clues
from segments.doctor.explain.first_cause import known_words, timeline_of
from segments.doctor.explain.kinds.kind import ErrorKind, Rank
from segments.doctor.explain.matching import match_findings
from segments.doctor.explain.places import ErrorScope
from segments.doctor.explain.stream import LogReader
from segments.doctor.explain.tally import Tally
from segments.doctor.findings.claims import Doubt
from segments.doctor.findings.codes import CLAIM_OF
from segments.doctor.findings.finding import SEVERITIES, Finding, Severity, finding
from segments.doctor.findings.timeline import LogEvent, Timeline
from segments.format.limits import MAX_CHECKED_LOG_BYTES
from segments.format.shell import shell_line
from segments.insight.capacity.service_logs import family_of
from segments.progress import Progress, counting

_SAYS = "The log of"


def with_errors_in(result: CheckResult, brokers: list[Broker], logs: list[Path], progress: Progress) -> CheckResult:
    """The result with what is in `logs`, which are those of one of `brokers`."""
    skips, reader = _newest(logs), LogReader(counting(progress), thorough=0)
    tally = Tally(reader.files(list(skips), skips.__getitem__), _topics(brokers))
    if len(skips) < len(logs) or any(skips.values()):
        newest = f"Only the newest {units.size(MAX_CHECKED_LOG_BYTES)} of each log in {logs[0].parent} were read."
        reader.notes.append(f"{newest} `segscope explain` reads a log of any size.")
    broker = brokers[0].id if len(brokers) == 1 else None
    timeline = timeline_of(tally, known_words, reader.notes)._replace(broker=broker)
    if timeline.events or timeline.notes:
        result = result._replace(timelines=(*result.timelines, timeline))
    kinds = {each.kind.code: each.kind for each in tally.series.values() if each.kind}
    findings = result.findings
    for event in timeline.events:
        kind = kinds.get(event.code or "")
        if event.role != "first-cause" and not (kind and kind.rank < Rank.CONSEQUENCE):
            continue
        if causes := kind and _causes(findings, kind, tally, brokers):
            told = {found: found._replace(message=f"{found.message} {_logged(event)}") for found in causes}
            findings = [told.get(found, found) for found in findings]
            if event.role == "first-cause" and not timeline.is_over:
                why = f"{result.verdict.why} The log's first cause is in {short_path(causes[0])}: {_logged(event)}"
                result = result._replace(verdict=result.verdict._replace(why=why))
            continue
        is_open = _is_open(event, kind, timeline, brokers)
        findings = [*findings, own := _finding(event, kind, timeline, is_open)]
        if is_open:
            result = _with_failure(result, own, event)
    return result._replace(findings=sorted(findings, key=lambda each: SEVERITIES.index(each.severity)))


def _newest(logs: list[Path]) -> dict[Path, int]:
    """The newest files of each log, as far as the limit goes, each with the bytes to pass over at its start."""
    sizes = {}
    for log in logs:
        with suppress(OSError):  # It was rotated just now.
            status = os.stat(log)
            sizes[log] = (log.name == family_of(log.name), status.st_mtime, log.name), status.st_size
    skips, left = {}, dict[str, int]()
    for log in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if (room := left.setdefault(family := family_of(log.name), MAX_CHECKED_LOG_BYTES)) > 0:
            skips[log], left[family] = max(0, sizes[log][1] - room), room - sizes[log][1]
    return skips


def _topics(brokers: list[Broker]) -> set[str]:
    return {name for broker in brokers for name in broker.cluster.topics}


def _causes(findings: list[Finding], kind: ErrorKind, tally: Tally, brokers: list[Broker]) -> list[Finding]:
    """The findings that errors of this kind are about. A follower logs its leader's damage, so any broker's count."""
    candidates = [each for each in findings if each.code in kind.findings and each.severity != "note"]
    if kind.reads == "names":
        candidates = [each for each in candidates if each.broker in {broker.id for broker in brokers}]
    clusters, topics = list(dict.fromkeys(broker.cluster for broker in brokers)), _topics(brokers)
    entries = (each.entry for each in tally.distinct.values() if each.matches and each.matches[0].kind is kind)
    places = dict.fromkeys(find_clues(entry.message, topics) for entry in entries) if candidates else {}
    matched = (match_findings(kind, ErrorScope(clusters, clues), candidates)[0] for clues in places)
    return list(dict.fromkeys(found for causes in matched for found in causes))


def _is_open(event: LogEvent, kind: ErrorKind | None, timeline: Timeline, brokers: list[Broker]) -> bool:
    """Whether the broker failed for a cause that the files cannot show to be over. Damage would be in them."""
    if event.role != "first-cause" or timeline.is_over or (kind and kind.rank is Rank.DAMAGE):
        return False
    if any(broker.live for broker in brokers):
        return any(each.code == "log-dir-offline" and each.role != "earlier" for each in timeline.events)
    has_failed = any(each.role == "consequence" for each in timeline.events)
    return has_failed or bool(kind and (kind.rank is Rank.CONSEQUENCE or kind.whole_broker))


def _logged(event: LogEvent) -> str:
    when = (f" at {event.first_at}" if event.first_at else "") + (f" ({event.repeats})" if event.repeats else "")
    return f"{event.file.name if event.file else 'The log'} has {f'“{event.text}”' if event.text else 'it'}{when}."


def _finding(event: LogEvent, kind: ErrorKind | None, timeline: Timeline, is_open: bool) -> Finding:
    """The finding for an error that no other finding explains."""
    assert event.file
    since = "The broker has started since." if timeline.is_over and event.role != "later" else ""
    meaning, advice = (kind.meaning, kind.advice) if kind and kind.rank < Rank.CONSEQUENCE else ("", "")
    parts = (f"{event.title}.", _logged(event), meaning, "The log shows no finished start since." if is_open else since)
    advice = advice or f"Read the error in full, with its causes: `{shell_line(['segscope', 'explain', event.file])}`."
    severity: Severity = "warning" if is_open else "note"
    message = " ".join(filter(None, parts))
    found = finding("logged-error", event.file, message, severity=severity, advice=advice if is_open else None)
    return found._replace(broker=timeline.broker)


def _with_failure(result: CheckResult, failure: Finding, event: LogEvent) -> CheckResult:
    """A broker that failed for a cause outside its files is neither healthy nor known to start now."""
    claims, restart, title = list(result.claims), list(result.restart), event.title
    for at, claim in enumerate(claims):
        if claim.state == "holds" and claim.code in ("start", CLAIM_OF.get(event.code or "")):
            doubt = Doubt(claim.code, failure.message, failure.advice, failure.broker, failure.path)
            claims[at] = claim._replace(state="unknown", because=doubt.message, supply=doubt.supply, doubts=(doubt,))
    for at, forecast in enumerate(restart):
        if forecast.outcome == "starts" and failure.broker in (None, forecast.broker):
            restart[at] = forecast.provided("the cause of the logged failure is gone")
    verdict, whose = result.verdict, "a broker" if failure.broker is None else f"broker {failure.broker}"
    if verdict.tone == "error" or verdict.headline.startswith(_SAYS):
        why = f"{verdict.why} {_SAYS} {whose} says: {failure.message}"
        first = "" if failure.advice in verdict.next_step else f"{failure.advice} Then: "
        verdict = verdict._replace(why=why, next_step=first + verdict.next_step)
    else:
        why = f"{failure.message.removeprefix(f'{title}. ')} The check of the files alone says: {verdict.headline}."
        verdict = CheckVerdict("warning", f"{_SAYS} {whose} says: {title}", why, failure.advice)
    return result._replace(verdict=verdict, claims=tuple(claims), restart=restart)

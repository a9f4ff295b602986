"""From a log's tally to its timeline: which error is the first cause, and which only follow from it."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from segments import units
from segments.doctor.explain.entries import LogEntry, quoted
from segments.doctor.explain.kinds.kind import ErrorKind, Rank
from segments.doctor.explain.recognise import wording_in
from segments.doctor.explain.stream import TimedEntry
from segments.doctor.explain.tally import ErrorSeries, Tally
from segments.doctor.findings.timeline import LogEvent, Role, Timeline

Quote = Callable[[LogEntry, ErrorKind | None], str]

_NEAR_SECONDS = 300
_MAX_UNKNOWN_EVENTS = 10
_MAX_QUOTED_CHARACTERS = 240
_MAX_WORDING = 80
_EXCEPTION = re.compile(r"(?:Caused by: )?((?:[a-z]\w{0,30}\.){1,9}[\w$]{0,60}(?:Exception|Error))\b")
_LOGGER = re.compile(r"\(((?:kafka|org\.apache)\.[\w.$]{1,120})\)$")


def as_logged(entry: LogEntry, _kind: ErrorKind | None) -> str:
    return quoted(entry.root_cause or entry.message, _MAX_QUOTED_CHARACTERS)


def known_words(entry: LogEntry, kind: ErrorKind | None) -> str:
    """Only the exception's class, the wording that was recognised, and the logger.

    The rest of a message may quote a record or a password, and no pattern could tell.
    """
    thrown = next(filter(None, (_EXCEPTION.match(link.message) for link in reversed(entry.chain))), None)
    wording = wording_in(entry, kind) if kind else ""
    if len(wording) > _MAX_WORDING or (thrown and wording.rstrip("…") in thrown[1]):
        wording = ""
    logger = _LOGGER.search(entry.chain[0].message)
    text = ": ".join(filter(None, (thrown and thrown[1], wording)))
    return f"{text} ({logger[1]})".lstrip() if logger else text


def first_cause(tally: Tally) -> ErrorSeries | None:
    """The error with which the latest trouble began. A start that finishes ends a trouble."""
    every = list(tally.series.values())
    latest = max((each.finished_starts for each in [each for each in every if each.kind] or every), default=0)
    trouble = sorted((each for each in every if each.finished_starts == latest), key=lambda each: each.onset.number)
    telling = [each for each in trouble if each.kind and each.kind.rank < Rank.CONSEQUENCE]
    telling.sort(key=_is_effect)
    if (failure := next((each for each in trouble if _is_failure(each)), None)) is None:
        return next(iter(telling or trouble), None)

    # What has been logged for days is less likely to have stopped the broker than what began just then.
    began = [each for each in telling if abs(_seconds(each.onset, failure.onset)) <= _NEAR_SECONDS]
    before = [each for each in telling if each.onset.number < failure.onset.number]
    lasted = [each for each in before if _seconds(each.last, failure.onset) <= _NEAR_SECONDS]
    unknown = [each for each in trouble if not each.kind and each.onset.number < failure.onset.number]
    unknown = [each for each in unknown if _seconds(each.onset, failure.onset) <= _NEAR_SECONDS]
    return next(iter(began or lasted or ([] if failure.onset.entry.root_cause else unknown[-1:])), failure)


def timeline_of(tally: Tally, quote: Quote, notes: list[str]) -> Timeline:
    if (cause := first_cause(tally)) is None:
        return Timeline([], False, notes)
    unknown = [each for each in tally.series.values() if not each.kind and each is not cause]
    unknown.sort(key=lambda each: abs(each.onset.number - cause.onset.number))
    listed = [each for each in tally.series.values() if each.kind or each is cause] + unknown[:_MAX_UNKNOWN_EVENTS]
    events = {each.first.number: _event(each, _role(each, cause, tally.attempts), quote) for each in listed}
    if attempts := tally.attempts:
        events[attempts.first.number] = _event(attempts, "start", None)._replace(title="The broker began to start")
    if (is_over := tally.finished_starts > cause.finished_starts) and (started := tally.started):
        title = "The broker finished a start"
        events[started.number] = LogEvent("start", None, title, "", started.at, started.at, 1, started.file)
    if more := tally.forgotten + len(unknown[_MAX_UNKNOWN_EVENTS:]):
        notes = [*notes, f"The timeline leaves out {units.plural(more, 'more error')} that Segscope does not know."]
    return Timeline([events[number] for number in sorted(events)], is_over, notes)


def _is_failure(series: ErrorSeries) -> bool:
    return bool(series.kind and series.kind.rank is Rank.CONSEQUENCE)


def _is_effect(series: ErrorSeries) -> bool:
    return bool(series.kind and series.kind.rank >= Rank.SYMPTOM)


def _role(series: ErrorSeries, cause: ErrorSeries, attempts: ErrorSeries | None) -> Role:
    if series is cause:
        return "first-cause"
    if series.finished_starts == cause.finished_starts and _is_failure(series):
        # A new start that fails with a root cause of its own may have nothing to do with what stopped the broker.
        is_new_start = attempts and cause.onset.number < attempts.onset.number < series.onset.number
        return "later" if is_new_start and series.onset.entry.root_cause else "consequence"
    if series.finished_starts < cause.finished_starts or series.onset.number < cause.onset.number:
        return "earlier"
    is_near = series.finished_starts == cause.finished_starts and _seconds(cause.last, series.onset) <= _NEAR_SECONDS
    return "consequence" if is_near and _is_effect(series) else "later"


def _event(series: ErrorSeries, role: Role, quote: Quote | None) -> LogEvent:
    kind, first = series.kind, series.first
    code, title = (kind.code, kind.title) if kind else (None, "An error of an unknown kind")
    text = quote(series.onset.entry, kind) if quote else ""
    return LogEvent(role, code, title, text, first.at, series.last.at, series.times, first.file)


def _seconds(earlier: TimedEntry, later: TimedEntry) -> float:
    """The time between two entries. Without times, all entries are near each other."""
    with suppress(ValueError):
        return (datetime.fromisoformat(later.at or "") - datetime.fromisoformat(earlier.at or "")).total_seconds()
    return 0

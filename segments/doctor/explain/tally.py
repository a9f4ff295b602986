"""What is kept of a log of any length: its distinct entries, and when each kind of error came."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from cachetools import LRUCache

from segments.disk.containers.printed import START_LINE
from segments.doctor.explain.clues import find_clues
from segments.doctor.explain.entries import LogEntry
from segments.doctor.explain.kinds.kind import ErrorKind, Rank
from segments.doctor.explain.recognise import Match, recognise
from segments.doctor.explain.stream import TimedEntry

_MAX_ALIKE = 200  # entries of one kind, and kinds of unknown errors
_DIGITS = re.compile(r"\d+")
_WORDS_THAT_VARY = re.compile(r"\[[^\]]{0,200}\]|(?<!\S)[^\s\d/\\]*[\d/\\]\S*")
_STARTED = re.compile(r"Kafka Server started|\[Kafka ?Server [^\]]{1,30}\],? started")


@dataclass
class DistinctEntry:
    """An entry that stands for all that are worded alike and name the same place."""

    entry: LogEntry
    matches: list[Match]
    times: int = 0


@dataclass
class ErrorSeries:
    """All entries of one kind. `onset` is the first of them since the broker last finished a start."""

    kind: ErrorKind | None
    first: TimedEntry
    onset: TimedEntry
    last: TimedEntry
    finished_starts: int  # before the last of them
    times: int = 0


class Tally:
    """`topics` are those at hand, by which a partition's name is told from other words."""

    def __init__(self, entries: Iterable[TimedEntry], topics: Collection[str] = ()) -> None:
        self.distinct: dict[object, DistinctEntry] = {}
        self.series: dict[ErrorKind | str, ErrorSeries] = {}
        self.attempts: ErrorSeries | None = None  # to start, since the first error
        self.started: TimedEntry | None = None  # the last start that finished
        self.finished_starts = self.forgotten = 0
        self._topics = topics
        self._kept: Counter[object] = Counter()
        self._matches: LRUCache[int, list[Match]] = LRUCache(10_000)
        for number, logged in enumerate(entries):
            self._add(logged._replace(number=number))

    def _add(self, logged: TimedEntry) -> None:
        entry, message = logged.entry, logged.entry.message
        wording = hash((_DIGITS.sub("0", message), *(link.frames for link in entry.chain)))
        if (matches := self._matches.get(wording)) is None:
            matches = self._matches[wording] = recognise(entry)
        kind, is_routine = matches[0].kind if matches else None, entry.is_routine
        self._keep(entry, matches, wording, (kind, is_routine, entry.is_error))
        if kind and kind.rank < (Rank.SYMPTOM if is_routine else Rank.ROUTINE):
            self._extend(kind, logged)
        elif entry.is_error:
            self._extend(_WORDS_THAT_VARY.sub("", (entry.root_cause or message)[:300]), logged)
        elif _STARTED.search(message):
            self.finished_starts, self.started = self.finished_starts + 1, logged
        elif self.series and START_LINE.search(message):
            self.attempts = self._continued(self.attempts, None, logged)

    def _keep(self, entry: LogEntry, matches: list[Match], wording: int, group: object) -> None:
        """The limit is for each kind, so that a flood of one error cannot crowd out another."""
        has_place = bool(matches) and not matches[0].kind.whole_broker
        if has_place and self._kept[group] >= _MAX_ALIKE:  # Finding the place is slow.
            return
        key = (group, wording, find_clues(entry.message, self._topics) if has_place else None)
        if key not in self.distinct:
            if self._kept[group] >= _MAX_ALIKE:
                return
            self._kept[group] += 1
            self.distinct[key] = DistinctEntry(entry, matches)
        self.distinct[key].times += 1

    def _extend(self, key: ErrorKind | str, logged: TimedEntry) -> None:
        kind = None if isinstance(key, str) else key
        self.series[key] = self._continued(self.series.pop(key, None), kind, logged)
        if len(self.series) > _MAX_ALIKE:  # They are in the order in which they were last seen.
            del self.series[next(each for each in self.series if isinstance(each, str))]
            self.forgotten += 1

    def _continued(self, series: ErrorSeries | None, kind: ErrorKind | None, logged: TimedEntry) -> ErrorSeries:
        series = series or ErrorSeries(kind, logged, logged, logged, self.finished_starts)
        if series.finished_starts != self.finished_starts:
            series.onset, series.finished_starts = logged, self.finished_starts
        series.last = logged
        series.times += 1
        return series

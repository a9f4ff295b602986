"""The answer to one error: the best of its matches, what the files say to it, and the next step."""

from typing import NamedTuple

from segments.doctor.check.result import INCOMPLETE, CheckResult, short_path
from segments.doctor.explain.entries import quoted
from segments.doctor.explain.kinds.kind import ErrorKind, Rank
from segments.doctor.explain.matching import is_in_metadata, match_findings
from segments.doctor.explain.places import ErrorScope
from segments.doctor.explain.probes import ProbeContext
from segments.doctor.explain.recognise import Match
from segments.doctor.explain.result import ErrorLocation, Incident, OtherMatch
from segments.doctor.findings.finding import Finding, offsets_text
from segments.doctor.forecast.log_dirs import room_of

_MAX_FINDINGS = 100
_MAX_QUOTED_CHARACTERS = 600
_PASTE_MORE = "Paste the whole stack trace, with all its causes. `segscope check` finds damage without an error."
_LOOK_UP_CAUSE = (
    "Search Kafka's documentation and issue tracker for the root cause that is quoted above. Do not format or delete "
    "anything for it: `segscope check` tells whether any file is damaged."
)


class LoggedError(NamedTuple):
    """One distinct error of the text, before the files are checked."""

    matches: list[Match]  # best first
    scope: ErrorScope
    text: str
    root_cause: str | None
    has_unknown_cause: bool  # the matches say only that something failed, and no wording explains the root cause
    times: int

    @property
    def candidates(self) -> list[ErrorKind]:
        """The kinds of the best rank. The files decide between them."""
        return [kind for kind, _ in self.matches if kind.rank == self.matches[0].kind.rank]


def answer(error: LoggedError, result: CheckResult | None, context: ProbeContext) -> Incident:
    if not error.matches:
        return _unrecognised(error, result)
    answers = [_as_kind(kind, error, result, context) for kind in error.candidates]
    return next((each for each in answers if each.evidence == "confirmed"), answers[0])


def _unrecognised(error: LoggedError, result: CheckResult | None) -> Incident:
    causes, others = match_findings(None, error.scope, result.findings if result else [])
    incident = _incident(None, error, causes, others)
    named = error.scope.clues.described()
    names = f"It names {', '.join(named)}." if named else "It names no topic, offset or file."
    if not error.scope.clusters:
        return incident._replace(conclusion=names)
    if causes:
        conclusion = f"{names} The files have a fault there, in {_where(causes[0])}."
        return incident._replace(conclusion=conclusion, advice=causes[0].advice)
    return incident._replace(conclusion=f"{names} {error.scope.absence()}".rstrip())


def _as_kind(kind: ErrorKind, error: LoggedError, result: CheckResult | None, context: ProbeContext) -> Incident:
    """The answer if the error is of this kind."""
    scope, findings = error.scope, result.findings if result else []
    causes, others = match_findings(kind, scope, findings)
    if result and "restart-fails" in kind.findings and not causes:
        causes = _what_stops_a_start(kind, scope, result)
    seen = kind.probe(context) if kind.probe and (kind.probe_first or not causes) else None
    if seen and seen.confirms:
        causes, others = [], [*causes, *others]
    incident = _incident(kind, error, causes, others)
    if causes:
        # A note's advice is for a broker that has no trouble.
        incident = incident._replace(advice=kind.advice if causes[0].severity == "note" else causes[0].advice)
        if error.has_unknown_cause and not any(scope.names(found.path) for found in causes):
            conclusion = f"The files have a fault in {_where(causes[0])}, but the error may be about another."
            return incident._replace(conclusion=conclusion)
        return incident._replace(evidence="confirmed", conclusion=_found(causes))

    unread = any(found.code in INCOMPLETE and found.code != "no-segments" for found in findings)
    if seen and (seen.confirms or not unread):
        return incident._replace(
            evidence="confirmed" if seen.confirms else "wording",
            conclusion=seen.conclusion,
            advice=seen.advice or kind.advice,
            places=seen.places or incident.places,
        )
    incident = incident._replace(conclusion=_not_found(kind, scope, unread))
    if kind.rank is Rank.CONSEQUENCE:
        return incident if error.has_unknown_cause else incident._replace(advice=kind.advice)
    return incident._replace(evidence="wording", advice=kind.advice)


def _incident(kind: ErrorKind | None, error: LoggedError, causes: list[Finding], others: list[Finding]) -> Incident:
    """An incident whose cause is still unknown."""
    scope, causes = error.scope, causes[:_MAX_FINDINGS]
    return Incident(
        code=kind.code if kind else None,
        title=kind.title if kind else "This error is not recognised",
        meaning=kind.meaning if kind else "It matches no known error about Kafka's files or its start.",
        text=quoted(error.text, _MAX_QUOTED_CHARACTERS),
        times=error.times,
        named=scope.clues,
        places=[_place_of(found, scope) for found in causes] or scope.places(),
        findings=causes,
        other_findings=others[:_MAX_FINDINGS],
        conclusion="",
        advice=_LOOK_UP_CAUSE if error.root_cause else _PASTE_MORE,
        root_cause=error.root_cause and quoted(error.root_cause, _MAX_QUOTED_CHARACTERS),
        other_matches=tuple(OtherMatch(other.code, other.title) for other, _ in error.matches if other is not kind),
    )


def _what_stops_a_start(kind: ErrorKind, scope: ErrorScope, result: CheckResult) -> list[Finding]:
    reasons = [each for forecast in result.restart for each in forecast.reasons if each.effect in ("fatal", "offline")]
    places = [each.path for each in scope.log_dirs]
    places += (each.broker.config.path for each in scope.log_dirs if each.broker.config)
    paths = {each.path for each in reasons if any(map(each.path.is_relative_to, places))}
    fatal = [each for each in result.findings if each.severity == "error" and paths & {each.path, each.path.parent}]
    return [each for each in fatal if not kind.metadata_log_only or is_in_metadata(each)]


def _place_of(found: Finding, scope: ErrorScope) -> ErrorLocation:
    topic, partition = scope.key_of(found.path) or (None, None)
    return ErrorLocation(
        found.broker, found.path, topic, partition, found.position, found.length, found.first_offset, found.last_offset
    )


def _found(causes: list[Finding]) -> str:
    where = _where(causes[0])
    return f"It is in {where}." if len(causes) == 1 else f"{len(causes):,} findings fit it. The first is in {where}."


def _where(found: Finding) -> str:
    broker = "" if found.broker is None else f" on broker {found.broker}"
    position = "" if found.position is None else f", at position {found.position}"
    offsets = "" if found.first_offset is None else f" ({offsets_text(found.first_offset, found.last_offset)})"
    return f"{short_path(found)}{broker}{position}{offsets}"


def _not_found(kind: ErrorKind, scope: ErrorScope, unread: bool) -> str:
    if not kind.findings and not kind.probe:
        return "Segscope cannot tell this from the files."
    if not scope.clusters:
        return "No files were looked at. With the broker's files, Segscope can tell whether they confirm it."
    if kind.code == "disk-full" and not any(map(room_of, scope.log_dirs)):
        return "These files are a copy, which does not show how full the broker's disk is."
    if absence := scope.absence():
        return absence
    if unread:
        return "No such fault was found, but not every file could be read. `segscope check` names them."
    if kind.rank is Rank.CONSEQUENCE:
        return "Nothing that was found in the files explains it."
    return "The files here show no such fault now."

"""Explaining from end to end: recognise each error, check only the files that it points at, and pair the two."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from segments.disk.inventory import Cluster, Inventory, Partition
from segments.disk.segment import Segment
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.result import CheckResult
from segments.doctor.check.run import check_inventory
from segments.doctor.explain.answer import LoggedError, answer
from segments.doctor.explain.clues import Clues, find_clues, loose_clues
from segments.doctor.explain.entries import split_entries
from segments.doctor.explain.first_cause import as_logged, first_cause, timeline_of
from segments.doctor.explain.kinds.kind import ErrorKind, Rank
from segments.doctor.explain.places import ErrorScope
from segments.doctor.explain.probes import ProbeContext
from segments.doctor.explain.result import EVIDENCE_TEXT, Explanation, Incident
from segments.doctor.explain.stream import TimedEntry, timed
from segments.doctor.explain.tally import DistinctEntry, Tally
from segments.doctor.findings.codes import CLAIM_OF
from segments.errors import SegscopeError
from segments.format.limits import MIB
from segments.format.names import METADATA_TOPIC
from segments.progress import Progress

EMPTY = "The error text is empty. Paste a line or a stack trace."
MAX_INCIDENTS = 20
_MAX_DISTINCT_ERRORS = 200  # errors that are looked up; many of them usually turn out to be one
_MAX_SEARCHED_CHARACTERS = 64 << 10  # where clues are sought in a whole text
_READ_WHOLE_BYTES = 64 * MIB  # a partition this small is read whole, so that its other faults are told too
_FORECAST = {"restart-fails", "unclean-shutdown", "disk-full"}


def explain(
    inventory: Inventory,
    text: str | Iterable[TimedEntry],
    options: CheckOptions | None = None,
    progress: Progress | None = None,
    neighbours: Iterable[Cluster] = (),
    notes: list[str] | None = None,
) -> Explanation:
    """Explain the errors in a pasted text, or in the entries of a `LogReader`, whose `notes` those are.

    The inventory may be empty. `neighbours` are other clusters at hand, of which only the identities are read.
    """
    options, clusters = options or CheckOptions(), [*inventory.clusters, *neighbours]
    topics = {METADATA_TOPIC, *(name for cluster in inventory.clusters for name in cluster.topics)}
    tally = Tally(timed(split_entries(text)) if isinstance(text, str) else text, topics)
    if not (text.strip() if isinstance(text, str) else tally.distinct):
        raise SegscopeError("bad-value", " ".join(notes or [EMPTY]), field="error")
    errors, left_out = _errors(inventory, tally, topics)
    result = _check(inventory, errors, options, progress) if inventory.clusters else None
    incidents: dict[object, Incident] = {}
    for error in errors:
        incident = answer(error, result, ProbeContext(error.text, error.scope, options, clusters))
        # A full disk is one error, however many partitions have met it.
        named = Clues() if error.matches and error.matches[0].kind.whole_broker else incident.named
        key = tuple(incident.findings) or (incident.code, named.topic, named.partition, named.file)
        first = incidents.setdefault(key, incident._replace(times=0))
        incidents[key] = first._replace(times=first.times + incident.times)
    ordered = sorted(incidents.values(), key=lambda incident: list(EVIDENCE_TEXT).index(incident.evidence))
    left_out += len(ordered[MAX_INCIDENTS:])
    if tally.started and not tally.series and not errors[0].matches:
        ordered = [_good_start(ordered[0], tally.started)]
    timeline = timeline_of(tally, as_logged, notes or [])
    return Explanation(bool(errors[0].matches), ordered[:MAX_INCIDENTS], left_out, timeline)


def _good_start(unrecognised: Incident, started: TimedEntry) -> Incident:
    return unrecognised._replace(
        title="The log holds no error",
        meaning="It shows that the broker finished a start.",
        text=as_logged(started.entry, None),
        root_cause=None,
        conclusion="No line is an error, and no warning is a known one.",
        advice="Give the log of the time of the trouble, or the client's. `segscope check` finds damage without one.",
    )


def likeliest_cluster(clusters: list[Cluster], text: str) -> Cluster:
    """The first cluster that has the topic which the text names, or else the first of all."""
    message = " ".join(entry.message for entry in split_entries(text[:_MAX_SEARCHED_CHARACTERS]))
    return next((each for each in clusters if find_clues(message, each.topics).topic in each.topics), clusters[0])


def _errors(inventory: Inventory, tally: Tally, topics: set[str]) -> tuple[list[LoggedError], int]:
    """The distinct errors, of which there is at least one, and how many more were left out. The first cause leads."""
    entries, cause = list(tally.distinct.values()), first_cause(tally)
    known = _recognised(entries)
    if cause and cause.kind:
        leading = [each for each in entries if each.matches and each.matches[0].kind is cause.kind]
        others = [each for each in known if each.matches[0].kind is not cause.kind]
        known = [each for each in known if each.matches[0].kind is cause.kind] or leading
        known += others
    notable = [each.entry for each in entries if not each.entry.is_routine] or [each.entry for each in entries]
    if cause and not known:  # It must not drown in a long log's warnings.
        notable.sort(key=lambda entry: not entry.is_error)
    whole = " ".join(each.message for each in notable)[:_MAX_SEARCHED_CHARACTERS]
    if not known:
        scope = ErrorScope(inventory.clusters, loose_clues(whole, topics))
        root_cause = next(filter(None, (each.root_cause for each in notable)), None)
        return [LoggedError([], scope, whole, root_cause, True, 1)], 0

    times: Counter[tuple[ErrorKind, Clues]] = Counter()
    first: dict[tuple[ErrorKind, Clues], DistinctEntry] = {}
    for each in known:
        clues = find_clues(each.entry.message, topics)
        if len(known) == 1 and not clues.described():  # an application may have logged the place on a line of its own
            clues = find_clues(whole, topics)
        times[each.matches[0].kind, clues] += each.times
        first.setdefault((each.matches[0].kind, clues), each)
    # Kafka repeats a cause in the messages that wrap it, often without its place.
    placed = {kind for kind, clues in times if clues.described()}
    keys = [(kind, clues) for kind, clues in times if clues.described() or kind not in placed]
    errors = []
    for kind, clues in keys[:_MAX_DISTINCT_ERRORS]:
        matches, entry = first[kind, clues].matches, first[kind, clues].entry
        unknown = _unknown_cause(first[kind, clues], entries)
        scope, root_cause = ErrorScope(inventory.clusters, clues), unknown or entry.root_cause
        errors.append(LoggedError(matches, scope, entry.message, root_cause, bool(unknown), times[kind, clues]))
    return errors, len(keys) - len(errors)


def _unknown_cause(error: DistinctEntry, entries: list[DistinctEntry]) -> str | None:
    """The unrecognised cause of an error that is a mere consequence: its root cause, or else the error before it."""
    matches, entry = error.matches, error.entry
    if matches[0].kind.rank is not Rank.CONSEQUENCE:
        return None
    if entry.root_cause and all(match.depth < len(entry.chain) - 1 for match in matches):
        return entry.root_cause
    earlier = next((each for each in reversed(entries[: entries.index(error)]) if each.entry.is_error), None)
    return (earlier.entry.root_cause or earlier.entry.message) if earlier and not earlier.matches else None


def _recognised(entries: list[DistinctEntry]) -> list[DistinctEntry]:
    """The entries to explain. Causes win over what follows from them, and errors over routine messages."""

    def among(routine: bool) -> list[DistinctEntry]:
        return [each for each in entries if each.entry.is_routine == routine and each.matches]

    def telling(known: list[DistinctEntry]) -> list[DistinctEntry]:
        return [each for each in known if each.matches[0].kind.rank < Rank.CONSEQUENCE]

    if loud := among(False):
        return telling(loud) or loud
    quiet = among(True)
    # Routine must not pass for the explanation of an error that is not known.
    return telling(quiet) or ([] if any(each.entry.is_error for each in entries) else quiet)


def _check(
    inventory: Inventory, errors: list[LoggedError], options: CheckOptions, progress: Progress | None
) -> CheckResult | None:
    """Check the files that the errors point at. Returns None if there is nothing to check."""
    wanted: set[Path] = set()
    anywhere: set[Path] = set()  # log dirs in which an error that names no partition has to be searched for
    for error in errors:
        scope, reads_batches = error.scope, any(kind.reads != "names" for kind in error.candidates)
        if error.matches or scope.clues.partition is not None:
            for partition in scope.partitions:
                wanted.update(segment.log.path for segment in _worth_reading(scope, partition, reads_batches))
        if reads_batches and not scope.partitions and scope.clues.topic is None:
            anywhere.update(log_dir.path for log_dir in scope.log_dirs)
    kinds = [kind for error in errors for kind in error.candidates if kind.findings]
    if not kinds and not wanted:
        return None

    def reads(segment: Segment) -> bool:
        folder = segment.log.folder
        is_metadata = bool(kinds) and folder.name.startswith(METADATA_TOPIC)
        return is_metadata or folder.parent in anywhere or segment.log.path in wanted

    forecast = any(_FORECAST.intersection(kind.findings) for kind in kinds)
    options = options._replace(reads=reads, forecast=forecast)
    result = check_inventory(inventory, options, progress)
    # Where only the forecast has met a fault, reading that segment names the fault as a whole check would.
    met = {each.path for each in result.findings if CLAIM_OF[each.code] == "start"}
    if not (unread := {path.with_suffix(".log") for path in met if path.stem.isdigit()} - wanted):
        return result
    wanted |= unread
    return check_inventory(inventory, options, progress)


def _worth_reading(scope: ErrorScope, partition: Partition, reads_batches: bool) -> list[Segment]:
    if partition.log_bytes <= _READ_WHOLE_BYTES:
        return partition.segments
    if scope.clues.offset is not None or reads_batches:
        return scope.segments(partition)
    return partition.segments[-1:]  # which shows where the log ends

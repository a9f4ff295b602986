"""What a search covers: one topic or many, and of each partition the best replica or every copy."""

from collections.abc import Iterable, Iterator, Sequence

from segments.disk.inventory import Cluster, Partition
from segments.disk.remote import remote_note, unread_offsets, whole_log
from segments.disk.replicas import Replicas
from segments.errors import SegscopeError
from segments.format.names import BOOTSTRAP_CHECKPOINT, METADATA_TOPIC
from segments.insight.caveats import Caveat
from segments.insight.missing import unread_folders
from segments.insight.records.leftovers import UNKNOWN_KINDS, copy_name, holds_records, leftovers
from segments.insight.records.patterns import Pattern
from segments.insight.records.query import RecordQuery
from segments.insight.records.replicas import ChosenReplicas, choose_to_read
from segments.insight.topics import as_regex
from segments.units import names_text


def included_topics(names: Iterable[str], include: str) -> list[str]:
    """The topics whose whole name matches the pattern. Raises if there is none."""
    if not (topics := list(filter(Pattern(as_regex(include), "include").is_all_of, names))):
        raise SegscopeError("unknown-topic", f"No topic's whole name matches the pattern {include!r}.", field="include")
    return topics


def choose_scope(cluster: Cluster, topics: Sequence[str], number: int | None, query: RecordQuery) -> ChosenReplicas:
    """What to read of these topics, in order. A topic with nothing to read is an error only if all are so."""
    replicas = Replicas(cluster)
    if query.all_copies:
        return _all_copies(replicas, sorted(topics), number)
    chosen, errors = list[ChosenReplicas](), list[SegscopeError]()
    for topic in sorted(topics):
        try:
            chosen.append(choose_to_read(replicas, topic, number, query))
        except SegscopeError as error:
            if error.code not in ("unknown-topic", "unknown-partition"):
                raise
            errors.append(error)
    if not chosen:
        raise errors[0] if errors else _nothing_at_hand()
    notes = [note for each in chosen for note in each.notes] + [error.message for error in errors]
    reasons = dict.fromkeys(reason for each in chosen for reason in each.incomplete_because)
    partitions = [partition for each in chosen for partition in each.partitions]
    return ChosenReplicas(partitions, [], list(reasons), list(dict.fromkeys(notes)))


def _nothing_at_hand() -> SegscopeError:
    return SegscopeError("unknown-partition", "No such partition is under the given paths.", field="partition")


def _all_copies(replicas: Replicas, topics: list[str], number: int | None) -> ChosenReplicas:
    cluster, names = replicas.cluster, {replicas.cluster.topic(topic).name for topic in topics}
    folders = [each for each in cluster.partitions if each.topic in names and number in (None, each.index)]
    if not folders:
        raise _nothing_at_hand()
    copies, reasons = list[Partition](), unread_folders(cluster)
    for folder in folders:
        # The replicas share one remote log, so it is read only once.
        best = replicas.best(*folder.key)
        is_best = best is not None and best.path == folder.path
        copies += [log := whole_log(folder) if is_best else folder, *leftovers(folder)]
        if is_best and (gap := next(iter(unread_offsets(log)), None)):
            reasons.append(Caveat("remote-missing" if cluster.remote else "remote", remote_note(log, gap)))
    if absent := list(_absent_replicas(replicas, topics, number, folders)):
        reasons.append(Caveat("missing-replicas", f"Not under the given paths: {names_text(absent, 5)}."))
    if paths := list(_not_logs(cluster, folders)):
        reasons.append(Caveat("not-searched", f"Not searched, so look there yourself: {names_text(paths, 5)}."))
    copies.sort(key=lambda copy: (copy.key, copy_name(copy)))
    return ChosenReplicas(copies, [], reasons, [reason.message for reason in reasons])


def _absent_replicas(replicas: Replicas, topics: list[str], number: int | None, read: list[Partition]) -> Iterator[str]:
    """The replicas that the metadata knows, and that have no folder here."""
    at_hand = {(*folder.key, folder.log_dir.broker.id) for folder in read if not folder.stage}
    for topic in topics:
        state = replicas.topic(topic)
        for index, partition in state.partitions.items() if state else ():
            for broker in partition.replicas:
                if number in (None, index) and (topic, index, broker) not in at_hand:
                    yield f"{topic}-{index} of broker {broker}"


def _not_logs(cluster: Cluster, folders: list[Partition]) -> Iterator[str]:
    """What lies beside the logs, and may hold anything. A search must not look into it: it may be a keystore."""
    for folder in folders:
        files = (file for file in folder.files.values() if file.kind in UNKNOWN_KINDS and file.size)
        names = [file.name for file in files if not holds_records(file)] + folder.listing.folders + folder.listing.links
        yield from (str(folder.path / name) for name in names)
    has_metadata = any(folder.topic == METADATA_TOPIC for folder in folders)
    for log_dir in cluster.log_dirs:
        names = [file.name for file in log_dir.files.values() if file.kind in UNKNOWN_KINDS and file.size]
        names += [BOOTSTRAP_CHECKPOINT] if has_metadata and BOOTSTRAP_CHECKPOINT in log_dir.files else []
        yield from (str(log_dir.path / name) for name in names + log_dir.foreign_folders)

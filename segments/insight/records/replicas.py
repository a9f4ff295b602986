"""Which folders to read for a topic: one replica a partition, and what the reader should know about the choice."""

from collections.abc import Callable
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.remote import remote_note, unread_offsets, whole_log
from segments.disk.replicas import Replicas
from segments.errors import SegscopeError
from segments.insight.caveats import Caveat
from segments.insight.missing import missing_end, unread_folders
from segments.insight.records.deleted import WithDeleted, deleted_before
from segments.insight.records.query import LATEST, RecordQuery
from segments.units import names_text, plural


class ChosenReplicas(NamedTuple):
    """The replica to read for each partition of a topic, with notes for the user."""

    partitions: list[Partition]
    absent: list[int]  # the topic has these too, on brokers that were not given
    incomplete_because: list[Caveat]
    notes: list[str]


def choose_replicas(replicas: Replicas, topic: str, is_wanted: Callable[[int], bool] | None = None) -> ChosenReplicas:
    """Choose the best replica of each wanted partition."""
    folders, state = replicas.cluster.topic(topic), replicas.topic(topic)
    best = {number: copy for number in folders.replicas if (copy := replicas.best(topic, number))}
    for copy in folders.set_aside:
        if copy.log_dir.only is not None:  # the PATH named this very folder
            best.setdefault(copy.index, copy)
    if not best:
        others = [*folders.set_aside, *(copy for copies in folders.replicas.values() for copy in copies)]
        message = f"Topic {topic!r} has only folders that are out of service. To read one, give it as the PATH: "
        raise SegscopeError("unknown-topic", message + str(others[0].path), field="topic")

    narrow = all(copy.log_dir.only is not None for copy in best.values())
    known = set(best)
    if state:
        known.update(state.partitions)
    elif not narrow:
        known.update(range(max(best)))
    wanted = sorted(filter(is_wanted, known) if is_wanted else known)
    absent = [number for number in wanted if number not in best]
    notes = [note for number in wanted if number in best for note in _caveats(replicas, topic, number)]
    reasons = unread_folders(replicas.cluster)
    if absent:
        names = ", ".join(f"{topic}-{number}" for number in absent[:10])
        if len(absent) > 10:
            names += ", …"
        where = replicas.whereabouts((topic, number) for number in absent)
        reasons.append(Caveat("missing-partitions", f"Not under the given paths, and so left out: {names}{where}."))
    notes += [reason.message for reason in reasons]
    return ChosenReplicas([best[number] for number in wanted if number in best], absent, reasons, notes)


def choose_to_read(replicas: Replicas, topic: str, number: int | None, query: RecordQuery) -> ChosenReplicas:
    """Choose the replicas of one partition or of all, and raise an error if there is none."""
    chosen = choose_replicas(replicas, topic, lambda each: number in (None, each))
    if not chosen.partitions:
        where = replicas.whereabouts([(topic, number or 0)])
        at_hand = ", ".join(str(partition.index) for partition in choose_replicas(replicas, topic).partitions[:20])
        message = f"{topic}-{number} is not under the given paths{where}. The partitions at hand are {at_hand}."
        raise SegscopeError("unknown-partition", message, field="partition")
    for copy in chosen.partitions:
        # Reading meets the other faults of a log's end by itself.
        if (end := missing_end(copy, replicas.ranked(*copy.key))) and end.code == "end-lost":
            chosen.incomplete_because.append(end)
            chosen.notes.append(end.message)
    chosen = chosen._replace(partitions=[whole_log(copy) for copy in chosen.partitions])
    unread = [(copy, gap) for copy in chosen.partitions for gap in unread_offsets(copy) if _reaches(query, copy, gap)]
    if unread:
        more = f" The same goes for {plural(len(unread) - 1, 'more range')} of offsets." if unread[1:] else ""
        note = remote_note(*unread[0]) + more
        chosen.incomplete_because.append(Caveat("remote-missing" if replicas.cluster.remote else "remote", note))
        chosen.notes.append(note)
    return _with_deleted(chosen, query)


def _reaches(query: RecordQuery, copy: Partition, gap: range) -> bool:
    """Whether the query may want records at these offsets."""
    if query.offset == LATEST or (query.offset or 0) >= gap.stop:
        return False
    first = copy.segments_from(gap.stop)[0].first_batch if copy.segments and query.since is not None else None
    return not (first and first.max_timestamp < (query.since or 0))


def choose_folder(folder: Partition, query: RecordQuery) -> ChosenReplicas:
    """Choose one folder, such as one that was set aside, whatever else bears its topic's name."""
    return _with_deleted(ChosenReplicas([folder], [], [], [f"Only the folder {folder.path} is read."]), query)


def _with_deleted(chosen: ChosenReplicas, query: RecordQuery) -> ChosenReplicas:
    """Add the deleted segments where they were asked for, by the query or by the PATH. Otherwise, tell of them."""
    partitions, passed_over = [], []
    for copy in chosen.partitions:
        deleted = deleted_before(copy)
        is_asked = query.below_log_start or copy.only is not None
        partitions.append(WithDeleted(copy) if deleted and is_asked else copy)
        if deleted and not is_asked and query.offset != LATEST and (query.offset or 0) < copy.log_start_offset:
            passed_over.append(copy.name)
    note = f"To read the .log.deleted files of {names_text(passed_over, 5)} too, add --below-log-start."
    return chosen._replace(partitions=partitions, notes=chosen.notes + ([note] if passed_over else []))


def _caveats(replicas: Replicas, topic: str, number: int) -> list[str]:
    notes = [caveat] if (caveat := replicas.caveat(topic, number)) else []
    if replicas.may_be_behind(topic, number):
        notes.append(f"No in-sync replica of {topic}-{number} is under the given paths, so this one may be behind.")
    return notes

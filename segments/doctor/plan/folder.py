"""The other files of a partition folder: leftovers of compaction, leader epochs, the topic id, metadata snapshots."""

from collections.abc import Sequence
from contextlib import suppress

from segments.disk.files import File
from segments.disk.metadata import cluster_metadata
from segments.disk.segment import Segment, walk_file
from segments.doctor.changes import Change, edited, write_bytes, write_pieces
from segments.doctor.mend.outline import Part
from segments.doctor.mend.ranges import mend_range
from segments.doctor.plan.case import Case
from segments.doctor.plan.result import Step, Unrepaired, Work
from segments.errors import SegscopeError
from segments.format import checkpoints, names
from segments.format.batch import Batch
from segments.format.damage import Damage
from segments.policy.recovery.files import is_misnamed, offset_in_name
from segments.replay.epochs import LeaderEpochs


class Leftovers:
    """`.cleaned` and `.swap` files. A broker acts on them at its start, and would act on ours together with them."""

    def __init__(self, case: Case) -> None:
        self.case = case
        files = [name for name in case.partition.files if offset_in_name(name) is not None]
        self.cleaned = [name for name in files if name.endswith(".cleaned")]
        self.swaps = sorted((name for name in files if name.endswith(".swap")), key=lambda name: ".log." in name)
        unfinished_from = min((offset_in_name(name) or 0 for name in self.cleaned), default=1 << 63)
        self.pending = [n for n in self.swaps if ".log." in n and (offset_in_name(n) or 0) < unfinished_from]

    @property
    def can_go(self) -> bool:
        """A swap that a broker would put in place can go only while all that it replaces is still in service."""
        files = self.case.partition.files
        begun = min((offset_in_name(name) or 0 for name in self.pending), default=None)
        deleted = (file for file in files.values() if file.kind is names.FileKind.LOG and file.stage == "deleted")
        return begun is None or (
            all(name.removesuffix(".swap") in files for name in self.pending)
            and not any((file.base_offset or 0) >= begun for file in deleted)
        )

    @property
    def are_lone_indexes(self) -> bool:
        return bool(self.swaps) and not self.pending and not self.cleaned

    def move_away(self, work: Work) -> None:
        """Swaps go before `.cleaned` files, whose absence would have a broker put the swaps in place."""
        for name in [*self.swaps, *self.cleaned]:
            message = "Move this leftover of an interrupted compaction or repair away. The segment in service stays."
            work.steps.append(Step("move-away", self.case.partition.path / name, message))
            work.commits.append(self.case.commit(Change(name)))


def plan_epochs(case: Case, parts: Sequence[Part], log_end: int, work: Work) -> None:
    """`parts` are the log's, as mended. A history that agrees with them is kept: it knows of epochs without records."""
    partition, name = case.partition, names.LEADER_EPOCHS
    start, flagged = partition.log_start_offset, case.is_flagged(name)
    batches = [batch for part in parts for batch in (part.first, part.last) if batch and batch.leader_epoch >= 0]
    history = LeaderEpochs(case.history.entries)
    history.truncate_from_end(log_end + 1)
    agrees = all(
        history.epoch_at(each.last_offset) == each.leader_epoch for each in batches if each.last_offset >= start
    )
    if not flagged and not (
        history.entries and work.commits and (not agrees or history.entries != case.history.entries)
    ):
        return
    if any(part.obstacle and not part.obstacle.may_cut for part in parts) and case.history.entries:
        return  # the batches are no better witnesses
    if flagged or not agrees:
        history = _from_batches(batches, history, start)
    data = checkpoints.encode_leader_epochs(history.entries)
    if not _holds(partition.files.get(name), data):
        work.steps.append(Step("rebuild-epochs", partition.path / name, "Rebuild the leader epochs from the batches."))
        work.commits.append(case.commit(write_bytes(name, data)))


def _from_batches(batches: Sequence[Batch], old: LeaderEpochs, log_start: int) -> LeaderEpochs:
    history, previous_end = LeaderEpochs(), -1
    recorded = dict(old.entries)
    for batch in batches:
        if batch.leader_epoch > history.latest_epoch:
            # An epoch whose first batches were compacted or cut away began where the old history says.
            began = recorded.get(batch.leader_epoch, -1)
            history.assign(batch.leader_epoch, began if previous_end < began < batch.base_offset else batch.base_offset)
        previous_end = batch.last_offset
    history.truncate_from_start(log_start)
    return history


def _holds(file: File | None, data: bytes) -> bool:
    with suppress(SegscopeError):
        return file is not None and file.parse(bytes) == data
    return False


def plan_topic_id(case: Case, latest_epoch: int, work: Work) -> None:
    """The id makes a broker serve these records as the topic's, so it is written only where they can be the topic's."""
    partition, name = case.partition, names.PARTITION_METADATA
    if not case.flagged("missing-topic-id", "bad-partition-metadata", "wrong-topic-id"):
        return
    path, right, found = partition.path / name, case.topic_id, partition.topic_id
    metadata = None if case.broker.cluster.sandbox else cluster_metadata(case.broker.cluster)
    needs: tuple[str, ...] = ()
    if right is None:
        why = "No whole metadata log is at hand to tell the topic's id. If this plan mends one, repair twice."
    elif case.assignment and (case.broker.id not in case.assignment.replicas or partition.stage not in ("", "future")):
        why = "The metadata does not assign this folder to this broker."
    elif case.assignment and latest_epoch > case.assignment.leader_epoch:
        why = f"The records reach leader epoch {latest_epoch}, which the topic of this name has not reached."
    elif metadata and found in metadata.image.removed_topics:
        why = f"{found} is the id of a topic that was deleted, so these records are not the present topic's."
    elif found and not case.request.allow_guess:
        why, needs = (
            f"It holds {found}, and the topic's id is {right}. The records may be another topic's.",
            ("--allow-guess",),
        )
    else:
        warnings = (f"It held {found}: if the records are another topic's, they are now served as this one's.",)
        message = f"Write the topic's id, {right}, from the cluster's metadata."
        work.steps.append(Step("restore-topic-id", path, message, warnings=warnings if found else ()))
        work.commits.append(case.commit(write_bytes(name, checkpoints.encode_partition_metadata(right))))
        return
    advice = (
        "If they are this topic's, --allow-guess writes its id. `segscope compare` checks them against a replica."
        if needs
        else "Give all the broker's log dirs as PATH, copy the file from a replica, or move the folder away."
    )
    work.unrepaired.append(Unrepaired("topic-id-unsure", path, why, advice, needs=needs))


def plan_misnamed(case: Case, work: Work) -> None:
    for each in case.flagged("bad-file-name"):
        if each.path.name in case.partition.files and is_misnamed(each.path.name):
            work.steps.append(Step("move-away", each.path, "Move this file away: its name stops the broker."))
            work.commits.append(case.commit(Change(each.path.name)))


def mended_snapshot(file: File, work: Work, *, allow_guess: bool) -> Change | None:
    """A KRaft snapshot holds batches too. It is mended only if all its damage can be."""
    damage = (item for item in walk_file(file) if isinstance(item, Damage))
    parts = []
    for part in (part for item in damage for part in mend_range(Segment(file), item, allow_guess=allow_guess)):
        if not part.first:
            return None
        parts.append(part)
    mends = [(part, mend) for part in parts for mend in part.mends]
    for part, mend in mends:
        work.steps.append(
            Step(mend.code, file.path, mend.message, None, part.position, part.end - part.position, odds=mend.odds)
        )
    return write_pieces(file.name, edited(file, (mend.edit for _, mend in mends))) if mends else None

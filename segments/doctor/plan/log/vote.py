"""The copies of a log, compared: which replicas hold the same log, and whose batch is right where they differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from segments.doctor.mend.part import Batches, Obstacle
from segments.doctor.plan.log.chains import Chain, Trust
from segments.doctor.plan.log.copies import LogCopy
from segments.format.batch import Batch

_MIXED = Obstacle("replicas-disagree", "A replica confirms the batches around it, so it is not cut.", may_cut=False)


class _Opinion(NamedTuple):
    """What another copy has at a batch's offsets. `batch` is None where it has a gap."""

    agrees: bool
    copy: LogCopy
    chain: Chain
    batch: Batch | None


def why_diverged(own: LogCopy, replica: LogCopy) -> str | None:
    """Why the replica holds another log than this copy, as the end of a sentence about it; or None."""
    end = min(own.end, replica.end)
    # Where both checkpoints tell the same history, a batch beside damage that contradicts it is another file's.
    is_one_history = (
        bool(own.partition.leader_epochs) and own.partition.leader_epochs == replica.partition.leader_epochs
    )
    for holder, other in ((replica, own), (own, replica)):
        for part, chain in holder.held:
            needed = Trust.SOUND if is_one_history else Trust.VOUCHED
            is_trusted = holder.history.entries or (chain.strength >= needed and not part.is_single)
            if not is_trusted:
                continue
            for batch in (part.first, part.last):
                # A follower that fetched a compacted log has seen each epoch start later than it did.
                is_comparable = other.cleaned_to <= batch.last_offset < end and not holder.contradicts_history(batch)
                if is_comparable and other.contradicts_history(batch):
                    epochs = batch.leader_epoch, other.history.epoch_at(batch.last_offset)
                    theirs, ours = epochs if holder is replica else epochs[::-1]
                    return f"at offset {batch.base_offset} it has leader epoch {theirs}, and this copy has {ours}"
    agrees, clash = False, None
    for chain in own.chains:
        if chain.trust < Trust.ANCHORED:
            continue
        for _, batch in chain.probes():
            if not (opinion := _opinion(own, chain, batch, replica)):
                continue
            agrees = agrees or opinion.agrees
            if not opinion.agrees and chain.trust is opinion.chain.trust is Trust.SOUND:
                return f"at offset {batch.base_offset} it has other records than this copy"
            if not opinion.agrees and min(chain.trust, opinion.chain.trust) >= Trust.VOUCHED:
                clash = clash or batch
    return f"at offset {clash.base_offset} it has other records than this copy" if clash and not agrees else None


def vote(copies: Sequence[LogCopy]) -> None:
    """Confirm, overrule or dispute every chain of a troubled segment, in each copy, by what the others hold."""
    clashes: dict[Chain, list[tuple[Batches, list[_Opinion]]]] = {}
    for copy in copies if len(copies) > 1 else ():
        for chain in _troubled(copy):
            for part, batch in chain.probes():
                asked = (_opinion(copy, chain, batch, other) for other in copies if other is not copy)
                opinions = [each for each in asked if each]
                if any(each.agrees for each in opinions):
                    chain.is_confirmed = True
                elif opinions:
                    clashes.setdefault(chain, []).append((part, opinions))
    strengths = {chain: chain.strength for copy in copies for chain in copy.chains}
    for chain, contradicted in clashes.items():
        rival = max(_strength(opinions, strengths) for _, opinions in contradicted)
        if rival < strengths[chain]:
            continue
        chain.doubt = f"differs from {contradicted[0][1][0].copy.partition.path}"
        if rival == strengths[chain] or rival < Trust.VOUCHED:
            chain.is_disputed = True
        elif chain.is_confirmed:
            for part, _ in contradicted:
                part.reject(f"valid data with {part.offsets} {chain.doubt}", _MIXED)
        else:
            chain.trust = Trust.DISPROVED
    for copy in copies:
        copy.select()


def _troubled(copy: LogCopy) -> Iterator[Chain]:
    return (chain for each in copy.segments if not each.is_sound for chain in each.chains if each.holds(chain))


def _strength(opinions: Sequence[_Opinion], strengths: dict[Chain, Trust]) -> Trust:
    """How well the best of the opposing batches is attested. One that two copies hold is beyond doubt."""
    holders = Counter((each.batch.base_offset, each.batch.crc) for each in opinions if each.batch)
    return Trust.SOUND if max(holders.values(), default=0) > 1 else max(strengths[each.chain] for each in opinions)


def _opinion(copy: LogCopy, chain: Chain, batch: Batch, other: LogCopy) -> _Opinion | None:
    """None where the other copy cannot tell."""
    number = other.number_reaching(batch.base_offset)
    if number == len(other.held):
        return None
    part, theirs_chain = other.held[number]
    theirs = part.first_reaching(batch.base_offset)
    if theirs and theirs.base_offset <= batch.last_offset:
        agrees = _is_same(batch, theirs, compacted=copy.compacted)
        if agrees is not None and (agrees or not copy.contradicts_history(theirs)):
            return _Opinion(agrees, other, theirs_chain, theirs)
    # A cleaner that came no further has removed no more, but for tombstones, markers and emptied batches.
    elif other.cleaned_to <= copy.cleaned_to and copy.cleaned_to and chain.trust < Trust.ANCHORED:
        is_lasting = batch.delete_horizon is None and batch.record_count > 0 and not batch.is_control
        if is_lasting and other.first_accounted_for(number) <= batch.base_offset:
            return _Opinion(False, other, theirs_chain, None)
    return None


def _is_same(ours: Batch, theirs: Batch, *, compacted: bool) -> bool | None:
    """Whether two copies hold the same batch. None where the cleaner may have made them differ."""
    same_offsets = (ours.base_offset, ours.last_offset) == (theirs.base_offset, theirs.last_offset)
    if same_offsets and ours.crc == theirs.crc:
        return True
    if not compacted:
        return False
    if min(ours.magic, theirs.magic) < 2:
        return None
    same_producer = (ours.producer_id, ours.base_sequence) == (theirs.producer_id, theirs.base_sequence)
    is_stamped = ours.delete_horizon is not None or theirs.delete_horizon is not None
    if not (same_offsets and same_producer and (is_stamped or ours.record_count != theirs.record_count)):
        return False
    return True if ours.max_timestamp == theirs.max_timestamp else None

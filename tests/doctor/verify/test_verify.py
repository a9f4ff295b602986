"""The verifier, given proposals that the planner would never make: each kind of harm must be caught without it."""

import pytest

from segments.disk.discovery import discover
from segments.doctor.changes import Change, Edit, Patch, Slice, edited, write_bytes, write_pieces
from segments.doctor.verify.proposal import Proposal
from segments.doctor.verify.run import verify
from segments.errors import SegscopeError
from segments.repair import copy, staging
from tests.support.damage import harm
from tests.support.damage.harm import BATCH, log
from tests.support.damage.nodes import contents, shred

EPOCHS = "leader-epoch-checkpoint"


def partition_at(folder):
    (partition,) = discover([folder]).partitions
    return partition


def judged(folder, *changes, replicas=(), allow_loss=False):
    by_name = {change.name: change for change in changes}
    return verify(Proposal(partition_at(folder), by_name, replicas, False, 141, 141, allow_loss))


def rewritten(folder, base_offset, *edits):
    return write_pieces(log(base_offset), edited(partition_at(folder).files[log(base_offset)], edits))


def batches_of(replica, base_offset, first, count):
    return Slice(replica.files[log(base_offset)], first * BATCH, count * BATCH)


@pytest.fixture
def made(node):
    """Offsets 39 to 41, the fourth batch of segment 30, are damaged."""
    return node("clean", "plain-0").harm("plain-0", shred(30, 3))


def test_a_true_copy_loses_nothing(made):
    folder, replica = made.folder("plain-0"), partition_at(made.healthy("plain-0"))
    change = rewritten(folder, 30, Edit(3 * BATCH, 4 * BATCH, (batches_of(replica, 30, 3, 1),)))
    assert judged(folder, change, replicas=[replica]) == ([], ())


def test_the_loss_of_a_cut_is_found_and_needs_permission(made):
    folder = made.folder("plain-0")
    change = rewritten(folder, 30, Edit(3 * BATCH, 5 * BATCH))
    with pytest.raises(SegscopeError, match="it loses offsets 39–44, and --allow-loss is not given"):
        judged(folder, change)
    assert judged(folder, change, allow_loss=True).losses == [(folder / log(30), 3 * BATCH, (39, 44))]


def test_a_hole_elsewhere_is_reported(made):
    folder = made.harm("plain-0", harm.remove(log(60, "*"))).folder("plain-0")
    assert judged(folder, rewritten(folder, 30, Edit(3 * BATCH, 4 * BATCH)), allow_loss=True).missing == ((60, 89),)


def test_a_valid_batch_is_not_dropped_even_where_no_offset_goes(node):
    made = node("clean", "plain-0").harm("plain-0", harm.edit(log(30), lambda data: data + bytes(9) + data[:BATCH]))
    folder = made.folder("plain-0")
    with pytest.raises(SegscopeError, match=f"it drops the valid batch at byte {10 * BATCH + 9:,}"):
        judged(folder, rewritten(folder, 30, Edit(10 * BATCH, 11 * BATCH + 9)))


@pytest.mark.parametrize(
    ("pieces", "why"),
    [
        (lambda replica, sibling: batches_of(sibling, 30, 3, 1), "which is no segment of a replica"),
        (lambda replica, sibling: batches_of(replica, 60, 3, 1), "out of order"),
        (lambda replica, sibling: batches_of(replica, 30, 3, 1)._replace(length=BATCH - 20), "are no valid batch"),
        (lambda replica, sibling: Patch(3 * BATCH + 150, bytes(20)), "gives no valid batch"),
    ],
)
def test_bytes_that_are_not_the_logs_own_are_rejected(made, pieces, why):
    replica, sibling = (partition_at(made.healthy(name)) for name in ("plain-0", "plain-3"))
    piece, folder = pieces(replica, sibling), made.folder("plain-0")
    edit = piece.edit if isinstance(piece, Patch) else Edit(3 * BATCH, 4 * BATCH, (piece,))
    with pytest.raises(SegscopeError, match=why):
        judged(folder, rewritten(folder, 30, edit), replicas=[replica], allow_loss=True)


def test_a_mend_may_change_only_a_header_field_or_one_bit(made):
    folder, whole = made.folder("plain-0"), (made.healthy("plain-0") / log(30)).read_bytes()
    patch = Patch(3 * BATCH + 150, whole[3 * BATCH + 150 :][:20])
    with pytest.raises(SegscopeError, match="neither a header field nor one bit"):
        judged(folder, rewritten(folder, 30, patch.edit))


def test_a_renumbered_batch_that_a_replica_contradicts_is_rejected(node):
    misplaced = harm.edit(log(30), lambda data: data[BATCH : 2 * BATCH] + data[BATCH:])
    made = node("clean", "plain-0").harm("plain-0", misplaced)
    folder, replica = made.folder("plain-0"), partition_at(made.healthy("plain-0"))
    with pytest.raises(SegscopeError, match="has other records at offset 30"):
        judged(folder, rewritten(folder, 30, Patch(0, (30).to_bytes(8)).edit), replicas=[replica])


def test_an_aborted_transaction_must_stay_in_an_index(node):
    made = node("clean", "txn-0").harm("txn-0", harm.remove(log(39, "*")))
    folder, replica = made.folder("txn-0"), partition_at(made.healthy("txn-0"))
    file = replica.files[log(39)]
    segment = write_pieces(log(39), [Slice(file, 0, file.size)])
    with pytest.raises(SegscopeError, match="would be in no index"):
        judged(folder, segment, replicas=[replica])
    index = write_bytes(log(39, "txnindex"), (replica.path / log(39, "txnindex")).read_bytes())
    assert judged(folder, segment, index, replicas=[replica]).losses == []


def test_a_segment_is_never_moved_away(made):
    with pytest.raises(SegscopeError, match="does not say where its bytes come from"):
        judged(made.folder("plain-0"), Change(log(60)), allow_loss=True)


def test_epochs_below_the_first_local_offset_must_survive(node):
    made = node("clean", "plain-0").harm("plain-0", harm.remove(log(0, "*"), log(30, "*"), log(60, "*")))
    with pytest.raises(SegscopeError, match="forgets that offset 0 was written in epoch 0"):
        judged(made.folder("plain-0"), write_bytes(EPOCHS, b"0\n1\n2 90\n"))


@pytest.mark.parametrize("in_place", [True, False])
def test_a_staged_file_that_is_not_the_planned_one_never_goes_into_service(made, tmp_path, monkeypatch, in_place):
    write_content = staging.write_content

    def write_another(change, *rest, **named):
        wrong = write_bytes(change.name, (made.healthy("plain-0") / log(60)).read_bytes())
        return write_content(wrong if change.name == log(30) else change, *rest, **named)

    for module in (staging, copy):
        monkeypatch.setattr(module, "write_content", write_another)
    before, flags = contents(made.folder("plain-0")), {"replicas": (made.healthy("plain-0"),)}
    with pytest.raises(SegscopeError, match="is not what its sources hold"):
        made.repair(**flags) if in_place else made.copy_to(tmp_path / "copy", **flags)
    assert contents(made.folder("plain-0")) == before and not list((tmp_path / "copy").glob("*"))

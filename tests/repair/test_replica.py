"""--from: batches are taken only from a copy that is shown to hold the same log."""

import pytest

from tests.forecast import harm
from tests.forecast.harm import EPOCH, log
from tests.format.logs import batch
from tests.repair.nodes import batches, codes, logs, shred

PAGE = harm.overwrite(log(30), 1024, bytes(1024))  # offsets 36 to 47


def as_one_segment(folder):
    whole = b"".join(data for _, data in sorted(logs(folder).items()))
    harm.both(harm.remove("0*"), harm.write(log(0), whole))(folder)


@pytest.mark.parametrize("rolled_elsewhere", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        PAGE,
        shred(0, 0),
        shred(120, 6),
        harm.bad_crc(60, 5),
        harm.both(shred(30, 9), shred(60, 0)),
        harm.write(log(30), bytes(3940)),
        harm.write(log(30), b""),
        harm.cut(log(30), 1000),
        harm.cut(log(120), 1000),
        harm.cut(log(120), 2 * harm.BATCH),
        harm.remove(log(60, "*")),
        harm.remove(log(60)),
        harm.remove(log(120, "*")),
    ],
)
def test_every_batch_comes_back(node, damage, rolled_elsewhere):
    made, other = node("clean", "plain-0").harm("plain-0", damage), node("clean", "plain-0", name="other")
    if rolled_elsewhere:
        as_one_segment(other.folder("plain-0"))
    done = made.repair(replicas=(other.root,), allow_loss=True)
    assert "copy-from-replica" in codes(done.plan.steps) and not any(step.loses for step in done.plan.steps)
    assert batches(made.folder("plain-0")) == batches(made.healthy("plain-0"))
    assert done.succeeded and done.after.findings == ()


@pytest.mark.parametrize("partition", ["txn-0", "__transaction_state-1", "__cluster_metadata-0"])
def test_what_may_not_be_cut_can_be_copied(node, partition):
    made = node("clean", partition).harm(partition, harm.overwrite(log(0), 1024, bytes(1024)))
    assert made.repair(replicas=(made.healthy(partition),)).succeeded
    assert logs(made.folder(partition)) == logs(made.healthy(partition))


def other_records(data):
    return data[: harm.BATCH] + batch(33, b"x", b"y", b"z") + data[2 * harm.BATCH :]


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        (harm.write("partition.metadata", b"version: 0\ntopic_id: b3RoZXItaWRlbnRpdHkhIQ"), "its topic id is b3Ro"),
        (harm.remove("partition.metadata"), "its topic id is missing"),
        (harm.set_field(30, 1, EPOCH, 7), "at offset 33 it has leader epoch 7"),
        (harm.set_field(30, 6, EPOCH, 7), "at offset 48 it has leader epoch 7"),
        (harm.edit(log(30), other_records), "at offset 33 it has other records"),
        (shred(30, 3), "it is damaged here too"),
        (harm.edit(log(30), lambda data: data[: 3 * harm.BATCH] + data[4 * harm.BATCH :]), "lacks some of these"),
        (harm.remove(log(30, "*"), log(60, "*"), log(90, "*"), log(120, "*")), "its log ends before"),
        (harm.remove(log(0, "*"), log(30, "*")), "it has no batch of offsets 33–35"),
    ],
)
def test_an_unfit_replica_is_refused_with_the_reason(node, difference, reason):
    made = node("clean", "plain-0").harm("plain-0", PAGE)
    other = node("clean", "plain-0", name="other").harm("plain-0", difference)
    plan = made.plan(replicas=(other.folder("plain-0"),))
    assert plan.steps == () and reason in plan.unrepaired[0].message
    plan = made.plan(replicas=(other.folder("plain-0"), made.healthy("plain-0")))
    assert plan.steps[0].source == made.healthy("plain-0")


def test_a_sibling_partition_is_no_replica(node):
    """It has the same topic id, offsets and epochs."""
    made = node("clean", "plain-0").harm("plain-0", PAGE)
    plan = made.plan(replicas=(made.healthy("plain-3"),))
    assert plan.steps == () and "has no copy of plain-0" in plan.unrepaired[0].message


def test_the_end_of_the_log_is_not_taken_from_another_leader(node):
    made = node("unclean", "plain-0").harm("plain-0", shred(120, 6))
    other = node("unclean", "plain-0", name="other").harm("plain-0", harm.set_field(120, 6, EPOCH, 9))
    assert "leader epoch 9" in made.plan(replicas=(other.root,)).unrepaired[0].message

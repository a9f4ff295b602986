"""--from: batches are taken only from a copy that is shown to hold the same log."""

import pytest

from segments.doctor.plan.result import Request
from segments.doctor.plan.run import make_plan
from tests.support.damage import harm
from tests.support.damage.harm import EPOCH, OFFSET, log
from tests.support.damage.nodes import batches, codes, logs, shred
from tests.support.logs import batch

EPOCHS = "leader-epoch-checkpoint"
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


def in_last_epoch(data, new):
    """A batch with the leader epoch of the last one in `data`."""
    return new[:12] + data[-harm.BATCH :][12:16] + new[16:]


def other_records(data):
    return data[: 9 * harm.BATCH] + in_last_epoch(data, batch(87, b"x", b"y", b"z"))


def another_leader(folder):
    """From offset 120 on, the log of a leader that this copy never followed."""
    harm.both(*(harm.set_field(120, number, EPOCH, 9) for number in range(7)))(folder)
    version, count, *rows = (folder / EPOCHS).read_text().splitlines()
    (folder / EPOCHS).write_text("".join(f"{line}\n" for line in [version, int(count) + 1, *rows, "9 120"]))


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        (harm.write("partition.metadata", b"version: 0\ntopic_id: b3RoZXItaWRlbnRpdHkhIQ"), "its topic id is b3Ro"),
        (harm.remove("partition.metadata"), "its topic id is missing"),
        (another_leader, "at offset 120 it has leader epoch 9"),
        (harm.edit(log(60), other_records), "at offset 87 it has other records"),
        (harm.set_field(30, 3, EPOCH, 7), "at offset 39 it has leader epoch 7"),
        (shred(30, 3), "it has no sound batch for offsets 39–41"),
        (harm.edit(log(30), lambda data: data[: 3 * harm.BATCH] + data[4 * harm.BATCH :]), "for offsets 39–41"),
        (harm.remove(log(30, "*"), log(60, "*"), log(90, "*"), log(120, "*")), "no sound batch for offsets 36–47"),
        (harm.remove(log(0, "*"), log(30, "*")), "no sound batch for offsets 36–47"),
    ],
)
def test_an_unfit_replica_is_refused_with_the_reason(node, difference, reason):
    made = node("clean", "plain-0").harm("plain-0", PAGE)
    other = node("clean", "plain-0", name="other").harm("plain-0", difference)
    plan = made.plan(replicas=(other.folder("plain-0"),))
    assert plan.steps == () and reason in plan.unrepaired[0].message
    done = made.repair(replicas=(other.folder("plain-0"), made.healthy("plain-0")))
    assert done.succeeded and logs(made.folder("plain-0")) == logs(made.healthy("plain-0"))


def test_a_diverged_replica_is_named_even_where_another_serves(node):
    made = node("clean", "plain-0").harm("plain-0", PAGE)
    other = node("clean", "plain-0", name="other").harm("plain-0", another_leader)
    plan = made.plan(replicas=(other.folder("plain-0"), made.healthy("plain-0")))
    (refusal,) = plan.unrepaired
    assert refusal.code == "replica-refused" and str(other.folder("plain-0")) in refusal.message
    assert {step.source for step in plan.steps} <= {made.healthy("plain-0"), None}


def test_each_batch_comes_from_whichever_replica_has_it(node):
    made = node("clean", "plain-0").harm("plain-0", PAGE)
    one = node("clean", "plain-0", name="one").harm("plain-0", shred(30, 2), shred(30, 4)).folder("plain-0")
    two = node("clean", "plain-0", name="two").harm("plain-0", shred(30, 3), shred(30, 5)).folder("plain-0")
    done = made.repair(replicas=(one, two))
    copies = [(step.source, step.first_offset) for step in done.plan.steps if step.source]
    assert copies == [(two, 36), (one, 39), (two, 42), (one, 45)]
    assert done.succeeded and logs(made.folder("plain-0")) == logs(made.healthy("plain-0"))


def test_a_cut_takes_only_what_no_replica_has(node):
    made = node("clean", "plain-0").harm("plain-0", PAGE)
    other = node("clean", "plain-0", name="other").harm("plain-0", shred(30, 3))
    done = made.repair(replicas=(other.root,), allow_loss=True)
    assert [step.loses for step in done.plan.steps if step.loses] == [((39, 41),)]
    assert batches(made.healthy("plain-0")).keys() - batches(made.folder("plain-0")).keys() == {39}


def test_what_stays_missing_is_in_the_comparison(node):
    made = node("clean", "plain-0").harm("plain-0", harm.remove(log(60, "*")))
    other = node("clean", "plain-0", name="other").harm("plain-0", shred(60, 0))
    plan = made.plan(replicas=(other.root,))
    (comparison,) = plan.partitions
    assert (comparison.restart_leaves_unreadable, comparison.repair_leaves_unreadable) == (((60, 89),), ((60, 62),))
    assert not plan.suffices


def test_a_folder_without_any_segment_is_filled(node):
    made = node("clean", "plain-0").harm("plain-0", harm.remove("0*"))
    done = made.repair(replicas=(made.healthy("plain-0"),))
    assert done.succeeded and logs(made.folder("plain-0")) == logs(made.healthy("plain-0"))


def test_a_follower_that_lags_after_a_crash_is_left_to_fetch(node):
    one_more = harm.edit(log(120), lambda data: data + in_last_epoch(data, batch(141, b"x")))
    made, ahead = node("unclean", "plain-0"), node("unclean", "plain-0", name="other").harm("plain-0", one_more)
    plan = made.plan(replicas=(ahead.root,))
    assert plan.steps == () and plan.suffices
    assert [(each.code, each.offsets) for each in plan.unrepaired] == [("replica-ahead", (141, 141))]


def test_a_sibling_partition_is_no_replica(node):
    """It has the same topic id, offsets and epochs."""
    made = node("clean", "plain-0").harm("plain-0", PAGE)
    plan = made.plan(replicas=(made.healthy("plain-3"),))
    assert plan.steps == () and "has no copy of plain-0" in plan.unrepaired[0].message


def test_the_end_of_the_log_is_not_taken_from_another_leader(node):
    made = node("unclean", "plain-0").harm("plain-0", shred(120, 6))
    other = node("unclean", "plain-0", name="other").harm("plain-0", harm.set_field(120, 6, EPOCH, 9))
    assert "leader epoch 9" in made.plan(replicas=(other.root,)).unrepaired[0].message


def test_two_gaps_that_look_like_compaction_are_filled_where_no_setting_or_checkpoint_tells_of_it(tmp_path):
    parts = [batch(offset, b"value") for offset in range(12)]
    harmed = [*parts[:2], b"", *parts[3:5], b"", *parts[6:10], parts[10][:-4] + b"lost", parts[11]]
    for copy, kept in (("harmed", harmed), ("whole", parts)):
        (folder := tmp_path / copy / "keyed-0").mkdir(parents=True)
        (folder / log(0)).write_bytes(b"".join(kept[:9]))
        (folder / log(9)).write_bytes(b"".join(kept[9:]))
    plan = make_plan(Request(paths=(tmp_path / "harmed" / "keyed-0",), replicas=(folder,))).plan
    assert [step.first_offset for step in plan.steps if step.code == "copy-from-replica"] == [2, 5, 10]


@pytest.mark.parametrize("beside", [harm.both(), harm.set_field(60, 0, OFFSET, 3)])
def test_a_replica_that_lost_a_compacted_segment_does_not_excuse_its_loss_here(node, beside):
    """The replica looks as if the cleaner had emptied the segment. This copy's indexes still show its batches."""
    cleaned = harm.write("../cleaner-offset-checkpoint", b"0\n1\nplain 0 90\n")
    made = node("clean", "plain-0").harm("plain-0", cleaned, harm.write(log(30), b""), beside)
    other = node("clean", "plain-0", name="other").harm("plain-0", cleaned, harm.remove(log(30, "*")))
    plan = made.plan(replicas=(other.root,))
    assert ("replica-unfit", (30, 59)) in [(each.code, each.offsets) for each in plan.unrepaired]
    assert not plan.suffices and all(not step.path.name.startswith(log(30, "")) for step in plan.steps)

"""Single faults that are easy to repair wrongly. Each test also passes the campaign's judge, `undo` included."""

import os

import pytest

from tests.campaign.faults import INDEXES, PAGE, SECTOR, copy_block, lose, overwrite
from tests.campaign.logs import Replica
from tests.campaign.rounds import Trial

pytestmark = pytest.mark.full


def repair_harmlessly(trial, broker, **flags):
    tally = trial.repair(broker, **flags)
    tally.add(trial.undo())
    assert not tally.failures, tally.failures_text()
    return tally


def assert_restored(trial, broker, **flags):
    repair_harmlessly(trial, broker, with_from=True, **flags)
    assert [folder for folder, case in trial.cases.items() if not case.restored] == []
    assert [case.report.named_losses for case in trial.cases.values() if case.report.named_losses] == []
    assert trial.result.returncode == 0


def test_a_lost_segment_that_the_cleaner_has_not_reached_is_noticed_and_copied(trial):
    cleaned_to = trial.original(1, "profiles-0").cleaned_to
    lose(next(path for path in trial.segments(1, "profiles-0") if int(path.stem) >= cleaned_to), *INDEXES)
    assert trial.segscope("check", trial.folder(1, "profiles-0").parent, "--strict").returncode == 1
    assert_restored(trial, 1)


def test_two_replicas_with_damage_in_neighbouring_batches_mend_each_other(trial):
    brokers = [broker for broker in (1, 2, 3) if trial.folder(broker, "ledger-0").exists()]
    neighbours = trial.original(brokers[0], "ledger-0").batches[4:6]
    for broker, batch in zip(brokers, neighbours, strict=True):
        overwrite(trial.folder(broker, "ledger-0") / batch.segment, batch.position + 30, bytes(40))
    assert_restored(trial, None, allow_loss=True)


def test_another_partitions_first_page_gives_way_to_the_replicas(trial):
    copy_block(trial.segments(1, "orders-1")[0], 0, trial.segments(1, "orders-0")[0], 0, PAGE)
    assert_restored(trial, 1, allow_loss=True)


def test_a_stale_sector_from_a_later_segment_is_replaced(trial):
    first, _, later, *_ = trial.segments(1, "payments-0")
    copy_block(later, 0, first, 3 * SECTOR, SECTOR)
    assert_restored(trial, 1)


@pytest.mark.parametrize("suffixes", [(), INDEXES], ids=["alone", "with its indexes"])
def test_a_lost_first_segment_is_copied(trial, suffixes):
    lose(trial.segments(1, "orders-0")[0], *suffixes)
    assert_restored(trial, 1)


def test_a_cleaned_segment_that_was_cut_short_is_completed(trial):
    os.truncate(trial.segments(1, "balances-0")[1], 3 * SECTOR)
    assert_restored(trial, 1)


@pytest.mark.parametrize("with_from", [True, False])
def test_another_topics_batches_are_never_renumbered_into_the_log(trial, with_from):
    for number in range(4):
        source, target = trial.segments(1, f"orders-{number}")[2], trial.segments(1, f"events-{number}")[1]
        copy_block(source, 0, target, 0, 2 * SECTOR)
        assert Replica(target.parent).batches != trial.original(1, f"events-{number}").batches
    if with_from:
        assert_restored(trial, 1, allow_loss=True)
    else:
        repair_harmlessly(trial, 1, allow_loss=True)


@pytest.mark.parametrize(("source", "target"), [(("0", 28), ("1", 57)), (("1", 171), ("0", 28))])
def test_a_foreign_batch_of_the_same_size_is_not_taken_for_a_flipped_bit(trial, source, target):
    """Its offset is one bit away from one of the many that the cleaned segment has room for."""
    source, target = (trial.folder(1, f"__transaction_state-{n}") / f"{base:020}.log" for n, base in (source, target))
    copy_block(source, 0, target, 0, 130)
    repair_harmlessly(trial, 1, allow_loss=True)
    assert "restore-offset" not in [step["code"] for step in trial.printed["steps"]]


@pytest.fixture
def crashed(states, tmp_path):
    return Trial(states["crashed"], tmp_path)


@pytest.mark.parametrize("suffixes", [(), (*INDEXES, ".snapshot")], ids=["alone", "without a trace"])
def test_after_a_crash_the_last_segment_is_copied_behind_a_destroyed_one(crashed, suffixes):
    *_, before, last = crashed.segments(1, "orders-3")
    overwrite(before, 0, bytes(before.stat().st_size))
    lose(last, *suffixes)
    assert_restored(crashed, 1)


def test_after_a_crash_an_emptied_last_segment_is_filled_where_another_is_lost_too(crashed):
    *_, before, last = crashed.segments(1, "orders-1")
    lose(before, *INDEXES)
    os.truncate(last, 0)
    assert_restored(crashed, 1)


@pytest.mark.parametrize("name", ["ticks-0", "prices-0"])
def test_foreign_batches_beyond_the_end_of_every_replica_do_not_pass_for_the_end(crashed, name):
    source, target = crashed.segments(1, "events-3")[-1], crashed.segments(1, name)[-1]
    assert int(source.stem) > crashed.original(1, name).batches[-1].last
    copy_block(source, 0, target, 0, PAGE)
    assert_restored(crashed, 1)


def test_the_leftovers_of_an_earlier_deletion_do_not_excuse_a_lost_first_segment(trial):
    first = trial.segments(1, "trimmed-1")[0]
    first.with_name(f"{0:020}.log.deleted").write_bytes(trial.segments(1, "ticks-0")[0].read_bytes())
    lose(first, *INDEXES)
    assert_restored(trial, 1)


def batches_in(trial, broker, segment):
    return [each for each in trial.original(broker, segment.parent.name).batches if each.segment == segment.name]


def test_a_last_batch_that_stands_alone_behind_a_foreign_block_stays(trial):
    targets = [trial.segments(1, name)[-1] for name in ("orders-0", "orders-2", "orders-4", "events-0", "events-1")]
    source = trial.segments(1, "__consumer_offsets-1")[-2]
    targets = [each for each in targets if len(batches_in(trial, 1, each)) > 4]
    assert targets
    for target in targets:
        batches = batches_in(trial, 1, target)
        start = batches[1].position + 20
        copy_block(source, 0, target, start, batches[-1].position - 10 - start)
    repair_harmlessly(trial, 1, allow_loss=True)


def test_what_no_replica_has_of_a_lost_segment_behind_a_cut_is_named(trial):
    _, damaged, lost, *_ = trial.segments(1, "orders-0")
    os.truncate(damaged, batches_in(trial, 1, damaged)[-1].position + 30)
    lose(lost, *INDEXES)
    for broker in (2, 3):
        folder = trial.folder(broker, "orders-0")
        for name, batch in ((damaged.name, -1), (lost.name, -3)):
            overwrite(folder / name, batches_in(trial, broker, folder / name)[batch].position + 30, bytes(40))
    repair_harmlessly(trial, 1, with_from=True, allow_loss=True)


def test_a_first_segment_that_every_replica_has_lost_is_named(trial):
    for broker in (1, 2, 3):
        lose(trial.segments(broker, "trimmed-1")[0], *INDEXES)
    trial.repair(1, with_from=True)
    case = trial.cases[trial.folder(1, "trimmed-1")]
    assert case.missing and not case.unnamed()


def test_replicas_that_lost_a_cleaned_segment_do_not_prove_that_a_cut_loses_nothing(trial):
    own, lost, emptied = (trial.folder(broker, "__consumer_offsets-1") / f"{144:020}.log" for broker in (1, 2, 3))
    overwrite(own, SECTOR, bytes(3 * SECTOR))
    lose(lost, *INDEXES)
    os.truncate(emptied, 0)
    repair_harmlessly(trial, 1, with_from=True, allow_loss=True)


def test_foreign_batches_where_a_cleaned_replica_has_none_give_way(trial):
    copy_block(trial.segments(1, "profiles-1")[0], 0, trial.segments(1, "__consumer_offsets-2")[0], 0, 2 * SECTOR)
    assert_restored(trial, 1)


def test_zeros_that_end_inside_a_batchs_offset_are_not_trimmed_as_padding(trial):
    first = trial.segments(1, "orders-0")[0]
    overwrite(first, 0, bytes(batches_in(trial, 1, first)[5].position + 8))
    os.truncate(first.with_suffix(".timeindex"), 0)
    repair_harmlessly(trial, 1)
    assert "trim" not in [step["code"] for step in trial.printed["steps"]]


def test_the_epochs_of_a_tiered_partitions_remote_part_survive(trial):
    """The first two segments are only in remote storage, and the checkpoint lacks its newest row."""
    folder, segments = trial.folder(1, "orders-0"), trial.segments(1, "orders-0")
    for segment in segments[:2]:
        lose(segment, *INDEXES, ".snapshot")
    starts = folder.parent / "log-start-offset-checkpoint"
    write_checkpoint(starts, [*starts.read_text().splitlines()[2:], "orders 0 0"])
    epochs = folder / "leader-epoch-checkpoint"
    rows = epochs.read_text().splitlines()[2:]
    assert sum(int(row.split()[1]) < int(segments[2].stem) for row in rows) > 1
    write_checkpoint(epochs, rows[:-1])

    trial.repair(1)
    assert epochs.read_text().splitlines()[2:] == rows


def write_checkpoint(path, rows):
    path.write_text("".join(f"{line}\n" for line in [0, len(rows), *rows]))


@pytest.mark.parametrize("allow_loss", [False, True])
def test_intact_batches_between_a_zeroed_block_and_a_stale_one_stay(trial, allow_loss):
    size = 2 * SECTOR
    for name in ("orders-3", "orders-4", "payments-0", "__transaction_state-1"):
        target = trial.segments(1, name)[0]
        copy_block(trial.segments(1, "profiles-1")[1], 0, target, 2 * size, size)
        overwrite(target, 0, bytes(size))
    repair_harmlessly(trial, 1, allow_loss=allow_loss)


def test_an_intact_batch_stays_though_its_first_zero_also_ends_a_stale_batch(trial):
    target = trial.segments(1, "orders-3")[-1]
    intact = batches_in(trial, 1, target)[-1]
    stale = next(each for each in trial.original(1, "events-0").batches if each.data.endswith(b"\0")).data
    overwrite(target, 0, stale.rjust(intact.position + 1, b"\xff"))
    repair_harmlessly(trial, 1, allow_loss=True)
    assert intact.data in target.read_bytes()


def test_a_doubtful_block_in_a_cleaned_segment_is_named_with_the_offsets_that_it_may_have_replaced(trial):
    for broker in (1, 2, 3):
        if trial.folder(broker, "prices-0").exists():
            overwrite(trial.segments(broker, "prices-0")[0], 0, bytes(2 * SECTOR))
    copy_block(trial.segments(2, "prices-1")[0], 0, trial.segments(2, "prices-0")[0], 0, 2 * SECTOR)
    repair_harmlessly(trial, 2, with_from=True, allow_loss=True)
    assert "unconfirmed-batches" in [each["code"] for each in trial.printed["unrepaired"]]

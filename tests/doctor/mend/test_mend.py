"""Mends restore the very bytes that Kafka wrote, or change nothing."""

import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segments.doctor.mend.bit import locate_flip
from segments.doctor.plan.result import Request
from segments.doctor.plan.run import make_plan
from segments.format.source import read_bytes
from tests.support.damage import harm
from tests.support.damage.harm import BATCH, EPOCH, LENGTH, MAGIC, OFFSET, log, set_field
from tests.support.damage.nodes import batches, codes, logs, shred
from tests.support.logs import batch, flipped, legacy


@given(st.integers(0, 40_000), st.data())
def test_a_flipped_bit_is_located(size, data):
    for whole, is_legacy, crc_at in ((batch(0, bytes(size)), False, 17), (legacy(0, bytes(size)), True, 12)):
        bit = data.draw(st.integers(8 * crc_at, 8 * len(whole) - 1))
        assert locate_flip(flipped(whole, bit), legacy=is_legacy)[:2] == divmod(bit, 8)
        assert locate_flip(whole, legacy=is_legacy) is None


def test_two_flipped_bits_are_never_taken_for_one():
    whole, chance = batch(0, bytes(300)), random.Random(1)
    for _ in range(300):
        one, other = chance.sample(range(8 * 17, 8 * len(whole)), 2)
        assert locate_flip(flipped(flipped(whole, one), other)) is None


def planned(folder, name, **flags):
    """The plan for a partition folder, and the file as the plan would leave it."""
    plan, commits, *_ = make_plan(Request(paths=(folder,), **flags))
    for change in (change for commit in commits for change in commit.changes if change.name == name):
        with change.content() as source:
            return plan, read_bytes(source, 0, source.size)
    return plan, (folder / name).read_bytes()


def every_flip(made, base_offset, number, bits, undone=()):
    path = made.folder("plain-0") / log(base_offset)
    whole, wrong = path.read_bytes(), []
    for bit in bits:
        path.write_bytes(flipped(whole, 8 * BATCH * number + bit))
        plan, mended = planned(path.parent, path.name)
        if mended != whole or not plan.suffices:
            wrong.append((divmod(bit, 8), codes(plan.steps), codes(plan.unrepaired)))
    assert wrong == list(undone)


PLACES = {"first of the log": (0, 0), "ends a segment": (30, 9), "starts an epoch": (60, 5), "last": (120, 6)}
TO_THE_EPOCH_BEFORE = 8 * 15 + 1


@pytest.mark.parametrize(("base", "place"), [("clean", "last"), *(("unclean", place) for place in PLACES)])
def test_a_flip_in_any_byte_of_the_header_is_taken_back(node, base, place):
    every_flip(node(base, "plain-0"), *PLACES[place], [8 * byte + byte * 3 % 8 for byte in range(62)])


@pytest.mark.full
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("base", ["clean", "unclean"])
def test_every_bit_of_the_header_is_taken_back(node, base, place):
    bits = [bit for bit in range(8 * 62) if (place, bit) != ("starts an epoch", TO_THE_EPOCH_BEFORE)]
    every_flip(node(base, "plain-0"), *PLACES[place], bits)


@pytest.mark.parametrize("base", ["clean", "unclean"])
def test_where_an_epoch_starts_a_batch_late_the_log_is_believed_as_kafka_believes_it(node, base):
    """The batch fits between its neighbours, and a wrong digit in the checkpoint would look the same."""
    rebuilt = [(divmod(TO_THE_EPOCH_BEFORE, 8), ["rebuild-epochs"], [])]
    every_flip(node(base, "plain-0"), *PLACES["starts an epoch"], [TO_THE_EPOCH_BEFORE], undone=rebuilt)


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [
        (OFFSET, 5000, "restore-offset"),
        (OFFSET, -7, "restore-offset"),
        (LENGTH, 1 << 30, "restore-length"),
        (LENGTH, 0, "restore-length"),
        (EPOCH, 4096, "restore-epoch"),
        (MAGIC, 0, "restore-magic"),
        (MAGIC, 77, "restore-magic"),
    ],
)
def test_a_field_outside_the_crc_is_restored(node, field, value, code):
    made = node("unclean", "plain-0").harm("plain-0", set_field(90, 4, field, value))
    done = made.repair()
    (step,) = done.plan.steps
    assert (step.code, step.position, step.first_offset, step.last_offset, step.loses) == (
        code,
        4 * BATCH,
        102,
        104,
        (),
    )
    assert done.succeeded and logs(made.folder("plain-0")) == logs(made.healthy("plain-0"))


@pytest.mark.full
@pytest.mark.parametrize("base", ["clean", "unclean"])
@pytest.mark.parametrize(("shredded", "moved"), [(3, 4), (5, 4), (4, 5)])
def test_a_wrong_offset_beside_other_damage_follows_its_sound_neighbour(node, base, shredded, moved):
    made = node(base, "plain-0").harm("plain-0", shred(120, shredded), set_field(120, moved, OFFSET, 1 << 24))
    assert made.repair(allow_loss=True).succeeded
    assert {120 + 3 * shredded} == batches(made.healthy("plain-0")).keys() - batches(made.folder("plain-0")).keys()


@pytest.mark.parametrize(("field", "value"), [(OFFSET, 5000), (EPOCH, 77)])
def test_a_field_that_no_second_witness_confirms_needs_allow_guess(tmp_path, field, value):
    """These batches have no producer, and the folder no index."""
    folder = loose(tmp_path, *(batch(offset, b"a") for offset in range(7)))
    whole, at = (folder / log(0)).read_bytes(), 3 * len(batch(0, b"a"))
    start, size = (0, 8) if field == OFFSET else (12, 4)
    harm.overwrite(log(0), at + start, value.to_bytes(size))(folder)
    plan, after = planned(folder, log(0))
    assert after != whole and [each.needs[0] for each in plan.unrepaired if each.code == "needs-guess"] == [
        "--allow-guess"
    ]
    plan, after = planned(folder, log(0), allow_guess=True)
    assert after == whole and "it is a guess" in plan.steps[0].message


def test_thousands_of_flipped_bits_are_all_mended_and_the_plan_is_complete(tmp_path):
    parts = [batch(offset, b"value") for offset in range(6000)]
    folder = loose(tmp_path, *(flipped(part, 8 * 65) if number % 2 else part for number, part in enumerate(parts)))
    plan, after = planned(folder, log(0))
    assert after == b"".join(parts) and plan.complete and plan.suffices


def loose(tmp_path, *parts):
    folder = tmp_path / "loose-0"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / log(0)).write_bytes(b"".join(parts))
    return folder


def test_an_offset_with_several_possible_values_is_left_alone(tmp_path):
    folder = loose(tmp_path, batch(0, b"a"), batch(1, b"b"), batch(900, b"c"), batch(10, b"d"), batch(11, b"e"))
    plan, after = planned(folder, log(0))
    (left,) = (each for each in plan.unrepaired if each.severity == "error")
    assert "any of 8 values, from 2 to 9" in left.message
    assert after == (folder / log(0)).read_bytes() and not plan.suffices


@pytest.mark.parametrize(("offset", "stays"), [(3, True), (27_443_619, False)])
def test_an_offset_between_damage_and_a_wrong_length_needs_a_witness(tmp_path, offset, stays):
    """A block that ends inside the last header. The harmed batch before it still says which offset comes next."""
    parts = [batch(number, b"some value") for number in range(4)]
    folder = loose(tmp_path, *parts[:2], parts[2][:-6], b"\xd3" * 6, offset.to_bytes(8), b"\xd3" * 3, parts[3][11:])
    plan, after = planned(folder, log(0), allow_loss=True)
    assert after == b"".join(parts[:2] + parts[3:] * stays)
    assert [step.loses for step in plan.steps if step.code == "cut"] == [((2, 2 if stays else None),)]


def test_long_odds_need_allow_guess(tmp_path):
    """A batch of 53,704 bytes is the largest at odds of 1 in 10,000."""
    overhead = len(batch(1, bytes(50_000))) - 50_000
    for size, needs_flag in ((53_704, False), (53_705, True)):
        parts = batch(0, b"a"), batch(1, bytes(size - overhead)), batch(2, b"c")
        folder = loose(tmp_path, flipped(b"".join(parts), 8 * 30_000))
        plan, after = planned(folder, log(0))
        assert (after != b"".join(parts)) == needs_flag == ("needs-guess" in codes(plan.unrepaired))
        plan, after = planned(folder, log(0), allow_guess=True)
        assert after == b"".join(parts)
        assert plan.steps[0].odds == 8 * (size - 17) / 2**32
        assert f"1 in {9_999 if needs_flag else 10_000:,}" in plan.steps[0].message


@pytest.mark.parametrize("magic", [0, 1])
def test_legacy_batches_are_mended_too(tmp_path, magic):
    parts = [legacy(offset, b"value %d" % offset, magic=magic) for offset in range(5)]
    for byte in range(len(parts[2])):
        folder = loose(tmp_path, flipped(b"".join(parts), 8 * (2 * len(parts[0]) + byte) + byte % 8))
        assert planned(folder, log(0))[1] == b"".join(parts), byte


@pytest.mark.parametrize("foreign", [(12, 13, 15), (5, 6, 7)])
def test_a_neighbour_from_the_same_stale_block_is_no_witness_of_an_offset(tmp_path, foreign):
    """With one bit changed, the first batch of the block would fit before the second."""
    own = [batch(offset, b"own") for offset in range(30)]
    block = [batch(offset, b"foreign") for offset in ((foreign[0] - 1) ^ 32, *foreign)]
    folder = loose(tmp_path, *own[:3], own[3][:-9], *block, own[19][30:], *own[20:])
    plan, after = planned(folder, log(0), allow_loss=True)
    assert "restore-offset" not in codes(plan.steps) and batch(foreign[0] - 1, b"foreign") not in after

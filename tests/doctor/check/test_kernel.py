"""The check's part of the C kernel and its twin give the same answers."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segments.format.audit import Audit
from segments.format.batch import HEADER_SIZE, Trait
from segments.format.build import Producer
from segments.format.kernel import twin
from segments.replay.indexes import IndexBuilder
from tests.support.batches import NewRecord, build_batch
from tests.support.logs import flipped, legacy, patched, plain_batches
from tests.support.strategies import batches, entries, mangled

BATCHES = plain_batches(12, size=3)


@st.composite
def segments(draw):
    """A log and its own indexes, each perhaps spoilt."""
    log, builder = b"".join(BATCHES), IndexBuilder(0, draw(st.sampled_from([0, 150, 400])))
    built = builder.add(log)
    files = [log + draw(mangled(batches | entries)), bytes(built.offset_index), bytes(built.time_index)]
    header_bytes = st.builds(
        lambda n, at: n * len(BATCHES[0]) + at, st.integers(0, 11), st.sampled_from([0, 7, 15, 42])
    )
    for which in draw(st.lists(st.integers(0, 2), max_size=2)):
        position = draw(st.integers(0, len(files[which])) if which else header_bytes)
        files[which] = patched(files[which], position, draw(st.binary(min_size=1, max_size=1)))
    return files


@settings(max_examples=200)
@given(segments(), st.integers(0, 12), st.integers(0, 2))
def test_audit(native, files, split, lost):
    log, *indexes = files
    cuts = split * len(BATCHES[0]), (split + lost) * len(BATCHES[0])
    first = (log[: cuts[0]], True, 0, 0, *indexes, Audit())
    summary, marks, state = twin.audit(*first)
    assert native.audit(*first) == (summary, marks, state)
    second = (log[cuts[1] :], lost < 2, cuts[1], 0, *indexes, Audit(*state)._replace(resumed=int(lost > 0)))
    assert native.audit(*second) == twin.audit(*second)


@pytest.mark.parametrize("seed", range(40))
def test_long_stretches_of_like_batches_with_rare_changes(native, seed):
    rng, log, offset, epoch = random.Random(seed), b"", 0, 0

    def rarely(usual, *others):
        return rng.choice(others) if rng.random() < 0.01 else usual

    for number in range(300):
        offset, epoch = offset + rarely(0, 5, -1), epoch + rarely(0, 1)
        records = [NewRecord(number + rng.randrange(9), None, bytes(rarely(rng.randrange(99), 900)))] * rarely(1, 3)
        kind = {"producer": Producer(rarely(-1, 7)), "flags": rarely(0, Trait.CONTROL), "codec": rarely("none", "lz4")}
        log += rarely(build_batch(records, offset, leader_epoch=epoch, **kind), legacy(offset, b"old"))
        offset += len(records)
    index = IndexBuilder(0, 4096).add(log[: twin.scan(log, True)[0]][: rng.choice([len(log), 9000])])
    log = flipped(log, rng.randrange(8 * len(log))) if seed % 2 else log
    assert native.scan(log, True) == twin.scan(log, True)
    arguments = (log, True, 0, 0, bytes(index.offset_index), bytes(index.time_index), Audit())
    assert native.audit(*arguments) == twin.audit(*arguments)


@given(segments())
def test_rising_entries(native, files):
    for timed, index in enumerate(files[1:]):
        assert native.rising_entries(index, timed) == twin.rising_entries(index, timed)


@settings(max_examples=200)
@given(mangled(batches | entries))
def test_doubtful_batches(native, log):
    assert native.doubtful_batches(log) == twin.doubtful_batches(log)


@given(st.lists(st.sampled_from(BATCHES), max_size=3), st.sampled_from([b"\0", b"\0mark"]), st.data())
def test_bodies_match(native, some, mark, data):
    whole = b"".join(each[:HEADER_SIZE] for each in some), mark.join(each[HEADER_SIZE:] for each in some)
    assert native.bodies_match(*whole, mark)
    headers, bodies = (data.draw(st.just(each) | mangled(st.just(each))) for each in whole)
    assert native.bodies_match(headers, bodies, mark) == twin.bodies_match(headers, bodies, mark)

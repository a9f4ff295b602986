"""The check's part of the C kernel and its twin give the same answers."""

from hypothesis import given, settings
from hypothesis import strategies as st

from segments.format.audit import Audit
from segments.format.kernel import twin
from segments.replay.indexes import IndexBuilder
from tests.format.logs import patched, plain_batches
from tests.format.test_kernel import batches, entries, mangled, native

__all__ = ["native"]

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
    first = (log[: cuts[0]], 0, 0, *indexes, Audit())
    marks, state = twin.audit(*first)
    assert native.audit(*first) == (marks, state)
    second = (log[cuts[1] :], cuts[1], 0, *indexes, Audit(*state)._replace(resumed=int(lost > 0)))
    assert native.audit(*second) == twin.audit(*second)


@given(segments())
def test_rising_entries(native, files):
    for timed, index in enumerate(files[1:]):
        assert native.rising_entries(index, timed) == twin.rising_entries(index, timed)


@settings(max_examples=200)
@given(mangled(batches | entries))
def test_doubtful_batches(native, log):
    assert native.doubtful_batches(log) == twin.doubtful_batches(log)

"""The C kernel and its twin give the same answers."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segments.format.batch import CRC_FROM
from segments.format.kernel import twin
from tests.support.batches import NewRecord, build_batch
from tests.support.checkout import ROOT
from tests.support.strategies import batches, entries, longs, mangled, payloads, records


def test_the_twin_has_every_function(native):
    assert [name for name in dir(native) if not name.startswith("_") and not callable(getattr(twin, name, None))] == []


@given(st.binary(max_size=64), st.integers(1, 80), st.integers(0, 7), st.integers(0, (1 << 32) - 1))
def test_crc32c(native, data, repeats, skip, seed):
    view = memoryview(data * repeats)[skip:]
    assert native.crc32c(view, seed) == twin.crc32c(view, seed)


@pytest.mark.parametrize(("wish", "name"), [("portable", "portable CRC-32C"), ("python", "Python kernel")])
def test_the_other_paths_give_the_standard_check_value(native, wish, name):
    program = "from segments.format.kernel import kernel as k; print(k.describe(), k.crc32c(b'123456789'))"
    environment = {**os.environ, "SEGSCOPE_KERNEL": wish}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment, text=True)
    assert printed.endswith(f"{name} {0xE3069283}\n")


@settings(max_examples=200)
@given(mangled(batches | entries), st.booleans())
def test_scan(native, data, verify):
    assert native.scan(data, verify) == twin.scan(data, verify)


@settings(max_examples=200)
@given(mangled(batches | entries | st.binary(max_size=30)), st.integers(0, 80), st.integers(0, 600), st.data())
def test_find_batch(native, log, skip, credit, data):
    view = memoryview(log)[skip : len(log) - data.draw(st.integers(0, 20))]
    arguments = (view, data.draw(st.integers(0, len(view))), len(view) + data.draw(st.integers(0, 30)), credit)
    assert native.find_batch(*arguments) == twin.find_batch(*arguments)


@settings(max_examples=200)
@given(mangled(records), st.integers(0, 6), longs, longs, st.booleans())
def test_records(native, body, most, offset, timestamp, fixed):
    arguments = (body, 0, most, offset, timestamp, fixed)
    assert native.parse_records(*arguments) == twin.parse_records(*arguments)
    assert native.count_records(body) == twin.count_records(body)


@given(mangled(batches | entries), st.integers(-1, 3), st.integers(2, 9) | longs, st.sampled_from([0, 1, 2, 63, 64]))
def test_sum_buckets(native, data, lowest, highest, shift):
    assert native.sum_buckets(data, lowest, highest, shift) == twin.sum_buckets(data, lowest, highest, shift)


@st.composite
def plain_logs(draw):
    """Batches that mostly follow on from each other, and are mostly alike."""
    contents = st.lists(st.builds(NewRecord, st.integers(-1, 9), payloads, payloads), min_size=1, max_size=2)
    unusual = [{}] * 8 + [{"leader_epoch": 4}, {"flags": 8}, {"flags": 16}, {"codec": "gzip"}]
    offsets = [2 * number - draw(st.sampled_from([0, 0, 0, 2])) for number in range(1, 5)]
    return b"".join(build_batch(draw(contents), offset, **draw(st.sampled_from(unusual))) for offset in offsets)


@given(mangled(plain_logs()), st.integers(-3, 3), st.sampled_from([None, None, b""]), st.sampled_from([b"", b"\2"]))
def test_plain_records(native, data, since, key, needle):
    assert native.plain_records(data, since, 8, key, needle) == twin.plain_records(data, since, 8, key, needle)


def test_json_lines_of_every_kind_of_character_and_of_what_only_looks_like_one(native):
    leads, edges = range(0x7F, 0x100), (0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0)
    texts = [bytes(range(128)), b"\xef\xbf\xbf", b"\xf4\x8f\xbf\xbf", b"\xe2\x82a", b"\xf0\x9f\x98a"]
    texts += (bytes([lead, second, 0x80, 0xBF])[:size] for lead in leads for second in edges for size in (1, 2, 3, 4))
    arguments = [(0, 0, None, text, ()) for text in texts], b"{", b"", b"", True
    assert native.json_lines(*arguments) == twin.json_lines(*arguments)


texts = payloads | st.lists(st.text(max_size=2) | st.just("plain" * 4)).map(lambda parts: "".join(parts).encode())


@given(
    st.lists(st.tuples(longs, st.just(-1) | longs, texts, texts, st.lists(st.tuples(texts, texts)).map(tuple))),
    st.booleans(),
)
def test_json_lines(native, parsed, with_payloads):
    arguments = parsed, b"{start", b"middle", b"end", with_payloads
    assert native.json_lines(*arguments) == twin.json_lines(*arguments)


def test_framed_places(native):
    parts = [None, b"", b"\0", b"\1a", b"\2", b"_", b"\x80"]
    headers = [(), *(((b"a", b"_"), (name, None)) for name in parts[1:])]
    parsed = [(0, 0, key, value, each) for key in parts for value in parts for each in headers]
    assert native.framed_places(parsed) == twin.framed_places(parsed)


@pytest.mark.parametrize("sizes", [(0, 9, 30), (30, 0, 9), (9, 30, 0), (5, 800, 5), (1, 2, 3), (4, 6, 7)])
def test_short_batches_that_share_the_crc_lanes_are_each_verified(native, sizes):
    batches = [build_batch([NewRecord(0, None, b"v" * size)], offset) for offset, size in enumerate(2 * sizes)]
    log, start = b"".join(batches), 0
    assert native.scan(log, True)[0] == len(log)
    for batch in batches:
        for position in range(start + CRC_FROM - 4, start + len(batch)):
            harmed = bytearray(log)
            harmed[position] ^= 16
            assert native.scan(harmed, True)[0] == start
        start += len(batch)

"""A large batch is moved and changed in place, and gives the bytes that an ordinary one gives."""

import base64
import json
from contextlib import contextmanager
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segments.engine import cleaner_bench, lines
from segments.engine.options import ProducerOptions
from segments.engine.perf import Workload
from segments.engine.producer import ProducerRecord
from segments.engine.record_input import RecordReader
from segments.errors import SegscopeError
from segments.format import batch, bulk, codecs
from segments.format.batch import CODECS
from segments.format.bulk_codecs import compressed_pieces
from tests.engine.helpers import DAY, batches, keyed


@contextmanager
def all_is_large(chunk=7):
    with pytest.MonkeyPatch.context() as patch:
        for module in (batch, bulk, cleaner_bench):
            patch.setattr(module, "LARGE", 8)
        patch.setattr(bulk, "LONG_FIELD", 4)
        patch.setattr(bulk, "PIECE", 5)
        patch.setattr(lines, "_CHUNK", chunk)
        yield


def parsed(path, *options):
    """The records as they would be stored and the notes, or the refusal."""
    reader = RecordReader(*options)
    try:
        with path.open("rb") as file:
            found = [
                (b"".join(map(bulk.view_of, bulk.record_parts(0, 0, *record[:3]))), *record[3:])
                for record in reader.read(file.fileno())
            ]
    except SegscopeError as error:
        return error.message
    return found, reader.notes


def assert_read_alike(path, data, chunk, *options):
    path.write_bytes(data)
    ordinary = parsed(path, *options)
    with all_is_large(chunk):
        assert parsed(path, *options) == ordinary


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("large") / "input"


@given(
    st.lists(st.sampled_from([*(bytes([c]) for c in b"\t\t,: \n\xe9"), b"NULL", b"some words", "größe".encode()])),
    st.fixed_dictionaries(
        dict.fromkeys(("parse.key", "parse.headers", "ignore.error"), st.sampled_from(["true", "false"])),
        optional={"null.marker": st.sampled_from(["NULL", ""])},
    ),
    st.integers(4, 30),
)
def test_long_text_lines(path, words, properties, chunk):
    assert_read_alike(path, b"start" + b"".join(words), chunk, "text", properties)


texts = st.text(st.sampled_from('ab"\\/\n\0ué€😀'), max_size=150)
values = st.recursive(texts | st.none() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner))
encoded = st.binary(max_size=40).map(lambda data: base64.b64encode(data).decode()) | st.text("QUJD=é", max_size=13)
others = {"key": texts, "headers": st.dictionaries(texts, texts), "decoded": values}


@given(
    st.fixed_dictionaries({"value": values}, optional=others) | st.fixed_dictionaries({"value_base64": encoded}),
    st.booleans(),
    st.integers(4, 30),
)
def test_long_json_lines(path, fields, escaped, chunk):
    assert_read_alike(path, json.dumps(fields, ensure_ascii=escaped).encode(), chunk, "jsonl")


@pytest.mark.parametrize(
    "line",
    [
        b'{"value": "~", "key" 1}',
        b'{"value": "~',
        b'{"value": "~\\x~"}',
        b'{"value": "~\t~"}',
        b'{"value": "~\xe9~"}',
        b'{"value": "~\\ud83d~"}',
        b'{"value": "v", "decoded": "~\\ud83d"}',
        b'{"value": "v", "partition": "~"}',
        b'{"value": "v", "timestamp": "1970-01-01T00:00:01Z"}',
        b'["~"]',
        b'"~"',
        b" " * 40,
    ],
)
def test_odd_long_json_lines(path, line):
    assert_read_alike(path, line.replace(b"~", "größe ".encode() * 20), 7, "jsonl")


@pytest.mark.parametrize(("codec", "level"), [*((codec, None) for codec in CODECS[1:]), ("gzip", 0), ("lz4", 3)])
def test_compressing_in_pieces(monkeypatch, codec, level):
    monkeypatch.setattr(bulk, "LARGE", 8)
    data = Random(0).randbytes(bulk.PIECE) + b"words and more words " * 60_000
    assert b"".join(compressed_pieces(codec, memoryview(data), level)) == codecs.compress(codec, data, level)


def test_moving_spares_the_neighbours():
    data, line, out = Random(0).randbytes(1_500_000).hex().encode(), lines.long_text(), bytearray()
    line.write(b" ".join([data] * 3))
    first, second, third = line.split(b" ")
    bulk.move((second, first, third), out)
    assert out == data * 3


@pytest.mark.parametrize("codec", CODECS)
def test_a_history_of_large_batches(make, codec):
    def history():
        box, stages = make({"cleanup.policy": "compact", "segment.bytes": 5000}, brokers=2), []
        options = {"codec": codec, "batch_records": 30}
        box.broker(2, "kill")
        box.perf("t", 8, 300, options=ProducerOptions(**options), workload=Workload(key_range=5))
        box.produce("t", keyed(20, 20, first=10), ProducerOptions(**options, transactional_id="a"))
        box.produce("t", keyed(9), ProducerOptions(**options, transactional_id="a", ending="abort"))
        # A delete horizon makes each of these records longer.
        box.produce("t", [ProducerRecord(b"%d" % n, None) for n in range(3, 40)], ProducerOptions(**options))
        box.produce("t", keyed(70, 8), ProducerOptions(**options, idempotent=True))
        box.broker(2, "start")
        for _ in range(2):
            stages.append([batches(box, broker=broker) for broker in (1, 2)])
            box.roll("t")
            box.compact("t", force=True)
            stages.append([batches(box, broker=broker) for broker in (1, 2)])
            box.produce("t", keyed(2), ProducerOptions(**options))
            box.advance_clock(2 * DAY)
        return stages

    ordinary = history()
    with all_is_large():
        assert history() == ordinary
    assert ordinary[0] != ordinary[1]

"""Records that are larger than the buffers through which they pass."""

import json

import pytest

from segments.engine.lines import read_lines
from segments.engine.options import ProducerOptions
from segments.engine.producer import ProducerRecord
from segments.engine.record_input import RecordReader
from segments.format.limits import MIB
from segments.format.records import iter_records
from tests.support.sandboxes import batches

LONG = "größe 😀 " * 100_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("format", "line"),
    [("text", f"k\t{LONG}"), ("jsonl", json.dumps({"key": "k", "value": LONG}))],
    ids=["text", "jsonl"],
)
def test_a_line_that_takes_many_reads(tmp_path, format, line, encoding):
    (path := tmp_path / "input").write_bytes(f"{line}\r\n{line}".encode(encoding))
    with path.open("rb") as file:
        records = list(RecordReader(format, {"parse.key": "true"}).records(read_lines(file.fileno())))
    assert [(record.key, record.value) for record in records] == [(b"k", LONG.encode())] * 2


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_large_batch_is_thinned(make, codec):
    box = make({"cleanup.policy": "compact", "max.message.bytes": 20 * MIB})
    records = [ProducerRecord(key, bytes([number]) * (2 * MIB)) for number, key in enumerate([b"a", b"b", b"a"])]
    box.produce("t", records, ProducerOptions(codec=codec, batch_size=20 * MIB, max_request_size=20 * MIB))
    box.roll("t")
    box.compact("t", force=True)
    [batch] = batches(box)
    assert batch.codec == codec
    assert [(each.offset, each.value) for each in iter_records(batch)] == [(1, records[1].value), (2, records[2].value)]

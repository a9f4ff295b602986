"""What `produce` makes of the files that people really have."""

import pytest

from segments.engine.lines import read_lines
from segments.engine.producer import ProducerRecord
from segments.engine.record_input import RecordReader
from segments.errors import SegscopeError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_are_the_same_however_the_file_was_saved(tmp_path, encoding, ending):
    lines = ["größe", "", "x" * (262_144 - 8 - 2 * len(ending)), "y" * 600_000, "no end"]
    (path := tmp_path / "input").write_bytes(ending.join(lines).encode(encoding))
    with path.open("rb") as file:
        assert list(read_lines(file.fileno())) == [line.encode() for line in lines]


def test_json_values_need_not_be_strings():
    lines = [b'{"key": 7, "value": {"a": [1]}, "headers": {"h": "v"}, "timestamp": "1970-01-01T00:00:01Z"}', b" "]
    assert list(RecordReader("jsonl").records(lines)) == [ProducerRecord(b"7", b'{"a":[1]}', [(b"h", b"v")], 1000)]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b'{"value": ', "not JSON at column"),
        (b"1", "one JSON object"),
        (b"[", "a JSON array"),
        (b'{"key": "k"}', "for a tombstone"),
        (b'{"vaule": "v"}', "did you mean 'value'"),
        (b'{"value_base64": "*"}', "not base64"),
        (b'{"value": "caf\xe9"}', "not UTF-8"),
        (b'{"value": "\\ud800"}', "surrogate"),
        (b'{"value": "v", "partition": 1.5}', "whole number"),
        (b'{"value": "v", "headers": [1]}', "must be a list"),
        pytest.param(b'{"value":' * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named(line, said):
    with pytest.raises(SegscopeError, match=said) as refusal:
        list(RecordReader("jsonl").records([b'{"value": "good"}', line]))
    assert "line 2" in refusal.value.message

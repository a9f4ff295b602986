"""Kafka's small text files, read as strictly as a broker reads them.

A checkpoint is a version (0), a count, then that many rows. A `FormatError` has the code `not-a-number` where a row has
the right shape but a bad number, and `malformed` otherwise: a starting broker treats the two differently.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from segments.errors import FormatError

TopicPartition = tuple[str, int]

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_SPACE, _COLON = re.compile(r"\s+"), re.compile(r":\s+")
_TOPIC_ID = re.compile(r"[A-Za-z0-9_-]{22}(==)?")


class EpochEntry(NamedTuple):
    """A leader epoch, and the first offset that was written in it."""

    epoch: int
    start_offset: int


def _lines(data: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in data.splitlines()]


def _excerpt(text: str) -> str:
    """A bad line for an error message, with the cause if an editor left something that cannot be seen."""
    if not text.strip():
        return "a blank line"
    if not text.strip("\0"):
        return f"{len(text):,} zero bytes"
    if text.startswith("\ufeff"):
        return "a byte order mark (BOM)"
    if re.fullmatch("\ufffd\ufffd(\0[ -~]|[ -~]\0)+.?", text[:64]):
        return "text in UTF-16"
    if text != text.strip():
        return f"{text[:60]!r} with a stray space"
    return repr(text[:60])


def _number(text: str, bits: int, line: int, code: str = "not-a-number") -> int:
    if not _INTEGER.fullmatch(text) or not -(1 << bits - 1) <= (number := int(text)) < 1 << bits - 1:
        raise FormatError(f"expected a number, found {_excerpt(text)}", line=line, code=code)
    return number


def _rows(data: bytes, shape: str) -> Iterator[tuple[int, list[str]]]:
    lines = _lines(data)
    if lines and (version := _number(lines[0], 32, 1, "malformed")) != 0:
        raise FormatError(f"the version is {version}; only 0 exists", line=1)
    if len(lines) < 2:
        return
    count, width = _number(lines[1], 32, 2, "malformed"), len(shape.split())
    for number, line in enumerate(lines[2:], 3):
        cells = _SPACE.split(line.rstrip())
        if len(cells) != width:
            raise FormatError(f"expected '{shape}', found {_excerpt(line)}", line=number)
        yield number, cells
    if count != len(lines) - 2:
        raise FormatError(f"the count says {count:,} rows, but there are {len(lines) - 2:,}", line=2)


def _encode(rows: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in (0, len(rows), *rows)).encode()


def parse_offset_checkpoint(data: bytes) -> dict[TopicPartition, int]:
    return {
        (sys.intern(topic), _number(partition, 32, line)): _number(offset, 64, line)
        for line, (topic, partition, offset) in _rows(data, "topic partition offset")
    }


def encode_offset_checkpoint(offsets: Mapping[TopicPartition, int]) -> bytes:
    return _encode([f"{topic} {partition} {offset}" for (topic, partition), offset in offsets.items()])


def parse_leader_epochs(data: bytes) -> list[EpochEntry]:
    return [
        EpochEntry(_number(epoch, 32, line), _number(offset, 64, line))
        for line, (epoch, offset) in _rows(data, "epoch offset")
    ]


def encode_leader_epochs(entries: Iterable[EpochEntry]) -> bytes:
    return _encode([f"{epoch} {offset}" for epoch, offset in entries])


def parse_partition_metadata(data: bytes) -> str:
    """The topic id. Where a line is missing altogether, the error's code is `empty`."""
    values = []
    for number, (name, line) in enumerate(zip(("version", "topic_id"), [*_lines(data), None, None], strict=False), 1):
        if line is None:
            raise FormatError(f"the '{name}' line is missing", line=number, code="empty")
        cells = _COLON.split(line)
        if len(cells) != 2:
            raise FormatError(f"expected '{name}: …', found {_excerpt(line)}", line=number)
        if number == 1 and _number(cells[1], 32, 1, "malformed") < 0:
            raise FormatError(f"the version is {cells[1]}", line=1)
        values.append(cells[1])
    if not _TOPIC_ID.fullmatch(values[1]) or values[1] == "A" * 22:
        raise FormatError(f"{_excerpt(values[1])} is not a topic id", line=2, code="bad-topic-id")
    return values[1][:22]


def encode_partition_metadata(topic_id: str) -> bytes:
    return f"version: 0\ntopic_id: {topic_id}".encode()

"""Records as lines of JSON."""

import base64
import json
from collections.abc import Sequence

from segments.format.batch import NO_TIMESTAMP
from segments.format.kernel.twin.records import ParsedRecord

__all__ = ["json_lines"]


def json_lines(records: Sequence[ParsedRecord], start: bytes, middle: bytes, end: bytes, payloads: bool, /) -> bytes:
    """A line of ASCII for each record in a list: `start`, its offset and timestamp, `middle`, its payloads, and `end`.

    The caller's three texts open the object and add members to it. Bytes that are not UTF-8 come as `NAME_base64`.
    """
    lines: list[bytes] = []
    for offset, timestamp, key, value, headers, *_ in records:
        numbers = _members({"offset": offset, "timestamp": None if timestamp == NO_TIMESTAMP else timestamp})
        contents = _members({**_pair(key, value), "headers": [_pair(*each) for each in headers]}) if payloads else b""
        lines += start, numbers, middle, contents, end, b"}\n"
    return b"".join(lines)


def _members(fields: dict[str, object]) -> bytes:
    return b", " + json.dumps(fields)[1:-1].encode()


def _pair(key: bytes | None, value: bytes | None) -> dict[str, str | None]:
    fields = {}
    for name, data in (("key", key), ("value", value)):
        try:
            fields[name] = None if data is None else data.decode()
        except UnicodeDecodeError as error:
            fields[f"{name}_base64"] = base64.b64encode(error.object).decode()
    return fields

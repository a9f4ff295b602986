"""How a record names its schema, as Confluent's serializers write it.

The name is a zero byte and an id of four bytes, or a byte 1 and a GUID of sixteen. It stands before the payload, or in
a header. An id counts within one context of a registry. A GUID is a hash of the schema, and so is the same everywhere.
An export looks for frames only where the kernel's `framed_places` says that one may be.
"""

import hashlib
from base64 import b64decode
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple
from uuid import UUID

from segments.format.record_layout import Header

Part = Literal["key", "value"]
ID_HEADERS: dict[Part, bytes] = {"key": b"__key_schema_id", "value": b"__value_schema_id"}

_RULE_LISTS = ("migrationRules", "domainRules", "encodingRules")
_RULE = ("name", "doc", "kind", "mode", "type", "tags", "params", "expr", "onSuccess", "onFailure", "disabled")


class Frame(NamedTuple):
    """The schema that a key or value names."""

    schema_id: int | UUID | None  # None if the header that should hold it holds something else
    start: int  # of the value in the payload
    rest_of_header: bytes = b""  # what follows the id there

    @property
    def is_in_header(self) -> bool:
        return not self.start


def frame_of(part: Part, data: bytes, headers: Sequence[Header]) -> Frame | None:
    """The frame, if there seems to be one. The last header of its name counts, and goes before the payload's start."""
    header = dict(headers).get(ID_HEADERS[part]) if headers else None
    if header is None:
        return _leading(data)
    return Frame(named.schema_id, 0, header[named.start :]) if (named := _leading(header)) else Frame(None, 0)


def _leading(data: bytes) -> Frame | None:
    # Ids start at 1, so a small 64-bit number is no frame.
    if len(data) >= 5 and data[0] == 0 and (number := int.from_bytes(data[1:5])):
        return Frame(number, 5)
    return Frame(UUID(bytes=data[1:17]), 17) if len(data) >= 17 and data[0] == 1 else None


def guid_of(entry: dict[str, Any]) -> UUID:
    """The GUID of a value in `_schemas`. Unless the value states it, it is computed as the registry computes it."""
    if entry.get("guid"):
        return UUID(entry["guid"])
    if entry.get("md5"):  # stored where the registry has encrypted a part of what it hashed
        return UUID(bytes=b64decode(entry["md5"]))
    parts = [entry["schema"]]
    parts += ([each.get("name"), each["subject"], each["version"]] for each in entry.get("references") or ())
    if (metadata := entry.get("metadata")) is not None:
        parts += True, *map(metadata.get, ("tags", "properties", "sensitive"))
    if (rules := entry.get("ruleSet")) is not None:
        parts += True, [[*map(rule.get, _RULE)] for name in _RULE_LISTS for rule in rules.get(name) or ()]
        parts.append(rules.get("enableAt"))
    return UUID(bytes=hashlib.md5(_hashed(parts), usedforsecurity=False).digest())


def _hashed(part: Any) -> bytes:
    if isinstance(part, str):
        return part.encode()
    if part is None or isinstance(part, bool):
        return b"\1" if part else b""
    if isinstance(part, int):
        return (part & 0xFFFFFFFF).to_bytes(4)
    return b"".join(map(_hashed, sorted(part.items()) if isinstance(part, dict) else part))

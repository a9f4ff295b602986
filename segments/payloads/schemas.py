"""The table of Kafka's internal messages, and each message's layout in one version.

`schemas.json` is derived from Apache Kafka's jars by `tools/derive_schemas.py`; see NOTICE.
Nothing else in the project knows a field's place or width.
"""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any, Literal

from segments.format.wire import TYPES, FieldSpec, MessageLayout
from segments.format.wire import Fields as Fields

Family = Literal["group", "transaction", "share", "metadata", "remote"]

ZERO_UUID = "A" * 22
_ZEROS: dict[str, object] = {"string": "", "bytes": b"", "uuid": ZERO_UUID, "bool": False, "float64": 0.0}


@cache
def _table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(Path(__file__).with_name("schemas.json").read_bytes())
    return table


def kafka_release() -> str:
    return str(_table()["kafka"])


@cache
def type_names(family: Family) -> dict[int, str]:
    """Type ids and their names. A coordinator's messages are that name plus `Key` or `Value`."""
    return {int(type_id): name for type_id, name in _table()["types"][family].items()}


@cache
def versions(message: str) -> range:
    first, last = _table()["messages"][message]["versions"]
    return range(first, last + 1)


@cache
def layout(message: str, version: int) -> MessageLayout:
    spec = _table()["messages"][message]
    return _resolve(spec["fields"], version, spec["flexible"] is not None and version >= spec["flexible"])


def _resolve(specs: list[dict[str, Any]], version: int, flexible: bool) -> MessageLayout:
    def applies(bounds: list[int] | None) -> bool:
        return bounds is not None and bounds[0] <= version <= bounds[1]

    slots = []
    by_tag: dict[int, FieldSpec | None] = {spec["tag"]: None for spec in specs if "tag" in spec}
    for spec in specs:
        if "versions" in spec and not applies(spec["versions"]):
            continue
        element, array = spec["type"].removeprefix("[]"), spec["type"].startswith("[]")
        inner = _resolve(spec["fields"], version, flexible) if "fields" in spec else None
        if "default" in spec:
            default = spec["default"]
        elif array:
            default = ()
        else:
            default = inner.defaults if inner else _ZEROS.get(element, 0)
        tag = spec["tag"] if applies(spec.get("tagged")) else None
        name, code = sys.intern(spec["name"]), TYPES.index("struct" if inner else element)
        slot = FieldSpec(name, element, array, applies(spec.get("nullable")), tag, default, inner, code)
        slots.append(slot)
        if tag is not None:
            by_tag[tag] = slot
    untagged = tuple(slot for slot in slots if slot.tag is None)
    return MessageLayout(tuple(slots), flexible, by_tag, untagged, {slot.name: slot.default for slot in slots})

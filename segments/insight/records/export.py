"""Records as JSON lines, which lose nothing, and as CSV, which a spreadsheet can open without running anything."""

import base64
import codecs
import json
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any

from segments.format.batch import NO_TIMESTAMP
from segments.format.pieces import joined, pieces
from segments.format.records import Record
from segments.insight.records.export_long import FORMULA, json_pieces, long_cells, long_field
from segments.insight.records.log import Obstacle
from segments.insight.records.search import Found
from segments.payloads.internal import FAMILIES
from segments.payloads.meaning import interpret
from segments.payloads.registry import Registry, framed_id

CSV_COLUMNS = (
    *("topic", "partition", "offset", "timestamp", "time", "timestamp_type"),
    *("key", "value", "headers", "key_base64", "value_base64", "mark", "decoded"),
)
_BLOCK_BYTES = 64 << 10
_Field = Callable[[str, bytes | None], dict[str, Any]]
_to_json = json.JSONEncoder(check_circular=False).encode


def _bytes_field(name: str, data: bytes | None) -> dict[str, str | None]:
    try:
        return {name: None if data is None else data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data or b"").decode()}


def _text(data: bytes | None) -> str:
    return "null" if data is None else _quoted(data.decode())


def _has_schema(topic: str, record: Record, registry: Registry) -> bool:
    """Perhaps: a schema's id follows a zero byte. Text and plain JSON are readable as they stand."""
    return bool(topic in FAMILIES or registry.given or b"\0" in ((record.key or b"")[:1], (record.value or b"")[:1]))


def _decoded(topic: str, record: Record, registry: Registry) -> dict[str, Any]:
    if not _has_schema(topic, record, registry):
        return {}
    expected = topic in FAMILIES or registry.given or (record.value and framed_id(record.value))
    key, value = interpret(topic, record.key, record.value, registry=registry)
    forms = {"key": key, "value": value}
    decoded = {name: form.decoded for name, form in forms.items() if form.is_structured and form.label != "JSON"}
    failed = key if topic in FAMILIES and key.kind == "hex" else value
    reason = {"decode_error": failed.note} if expected and failed.kind == "hex" and failed.note else {}
    return ({"decoded": decoded} if decoded else {}) | reason


class Export:
    def __init__(self, registry: Registry, *, hide_payloads: bool = False) -> None:
        self._registry = registry
        self._hide_payloads = hide_payloads

    def fields(self, found: Found, record: Record, field: _Field = _bytes_field) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "topic": found.partition.topic,
            "partition": found.partition.index,
            "offset": record.offset,
            "timestamp": None if record.timestamp == NO_TIMESTAMP else record.timestamp,
            "timestamp_type": found.batch.timestamp_type,
        }
        if self._hide_payloads:
            fields["hidden"] = True  # rather than nulls, which would pass for tombstones
        else:
            fields |= field("key", record.key)
            fields |= field("value", record.value)
            fields["headers"] = [field("key", key) | field("value", data) for key, data in record.headers]
            fields |= _decoded(found.partition.topic, record, self._registry)
        if found.mark:
            fields["mark"] = found.mark.value
        return fields

    def json_lines(self, found: Found) -> bytes:
        """ASCII only, so that no reader can mistake a character for a line end, and no terminal for a command."""
        topic, lines = found.partition.topic, []
        start = f'{{"topic": {_quoted(topic)}, "partition": {found.partition.index}, "offset": '
        kind = f', "timestamp_type": "{found.batch.timestamp_type}", "key": '
        ordinary = not (found.mark or self._hide_payloads)
        for record in found.records:
            if ordinary and record.timestamp != NO_TIMESTAMP and not _has_schema(topic, record, self._registry):
                try:  # the same text as below, several times as fast
                    key, value = _text(record.key), _text(record.value)
                    headers = ", ".join([f'{{"key": {_text(k)}, "value": {_text(v)}}}' for k, v in record.headers])
                except UnicodeDecodeError:
                    pass
                else:
                    place = f'{start}{record.offset}, "timestamp": {record.timestamp}'
                    lines.append(f'{place}{kind}{key}, "value": {value}, "headers": [{headers}]}}\n')
                    continue
            lines.append(_to_json(self.fields(found, record)) + "\n")
        return "".join(lines).encode()

    def csv_rows(self, found: Found) -> bytes:
        return _csv(_csv_row(self.fields(found, record)) for record in found.records)

    def json_pieces(self, found: Found) -> Iterable[bytes]:
        """`json_lines`, for records that may be long or borrowed."""
        if not found.is_long:
            return [self.json_lines(found)]
        return chain(json_pieces(self.fields(found, found.records[0], long_field), ascii_only=True), [b"\n"])

    def csv_pieces(self, found: Found) -> Iterable[bytes]:
        """`csv_rows`, for records that may be long or borrowed. No piece ends inside a character or CRLF."""
        if not found.is_long:
            return [self.csv_rows(found)]
        fields = self.fields(found, found.records[0], long_field)
        long = long_cells(fields)
        short = zip(CSV_COLUMNS, _csv_cells(fields), strict=True)
        return chain(joined(b",", (long.get(name) or pieces(_csv([cell])) for name, cell in short)), [b"\r\n"])

    def download(self, items: Iterable[Found | Obstacle], *, as_csv: bool) -> Iterator[bytes]:
        """A file in blocks. It has no stderr beside it, so damage is told in its place among the records."""
        # Without the byte order mark, Excel takes UTF-8 for a local code page.
        block = bytearray(codecs.BOM_UTF8 + csv_heading() if as_csv else b"")
        for item in items:
            if isinstance(item, Found):
                block += self.csv_rows(item) if as_csv else self.json_lines(item)
            elif item.is_damage and as_csv:
                block += _csv([_csv_row({"timestamp": None, "mark": f"damage: {item.message}"})])
            elif item.is_damage:
                block += _to_json({"error": {"code": item.code, "message": item.message}}).encode() + b"\n"
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        yield bytes(block)


def csv_heading() -> bytes:
    return ",".join(CSV_COLUMNS).encode() + b"\r\n"


def _csv(rows: Iterable[str]) -> bytes:
    return "".join(rows).encode(errors="backslashreplace")


def _cell(value: str | int) -> str:
    """Text is always quoted. `csv.writer` would do that a character at a time."""
    if isinstance(value, int):
        return str(value)
    return ("\"'" if FORMULA.match(value) else '"') + value.replace('"', '""') + '"'


def _csv_row(fields: dict[str, Any]) -> str:
    return ",".join(_csv_cells(fields)) + "\r\n"


def _csv_cells(fields: dict[str, Any]) -> list[str]:
    for name in ("key", "value"):
        if "\0" in (fields.get(name) or ""):  # many readers of CSV stop at it
            fields[f"{name}_base64"] = base64.b64encode(fields.pop(name).encode()).decode()
    for name in ("headers", "decoded"):
        fields[name] = json.dumps(fields[name], ensure_ascii=False) if fields.get(name) else None
    fields["time"] = _iso_time(fields["timestamp"])
    return ["" if cell is None else _cell(cell) for cell in map(fields.get, CSV_COLUMNS)]


@lru_cache(maxsize=256)
def _iso_time(timestamp: int | None) -> str | None:
    try:
        moment = None if timestamp is None else datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=timestamp)
    except OverflowError:
        return None
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if moment else None

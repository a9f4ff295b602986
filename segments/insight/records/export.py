"""Records as JSON lines, which lose nothing, and as CSV, which a spreadsheet can open without running anything."""

import base64
import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from segments.disk.archive.places import shown
from segments.format.batch import NO_TIMESTAMP
from segments.format.kernel import kernel
from segments.format.record_layout import Header
from segments.format.records import Record
from segments.insight.records.fields import Columns, iso_time
from segments.insight.records.log import ReadProblem
from segments.insight.records.search import NOT_TESTED, FoundRecords
from segments.payloads.encodings import UTF_8, readable
from segments.payloads.internal import FAMILIES
from segments.payloads.meaning import interpret
from segments.payloads.pieces import PIECE_BYTES, LongText, StandIns, first_invalid_byte, json_pieces
from segments.payloads.registry import Registry
from segments.payloads.secrets import Masking, is_masked, secret_places

CSV_COLUMNS = (
    *("topic", "partition", "offset", "timestamp", "time", "timestamp_type"),
    *("key", "value", "headers", "key_base64", "value_base64", "mark", "decoded"),
)
Cell = int | str | LongText | Iterator[str] | None
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_BLOCK_BYTES = 64 << 10
# Spreadsheets skip blanks and invisible characters before a formula, and some take the full-width signs too.
# Only the first piece of a long text is looked at, so one that is all blanks counts as a formula.
_BLANKS = r"[\s\x00-\x1f\u200b-\u200f\ufeff]"
_FORMULA = re.compile(rf"[\t\r\n]|{_BLANKS}*[-=+@－＝＋＠]|{_BLANKS}{{{PIECE_BYTES // 4}}}")


def _text(data: bytes, as_base64: bool, long: bool) -> str | LongText:
    if long:
        return LongText(data, as_base64=as_base64)
    return (base64.b64encode(data) if as_base64 else data).decode()


def _header_field(name: str, data: bytes | None, long: bool) -> dict[str, str | LongText | None]:
    """A header's key or value within another field: its text, or `NAME_base64` if it is not UTF-8."""
    if data is None:
        return {name: None}
    as_base64 = first_invalid_byte(data) is not None
    return {f"{name}_base64" if as_base64 else name: _text(data, as_base64, long)}


def _decoded_fields(topic: str, record: Record, registry: Registry, encoding: str) -> dict[str, Any]:
    """The fields `decoded` and `decode_error`, for a record that has a schema. Text and plain JSON need none."""
    is_internal = topic in FAMILIES
    should_decode = is_internal or registry.given or registry.frame("value", record.value, record.headers)
    if not (should_decode or registry.frame("key", record.key, record.headers)):
        return {}
    key, value = interpret(topic, record.key, record.value, record.headers, registry=registry, encoding=encoding)
    forms = {"key": key, "value": value}
    decoded = {name: form.decoded for name, form in forms.items() if form.is_structured and form.label != "JSON"}
    decoded |= {f"{name}_note": forms[name].note for name in decoded if forms[name].note}
    fields: dict[str, Any] = {"decoded": decoded} if decoded else {}
    failed = key if is_internal and key.kind == "hex" else value
    if should_decode and failed.kind == "hex" and failed.note:
        fields["decode_error"] = failed.note_with_guess
    return fields


def _recoded_fields(topic: str, record: Record, registry: Registry, encoding: str) -> dict[str, Any]:
    """What `decoded` gains from the reader's encoding: the text of each part that would not read so in UTF-8."""
    meanings = interpret(topic, record.key, record.value, record.headers, registry=registry, encoding=encoding)
    texts: dict[str, Any] = {
        name: LongText(form.utf8)
        for name, form in zip(("key", "value"), meanings, strict=True)
        if form.utf8 and form.label in ("text", "JSON") and form.utf8 != form.data
    }
    headers = [(name, readable(data, encoding)) for name, data in record.headers]
    return texts | ({"headers": _header_fields(headers, True)} if headers != list(record.headers) else {})


def _header_fields(headers: Iterable[Header], long: bool) -> list[dict[str, str | LongText | None]]:
    return [_header_field("key", key, long) | _header_field("value", data, long) for key, data in headers]


@lru_cache(maxsize=64)
def _members(**fields: int | str | None) -> bytes:
    """Members that many lines share, to follow others in a JSON object."""
    return b", " + json.dumps(fields)[1:-1].encode() if fields else b""


class Export:
    """Writes records as JSON lines or as CSV rows. With `located`, each names the broker and file that hold it."""

    def __init__(
        self,
        registry: Registry,
        *,
        hide_payloads: bool = False,
        encoding: str = UTF_8,
        columns: Columns | None = None,
        located: bool = False,
    ) -> None:
        self.unread = 0  # the records that the columns could not look into
        self._columns = None if hide_payloads else columns
        self._located = located
        self._encoding = encoding
        self._registry = registry
        self._hide_payloads = hide_payloads

    def fields(self, found: FoundRecords, record: Record) -> dict[str, Any]:
        """One record's line, as an object for the API. Write it with `json_pieces`."""
        long = StandIns()
        line = self._outline(found, record, self._added_fields(found, record), long)
        fields: dict[str, Any] = json.loads(line, object_hook=long.restored)
        return fields

    def json_lines(self, found: FoundRecords) -> Iterator[bytes]:
        """A line for each record, in pieces. It is ASCII, so no character is taken for a line end or a command."""
        records, done = found.records, 0
        for at in self._unusual(found):
            if (added := self._added_fields(found, records[at])) or records[at].size > PIECE_BYTES:
                if done < at:
                    yield self._lines(found, records[done:at])
                long, done = StandIns(), at + 1
                yield from map(str.encode, long.pieces(self._outline(found, records[at], added, long)))
        if done < len(records):
            yield self._lines(found, records[done:])

    def _lines(self, found: FoundRecords, records: list[Record], added: bytes = b"") -> bytes:
        start = b"{" + _members(topic=found.partition.topic, partition=found.partition.index)[2:]
        middle = _members(timestamp_type=found.batch.timestamp_type, **self._location(found))
        if self._hide_payloads:
            middle += _members(hidden=True)  # rather than nulls, which would pass for tombstones
        if found.mark:
            added += _members(mark=found.mark)
        if found.transaction:
            added += _members(transaction=found.transaction)
        return kernel.json_lines(records, start, middle, added, not self._hide_payloads)

    def _outline(self, found: FoundRecords, record: Record, added: dict[str, Any], long: StandIns) -> str:
        """The line of one record with its added fields. The words of `long` stand in for what is long."""
        if record.size > PIECE_BYTES and not self._hide_payloads:
            key, value = (data and long.field(data) for data in (record.key, record.value))
            headers = tuple((long.field(name), data and long.field(data)) for name, data in record.headers)
            record = record._replace(key=key, value=value, headers=headers)
        members = ", " + json.dumps(added, default=long.word, check_circular=False)[1:-1] if added else ""
        return self._lines(found, [record], members.encode()).decode()

    def _unusual(self, found: FoundRecords) -> Iterable[int]:
        """Where the records are that may be long, or have added fields."""
        records, topic = found.records, found.partition.topic
        if topic in FAMILIES or self._registry.given or self._encoding != UTF_8 or self._columns:
            return range(len(records))
        # Only small batches come together.
        long = [] if found.following else [at for at, record in enumerate(records) if record.size > PIECE_BYTES]
        secret = secret_places(records, Masking.for_topic(topic, show_secrets=False))
        return sorted({*long, *secret, *kernel.framed_places(records)})

    def _added_fields(self, found: FoundRecords, record: Record) -> dict[str, Any]:
        """What decoding adds to the stored key, value and headers."""
        if self._hide_payloads:
            return {}
        topic = found.partition.topic
        fields = _decoded_fields(topic, record, self._registry, self._encoding)
        if self._encoding != UTF_8 and (texts := _recoded_fields(topic, record, self._registry, self._encoding)):
            fields["decoded"] = fields.get("decoded", {}) | texts
        if self._columns:
            fields["columns"] = dict(zip(self._columns.names, self.cells(found, record), strict=True))
        if is_masked(record, topic):
            fields["masked"] = True
        return fields

    def _location(self, found: FoundRecords) -> dict[str, Any]:
        if not self._located:
            return {}
        return {"broker": found.partition.log_dir.broker.id, "file": shown(str(found.segment.log.path))}

    def cells(self, found: FoundRecords, record: Record) -> list[str | None]:
        """The text of the chosen columns."""
        assert self._columns
        cells, failure = self._columns.cells(found.partition, record)
        self.unread += failure is not None
        return cells

    @property
    def _csv_names(self) -> list[str]:
        names = self._columns.names if self._columns else CSV_COLUMNS
        return [*names, *(("broker", "file") if self._located else ())]

    def csv_heading(self) -> bytes:
        if self._columns:
            return b"".join(_csv_cells(self._csv_names))
        return ",".join(self._csv_names).encode() + b"\r\n"

    def csv_rows(self, found: FoundRecords) -> Iterator[bytes]:
        """A row for each record, in pieces."""
        location = self._location(found).values()
        if self._columns:
            for record in found.records:
                yield from _csv_cells([*self.cells(found, record), *location], numbers=True)
            return
        unusual, topic, index = set(self._unusual(found)), found.partition.topic, found.partition.index
        timestamp_type = found.batch.timestamp_type
        for at, record in enumerate(found.records):
            time = None if record.timestamp == NO_TIMESTAMP else record.timestamp
            decoded = self._added_fields(found, record).get("decoded", {}) if at in unusual else {}
            payloads = (None,) * 5 if self._hide_payloads else _csv_payloads(record, decoded)
            rest = json_pieces(decoded, ensure_ascii=False) if decoded else None
            place = topic, index, record.offset, time, iso_time(time), timestamp_type
            yield from _csv_cells((*place, *payloads, found.mark, rest, *location))

    def _pieces(self, item: FoundRecords | ReadProblem, as_csv: bool) -> Iterator[bytes]:
        if isinstance(item, FoundRecords):
            yield from self.csv_rows(item) if as_csv else self.json_lines(item)
        elif not (item.is_damage or item.code == NOT_TESTED):
            return
        elif as_csv:
            text = f"{'damage' if item.is_damage else 'note'}: {item.message}"
            at = 0 if self._columns else CSV_COLUMNS.index("mark")
            yield from _csv_cells([text if number == at else None for number in range(len(self._csv_names))])
        else:
            yield json.dumps({"error": {"code": item.code, "message": item.message}}).encode() + b"\n"

    def download(self, items: Iterable[FoundRecords | ReadProblem], *, as_csv: bool) -> Iterator[bytes]:
        """The blocks of a file to download. A download has no stderr, so damage is reported among the records."""
        # Without the byte order mark, Excel takes UTF-8 for a local code page.
        block = bytearray(codecs.BOM_UTF8 + self.csv_heading() if as_csv else b"")
        for item in items:
            for piece in self._pieces(item, as_csv):
                block += piece
                if len(block) >= _BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
        yield bytes(block)


def _csv_payloads(record: Record, decoded: dict[str, Any]) -> tuple[Cell, ...]:
    """The cells from `key` to `value_base64`. A text in the reader's encoding moves here from `decoded`."""
    long = record.size > PIECE_BYTES
    cells: list[Cell] = [None] * 5
    for at, name, data in ((0, "key", record.key), (1, "value", record.value)):
        if data is not None:
            as_base64 = b"\0" in data or first_invalid_byte(data) is not None  # Many readers of CSV stop at a zero.
            cells[at + 3 * as_base64] = _text(data, as_base64, long)
        if decoded and isinstance(decoded.get(name), LongText):
            cells[at] = decoded.pop(name)
    if record.headers:
        cells[2] = json_pieces(_header_fields(record.headers, long), ensure_ascii=False)
    return tuple(cells)


def _csv_cells(cells: Sequence[Cell], *, numbers: bool = False) -> Iterator[bytes]:
    """One row. Text is quoted, and text that a spreadsheet would run starts with an apostrophe.

    With `numbers`, text that spells a number is written as it is.
    """
    row: list[str] = []
    for value in cells:
        if value is None:
            row.append("")
        elif isinstance(value, str):
            row.append(value if numbers and _PLAIN_NUMBER.fullmatch(value) else _opened(value) + '"')
        elif isinstance(value, int):
            row.append(str(value))
        else:
            pieces = value.pieces() if isinstance(value, LongText) else value
            row.append(_opened(next(pieces, "")))
            for piece in pieces:
                yield ",".join(row).encode(errors="backslashreplace")
                row = [piece.replace('"', '""')]
            row[-1] += '"'
    yield ((",".join(row) or '""') + "\r\n").encode(errors="backslashreplace")  # Readers skip an empty line.


def _opened(text: str) -> str:
    """The start of a cell, without its closing quote."""
    return ("\"'" if _FORMULA.match(text) else '"') + text.replace('"', '""')

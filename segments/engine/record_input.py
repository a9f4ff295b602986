"""Records from lines: text as Kafka's console producer reads it, or the JSON lines that `read` prints."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from segments.engine.producer import ProducerRecord
from segments.errors import FormatError, SegscopeError, nearest_name
from segments.format.batch import NO_TIMESTAMP
from segments.format.record_layout import Header
from segments.payloads.pieces import first_invalid_byte
from segments.policy.config.keys import Key
from segments.units import parse_time

READER_PROPERTIES = {
    "parse.key": "false",
    "key.separator": "\t",
    "parse.headers": "false",
    "headers.delimiter": "\t",
    "headers.separator": ",",
    "headers.key.separator": ":",
    "null.marker": "",
    "ignore.error": "false",
}
_BLANKS = " \t\n\r\v\f"
_USED_FIELDS = ("key", "key_base64", "value", "value_base64", "headers", "timestamp", "partition")
# `read` prints these too.
_OTHER_FIELDS = (
    *("topic", "offset", "timestamp_type", "decoded", "decode_error", "mark", "transaction"),
    *("broker", "file", "columns"),
)
_UNCOMMITTED_MARKS = ("aborted", "pending", "undecided")


class RecordReader:
    """Turns lines into records. `line` is the number of the line being read, and `notes` are for the user.

    A JSON line that is marked as aborted or pending would be written as committed. So it is counted in `left_out`
    instead, unless `include_uncommitted` is set.
    """

    def __init__(
        self,
        format: str = "text",
        properties: Mapping[str, str] | None = None,
        now: int | None = None,
        *,
        include_uncommitted: bool = False,
    ) -> None:
        self.left_out = Counter[str]()
        self._include_uncommitted = include_uncommitted
        self.line = 0
        self.notes: dict[str, str] = {}
        self._now = now
        self._settings = _reader_settings(properties or {})
        self._is_json = format == "jsonl"
        self._with_key, self._with_headers, self._lenient = (
            self._settings[name] == b"true" for name in ("parse.key", "parse.headers", "ignore.error")
        )
        self._null = self._settings["null.marker"] if "null.marker" in (properties or {}) else None

    def records(self, lines: Iterable[bytes | None]) -> Iterator[ProducerRecord | None]:
        """Yield the record of each line. A None among the lines, a pause, is passed on."""
        for line in lines:
            if line is None:
                yield None
                continue
            self.line += 1
            try:
                record = self._json(line) if self._is_json else self._text(line)
            except (ValueError, RecursionError, SegscopeError) as error:
                raise FormatError(_cause(error), line=self.line, code="bad-input") from None
            del line  # it may be large, and so may the record
            if record:
                yield record
            del record

    def _text(self, line: bytes) -> ProducerRecord | None:
        if "encoding" not in self.notes and not _is_utf8(line):
            self.notes["encoding"] = (
                f"line {self.line} is not UTF-8 text (Latin-1, GBK or UTF-16?). Its bytes are stored as they are."
            )
        separator = self._settings["key.separator" if self._with_key else "headers.delimiter"]
        if (self._with_key or self._with_headers) and not line.strip() and separator not in line:
            return None
        headers: list[Header] = []
        key = None
        if self._with_headers:
            listed, line = self._cut(line, "headers.delimiter")
            if listed and self._nullable(listed):
                for pair in listed.split(self._settings["headers.separator"]):
                    name, value = self._cut(pair, "headers.key.separator")
                    headers.append((value, None) if name is None else (name, self._nullable(value)))
        if self._with_key:
            key, line = self._cut(line, "key.separator")
        return ProducerRecord(self._nullable(key), self._nullable(line), headers)

    def _cut(self, text: bytes, setting: str) -> tuple[bytes | None, bytes]:
        before, found, after = text.partition(self._settings[setting])
        if found:
            return before, after
        if self._lenient:
            return None, text
        start = text[:60].decode(errors="replace")
        raise ValueError(f"no {setting} ({self._settings[setting].decode()!r}) in {start!r}")

    def _nullable(self, text: bytes | None) -> bytes | None:
        return None if text == self._null else text

    def _json(self, line: bytes) -> ProducerRecord | None:
        text = line.decode()
        if not (start := text.lstrip(_BLANKS)[:1]):
            return None
        if start == "[":
            raise ValueError("this is a JSON array, not one JSON object a line; `jq -c '.[]'` makes lines of it")
        fields = json.loads(text)
        del text  # it may be large
        if not isinstance(fields, dict):
            raise ValueError('expected one JSON object a line, such as {"key": "k", "value": "v"}')
        for name in fields.keys() - {*_USED_FIELDS, *_OTHER_FIELDS, *self.notes}:
            if near := get_close_matches(name.strip().lower(), _USED_FIELDS, 1, 0.8):
                raise ValueError(f"{name!r} is not a field; did you mean {near[0]!r}?")
            self.notes[name] = f"the field {name!r} (line {self.line}) is not stored."
        if "value" not in fields and "value_base64" not in fields:
            raise ValueError('there is no "value"; for a tombstone, write "value": null')
        mark = fields.get("transaction") or fields.get("mark")
        if mark in _UNCOMMITTED_MARKS and not self._include_uncommitted:
            self.left_out[mark] += 1
            return None
        return ProducerRecord(
            _bytes_of(fields, "key"),
            _bytes_of(fields, "value"),
            _headers(fields.get("headers")),
            self._timestamp(fields),
            whole_number(fields.get("partition"), "partition"),
        )

    def _timestamp(self, fields: dict[str, Any]) -> int | None:
        """A line's timestamp. Null means "no timestamp" in a line from `read`, and "the clock's" elsewhere."""
        value = fields.get("timestamp")
        if value is None and "timestamp" in fields and "timestamp_type" in fields:
            return NO_TIMESTAMP
        return parse_time(value, self._now) if isinstance(value, str) else whole_number(value, "timestamp")


def _reader_settings(properties: Mapping[str, str]) -> dict[str, bytes]:
    settings = dict(READER_PROPERTIES)
    for name, value in properties.items():
        if name not in settings:
            message = f"Unknown property: {name}. {nearest_name(name, READER_PROPERTIES)}"
            raise SegscopeError("unknown-config", message, field=name)
        if READER_PROPERTIES[name] == "false":
            value = Key(name, "boolean", None, "").check(value)
        elif not value and name != "null.marker":
            raise SegscopeError("invalid-config", f"{name} cannot be empty.", field=name)
        settings[name] = "\t" if value == r"\t" else value
    return {name: value.encode(errors="surrogateescape") for name, value in settings.items()}


def _is_utf8(line: bytes) -> bool:
    """Whether the line is UTF-8 text. Zero bytes count against it: UTF-16 without a mark is full of them."""
    return b"\0" not in line and first_invalid_byte(line) is None


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON at column {error.colno} ({error.msg}); expected one whole object a line"
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start + 1} is not UTF-8 (Latin-1 or GBK?); save the file as UTF-8"
    if isinstance(error, UnicodeEncodeError):
        return "a string holds half a surrogate pair; give such bytes in base64"
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)


def whole_number(value: object, name: str) -> int | None:
    if value is None or type(value) is int:
        return value
    if type(value) is float and value.is_integer():
        return int(value)
    raise ValueError(f'"{name}" must be a whole number, not {json.dumps(value)[:60]}')


def _bytes_of(fields: dict[str, Any], name: str) -> bytes | None:
    """The bytes to store for a field: text as UTF-8, and any other JSON value as its compact text."""
    value, encoded = fields.get(name), fields.get(f"{name}_base64")
    if encoded is None:
        if value is None or isinstance(value, str):
            return None if value is None else value.encode()
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    if value is not None:
        raise ValueError(f'give "{name}" or "{name}_base64", not both')
    try:
        return base64.b64decode(encoded, validate=True)
    except (ValueError, TypeError):
        raise ValueError(f'"{name}_base64" is not base64') from None


def _headers(given: object) -> list[Header]:
    if isinstance(given, dict):
        given = [{"key": key, "value": value} for key, value in given.items()]
    if given is None:
        return []
    if isinstance(given, list) and all(isinstance(header, dict) for header in given):
        headers = [
            (key, _bytes_of(header, "value")) for header in given if (key := _bytes_of(header, "key")) is not None
        ]
        if len(headers) == len(given):
            return headers
    raise ValueError('"headers" must be a list such as [{"key": "trace", "value": "7"}], each with a key')

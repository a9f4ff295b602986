"""Records from lines: text as Kafka's console producer reads it, or the JSON lines that `read` prints."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from segments.engine.producer import ProducerRecord
from segments.errors import FormatError, SegscopeError
from segments.format.batch import NO_TIMESTAMP
from segments.format.quantities import parse_time
from segments.format.record_layout import Header
from segments.policy.config_keys import Key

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
_USED_FIELDS = ("key", "key_base64", "value", "value_base64", "headers", "timestamp", "partition")
_OTHER_FIELDS = ("topic", "offset", "timestamp_type", "decoded", "decode_error", "mark")  # `read` prints these too

Parse = Callable[[bytes], ProducerRecord | None]


class RecordReader:
    """`line` is the number of the line being read, for errors that arise later. `notes` are for the user."""

    def __init__(
        self, format: str = "text", properties: Mapping[str, str] | None = None, now: int | None = None
    ) -> None:
        self.line = 0
        self.notes: dict[str, str] = {}
        self._now = now
        self._settings = _checked(properties or {})
        self._parse: Parse = self._json if format == "jsonl" else self._text
        self._with_key, self._with_headers, self._lenient = (
            self._settings[name] == b"true" for name in ("parse.key", "parse.headers", "ignore.error")
        )
        self._null = self._settings["null.marker"] if "null.marker" in (properties or {}) else None

    def records(self, lines: Iterable[bytes | None]) -> Iterator[ProducerRecord | None]:
        """A None among the lines, a pause, is passed on."""
        for line in lines:
            if line is None:
                yield None
                continue
            self.line += 1
            try:
                record = self._parse(line)
            except (ValueError, RecursionError, SegscopeError) as error:
                raise FormatError(_cause(error), line=self.line, code="bad-input") from None
            if record:
                yield record

    def _text(self, line: bytes) -> ProducerRecord | None:
        if not line.isascii() and "encoding" not in self.notes and not _is_utf8(line):
            self.notes["encoding"] = (
                f"line {self.line} is not UTF-8 (Latin-1 or GBK?). Its bytes are stored as they are."
            )
        if not line.strip() and (self._with_key or self._with_headers) and not self._separator_in(line):
            return None
        headers: list[Header] = []
        key = None
        if self._with_headers:
            listed, line = self._cut(line, "headers.delimiter")
            for pair in listed.split(self._settings["headers.separator"]) if listed and listed != self._null else ():
                name, value = self._cut(pair, "headers.key.separator")
                headers.append((value, None) if name is None else (name, self._nullable(value)))
        if self._with_key:
            key, line = self._cut(line, "key.separator")
        return ProducerRecord(self._nullable(key), self._nullable(line), headers)

    def _separator_in(self, line: bytes) -> bool:
        return self._settings["key.separator" if self._with_key else "headers.delimiter"] in line

    def _cut(self, text: bytes, setting: str) -> tuple[bytes | None, bytes]:
        before, found, after = text.partition(self._settings[setting])
        if found:
            return before, after
        if self._lenient:
            return None, text
        raise ValueError(
            f"no {setting} ({self._settings[setting].decode()!r}) in {text[:60].decode(errors='replace')!r}"
        )

    def _nullable(self, text: bytes | None) -> bytes | None:
        return None if text == self._null else text

    def _json(self, line: bytes) -> ProducerRecord | None:
        if not line.strip():
            return None
        if line.lstrip().startswith(b"["):
            raise ValueError("this is a JSON array, not one JSON object a line; `jq -c '.[]'` makes lines of it")
        fields = json.loads(line.decode())
        if not isinstance(fields, dict):
            raise ValueError('expected one JSON object a line, such as {"key": "k", "value": "v"}')
        for name in fields.keys() - {*_USED_FIELDS, *_OTHER_FIELDS, *self.notes}:
            if near := get_close_matches(name.strip().lower(), _USED_FIELDS, 1, 0.8):
                raise ValueError(f"{name!r} is not a field; did you mean {near[0]!r}?")
            self.notes[name] = f"the field {name!r} (line {self.line}) is not stored."
        if "value" not in fields and "value_base64" not in fields:
            raise ValueError('there is no "value"; for a tombstone, write "value": null')
        return ProducerRecord(
            _bytes_of(fields, "key"),
            _bytes_of(fields, "value"),
            _headers(fields.get("headers")),
            self._timestamp(fields),
            whole_number(fields.get("partition"), "partition"),
        )

    def _timestamp(self, fields: dict[str, Any]) -> int | None:
        """In a line from `read`, null is a record that has no timestamp. Elsewhere it is one that needs the clock's."""
        value = fields.get("timestamp")
        if value is None and "timestamp" in fields and "timestamp_type" in fields:
            return NO_TIMESTAMP
        return parse_time(value, self._now) if isinstance(value, str) else whole_number(value, "timestamp")


def _checked(properties: Mapping[str, str]) -> dict[str, bytes]:
    settings = dict(READER_PROPERTIES)
    for name, value in properties.items():
        if name not in settings:
            nearest = get_close_matches(name[:200], READER_PROPERTIES, 1, 0)[0]
            raise SegscopeError(
                "unknown-config", f"Unknown property: {name}. The nearest name is {nearest}.", field=name
            )
        if READER_PROPERTIES[name] == "false":
            value = Key(name, "boolean", None, "").check(value)
        elif not value and name != "null.marker":
            raise SegscopeError("invalid-config", f"{name} cannot be empty.", field=name)
        settings[name] = "\t" if value == r"\t" else value
    return {name: value.encode(errors="surrogateescape") for name, value in settings.items()}


def _is_utf8(line: bytes) -> bool:
    return line.decode(errors="ignore").encode() == line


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
    """Text is stored as UTF-8, and any other JSON value as its compact text."""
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

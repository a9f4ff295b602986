"""Records as Kafka's console consumer prints them."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from segments.errors import SegscopeError
from segments.format.dump_text import java_text
from segments.format.records import Record
from segments.insight.records.query import typed_bytes
from segments.insight.records.search import Found

if TYPE_CHECKING:
    from segments.payloads.registry import Registry

PAYLOAD_FORMS = ("raw", "decoded", "hex")
COLUMNS = ("timestamp", "partition", "offset", "delivery", "epoch", "headers", "key", "value")
_LITERALS = {"key.separator": "\t", "line.separator": "\n", "headers.separator": ",", "null.literal": "null"}
PROPERTIES = (*(f"print.{column}" for column in COLUMNS), *_LITERALS)


class ConsoleText:
    """`properties` are the console consumer's. With `escape`, for a terminal, a record's mark is shown as well."""

    def __init__(
        self,
        properties: Mapping[str, str],
        form: str = "raw",
        registry: "Registry | None" = None,
        escape: Callable[[str], str] | None = None,
    ) -> None:
        switches = {"print.value": "true", **properties}
        for name in (f"print.{column}" for column in COLUMNS):
            if switches.get(name, "false").strip().lower() not in ("true", "false"):
                raise SegscopeError("bad-value", f"{name} is true or false, not {switches[name]!r}.", field="property")
        self._columns = [name for name in COLUMNS if switches.get(f"print.{name}", "").strip().lower() == "true"]
        literals = (typed_bytes(properties.get(name, default)) for name, default in _LITERALS.items())
        self._between_columns, self._line_end, self._between_headers, self._null = literals
        self._form, self._registry, self._escape = form, registry, escape
        self._values_only = self._columns == ["value"] and form == "raw" and not escape

    def lines(self, found: Found) -> bytes:
        if self._values_only:
            texts = [self._null if record.value is None else record.value for record in found.records]
        elif self._columns:
            mark = f"[{found.mark.label}] ".encode() if found.mark and self._escape else b""
            texts = [mark + self._line(found, record) for record in found.records]
        else:
            return b""
        return self._line_end.join([*texts, b""])

    def _line(self, found: Found, record: Record) -> bytes:
        key, value = self._payloads(found, record)
        batch, cells = found.batch, []
        for column in self._columns:
            if column in ("key", "value"):
                cells.append(self._shown(key if column == "key" else value))
            elif column == "headers":
                pairs = (self._shown(java_text(name)) + b":" + self._shown(data) for name, data in record.headers)
                cells.append(self._between_headers.join(pairs) or b"NO_HEADERS")
            elif column == "timestamp":
                cells.append(f"{batch.timestamp_type}:{record.timestamp}".encode() if batch.magic else b"NO_TIMESTAMP")
            else:
                numbers = {"partition": found.partition.index, "offset": record.offset, "epoch": batch.leader_epoch}
                number = numbers.get(column, -1)
                cells.append(f"{column.title()}:{'NOT_PRESENT' if number == -1 else number}".encode())
        return self._between_columns.join(cells)

    def _payloads(self, found: Found, record: Record) -> list[bytes | None]:
        if self._form == "decoded":
            from segments.payloads.meaning import interpret

            meanings = interpret(found.partition.topic, record.key, record.value, registry=self._registry)
            texts = (each.text() + (f" ({each.note})" if each.note else "") for each in meanings)
            return [each.data and text.encode(errors="replace") for each, text in zip(meanings, texts, strict=True)]
        return [data.hex().encode() if data and self._form == "hex" else data for data in (record.key, record.value)]

    def _shown(self, data: bytes | None) -> bytes:
        if data is None:
            return self._null
        return self._escape(data.decode(errors="backslashreplace")).encode() if self._escape else data

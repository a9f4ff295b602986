"""A record's decoded fields, as the condition and the columns of a search see them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from segments import units
from segments.disk.inventory import Partition
from segments.errors import FormatError, SegscopeError
from segments.format.batch import NO_TIMESTAMP
from segments.format.records import Record
from segments.payloads.encodings import readable
from segments.payloads.internal import FAMILIES
from segments.payloads.json_values import json_ready
from segments.payloads.meaning import Meaning, interpret
from segments.payloads.pieces import first_invalid_byte
from segments.payloads.registry import Registry

NAMES = ("value", "key", "headers", "topic", "partition", "offset", "timestamp", "time", "decode_error")
MAX_COLUMNS = 100
_NAMED_COLUMN = re.compile(r"\s*(\w[\w .-]*?)\s*=(?!=)(.*)", re.DOTALL)


class Answer(NamedTuple):
    """What expressions give for one record."""

    values: list[Any]
    failure: str | None  # why they could not look into its value, or could not be worked out


class _Fields:
    def __init__(self, texts: Sequence[str], field: str, registry: Registry, encoding: str) -> None:
        from segments.insight.records import expressions  # Only these searches pay for loading JMESPath.

        self._language = expressions
        self._expressions = [expressions.Expression(text, NAMES, field) for text in texts]
        self._registry, self._encoding = registry, encoding
        # A field is made only if its name, a wildcard or an escape is written somewhere.
        self._wanted = {name for name in NAMES if any(re.search(rf"{name}|[@*\\]", text) for text in texts)}

    def _answer(self, partition: Partition, record: Record) -> Answer:
        topic, encoding, wanted = partition.topic, self._encoding, self._wanted
        stored_key = record.key if "key" in wanted or topic in FAMILIES else None
        key, value = interpret(
            topic, stored_key, record.value, record.headers, registry=self._registry, encoding=encoding
        )
        failure = None if value.is_structured else value.note
        timestamp = None if record.timestamp == NO_TIMESTAMP else record.timestamp
        headers = record.headers if "headers" in wanted else ()
        document = {
            "value": self._content(value) if "value" in wanted else None,
            "key": self._content(key) if "key" in wanted else None,
            "headers": {_text(name): _text(readable(data, encoding)) for name, data in headers},
            "topic": topic,
            "partition": partition.index,
            "offset": record.offset,
            "timestamp": timestamp,
            "time": iso_time(timestamp) if "time" in wanted else None,
            "decode_error": failure,
        }
        values, failure = [], failure if "value" in wanted else None
        for expression in self._expressions:
            try:
                values.append(expression.of(document, record.size))
            except FormatError as error:
                values.append(None)
                failure = error.message
        return Answer(values, failure)

    def _content(self, meaning: Meaning) -> Any:
        if meaning.kind == "json":
            return self._language.exact_json(meaning.utf8)
        if meaning.is_structured:
            return self._language.exact(meaning.decoded)
        return meaning.text() if meaning.kind == "text" else json_ready(meaning.data)


class Condition(_Fields):
    """An expression that must be true of a record."""

    def __init__(self, text: str, registry: Registry, encoding: str) -> None:
        super().__init__([text], "where", registry, encoding)

    def test(self, partition: Partition, record: Record) -> tuple[bool, str | None]:
        """Whether it holds, and the `Answer.failure`. As in JMESPath, 0 is true."""
        (value,), failure = self._answer(partition, record)
        return value is not False and value not in (None, "", [], {}), failure


class Columns(_Fields):
    """The columns of a table, each written as `EXPRESSION` or `NAME=EXPRESSION`."""

    def __init__(self, texts: Sequence[str], registry: Registry, encoding: str) -> None:
        pairs = [named.groups() if (named := _NAMED_COLUMN.fullmatch(text)) else (text.strip(), text) for text in texts]
        self.names = [name for name, _ in pairs]
        if len(texts) > MAX_COLUMNS:
            raise SegscopeError("over-limit", f"Choose at most {MAX_COLUMNS} columns.", field="column")
        if len(set(self.names)) < len(texts):
            raise SegscopeError("bad-value", "Give each column a name of its own: NAME=EXPRESSION.", field="column")
        super().__init__([text for _, text in pairs], "column", registry, encoding)

    def cells(self, partition: Partition, record: Record) -> Answer:
        """The text of each cell, or None for an empty one."""
        values, failure = self._answer(partition, record)
        return Answer([None if value is None else self._language.as_text(value) for value in values], failure)


def _text(data: bytes | None) -> Any:
    return data.decode() if data is not None and first_invalid_byte(data) is None else json_ready(data)


def iso_time(timestamp: int | None) -> str | None:
    if timestamp is None or not (second := _iso_second(timestamp // 1000)):
        return None
    return f"{second}.{timestamp % 1000:03}Z"


@lru_cache(maxsize=256)
def _iso_second(seconds: int) -> str | None:
    moment = units.to_datetime(1000 * seconds)
    return moment.isoformat().removesuffix("+00:00") if moment else None

"""Schemas by id, from the records of a schema registry's topic.

A registry's client frames a payload as a zero byte, the schema's id in four bytes, and then the value.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from segments.errors import FormatError
from segments.payloads.avro import AvroSchema
from segments.payloads.plain import MAX_DEPTH, parse_json

SCHEMAS_TOPIC = "_schemas"
FRAME_SIZE = 5


class Registered(NamedTuple):
    subject: str
    format: str  # AVRO, JSON or PROTOBUF
    text: str
    references: tuple[tuple[str, int], ...]  # subject and version


def framed_id(payload: bytes) -> int | None:
    """Ids start at 1, which also tells a frame from a small 64-bit number."""
    if len(payload) < FRAME_SIZE or payload[0]:
        return None
    return int.from_bytes(payload[1:FRAME_SIZE]) or None


class Registry:
    """`values` gives the values in `_schemas`, and is not called until a payload needs a schema.

    `given` is a schema that the user chose for the values, whatever their frame says.
    """

    def __init__(self, values: Callable[[], Iterable[bytes]] = tuple, given: AvroSchema | None = None) -> None:
        self.given = given
        self._values = values
        self._parsed: dict[int, AvroSchema | str] = {}

    @cached_property
    def _index(self) -> dict[int | tuple[str, int], Registered]:
        # Tombstones are ignored: old records still need a schema that was deleted since.
        index: dict[int | tuple[str, int], Registered] = {}
        for value in self._values():
            try:
                entry: Any = parse_json(value.decode())
                references = tuple((str(ref["subject"]), int(ref["version"])) for ref in entry.get("references") or ())
                subject, format_name = str(entry["subject"]), str(entry.get("schemaType") or "AVRO")
                schema = Registered(subject, format_name, str(entry["schema"]), references)
                index[int(entry["id"])] = index[subject, int(entry["version"])] = schema
            except (FormatError, ValueError, KeyError, TypeError, AttributeError):
                continue  # the topic also holds settings, modes and deletions
        return index

    @property
    def empty(self) -> bool:
        return not self._index

    def find(self, schema_id: int) -> Registered | None:
        return self._index.get(schema_id)

    def avro(self, schema_id: int) -> AvroSchema:
        if schema_id not in self._parsed:
            schema = self._index[schema_id]
            needed: dict[tuple[str, int], str] = {}
            try:
                self._collect(schema, needed, 0)
                self._parsed[schema_id] = AvroSchema(schema.text, dict.fromkeys(needed.values()))
            except FormatError as error:
                self._parsed[schema_id] = error.message
        if isinstance(parsed := self._parsed[schema_id], str):
            raise FormatError(parsed)
        return parsed

    def _collect(self, schema: Registered, needed: dict[tuple[str, int], str], depth: int) -> None:
        if depth > MAX_DEPTH:
            raise FormatError("the schema's references go round in a circle")
        for subject, version in schema.references:
            if (subject, version) not in needed:
                if not (referred := self._index.get((subject, version))):
                    raise FormatError(f"it refers to version {version} of {subject}, which is not in {SCHEMAS_TOPIC}")
                self._collect(referred, needed, depth + 1)
                needed[subject, version] = referred.text

"""Protobuf payloads: a schema, and the choice of the message in it that a payload holds."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from segments.errors import FormatError
from segments.format.wire import FieldSpan
from segments.payloads.frames import Frame
from segments.payloads.protobuf_files import MAP_ENTRY, ProtoFiles, from_base64, messages_in
from segments.payloads.protobuf_values import ProtobufReader
from segments.payloads.protobuf_wire import message_indexes

_MAX_CANDIDATES = 20


class Reading(NamedTuple):
    """A payload as one type of message."""

    message: str
    value: Any
    spans: list[FieldSpan]
    rivals: list[str]  # other messages that it may be


class ProtobufSchema:
    """A compiled Protobuf schema, which decodes payloads."""

    def __init__(self, sources: Mapping[str, Any], message: str = "") -> None:
        """`sources` are the files by name, with the schema's own last. `message` names the type of every payload."""
        from google.protobuf.descriptor_pool import DescriptorPool
        from google.protobuf.message import DecodeError

        self._pool = DescriptorPool()
        try:
            files = ProtoFiles(sources).loaded
            for file in files.values():
                self._pool.AddSerializedFile(file.SerializeToString())
        except (DecodeError, TypeError) as error:
            raise FormatError(f"the schema is not valid Protobuf: {error}") from None
        name, source = [*sources.items()][-1]
        self._root = files[name]
        while not self._root.message_type and len(self._root.public_dependency) == 1:  # it stands for that import
            self._root = files[self._root.dependency[self._root.public_dependency[0]]]
        if not self._root.message_type and not message:
            raise FormatError("the schema declares no message")
        self._counts_maps = not isinstance(source, str) or bool(from_base64(source) or MAP_ENTRY.search(source))
        every = [each for file in files.values() for each in messages_in(file.message_type)]
        self._widest = max((len(each.field) for each in every), default=0)
        self._chosen = [self._named(message)] if message else []
        self._unframed = self._outermost()
        self._indexed: dict[tuple[int, ...], list[Any]] = {}

    def _find(self, *path: str) -> Any:
        return self._pool.FindMessageTypeByName(".".join(filter(None, (self._root.package, *path))))

    def _named(self, name: str) -> Any:
        for find in (self._pool.FindMessageTypeByName, self._find):
            with suppress(KeyError, TypeError, UnicodeError):
                return find(name.removeprefix("."))
        some = ", ".join(self._find(each.name).full_name for each in self._root.message_type[:_MAX_CANDIDATES])
        raise FormatError(f"the schema has no message {name}. It has {some or 'none'}", code="unknown-message")

    def _outermost(self) -> list[Any]:
        """The messages of the file, with those first that are no field of another."""
        kinds = [self._find(each.name) for each in self._root.message_type]
        parts = {field.message_type for kind in kinds for field in kind.fields if field.message_type is not kind}
        return sorted(kinds, key=lambda kind: kind in parts)[:_MAX_CANDIDATES]

    def _at(self, indexes: tuple[int, ...]) -> list[Any]:
        """The messages that the indexes can mean.

        Each map has a hidden message. A client counts it if it took the schema from a descriptor, and not from text.
        """
        if indexes not in self._indexed:
            kinds = []
            for counts_maps in (self._counts_maps, not self._counts_maps):
                level, path = self._root.message_type, []
                with suppress(IndexError):
                    for index in indexes:
                        found = [each for each in level if counts_maps or not each.options.map_entry][index]
                        level = found.nested_type
                        path.append(found.name)
                    kinds += [] if found.options.map_entry else [self._find(*path)]
            if not kinds:
                raise FormatError("the schema has no message at the indexes that follow the schema id")
            self._indexed[indexes] = list(dict.fromkeys(kinds))
        return self._indexed[indexes]

    def _candidates(self, data: bytes, frame: Frame | None) -> tuple[list[Any], int, list[FieldSpan]]:
        """The types that the payload may have, where the message starts, and the place of the message indexes."""
        if frame is None:
            return self._chosen or self._unframed, 0, []
        indexes, end = message_indexes(data if frame.start else frame.rest_of_header, frame.start)
        spans = [FieldSpan("message indexes", frame.start, end - frame.start, indexes)] if frame.start else []
        return self._chosen or self._at(indexes), end if frame.start else 0, spans

    def check(self, data: bytes, frame: Frame) -> None:
        """Raise `FormatError` where Confluent's deserializer would."""
        kinds, start, _ = self._candidates(data, frame)
        ProtobufReader(self._widest).parse(kinds[0], data, start)

    def decode(self, data: bytes, frame: Frame | None = None, *, spans: bool = False) -> Reading:
        """Read the payload as the first candidate that knows all its fields, or else as the first that parses."""
        kinds, start, places = self._candidates(data, frame)
        fitting: list[tuple[Any, Any]] = []
        parsing: list[tuple[Any, Any]] = []
        errors = []
        for kind in kinds:
            reader = ProtobufReader(self._widest)
            try:
                value = reader.value(reader.parse(kind, data, start))
            except UnicodeDecodeError:  # proto2 lets it pass in a parse
                errors.append(FormatError("the key of a map is not UTF-8"))
            except FormatError as error:
                errors.append(error)
            else:
                (parsing if reader.has_unknown_fields else fitting).append((kind, None if fitting else value))
        if not (readings := fitting or parsing):
            raise errors[0]
        (kind, value), *others = readings
        with suppress(FormatError, UnicodeDecodeError):  # in a field that a later one overwrites
            places += ProtobufReader(self._widest).spans(kind, data, start) if spans else []
        return Reading(kind.full_name, value, places, [each.full_name for each, _ in others])

"""Dataclasses from the JSON files that Segscope itself writes, with every field checked against its annotation."""

import dataclasses
import json
import types
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from segments.disk.files import read_whole
from segments.errors import FormatError

T = TypeVar("T")


def read_stored(path: Path, newest_version: int) -> dict[str, Any]:
    """The object in a versioned JSON file. A version from a later release is refused by name."""
    try:
        document = json.loads(read_whole(path, follow=True))
    except OSError as error:
        raise FormatError(error.strerror or "cannot be read", path=str(path), code="unreadable") from error
    except FormatError as error:
        raise error.in_file(path) from None
    except RecursionError:
        raise FormatError("the JSON is nested too deeply", path=str(path)) from None
    except ValueError as error:
        raise FormatError(f"not valid JSON ({error})", path=str(path)) from error
    version = document.get("version") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise FormatError("has no format version", path=str(path))
    if version > newest_version:
        raise FormatError(
            f"format version {version} is from a newer Segscope; this one reads up to version {newest_version}",
            path=str(path),
            code="newer-format",
        )
    return cast(dict[str, Any], document)


def from_stored(kind: type[T], value: object, path: Path) -> T:
    """Build `kind` from parsed JSON. Unknown fields are skipped, so that a later release can add some."""
    try:
        return cast(T, _convert(kind, value, kind.__name__))
    except FormatError as error:
        raise error.in_file(path) from None


def to_stored(value: object) -> str:
    return json.dumps(value, default=vars)


@cache
def _fields(kind: type) -> list[tuple[str, Any, bool]]:
    hints = get_type_hints(kind)
    return [
        (field.name, hints[field.name], field.default is field.default_factory is dataclasses.MISSING)
        for field in dataclasses.fields(kind)
    ]


def _convert(kind: Any, value: object, name: str) -> object:
    if kind is type(value) or kind is Any or (kind is float and type(value) is int):
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if value is None else _convert(arguments[0], value, name)
    if origin is Literal and value in arguments:
        return value
    if origin in (tuple, list) and isinstance(value, list):
        return origin(_convert(arguments[0], item, name) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item, key) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        given = {}
        for field, hint, required in _fields(kind):
            if field in value:
                given[field] = _convert(hint, value[field], field)
            elif required:
                raise FormatError(f'"{field}" is missing from "{name}"')
        return kind(**given)
    raise FormatError(f'"{name}" cannot be {json.dumps(value)[:60]}')

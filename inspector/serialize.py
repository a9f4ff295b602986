"""Typed results as JSON, for the command line, `/api/v1/` and the database alike."""

import base64
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from textwrap import indent
from types import NoneType
from typing import Any

from segments.payloads.pieces import LongText, json_pieces

_SCALARS = (str, int, NoneType, LongText)


def plain(value: Any) -> Any:
    """A typed result as lists, dicts and scalars."""
    if isinstance(value, _SCALARS):
        return value
    if hasattr(value, "_fields"):  # first, and without a call for each scalar: a long list has millions of these
        fields = zip(value._fields, value, strict=True)
        return {name: item if isinstance(item, _SCALARS) else plain(item) for name, item in fields}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return value if math.isfinite(value) else None  # JSON has no infinity
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "__dataclass_fields__"):
        return {name: plain(item) for name, item in fields_of(value).items()}
    return [plain(item) for item in (sorted(value) if isinstance(value, set | frozenset) else value)]


def fields_of(result: Any) -> dict[str, Any]:
    """The public fields of a named tuple or a dataclass, by name."""
    names = getattr(result, "_fields", None) or result.__dataclass_fields__
    return {name: getattr(result, name) for name in names if not name.startswith("_")}


def pick(result: object, *names: str) -> dict[str, Any]:
    """The named attributes of `result`, for a JSON object that has only some of them."""
    return {name: getattr(result, name) for name in names}


def to_json_pieces(result: object) -> Iterator[str]:
    """The result as JSON text, in one piece unless it holds a long record. It is ASCII, and so safe on a terminal."""
    return json_pieces(plain(result), indent=2)


def to_json_stream(result: object, long_lists: Mapping[str, Iterable[object]]) -> Iterator[str]:
    """The result as JSON text, with the rows of the fields in `long_lists` written as they come, one to a line.

    A field is read only when its turn comes, so making the rows may fill in the fields after them.
    """
    for number, name in enumerate(fields_of(result)):
        yield ",\n" if number else "{\n"
        if name in long_lists:
            yield f'  "{name}": ['
            for count, row in enumerate(long_lists[name]):
                yield f"{',' if count else ''}\n    {json.dumps(plain(row))}"
            yield "\n  ]"
        else:
            yield indent(f'"{name}": {json.dumps(plain(getattr(result, name)), indent=2)}', "  ")
    yield "\n}"

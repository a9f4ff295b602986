"""JSON from untrusted bytes, and decoded values made fit for JSON."""

import json
import math
import re
import struct
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from segments.errors import FormatError

MAX_DEPTH = 100

# The closing quote is optional so that a string without one is passed over once, not once for each escaped quote.
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[][{}]', re.DOTALL)
TOKEN = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[][{},:]|[^][{}",:\s]+'  # of valid JSON
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def too_deep(position: int | None = None) -> FormatError:
    return FormatError(f"it is nested more than {MAX_DEPTH} deep", position=position, code="nesting-limit")


def parse_json(text: str) -> Any:
    """Parse JSON that can be written out again: no NaN, no infinity, no half of a surrogate pair."""
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(text)
    try:
        value = _DECODER.decode(text)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise FormatError(f"{error.msg.removesuffix(' at')} at character {error.pos}") from None
    except UnicodeEncodeError:
        raise FormatError("a string holds half of a surrogate pair") from None
    except ValueError:
        raise FormatError("a number is out of range") from None
    return value


def _check_depth(text: str) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        first = text[token.start()]
        depth += (first in "[{") - (first in "]}")
        if depth > MAX_DEPTH:
            raise too_deep()


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def indented(text: str, indent: int) -> Iterator[str]:
    """Valid JSON in pieces, laid out anew. Only white space changes: numbers, escapes and repeated keys stay."""
    depth, before = 0, ""
    for match in re.finditer(TOKEN, text, re.DOTALL):
        token = match[0]
        opened, closes = before in ("{", "["), token in ("}", "]")
        depth += opened - closes
        if before == "," or opened != closes:
            yield "\n" + " " * indent * depth
        yield ": " if token == ":" else token
        before = token


def shortest_float32(value: float) -> float:
    """A number of 32 bits with no more digits than give the same bits: 0.1, and not 0.10000000149011612."""
    for digits in range(1, 10):
        with suppress(OverflowError):  # rounded up beyond the largest
            if struct.pack("<f", short := float(f"{value:.{digits}g}")) == struct.pack("<f", value):
                return short
    return value


def json_ready(value: Any) -> Any:
    """The value in JSON's types. Bytes become Base64; UUIDs and NaN become text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, dict):
        return {name: json_ready(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return str(value)

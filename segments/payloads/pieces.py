"""The text of a key, value or header, a piece at a time.

Whole, it can take many times the field's size: up to 4 bytes for a character in a `str`, and 6 in JSON.
"""

import base64
import codecs
import json
import os
from collections.abc import Iterator
from typing import Any

PIECE_BYTES = 3 << 16  # a multiple of 3, so that the Base64 of the pieces can be joined
_STAND_IN = "ffff" + os.urandom(16).hex()  # random, so that no record holds it. As Base64, it is not UTF-8
_NUMBER_DIGITS = 8


class LongText:
    """The text of a long field, not yet made: its bytes as UTF-8, or their Base64."""

    def __init__(self, data: bytes, *, as_base64: bool = False) -> None:
        self.data, self.as_base64 = data, as_base64

    def pieces(self) -> Iterator[str]:
        if self.as_base64:
            return (base64.b64encode(piece).decode() for piece in byte_pieces(self.data))
        return text_pieces(self.data)


class StandIns:
    """Short words that take the place of long texts in JSON, until it is written."""

    def __init__(self) -> None:
        self._texts: dict[str, LongText] = {}

    def word(self, text: LongText) -> str:
        self._texts[word := f"{_STAND_IN}{len(self._texts):0{_NUMBER_DIGITS}}"] = text
        return word

    def field(self, data: bytes) -> bytes:
        """A few bytes that are UTF-8 only if `data` is. Their text, or else their Base64, is the word for it."""
        is_text = first_invalid_byte(data) is None
        word = self.word(LongText(data, as_base64=not is_text))
        return word.encode() if is_text else base64.b64decode(word)

    def pieces(self, outline: str, ensure_ascii: bool = True) -> Iterator[str]:
        """The JSON, with each word replaced by its text."""
        first, *others = outline.split(_STAND_IN)
        yield first
        for following in others:
            for piece in self._texts[_STAND_IN + following[:_NUMBER_DIGITS]].pieces():
                yield json.dumps(piece, ensure_ascii=ensure_ascii)[1:-1]
            yield following[_NUMBER_DIGITS:]

    def restored(self, members: dict[str, Any]) -> dict[str, Any]:
        """An object of the parsed JSON, with a `LongText` for each word."""
        return {name: self._texts.get(each, each) if isinstance(each, str) else each for name, each in members.items()}


def json_pieces(value: object, *, ensure_ascii: bool = True, indent: int | None = None) -> Iterator[str]:
    """`json.dumps` for a value that may hold `LongText`. Without any, there is one piece."""
    long = StandIns()
    outline = json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, default=long.word, check_circular=False)
    return long.pieces(outline, ensure_ascii)


def byte_pieces(data: bytes) -> Iterator[bytes]:
    return (data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES))


def text_pieces(data: bytes, errors: str = "strict") -> Iterator[str]:
    return codecs.iterdecode(byte_pieces(data), "utf-8", errors)


def hex_pieces(data: bytes, separator: str = "") -> Iterator[str]:
    for number, piece in enumerate(byte_pieces(data)):
        if number:
            yield separator
        yield piece.hex(separator) if separator else piece.hex()


def first_invalid_byte(data: bytes) -> int | None:
    """The position at which `data` stops being UTF-8, or None if all of it is."""
    if data.isascii():
        return None
    at = 0
    while at < len(data):
        end = at + PIECE_BYTES
        try:
            at += codecs.utf_8_decode(data[at:end], "strict", end >= len(data))[1]
        except UnicodeDecodeError as error:
            return at + error.start
    return None

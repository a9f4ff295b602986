"""A long key or value a piece at a time, so that its text is never held whole."""

import binascii
from collections.abc import Iterable, Iterator

from segments.format.cursor import Buffer

PIECE = 192 << 10  # a multiple of three, for Base64


def pieces(data: Buffer) -> Iterator[bytes]:
    """Cut neither inside a UTF-8 sequence, valid or not, nor inside CRLF: each piece decodes as it does in place."""
    start = 0
    while start < len(data):
        end = start + PIECE
        if end < len(data):
            end = next((at for at in range(end, end - 4, -1) if data[at] & 0xC0 != 0x80), end)
            end -= data[end - 1 : end + 1] == b"\r\n"
        yield bytes(data[start:end])
        start = end


def base64_pieces(data: Buffer) -> Iterator[bytes]:
    return (binascii.b2a_base64(data[at : at + PIECE], newline=False) for at in range(0, len(data), PIECE))


def first_invalid_byte(data: Buffer) -> int | None:
    """None for valid UTF-8."""
    position = 0
    for piece in pieces(data):
        try:
            piece.decode()
        except UnicodeDecodeError as error:
            return position + error.start
        position += len(piece)
    return None


def holds(data: Buffer, wanted: bytes) -> bool:
    """`wanted in data`, which a view would take for a question about one byte."""
    if isinstance(data, bytes):
        return wanted in data
    return any(wanted in bytes(data[at : at + PIECE + len(wanted)]) for at in range(0, len(data) + 1, PIECE))


def joined(separator: bytes, texts: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    for number, text in enumerate(texts):
        if number:
            yield separator
        yield from text

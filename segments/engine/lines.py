"""The lines of a stream, however it was saved: UTF-8 or UTF-16, with or without a mark, with any line end."""

import codecs
import os
import select
from collections.abc import Iterator

from segments.errors import FormatError
from segments.format import limits
from segments.format.text import wide_encoding

_CHUNK = 256 << 10
_PAUSE_SECONDS = 0.25


def read_lines(file: int) -> Iterator[bytes | None]:
    """Lines without their ends. None says that the writer has paused, as a person at a terminal does."""
    unfinished: list[bytes] = []
    size, after_return = 0, False
    for chunk in _as_utf8(_chunks(file)):
        if chunk is None:
            yield None
            continue
        if not chunk:
            continue
        text, after_return = chunk.removeprefix(b"\n") if after_return else chunk, chunk.endswith(b"\r")
        lines = text.splitlines()
        rest = lines.pop() if lines and not text.endswith((b"\n", b"\r")) else b""
        if lines:
            lines[0], unfinished, size = b"".join([*unfinished, lines[0]]), [], 0
        # Files that were joined bring their marks along.
        yield from (line.removeprefix(codecs.BOM_UTF8) for line in lines)
        unfinished.append(rest)
        if (size := size + len(rest)) > limits.max_batch_bytes():
            raise limits.over_batch_limit("a line of the input")
    if last := b"".join(unfinished).removeprefix(codecs.BOM_UTF8):
        yield last


def _chunks(file: int) -> Iterator[bytes | None]:
    while chunk := os.read(file, _CHUNK):
        yield chunk
        if not select.select([file], [], [], _PAUSE_SECONDS)[0]:
            yield None


def _as_utf8(chunks: Iterator[bytes | None]) -> Iterator[bytes | None]:
    first = next(chunks, None) or b""
    encoding = wide_encoding(first)
    if encoding is None:
        yield first
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield decoder.decode(first).encode()
        for chunk in chunks:
            yield chunk and decoder.decode(chunk).encode()
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise FormatError(f"the input looks like {encoding.upper()}, but is not; save it as UTF-8") from None

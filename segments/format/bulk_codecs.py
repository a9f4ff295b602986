"""Compressing a large batch: the bytes that `codecs.compress` gives, with no second copy of them."""

import zlib
from collections.abc import Iterator

from segments.format import codecs
from segments.format.bulk import PIECE, Bulk, is_large, pages

_END_MARK = {"snappy": 0, "lz4": 4}  # the bytes after the last block


def compressed_pieces(codec: str, data: memoryview, level: int | None) -> Iterator[bytes]:
    pieces = (data[at : at + PIECE] for at in range(0, len(data), PIECE))
    # At level 0, gzip's blocks depend on how it is fed.
    if not is_large(len(data)) or (codec, level) == ("gzip", 0):
        yield codecs.compress(codec, data, level)
    elif codec == "gzip":
        stream = zlib.compressobj(-1 if level is None else level, wbits=31)
        yield from map(stream.compress, pieces)
        yield stream.flush()
    elif codec == "zstd":
        import cramjam  # start-up time counts

        memory = pages(len(data) + len(data) // 128 + 1024)
        size = cramjam.zstd.compress_into(data, memoryview(memory), level=3 if level is None else level)
        yield from Bulk(memory, 0, size).drain()
    else:
        # Their blocks are independent, and a piece is a whole number of them.
        empty, end = codecs.compress(codec, b""), _END_MARK[codec]
        start = len(empty) - end
        yield empty[:start]
        for piece in pieces:
            yield codecs.compress(codec, piece, level)[start : -end or None]
        yield empty[start:]

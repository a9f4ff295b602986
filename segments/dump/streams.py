"""The compressed records of a batch with a bad CRC, opened as Java's libraries open them.

They ignore gzip's reserved flags, and whatever follows the end of a gzip or LZ4 stream; ours do not. On sound batches
the two agree.
"""

import zlib

from segments.errors import FormatError
from segments.format import codecs, large, limits
from segments.format.batch import HEADER_SIZE, Batch, header_size
from segments.format.cursor import Cursor
from segments.format.pieces import PIECE
from segments.format.records import Borrowing, crc_matches, records_bytes

_GZIP_FLAGS_AT, _GZIP_KNOWN_FLAGS = 3, 0x1F
_LZ4_CONTENT_CHECKSUM, _LZ4_CONTENT_SIZE, _LZ4_BLOCK_CHECKSUM = 4, 8, 16


def body_of(batch: Batch) -> memoryview:
    if batch.codec not in ("gzip", "lz4") or crc_matches(batch):
        return records_bytes(batch)
    try:
        stream = _stream(batch)
        if batch.codec == "gzip":
            return _gunzip(stream)
        return codecs.decompress(batch.codec_id, stream[: _lz4_end(stream)], magic=batch.magic)
    except FormatError as error:
        raise FormatError(error.cause, position=batch.position, code=error.code) from None


def _stream(batch: Batch) -> memoryview:
    if batch.magic >= 2:
        return memoryview(batch.data)[HEADER_SIZE:]
    cursor = Borrowing(memoryview(batch.data), header_size(batch.magic) - 8)
    cursor.nullable(cursor.integer(4, "the key's length"), "the key")
    return memoryview(cursor.take(cursor.integer(4, "the value's length"), "the compressed value"))


def _gunzip(stream: memoryview) -> memoryview:
    rest = bytearray(stream[:PIECE])
    if len(rest) > _GZIP_FLAGS_AT:
        rest[_GZIP_FLAGS_AT] &= _GZIP_KNOWN_FLAGS
    inflater, body, filled, taken = zlib.decompressobj(wbits=31), large.allocate(limits.max_batch_bytes()), 0, PIECE
    while not inflater.eof:
        if filled == len(body):
            raise limits.over_batch_limit("the decompressed gzip data")
        try:
            piece = inflater.decompress(rest, min(PIECE, len(body) - filled))
        except zlib.error as error:
            raise FormatError(f"the gzip data cannot be decompressed: {error}") from None
        if not (piece or rest or inflater.eof):
            raise FormatError("the gzip data is cut short")
        body[filled : filled + len(piece)] = piece
        filled, rest = filled + len(piece), bytearray(inflater.unconsumed_tail)
        if not rest:
            rest, taken = bytearray(stream[taken : taken + PIECE]), taken + PIECE
    return body[:filled]


def _lz4_end(stream: memoryview) -> int:
    cursor = Cursor(stream)
    flags = cursor.take(7, "the lz4 header")[4]
    cursor.skip(8 if flags & _LZ4_CONTENT_SIZE else 0, "the lz4 header")
    while size := int.from_bytes(cursor.take(4, "an lz4 block's length"), "little") & 0x7FFFFFFF:
        cursor.skip(size + (4 if flags & _LZ4_BLOCK_CHECKSUM else 0), "an lz4 block")
    return cursor.position + (4 if flags & _LZ4_CONTENT_CHECKSUM else 0)

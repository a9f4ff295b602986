"""Kafka's four codecs, in the framings that its Java libraries use. Output never exceeds the batch limit."""

import mmap
import os
import zlib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import cramjam

from segments import parallel
from segments.errors import FormatError
from segments.format import limits
from segments.format.batch import CODECS
from segments.format.cursor import Buffer, Cursor

# What `decompress_joined` puts between two streams' bytes. No record starts with a zero, and no log can hold the rest.
MARK = b"\0" + os.urandom(15)

_XERIAL_MAGIC = b"\x82SNAPPY\0"
_XERIAL_HEADER = _XERIAL_MAGIC + (1).to_bytes(4) * 2
_XERIAL_BLOCK = 32 << 10
# Independent 64 KiB blocks and no checksums: Kafka refuses linked blocks.
_LZ4_HEADER = bytes.fromhex("04224d18604082")
_LZ4_BLOCK = 64 << 10
_LZ4_STORED = 1 << 31
_LZ4_FAST_LEVEL = 9
_LZ4_CONTENT_CHECKSUM, _LZ4_CONTENT_SIZE, _LZ4_BLOCK_CHECKSUM, _LZ4_INDEPENDENT = 4, 8, 16, 32
_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_KNOWN_FLAGS = 0x1F
_GZIP_FRAME = 18  # a member's header and trailer
_GZIP_STEP = 4096  # which cannot inflate to more than about 4 MiB
_ZSTD_MAGIC = bytes.fromhex("28b52ffd")
_ZSTD_CHECKSUM, _ZSTD_SINGLE_SEGMENT, _ZSTD_RUN_BLOCK = 4, 32, 1


def decompress(codec_id: int, data: Buffer, *, magic: int = 2) -> memoryview:
    """The decompressed bytes. Raises `FormatError` if they are malformed or over the batch limit."""
    if codec_id == 0:
        return memoryview(data)
    limit = limits.max_batch_bytes()
    medium = min(limit, parallel.MAX_BYTES_PER_THREAD)
    guess = min(medium, 16 * len(data) + 4096)
    for size in sorted({guess, medium, limit}):
        parallel.wait_for_memory(size)
        out = memoryview(bytearray(size)) if size == guess else lazy_buffer(size)
        if (filled := decompress_into(codec_id, data, out, magic=magic)) is not None:
            return out[:filled]
    raise limits.over_batch_limit(f"the decompressed {CODECS[codec_id]} data")


def lazy_buffer(size: int) -> memoryview:
    """A buffer for output of unknown length. Unlike a `bytearray`, it takes memory only where it is written."""
    try:
        return memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
    except OSError:
        raise MemoryError from None


def decompress_into(codec_id: int, data: Buffer, out: memoryview, *, magic: int = 2) -> int | None:
    """Decompress into `out`. Returns how much of it was filled, or None if it is too small."""
    if not 0 < codec_id < len(CODECS):
        raise FormatError(f"{codec_id} is not a known compression codec", code="unknown-codec")
    codec, out = CODECS[codec_id], out[: limits.max_batch_bytes()]
    if codec == "zstd" and magic < 2:
        raise FormatError(f"zstd is not allowed with magic {magic}")
    try:
        if codec == "gzip":
            return _gunzip(memoryview(data), out)
        if codec == "snappy":
            return _unsnappy(data, out)
        if codec == "lz4":
            data = _lz4_frame(memoryview(data), magic)
        return int(getattr(cramjam, codec).decompress_into(data, out))
    except cramjam.DecompressionError as error:
        if "failed to write whole buffer" in str(error):
            return None
        raise FormatError(f"the {codec} data cannot be decompressed: {error}") from None


def decompress_joined(codec_id: int, streams: Sequence[memoryview], out: memoryview) -> int | None:
    """Decompress the streams of magic 2 batches into `out`, with `MARK` between each two. Returns the size.

    None means that one of them is odd or that `out` is too small. `decompress` then tells of each.

    To set up a decoder of zstd or lz4 takes as long as to decode 10 KB, so their frames all go through one.
    """
    codec, out = CODECS[codec_id] if codec_id < len(CODECS) else "", out[: limits.max_batch_bytes()]
    try:
        if codec == "zstd" and all(map(_is_one_zstd_frame, streams)):
            return decompress_into(codec_id, _mark_in(codec).join(streams), out)
        if codec == "lz4":
            frames = _mark_in(codec).join([_lz4_frame(each, 2) for each in streams])
            return int(cramjam.lz4.decompress_into(frames, out))
        at = 0
        for stream in streams:
            size = decompress_into(codec_id, stream, out[at : -len(MARK)]) if at + len(MARK) < len(out) else None
            if size is None:
                return None
            at += size + len(MARK)
            out[at - len(MARK) : at] = MARK
        return at - len(MARK)
    except (FormatError, cramjam.DecompressionError):
        return None


@cache
def _mark_in(codec: str) -> bytes:
    return compress(codec, MARK)


def _is_one_zstd_frame(data: memoryview) -> bool:
    """Whether the frame ends where `data` does. If not, the decoder would take what follows for a part of it."""
    if len(data) < 5 or data[:4] != _ZSTD_MAGIC:
        return False
    flags = data[4]
    is_single = bool(flags & _ZSTD_SINGLE_SEGMENT)
    at = 5 + (not is_single) + (0, 1, 2, 4)[flags & 3] + (is_single, 2, 4, 8)[flags >> 6]  # window, dictionary, size
    while at + 3 <= len(data):
        block = data[at] | data[at + 1] << 8 | data[at + 2] << 16  # whether it is the last, its type, and its size
        at += 3 + (1 if block >> 1 & 3 == _ZSTD_RUN_BLOCK else block >> 3)
        if block & 1:
            return at + (4 if flags & _ZSTD_CHECKSUM else 0) == len(data)
    return False


def _snappy_blocks(data: Buffer) -> Iterator[memoryview]:
    view = memoryview(data)
    if view[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield view
        return
    cursor = Cursor(view)
    while cursor.remaining >= 4:  # Java takes less than a length for the end
        if view[cursor.position : cursor.position + len(_XERIAL_MAGIC)] == _XERIAL_MAGIC:
            cursor.skip(len(_XERIAL_HEADER), "the snappy header")
        else:
            yield view[cursor.skip(cursor.integer(4, "a snappy block's length"), "a snappy block") : cursor.position]


def _unsnappy(data: Buffer, out: memoryview) -> int | None:
    snappy, filled = cramjam.snappy, 0
    for block in _snappy_blocks(data):
        if filled + snappy.decompress_raw_len(block) > len(out):
            return None
        filled += snappy.decompress_raw_into(block, out[filled:])
    return filled


def _gunzip(data: memoryview, out: memoryview) -> int | None:
    """Inflate with zlib, as Java does. Java ignores reserved flags, and whatever follows the last member."""
    at = filled = 0
    while not at or (data[at : at + 3] == _GZIP_MAGIC and len(data) - at > _GZIP_FRAME):
        inflater, piece = zlib.decompressobj(wbits=31), bytearray(data[at : at + _GZIP_STEP])
        piece[3:4] = (flags & _GZIP_KNOWN_FLAGS for flags in piece[3:4])
        while not inflater.eof:
            if not piece:
                raise FormatError("the gzip data is cut short")
            try:
                part = inflater.decompress(piece)
            except zlib.error as error:
                raise FormatError(f"the gzip data cannot be decompressed: {error}") from None
            if filled + len(part) > len(out):
                return None
            out[filled : filled + len(part)] = part
            at, filled = at + len(piece) - len(inflater.unused_data), filled + len(part)
            piece = bytearray(data[at : at + _GZIP_STEP])
    return filled


def _lz4_frame(data: memoryview, magic: int) -> Buffer:
    """A frame of which a standard decoder makes what Kafka's own makes of `data`.

    Kafka reads the first frame alone, refuses linked blocks, and ignores the content's size and checksum. With magic 0
    it ignores the header's checksum too, for which old writers hashed the wrong bytes.
    """
    # Java's own header, one block and the end mark, as in most batches.
    size = int.from_bytes(data[7:11], "little") & ~_LZ4_STORED
    if data[:7] == _LZ4_HEADER and 0 < size == len(data) - 15 and data[-4:] == bytes(4):
        return data
    cursor = Cursor(data)
    start = bytes(cursor.take(6, "the lz4 header"))
    flags = start[4]
    if start[:4] != _LZ4_HEADER[:4] or flags & 3:
        raise FormatError("the lz4 data does not start with a frame header that Kafka accepts")
    if not flags & _LZ4_INDEPENDENT:
        raise FormatError("the lz4 data has linked blocks, which Kafka refuses")
    cursor.skip(9 if flags & _LZ4_CONTENT_SIZE else 1, "the lz4 header")
    header = bytes(data[: cursor.position])
    while size := int.from_bytes(cursor.take(4, "an lz4 block's length"), "little") & ~_LZ4_STORED:
        cursor.skip(size + (4 if flags & _LZ4_BLOCK_CHECKSUM else 0), "an lz4 block")
    end = cursor.position
    cursor.skip(4 if flags & _LZ4_CONTENT_CHECKSUM else 0, "the lz4 checksum")
    plain = start[:4] + bytes([flags & ~(_LZ4_CONTENT_SIZE | _LZ4_CONTENT_CHECKSUM), start[5]])
    plain += _lz4_header_checksum(plain)
    if header == plain and not data[end - 1]:
        return data[:end]
    if magic and not _has_lz4_checksum(header):
        raise FormatError("the lz4 header fails its checksum")
    return b"".join([plain, data[len(header) : end - 4], bytes(4)])


@lru_cache(maxsize=64)
def _lz4_header_checksum(start: bytes) -> bytes:
    # It is one byte, and asking the decoder which one it accepts is shorter than an xxHash of our own.
    guesses = (bytes([guess]) for guess in (_LZ4_HEADER[-1], *range(256)))
    return next(guess for guess in guesses if _has_lz4_checksum(start + guess))


def _has_lz4_checksum(header: bytes) -> bool:
    try:
        cramjam.lz4.decompress(header + bytes(8))
    except cramjam.DecompressionError as error:
        return "headerChecksum" not in str(error)
    return True


def compress(codec: str, data: Buffer, level: int | None = None) -> bytes:
    """The compressed bytes. `level` is Kafka's `compression.<codec>.level`; None is its default."""
    view = memoryview(data)
    if codec == "none":
        return bytes(data)
    if codec == "gzip":
        return zlib.compress(view, -1 if level is None else level, wbits=31)
    if codec == "zstd":
        return bytes(cramjam.zstd.compress(view, level=3 if level is None else level))
    if codec == "snappy":
        blocks = (bytes(cramjam.snappy.compress_raw(block)) for block in _split(view, _XERIAL_BLOCK))
        return b"".join([_XERIAL_HEADER, *(len(block).to_bytes(4) + block for block in blocks)])
    if codec == "lz4":
        return b"".join([_LZ4_HEADER, *(_lz4_block(block, level) for block in _split(view, _LZ4_BLOCK)), bytes(4)])
    raise FormatError(f"{codec!r} is not a compression codec; choose from {', '.join(CODECS)}", code="unknown-codec")


def _split(view: memoryview, size: int) -> Iterator[memoryview]:
    return (view[at : at + size] for at in range(0, len(view), size))


def _lz4_block(block: memoryview, level: int | None) -> bytes:
    if level in (None, _LZ4_FAST_LEVEL):
        packed = bytes(cramjam.lz4.compress_block(block, store_size=False))
    else:
        packed = bytes(cramjam.lz4.compress_block(block, mode="high_compression", compression=level, store_size=False))
    if len(packed) < len(block):
        return len(packed).to_bytes(4, "little") + packed
    return (len(block) | _LZ4_STORED).to_bytes(4, "little") + bytes(block)

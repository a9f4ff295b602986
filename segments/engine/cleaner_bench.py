"""Where the cleaner opens a magic 2 batch: uncompressed, in one buffer with room behind it, to be thinned in place."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from segments.engine.reading import opened, segment_path, walk_segment
from segments.errors import FormatError
from segments.format import bulk, codecs, limits
from segments.format.batch import HEADER, HEADER_SIZE, LARGE, LOG_OVERHEAD, Batch, Trait, parse_header
from segments.format.damage import Damage
from segments.format.kernel import kernel
from segments.format.records import iter_records, records_bytes
from segments.format.walk import Run

_SMALLEST_RECORD = 7
_MOST_GROWTH = 10  # of a record, by a new timestamp delta


class _Room(mmap.mmap):
    """Holds one large batch, and free pages behind it."""


def walk_with_room(folder: Path, base_offset: int, position: int) -> Iterator[Run | Damage]:
    """The walk, except that a large batch comes alone, in memory of its own that the cleaner may write over."""
    while True:
        for item in walk_segment(folder, base_offset, position):
            if isinstance(item, Run) and (large := parse_header(item.data, item.position)) and _is_large(large):
                break
            yield item
        else:
            return
        del item  # and with it the walk's buffer
        memory = _Room(-1, large.size + _growth(large), mmap.MAP_PRIVATE)
        data = memoryview(memory)[: large.size]
        with opened(segment_path(folder, base_offset)) as source:
            source.read_into(data, large.position)
        if (summary := kernel.scan(data, True))[0] != large.size:
            raise FormatError("the batch changed while it was read", position=large.position)
        yield Run(large.position, data, *summary)
        bulk.give_back(memory, 0, len(memory))
        position = large.end


def own_memory(data: bytes | memoryview) -> mmap.mmap | None:
    """Of a large batch from `walk_with_room`."""
    return data.obj if isinstance(data, memoryview) and isinstance(data.obj, _Room) else None


class Bench:
    def __init__(self) -> None:
        self._reused = memoryview(bulk.pages(HEADER_SIZE + LARGE))

    def open(self, batch: Batch) -> tuple[memoryview, int]:
        """A buffer that starts with the same records in a batch that the kernel takes, and the size of that batch.

        It is good until the next call. Raises `FormatError` if the records do not match their header.
        """
        room, size = self._decompressed(batch) if batch.codec_id and batch.size > HEADER_SIZE else self._stored(batch)
        body = room[HEADER_SIZE:size]
        if kernel.count_records(body)[:2] != (batch.record_count, len(body)):
            for _ in iter_records(batch, body):  # for its account of what is wrong
                pass
            raise FormatError("an empty batch holds bytes", position=batch.position)
        offset, _, epoch, magic, crc, attributes, *rest = HEADER.unpack_from(batch.data)
        attributes &= Trait.LOG_APPEND_TIME | Trait.DELETE_HORIZON
        HEADER.pack_into(room, 0, offset, size - LOG_OVERHEAD, epoch, magic, crc, attributes, *rest)
        return room, size

    def _stored(self, batch: Batch) -> tuple[memoryview, int]:
        if memory := own_memory(batch.data):
            return memoryview(memory), batch.size
        needed = batch.size + _growth(batch)
        room = self._reused if needed <= len(self._reused) else memoryview(bulk.pages(needed))
        room[: batch.size] = batch.data
        return room, batch.size

    def _decompressed(self, batch: Batch) -> tuple[memoryview, int]:
        stored, growth = memoryview(batch.data)[HEADER_SIZE:], _growth(batch)
        for room in self._rooms(growth):
            with suppress(FormatError):
                size = codecs.decompress_into(batch.codec_id, stored, room[HEADER_SIZE : len(room) - growth])
                if size is not None:
                    return room, HEADER_SIZE + size
        del room
        records_bytes(batch)  # for its account of what is wrong
        raise limits.over_batch_limit("the decompressed data")

    def _rooms(self, growth: int) -> Iterator[memoryview]:
        if HEADER_SIZE + growth < len(self._reused):
            yield self._reused
        yield memoryview(bulk.pages(HEADER_SIZE + limits.max_batch_bytes() + growth))


def _is_large(batch: Batch) -> bool:
    return batch.magic == 2 and not batch.is_control and bulk.is_large(batch.size)


def _growth(batch: Batch) -> int:
    return _MOST_GROWTH * max(0, min(batch.record_count, limits.max_batch_bytes() // _SMALLEST_RECORD))

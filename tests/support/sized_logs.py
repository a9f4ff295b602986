"""Segments of any size to measure with, the same on every run."""

import random
import string
from collections.abc import Callable, Iterator
from itertools import count, cycle
from pathlib import Path

from segments.format.batch import CRC_FROM, HEADER
from segments.format.build import Producer
from segments.format.kernel import kernel
from segments.format.names import segment_file_name
from segments.replay.indexes import IndexBuilder
from tests.support.batches import NewRecord, build_batch

LOG = Path("bench-0", segment_file_name(0))
START_TIME = 1_767_225_600_000
JSON_RECORDS_PER_GIB = 4_000_000
_DISTINCT_BATCHES = 256
_CITIES = ("Lisbon", "Zürich", "Nairobi", "Osaka", "São Paulo", "Toronto", "Pune", "Kraków")


def _letters(records: int, size: int) -> Callable[[random.Random], bytes]:
    """As kafka-producer-perf-test writes them: no keys, and capital letters."""

    def make(rng: random.Random) -> bytes:
        values = ("".join(rng.choices(string.ascii_uppercase, k=size)).encode() for _ in range(records))
        return build_batch([NewRecord(START_TIME, None, value) for value in values], producer=Producer(1000, 0, 0))

    return make


def _orders(rng: random.Random) -> bytes:
    def order() -> NewRecord:
        customer = f"customer-{rng.randrange(1_000_000):06}"
        value = (
            f'{{"order_id":"{rng.getrandbits(96):024x}","customer":"{customer}","city":"{rng.choice(_CITIES)}",'
            f'"status":"{rng.choice(("placed", "paid", "shipped"))}","items":[{{"sku":"SKU-{rng.randrange(99999):05}",'
            f'"quantity":{rng.randrange(1, 9)},"price":{rng.randrange(100, 99999) / 100}}}],"currency":"EUR",'
            f'"session":"{rng.getrandbits(64):016x}"}}'
        )
        return NewRecord(START_TIME, customer.encode(), value.encode())

    return build_batch([order() for _ in range(100)], producer=Producer(1000, 0, 0), codec="zstd")


# 16 records of 1,000 bytes in 16,205; one record in 170 bytes; 100 JSON orders in zstd. The size of "zstd" is
# that on disk, while "zstd-json" has 4 million records to the GiB, which is about their size before compression.
SHAPES = {"16k": _letters(16, 1000), "170b": _letters(1, 100), "zstd-json": _orders, "zstd": _orders}


def _batches(shape: str) -> Iterator[bytearray]:
    """A few batches, over and over, each with its own offsets, sequence and millisecond."""
    rng = random.Random(0)
    models = [bytearray(SHAPES[shape](rng)) for _ in range(_DISTINCT_BATCHES)]
    _, _, epoch, magic, _, attributes, delta, _, _, producer, producer_epoch, _, records = HEADER.unpack_from(models[0])
    for number, batch in zip(count(), cycle(models)):
        offset, time = number * records, START_TIME + number
        fields = (attributes, delta, time, time, producer, producer_epoch, offset, records)
        HEADER.pack_into(batch, 0, offset, len(batch) - 12, epoch, magic, 0, *fields)
        batch[CRC_FROM - 4 : CRC_FROM] = kernel.crc32c(batch[CRC_FROM:]).to_bytes(4)
        yield batch


def _blocks(shape: str, size: int) -> Iterator[bytearray]:
    most = max(1, (JSON_RECORDS_PER_GIB * size >> 30) // 100) if shape == "zstd-json" else size
    block = bytearray()
    for _, batch in zip(range(most), _batches(shape), strict=False):
        size -= len(batch)
        if size < 0:
            break
        block += batch
        if len(block) > 1 << 20:
            yield block
            block = bytearray()
    yield block


def write_log_dir(folder: Path, shape: str, size: int) -> None:
    """One closed segment of at most `size` bytes, with both its indexes, as a clean stop leaves them."""
    path, builder = folder / LOG, IndexBuilder(0, 4096)
    path.parent.mkdir()
    with (
        path.open("wb") as log,
        path.with_suffix(".index").open("wb") as offsets,
        path.with_suffix(".timeindex").open("wb") as times,
    ):
        for block in _blocks(shape, size):
            log.write(block)
            entries = builder.add(block)
            offsets.write(entries.offset_index)
            times.write(entries.time_index)
        times.write(builder.seal())

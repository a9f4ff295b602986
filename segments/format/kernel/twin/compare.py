"""Checksums of batch headers, by ranges of offsets."""

import zlib
from itertools import groupby

from segments.format.batch import CRC_FROM, iter_batches
from segments.format.cursor import Buffer
from segments.format.kernel.results import HAS_DELETE_HORIZON, SEVERAL_BATCHES

__all__ = ["sum_buckets"]


def sum_buckets(data: Buffer, lowest: int, highest: int, shift: int, /) -> list[tuple[int, int, int, int, int]]:
    """The batches that end from `lowest` to `highest`, as the fields of `compare.buckets.Bucket`.

    Neighbours share a bucket if their last offsets differ only in the lowest `shift` bits. A batch's checksum covers
    its bytes up to the end of its own CRC, which speaks for the rest.
    """
    buckets = []
    wanted = (batch for batch in iter_batches(data) if lowest <= batch.last_offset <= highest)
    for _, group in groupby(wanted, lambda batch: batch.last_offset >> shift):
        batches = list(group)
        records = sum(batch.record_count for batch in batches)
        checksum = sum(zlib.crc32(batch.data[:CRC_FROM]) for batch in batches) & 0xFFFFFFFF
        flags = SEVERAL_BATCHES if batches[1:] else 0
        flags |= HAS_DELETE_HORIZON if any(batch.delete_horizon is not None for batch in batches) else 0
        buckets.append((batches[0].base_offset, batches[-1].last_offset, records, checksum, flags))
    return buckets

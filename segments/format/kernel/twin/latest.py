"""The last record of each key."""

from segments.format.batch import CODEC_MASK, HEADER_SIZE, Trait, iter_batches
from segments.format.cursor import Buffer
from segments.format.kernel.twin.records import parse_records

__all__ = ["keep_latest"]

# The last record's offset, value and size; then the number and the size of all the key's records.
Kept = tuple[int, bytes | None, int, int, int]


def keep_latest(data: Buffer, first_offset: int, table: dict[bytes, Kept], /) -> int:
    """Enter the records of the plain batches that `data` starts with, and return where those batches end.

    A plain batch has magic 2, lies wholly at or above `first_offset`, is neither compressed, transactional nor a
    control batch, and has only well-formed records with keys. A record's size is an equal share of its batch.
    """
    end = 0
    for batch in iter_batches(data):
        special = batch.attributes & (CODEC_MASK | Trait.TRANSACTIONAL | Trait.CONTROL)
        if batch.magic != 2 or special or batch.base_offset < first_offset:
            break
        records = parse_records(batch.data, HEADER_SIZE, batch.size, batch.base_offset, 0, True)
        keyed = [(offset, key, value, size) for offset, _, key, value, _, _, size in records if key is not None]
        if len(keyed) != batch.record_count or HEADER_SIZE + sum(record[3] for record in keyed) != batch.size:
            break
        for offset, key, value, _ in keyed:
            share = batch.size // batch.record_count
            count, size = table[key][3:] if key in table else (0, 0)
            table[key] = offset, value, share, count + 1, size + share
        end = batch.end
    return end

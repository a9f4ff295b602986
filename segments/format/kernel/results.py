"""What the kernel's functions return. The twin's functions say what they do."""

from typing import NamedTuple

SEVERAL_BATCHES, HAS_DELETE_HORIZON = 1, 2  # the flags that `sum_buckets` gives a bucket


class RunSummary(NamedTuple):
    """Sums over consecutive good batches: the fields of `walk.Run`, which explains them."""

    size: int
    last_batch_at: int
    batch_count: int
    record_count: int
    first_offset: int
    last_offset: int
    min_timestamp: int
    max_timestamp: int
    offset_of_max_timestamp: int
    first_epoch: int
    last_epoch: int
    codecs: int
    traits: int


class RecordCount(NamedTuple):
    """The well-formed records at the start of a batch's body."""

    records: int
    end: int
    last_offset_delta: int
    offsets_rise: bool


class Followed(NamedTuple):
    """How far a series of length fields leads, and where offsets went backwards on the way."""

    end: int
    last_offset: int
    regressions: int  # batches that start at or below the last offset of the batch before
    offset_before_regression: int  # at the first of them
    offset_after_regression: int


class IndexProgress(NamedTuple):
    """What indexing remembers between batches. `replay.indexes.IndexState` has the same fields, and more."""

    size: int
    bytes_since_entry: int
    max_timestamp: int
    offset_of_max_timestamp: int
    last_indexed_offset: int
    last_indexed_timestamp: int
    last_time_entry_offset: int


class MappedKeys(NamedTuple):
    """The result of `map_keys`."""

    bytes_done: int
    last_offset: int  # the last that the map covers, or -1
    key_count: int
    is_full: bool


class Filtered(NamedTuple):
    """The result of `filter_batches`."""

    bytes_done: int
    batches: bytes  # what is left of those bytes
    records_read: int
    records_kept: int

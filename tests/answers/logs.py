"""Small logs of offset commits, and ways to harm a log."""

import struct

from segments.format.batch import Trait, iter_batches
from segments.format.build import NewRecord, Producer, build_batch
from segments.format.control import Marker, build_marker

FIRST = "00000000000000000000.log"


def commit(offset, group="g", topic="t", partition=0, *, key_type=1):
    """None for `offset` gives a tombstone."""
    names = b"".join(struct.pack(">h", len(name.encode())) + name.encode() for name in (group, topic))
    value = None if offset is None else struct.pack(">hqihq", 3, offset, -1, 0, 1000)
    return NewRecord(1000, struct.pack(">h", key_type) + names + struct.pack(">i", partition), value)


def write_log(folder, *steps, codec="none"):
    """A step is a record, (producer id, record) inside a transaction, or (producer id, whether it commits)."""
    folder.mkdir(parents=True, exist_ok=True)
    batches = []
    for offset, step in enumerate(steps):
        if isinstance(step, NewRecord):
            batches.append(build_batch([step], offset, codec=codec))
        elif isinstance(step[1], bool):
            batches.append(build_marker(Marker(step[1], 0), Producer(step[0], 0), 1000, offset))
        else:
            batches.append(build_batch([step[1]], offset, producer=Producer(step[0], 0, 0), flags=Trait.TRANSACTIONAL))
    (folder / FIRST).write_bytes(b"".join(batches))
    return folder / FIRST


def harm(path, index):
    """Flip the last byte of one batch, and return that batch."""
    data = bytearray(path.read_bytes())
    batch = list(iter_batches(bytes(data)))[index]
    data[batch.end - 1] ^= 0xFF
    path.write_bytes(data)
    return batch

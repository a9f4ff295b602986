"""One call of every kernel function on fuzzed bytes. The sanitizers are the judges."""

import ctypes
import struct
from contextlib import suppress

KNOBS = struct.Struct("<12q8B")


def exact(data):
    """A heap block of exactly this size, so that reading one byte too far is seen. `bytes` hides a spare one."""
    return memoryview((ctypes.c_ubyte * len(data)).from_buffer_copy(data)).cast("B")


def calls(kernel, fuzzed):
    """The last bytes are the numbers to pass; the others are a log, or whatever else a function takes."""
    numbers = KNOBS.unpack(fuzzed[-KNOBS.size :].rjust(KNOBS.size, b"\0"))
    longs, small = numbers[:12], numbers[12:]
    raw = fuzzed[: -KNOBS.size]
    data, body, part = exact(raw), exact(raw[61:]), exact(raw[small[0] :][: small[1]])
    optional, sizes = body if small[2] & 1 else None, [number % (1 << 40) for number in longs]
    keys = kernel.new_key_map()
    shape, pace = (small[3], small[4], small[5]), tuple(sizes[:2])
    producer = (sizes[2], small[6], small[7], longs[3], small[0], longs[4] >> 32)
    return {
        "scan": (data, small[2] & 2),
        "find_batch": (data, max(0, len(data) - small[3]), len(data) + sizes[0], sizes[1]),
        "crc32c": (part, longs[0] & 0xFFFFFFFF),
        "parse_records": (body, small[3], small[4], longs[0], longs[1], small[2] & 2),
        "count_records": (body,),
        "index_batches": (data, longs[0], small[3], (*sizes[1:3], *longs[3:8])),
        "producer_turns": (data,),
        "keep_latest": (data, longs[0], {}),
        "dump_frame": (data, small[3], sizes[0], sizes[1], longs[2], longs[3]),
        "dump_lines": (data, sizes[0], small[3] % 16, optional, exact(bytes(small[4] * 40 + small[5])), small[5]),
        "next_candidate": (data, optional, longs[0], longs[1], part if small[2] & 2 else None, part[: small[6]]),
        "map_keys": (keys, data, longs[0], small[3]),
        "filter_batches": (keys, data, longs[1], longs[2], sizes[3], sizes[4]),
        "fill_batches": (exact(bytes(small[6] * 40)), part, shape, producer, pace),
        "audit": (
            data,
            sizes[0],
            longs[1],
            part,
            body,
            (*sizes[2:4], *longs[4:7], *small[:5], small[6], -1, small[7], -1),
        ),
        "rising_entries": (data, small[2] & 1),
        "doubtful_batches": (data,),
    }


def call_all(kernel, fuzzed):
    for name, arguments in calls(kernel, fuzzed).items():
        with suppress(ValueError):  # a refusal of impossible arguments
            getattr(kernel, name)(*arguments)

"""Every kernel function on fuzzed bytes. The sanitizers judge the memory, and the twin judges the answers."""

import ctypes
import struct

from segments.format.kernel import twin
from segments.payloads import internal, schemas
from tests.support.messages import EVERY_MESSAGE

KNOBS = struct.Struct("<12q9B")
WITHOUT_INPUT = {"describe", "new_key_map"}


def exact(data):
    """A heap block of exactly this size, so that reading one byte too far is seen. `bytes` hides a spare one."""
    block = (ctypes.c_ubyte * max(len(data), 17))()  # ctypes keeps 16 bytes or fewer inside the object
    view = memoryview(block).cast("B")[len(block) - len(data) :]
    view[:] = data
    return view


def calls(kernel, fuzzed):
    """Arguments by function. The last bytes are the numbers to pass; the others are a log, or what else it takes."""
    numbers = KNOBS.unpack(fuzzed[-KNOBS.size :].rjust(KNOBS.size, b"\0"))
    longs, small = numbers[:12], numbers[12:]
    raw = fuzzed[: -KNOBS.size]
    data, body, part = exact(raw), exact(raw[61:]), exact(raw[small[0] :][: small[1]])
    optional, sizes = body if small[2] & 1 else None, [number % (1 << 40) for number in longs]
    keys, word = kernel.new_key_map(), bytes(part)
    parsed = [(*longs[:2], word, raw, ((word[1:], None), (raw[:9], word)))]
    shape, pace = (small[3], small[4], small[5]), tuple(sizes[:2])
    producer = (sizes[2], small[6], small[7], longs[3], small[0], longs[4] >> 32)
    progress = (sizes[1], sizes[2], longs[3], longs[0] | small[4], *longs[5:8])
    audit = (sizes[2] - 1, sizes[3] - 1, *longs[4:7], *small[:5], small[6] - 1, -1, small[7] - 1, -1)
    layout, metadata = schemas.layout(*EVERY_MESSAGE[small[0] % len(EVERY_MESSAGE)]), internal.framed_table("metadata")
    fields, _ = kernel.read_struct(data, 0, layout) or (layout.defaults, 0)
    return {
        "scan": (data, small[2] & 2),
        "find_batch": (data, max(0, len(data) - small[3]), len(data) + sizes[0], sizes[1]),
        "crc32c": (part, longs[0] & 0xFFFFFFFF),
        "parse_records": (body, small[3], small[4], longs[0], longs[1], small[2] & 2),
        "count_records": (body,),
        "index_batches": (data, longs[0], small[3], progress),
        "producer_state_changes": (data,),
        "keep_latest": (data, longs[0], {}),
        "follow_lengths": (data, small[3], sizes[0], sizes[1], longs[2], longs[3]),
        "dump_lines": (data, sizes[0], small[3] % 8, optional, exact(bytes(small[4] * 40 + small[5])), small[5]),
        "next_candidate": (data, optional, longs[0], longs[1], word if small[2] & 2 else None, word[: small[6]]),
        "plain_records": (data, min(longs[0], 0), longs[1], word if small[2] & 2 else None, word[: small[6] % 4]),
        "json_lines": (parsed, word, b"", raw, small[2] & 3),
        "framed_places": (parsed,),
        "map_keys": (keys, data, longs[0], small[3]),
        "filter_batches": (keys, data, longs[1], longs[2], sizes[3], sizes[4]),
        "fill_batches": (exact(bytes(small[6] * 40)), part, shape, producer, pace),
        "audit": (data, small[2] & 1, sizes[0], longs[1], part, body, audit),
        "sum_buckets": (data, min(longs[0], 0), longs[1], small[3]),
        "read_struct": (data, small[1], layout),
        "read_framed": (data, metadata),
        "sift_framed": (body, metadata, (word,) * (small[2] % 3)),
        "without_defaults": (fields, layout),
        "rising_entries": (data, small[2] & 1),
        "doubtful_batches": (data,),
        "bodies_match": (exact(raw[:61] * (small[2] % 4)), body, exact(bytes(small[3] % 3))),
    }


def outcome(kernel, name, arguments):
    """The result, with what the function wrote into its arguments."""
    try:
        result = getattr(kernel, name)(*arguments)
    except ValueError:
        return "impossible arguments"
    if name in ("read_struct", "read_framed", "without_defaults"):
        return repr(result)  # NaN does not equal itself
    if name == "keep_latest":
        return result, arguments[2]
    if name == "dump_lines":
        return result, bytes(arguments[4][: result[1]])
    return (result, bytes(arguments[0][:result])) if name == "fill_batches" else result


def call_all(kernel, fuzzed):
    """The twin is a hundred times slower, so the last byte chooses the one function that it checks."""
    outcomes = {name: outcome(kernel, name, arguments) for name, arguments in calls(kernel, fuzzed).items()}
    chosen, same_calls = list(outcomes)[fuzzed[-1] % len(outcomes) if fuzzed else 0], calls(twin, fuzzed)
    if chosen == "filter_batches":
        outcome(twin, "map_keys", same_calls["map_keys"])
    expected = outcome(twin, chosen, same_calls[chosen])
    assert outcomes[chosen] == expected, f"{chosen}: {outcomes[chosen]}, but the twin gives {expected}"

"""Finding one flipped bit from the difference between a stored CRC and the computed one.

A CRC is linear: the difference depends only on which bits flipped. For one bit it is x^e modulo the polynomial, where
e is the bit's distance from the end, counting the CRC's own 32 bits as the last. So the search is a logarithm. It
takes one table of the first few thousand powers, and one multiplication for each further stretch of that length.

Any other damage gives one of 2³² differences, of which one for each bit of the batch passes for a single flip. Those
are the odds of a wrong mend.
"""

import zlib
from functools import cache
from typing import NamedTuple

from segments.format.batch import CRC_FROM, LOG_OVERHEAD, MAGIC_AT
from segments.format.cursor import Buffer
from segments.format.kernel import kernel

SAFE_ODDS = 1 / 10_000

# Both polynomials with their bits reversed, as the CRCs use them: the top bit is x⁰.
_CASTAGNOLI, _IEEE = 0x82F63B78, 0xEDB88320
_ONE = 1 << 31
_STRIDE = 1 << 14
# Castagnoli's powers repeat from here on, so that two bits would fit.
_PERIOD = (1 << 31) - 1


class Flip(NamedTuple):
    position: int  # of the byte, within the batch
    bit: int  # 0 is the lowest
    odds: float  # that other damage would look like a flip of one bit


def locate_flip(batch: Buffer, *, legacy: bool = False) -> Flip | None:
    """The one bit whose flip makes the batch match its CRC; None if it matches already, or if no one bit does."""
    view = memoryview(batch)
    crc_at, covered_from = (LOG_OVERHEAD, MAGIC_AT) if legacy else (MAGIC_AT + 1, CRC_FROM)
    computed = zlib.crc32(view[covered_from:]) if legacy else kernel.crc32c(view[covered_from:])
    difference = computed ^ int.from_bytes(view[crc_at:covered_from])
    bits = 8 * (len(view) - crc_at)
    distance = _logarithm(difference, _IEEE if legacy else _CASTAGNOLI, bits) if 32 < bits <= _PERIOD else None
    if distance is None:
        return None
    byte, bit = divmod(distance, 8)
    return Flip(crc_at + byte if distance < 32 else len(view) + 3 - byte, 7 - bit, bits / 2**32)


def odds_text(odds: float) -> str:
    """Rounded against ourselves."""
    return f"1 in {int(1 / odds):,}"


def _logarithm(value: int, polynomial: int, below: int) -> int | None:
    powers, back = _tables(polynomial)
    for passed in range(0, below, _STRIDE):
        if value in powers:
            return passed + powers[value] if passed + powers[value] < below else None
        value = _product(value, back, polynomial)
    return None


@cache
def _tables(polynomial: int) -> tuple[dict[int, int], int]:
    """The exponent of each of the first powers of x, and the inverse of the next one."""
    powers, forward, back = {}, _ONE, _ONE
    for exponent in range(_STRIDE):
        powers[forward] = exponent
        forward = forward >> 1 ^ (polynomial if forward & 1 else 0)
        back = (back ^ polynomial) << 1 | 1 if back & _ONE else back << 1
    return powers, back


def _product(left: int, right: int, polynomial: int) -> int:
    product = 0
    for shift in range(31, -1, -1):
        if left >> shift & 1:
            product ^= right
        right = right >> 1 ^ (polynomial if right & 1 else 0)
    return product

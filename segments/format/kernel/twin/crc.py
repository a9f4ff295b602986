"""CRC-32C, from the `crc32c` package."""

import crc32c as library

from segments.format.cursor import Buffer

__all__ = ["crc32c", "describe"]


def crc32c(data: Buffer, crc: int = 0, /) -> int:
    """The checksum of `data`, continuing from the checksum `crc` of what came before it."""
    return library.crc32c(data, crc)


def describe() -> str:
    """Which kernel this is, for `--version` and the page footer."""
    return "Python kernel"

"""Escapes for text from the disk, so that it cannot control a terminal."""

from segments.disk.archive.places import shown

# C0 and C1 controls, Unicode's line separators, and the marks that reverse the direction of text. Tab and \n stay.
_CONTROLS = [*range(9), *range(11, 32), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}" for code in _CONTROLS}


def escape(text: str) -> str:
    """The text with its control characters written out, and with unpacked files under their archive's name."""
    return text if (text := shown(text)).isprintable() else text.translate(_ESCAPES)


def escape_line(text: str) -> str:
    """The text as `escape` gives it, with its line breaks written out too."""
    return escape(text).replace("\n", "\\x0a")

"""Text as people save it."""

import codecs

from segments.errors import FormatError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, by the byte order mark, or else by a zero beside nearly every one of the first characters."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[:256:2], data[1:256:2]
    for zeros, letters, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if len(odd) >= 2 and zeros.count(0) > len(zeros) / 2 and letters.count(0) < len(letters) / 4:
            return encoding
    return None


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with or without a mark, and with `\\n` for every line end.

    A line that is neither is read as Latin-1, as Java reads it, so a comment in another encoding does no harm.
    """
    if encoding := wide_encoding(data):
        try:
            data = data.decode(encoding).encode()
        except UnicodeError as error:
            position = getattr(error, "start", None)
            raise FormatError(f"the text looks like {encoding.upper()}, but is not", position=position) from None
    return "\n".join(_decode_line(line.removeprefix(codecs.BOM_UTF8)) for line in data.splitlines())


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1")

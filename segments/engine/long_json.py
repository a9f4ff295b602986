"""A line of JSON too long to hold twice. Its long strings are decoded as they arrive, and `json` gets the rest."""

import binascii
import codecs
import json
import re
import uuid
from typing import Any

from segments.format import bulk, limits
from segments.format.bulk import Bulk, pages

# Up to the closing quote, or to an escape that has not all arrived.
_CONTENT = re.compile(r'(?:[^"\\]++|\\u.{4}|\\[^u])*+', re.DOTALL)
_SHORT_STRINGS = re.compile(r'(?:[^"]++|"(?:[^"\\]{1,200}+|\\.){0,200}+")*+', re.DOTALL)
_ESCAPE = len(r"\ud83d")


class LongString(Bulk):
    """As UTF-8. Half a surrogate pair is an error only in a string that gets stored."""

    error: UnicodeEncodeError | None = None

    def add(self, text: str) -> None:
        try:
            self.write(text.encode())
        except UnicodeEncodeError as error:
            self.error = error
            self.write(text.encode(errors="surrogatepass"))

    def text(self) -> str:
        return str(self.view, "utf-8", "surrogatepass")

    def from_base64(self) -> Bulk:
        out, held = Bulk(pages(len(self))), b""
        for piece in self.drain():
            held += piece
            # Padding belongs to the end, so it waits there with the group before it.
            digits, _, after = held.partition(b"=")
            if after.strip(b"="):
                break
            whole = max(len(digits) - 1, 0) // 4 * 4
            out.write(binascii.a2b_base64(held[:whole], strict_mode=True))
            held = held[whole:]
        out.write(binascii.a2b_base64(held, strict_mode=True))
        return out


class LongJson:
    """Errors wait for `parse`, whose caller knows the line's number."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._bytes = self._characters = 0
        self._error: ValueError | None = None
        self._waiting = ""  # decoded, and not yet taken
        self._outline: list[str] = []  # the line with a name in place of each long string
        self._outline_size = 0
        self._shifts: list[tuple[int, int]] = []  # from this place in the outline on, the line's place is that far on
        self._strings: dict[str, LongString] = {}
        self._open: LongString | None = None
        self._opened_at = 0

    def write(self, data: bytes, *, final: bool = False) -> None:
        if self._error:
            return
        start, self._bytes = self._bytes - len(self._decoder.getstate()[0]), self._bytes + len(data)
        try:
            self._waiting += self._decoder.decode(data, final)
            while self._take_string(self._open) if self._open is not None else self._take_outline():
                pass
        except UnicodeDecodeError as error:
            self._error = UnicodeDecodeError("utf-8", b"", start + error.start, start + error.end, error.reason)
        except json.JSONDecodeError as error:
            self._error = _at(error.msg, self._characters + error.pos - 1)

    def outline(self) -> str:
        self.write(b"", final=True)
        if self._error:
            raise self._error
        if self._open is not None:
            raise _at("Unterminated string starting at", self._opened_at)
        return "".join([*self._outline, self._waiting])

    def parse(self, outline: str) -> Any:
        """What `json.loads` gives, with a `LongString` for each long string that is not a name."""
        try:
            value = json.loads(outline)
        except json.JSONDecodeError as error:
            shift = next((shift for place, shift in reversed(self._shifts) if place <= error.pos), 0)
            raise _at(error.msg, error.pos + shift) from None
        self._outline.clear()
        value = self._restored(value) if self._strings else value
        self._strings.clear()
        return value

    def _take_outline(self) -> bool:
        """Whether there may be more to take."""
        self._add_outline(self._take(_end_of(_SHORT_STRINGS, self._waiting)))
        end = _end_of(_CONTENT, self._waiting, 1)
        if end >= bulk.LONG_FIELD:
            self._open, self._opened_at = LongString(pages(limits.max_batch_bytes() + bulk.PIECE)), self._characters
            self._take(1)
        elif self._waiting.startswith('"', end) and end:
            self._add_outline(self._take(end + 1))
        else:
            return False
        return True

    def _take_string(self, string: LongString) -> bool:
        end = _end_of(_CONTENT, self._waiting)
        text, closed = json.loads(f'"{self._waiting[:end]}"'), self._waiting.startswith('"', end)
        if not closed and "\ud800" <= text[-1:] <= "\udbff":  # its other half may follow
            text, end = text[:-1], end - _ESCAPE
        string.add(text)
        self._take(end + closed)
        if closed:
            name = uuid.uuid4().hex
            self._strings[name], self._open = string, None
            self._add_outline(f'"{name}"')
            self._shifts.append((self._outline_size, self._characters - self._outline_size))
        return closed

    def _take(self, count: int) -> str:
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        self._characters += count
        return taken

    def _add_outline(self, text: str) -> None:
        self._outline.append(text)
        self._outline_size += len(text)

    def _restored(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._name(name): self._restored(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self._restored, value))
        return self._strings.pop(value, value) if isinstance(value, str) else value

    def _name(self, name: str) -> str:
        return self._strings.pop(name).text() if name in self._strings else name


def _end_of(pattern: re.Pattern[str], text: str, start: int = 0) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _at(message: str, position: int) -> json.JSONDecodeError:
    return json.JSONDecodeError(message, "", position)

"""JSON and CSV of a long record, a piece at a time. The text is the same as `export` makes of any other."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from segments.format.pieces import base64_pieces, first_invalid_byte, holds, joined, pieces

# Spreadsheets skip blanks and invisible characters before a formula, and some take the full-width signs too.
_SKIPPED = r"[\s\x00-\x1f\u200b-\u200f\ufeff]*"
FORMULA = re.compile(rf"[\t\r\n]|{_SKIPPED}[-=+@－＝＋＠]")


class LongText(NamedTuple):
    """Stands for a string among a record's fields: these bytes as UTF-8, or else their Base64."""

    data: bytes
    as_base64: bool

    def pieces(self) -> Iterator[bytes]:
        return base64_pieces(self.data) if self.as_base64 else pieces(self.data)


def long_field(name: str, data: bytes | None) -> dict[str, LongText | None]:
    if data is None:
        return {name: None}
    as_base64 = first_invalid_byte(data) is not None
    return {f"{name}_base64" if as_base64 else name: LongText(data, as_base64)}


def json_pieces(value: Any, *, ascii_only: bool) -> Iterator[bytes]:
    def dumped(item: Any) -> bytes:
        return json.dumps(item, ensure_ascii=ascii_only).encode(errors="backslashreplace")

    def member(name: str, item: Any) -> Iterable[bytes]:
        # A decoded form holds no long text, and may have a great many parts.
        return chain([dumped(name) + b": "], [dumped(item)] if name == "decoded" else of(item))

    def of(item: Any) -> Iterator[bytes]:
        if isinstance(item, LongText):
            texts = item.pieces() if item.as_base64 else (dumped(piece.decode())[1:-1] for piece in item.pieces())
            return chain([b'"'], texts, [b'"'])
        if isinstance(item, dict):
            return chain([b"{"], joined(b", ", (member(*pair) for pair in item.items())), [b"}"])
        if isinstance(item, list):
            return chain([b"["], joined(b", ", map(of, item)), [b"]"])
        return iter([dumped(item)])

    return of(value)


def long_cells(fields: dict[str, Any]) -> dict[str, Iterator[bytes]]:
    """Takes the fields that may be long out of `fields`, and gives their CSV cells."""
    cells = {}
    for name in ("key", "value"):
        if text := fields.pop(name, None) or fields.pop(f"{name}_base64", None):
            text = LongText(text.data, text.as_base64 or holds(text.data, b"\0"))
            cells[f"{name}_base64" if text.as_base64 else name] = _cell(text.pieces(), _is_formula(text))
    if headers := fields.pop("headers", None):
        cells["headers"] = _cell(json_pieces(headers, ascii_only=False), False)
    return cells


def _cell(texts: Iterable[bytes], is_formula: bool) -> Iterator[bytes]:
    return chain([b"\"'" if is_formula else b'"'], (text.replace(b'"', b'""') for text in texts), [b'"'])


def _is_formula(text: LongText) -> bool:
    """Pieces that a spreadsheet skips whole leave the question to the next."""
    before = ""
    for piece in map(bytes.decode, text.pieces()):
        if FORMULA.match(before + piece):
            return True
        if not re.fullmatch(_SKIPPED, piece):
            break
        before = " "
    return False

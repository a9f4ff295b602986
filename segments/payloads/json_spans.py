"""Where each member of a JSON key or value lies in its bytes."""

import re
from collections.abc import Iterator

from segments.format.wire import FieldSpan
from segments.payloads.json_values import TOKEN
from segments.payloads.meaning import Meaning

MAX_JSON_BYTES = 16 << 10
_TOKEN = re.compile(TOKEN.encode(), re.DOTALL)


def with_json_spans(meaning: Meaning) -> Meaning:
    """Add the places of its members to a JSON value. Names and values stay as written, escapes included."""
    data = meaning.data
    if meaning.kind != "json" or not data or len(data) > MAX_JSON_BYTES:
        return meaning
    if not data.endswith(meaning.utf8):  # In another encoding, a byte of a letter may look like a bracket.
        return meaning
    tokens = (token for token in _TOKEN.finditer(data, len(data) - len(meaning.utf8)) if token[0] not in b",:")
    first = next(tokens)
    return meaning._replace(spans=_value("", first.start(), first, tokens).children)


def _value(name: str, start: int, token: re.Match[bytes], tokens: Iterator[re.Match[bytes]]) -> FieldSpan:
    """The span of the value that starts with `token`. The JSON is known to be valid and not too deep."""
    opening = token[0]
    if opening not in (b"{", b"["):
        return FieldSpan(name, start, token.end() - start, opening.decode())
    members: list[FieldSpan] = []
    while (token := next(tokens))[0] not in (b"}", b"]"):
        if opening == b"{":
            members.append(_value(token[0][1:-1].decode(), token.start(), next(tokens), tokens))
        else:
            members.append(_value(f"[{len(members)}]", token.start(), token, tokens))
    return FieldSpan(name, start, token.end() - start, (opening + token[0]).decode(), tuple(members))

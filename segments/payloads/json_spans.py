"""Where each member of a JSON key or value lies in its bytes."""

import re
from collections.abc import Iterator

from segments.payloads.meaning import Meaning
from segments.payloads.registry import FRAME_SIZE
from segments.payloads.wire import Span

LARGEST = 16 << 10
_TOKEN = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[][{}]|[^][{}",:\s]+', re.DOTALL)


def with_json_spans(meaning: Meaning) -> Meaning:
    """Names and values stay as they are written, escapes included. The JSON is known to be valid and not too deep."""
    data = meaning.data
    if meaning.kind != "json" or not data or len(data) > LARGEST:
        return meaning
    tokens = _TOKEN.finditer(data, FRAME_SIZE if data[0] == 0 else 0)
    first = next(tokens)
    return meaning._replace(spans=_value("", first.start(), first, tokens).children)


def _value(name: str, start: int, token: re.Match[bytes], tokens: Iterator[re.Match[bytes]]) -> Span:
    opening = token[0]
    if opening not in (b"{", b"["):
        return Span(name, start, token.end() - start, opening.decode())
    members: list[Span] = []
    while (token := next(tokens))[0] not in (b"}", b"]"):
        if opening == b"{":
            members.append(_value(token[0][1:-1].decode(), token.start(), next(tokens), tokens))
        else:
            members.append(_value(f"[{len(members)}]", token.start(), token, tokens))
    return Span(name, start, token.end() - start, (opening + token[0]).decode(), tuple(members))

"""JSON as Kafka's library writes it: no spaces, upper-case escapes, bytes in Base64, doubles in Java's notation."""

import math
import re
from decimal import Decimal
from json import dumps
from typing import Any

from msgspec import Raw, json

_ESCAPE = re.compile(rb"\\(?:u00..|.)")
_encode = json.Encoder().encode


def to_json(value: Any) -> bytes:
    text = _encode(value)
    return _ESCAPE.sub(lambda escape: escape[0][:2] + escape[0][2:].upper(), text) if b"\\u00" in text else text


def java_double(value: float) -> Raw:
    """What to give `to_json` in the place of a double."""
    return Raw(_double(value))


def _double(value: float) -> str:
    if not math.isfinite(value):
        return f'"{dumps(value)}"'
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    mantissa, exponent = f"{Decimal(repr(value)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"

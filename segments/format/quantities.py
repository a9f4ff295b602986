"""Times, durations and sizes as people type them. Times and durations are in milliseconds."""

import re
import time

from segments.errors import SegscopeError

_DURATION_UNITS = {
    spelling: length
    for length, spellings in (
        (1, "ms milli millis millisecond milliseconds"),
        (1000, "s sec secs second seconds"),
        (60_000, "m min mins minute minutes"),
        (3_600_000, "h hr hrs hour hours"),
        (86_400_000, "d day days"),
        (604_800_000, "w week weeks"),
    )
    for spelling in spellings.split()
}
_NUMBER = r"[0-9]{1,19}(?:\.[0-9]{1,9})?"
_LONG = 1 << 63


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def _scaled(number: str, unit: int) -> int:
    whole, _, fraction = number.partition(".")
    return int(whole + fraction) * unit // int("1" + "0" * len(fraction))


def _duration(text: str) -> int | None:
    if not re.fullmatch(rf"(?:{_NUMBER}\s*[a-z]+\s*)+", text):
        return None
    parts = re.findall(rf"({_NUMBER})\s*([a-z]+)", text)
    if any(unit not in _DURATION_UNITS for _, unit in parts):
        return None
    return sum(_scaled(number, _DURATION_UNITS[unit]) for number, unit in parts)


def parse_duration(text: str, *, field: str | None = None) -> int:
    """`8d`, `1h30m`, `1.5 hours`, or a bare number of milliseconds."""
    plain = text.strip().lower()
    millis = int(plain) if re.fullmatch(r"[0-9]{1,19}", plain) else _duration(plain)
    if millis is None or millis >= _LONG:
        raise SegscopeError("bad-value", f"{text!r} is not a duration. Write it like 90s, 1h30m or 8d.", field=field)
    return millis


def parse_time(text: str, now: int | None = None, *, field: str | None = None) -> int:
    """Epoch milliseconds, ISO 8601 (in UTC unless it has a zone), `now`, or a time ago: `2h`, `2h ago`."""
    from datetime import UTC, datetime, timedelta

    plain = text.strip().lower()
    if re.fullmatch(r"-?[0-9]{1,19}", plain) and abs(int(plain)) < _LONG:
        return int(plain)
    ago = 0 if plain == "now" else _duration(plain.removeprefix("-").removesuffix("ago").strip())
    if ago is not None and ago < _LONG:
        return (wall_clock() if now is None else now) - ago
    try:
        moment = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", plain.upper()))
    except ValueError:
        forms = "epoch milliseconds, ISO 8601 such as 2026-03-01T09:30:00Z, or a time ago such as 2h"
        raise SegscopeError("bad-value", f"{text!r} is not a time. Write {forms}.", field=field) from None
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return since_epoch // timedelta(milliseconds=1)


def parse_size(text: str, *, field: str | None = None) -> int:
    """Bytes: `1048576`, `64K` or `1.5GiB` (powers of 1024), `50MB` (powers of 1000). A rate may end in `/s`."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(i?)(b?)|b|bytes?)?(?:/s)?", text.strip().lower())
    if not match or (not match[2] and "." in match[1]):
        raise SegscopeError("bad-value", f"{text!r} is not a size. Write it like 4096, 64K, 50MB or 1GiB.", field=field)
    base = 1000 if match[4] and not match[3] else 1024
    return _scaled(match[1], base ** (" kmgt".index(match[2] or " ")))

"""Sizes, durations and dates as they read inside a reason."""

_YEAR = 31_556_952_000
_TIME_UNITS = (("year", _YEAR), ("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    if abs(count) < 1024:
        return plural(round(count), "byte")
    power = min((int(abs(count)).bit_length() - 1) // 10, 6)
    return f"{_trimmed(count / 1024**power)} {'KMGTPE'[power - 1]}iB"


def duration(millis: float) -> str:
    for unit, length in _TIME_UNITS:
        if abs(millis) >= length:
            number = _trimmed(millis / length)
            return f"{number} {unit}{'' if number == '1' else 's'}"
    return f"{round(millis)} ms"


def date(millis: int) -> str:
    """A timestamp in the wrong unit lies beyond the year 9999, and still needs a name."""
    from datetime import UTC, datetime, timedelta

    try:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=millis):%Y-%m-%d %H:%M:%S} UTC"
    except OverflowError:
        return f"the year {1970 + millis // _YEAR:,}"


def _trimmed(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")

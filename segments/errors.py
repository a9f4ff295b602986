"""The one kind of failure that reaches users: a stable code and a message that names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class SegscopeError(Exception):
    """`field` names the setting, flag or form field at fault, so that a page can put the message beside it.

    The message is given in `lines`, so that a terminal can tell its line breaks from those in a file's name.
    """

    def __init__(self, code: str, *lines: str, field: str | None = None) -> None:
        self.code = code
        self.lines = lines
        self.message = "\n".join(lines)
        super().__init__(self.message)
        self.field = field


class FormatError(SegscopeError):
    """Bytes that do not follow their format. Decoders know no file names; `in_file` adds one."""

    def __init__(
        self,
        cause: str,
        *,
        position: int | None = None,
        line: int | None = None,
        path: str | None = None,
        code: str = "malformed",
    ) -> None:
        places = [path, None if line is None else f"line {line}", None if position is None else f"position {position}"]
        where = ", ".join(place for place in places if place)
        super().__init__(code, f"{where}: {cause}" if where else cause)
        self.cause = cause
        self.position = position
        self.line = line
        self.path = path

    def in_file(self, path: object) -> "FormatError":
        return FormatError(self.cause, position=self.position, line=self.line, path=str(path), code=self.code)

    def at(self, position: int) -> "FormatError":
        """The same error at another position, such as that of the batch in which it was met."""
        return FormatError(self.cause, position=position, code=self.code)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence for the end of a message that names the closest of `known`. It is empty if none is close."""
    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, list(known), 1))


def nearest_name(name: str, known: Iterable[str]) -> str:
    """A sentence that names the closest of `known`, however far it is."""
    return f"The nearest name is {get_close_matches(name[:200], list(known), 1, 0)[0]}."

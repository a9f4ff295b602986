"""Results go to stdout; notes, errors and progress go to stderr."""

import os
import sys
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from inspector.escaping import escape_line
from inspector.serialize import to_json_pieces, to_json_stream
from segments.disk.archive.places import shown
from segments.errors import SegscopeError
from segments.insight.caveats import Caveat, remarks

_MAX_COLUMN_WIDTH = 120
_MAX_PARAGRAPH_WIDTH = 110
_COLOURS = {"error": "1;31", "warning": "1;33", "unknown": "1;33", "ok": "1;32", "note": "1;34"}


def line(*texts: str) -> None:
    """Print each text as one line, or else an empty line. No name in a text can start a line or drive a terminal."""
    print("\n".join(map(escape_line, texts)))


def heading(tone: str, label: str, text: str) -> None:
    """Print a line that stands out. On a terminal, the label has the colour of `tone`, or without one the text."""
    text = escape_line(text)
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        print(label + text)
    elif label:
        print(f"\x1b[{_COLOURS[tone]}m{label}\x1b[0;1m{text}\x1b[0m")
    else:
        print(f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m")


def paragraph(lead: str, text: str) -> None:
    """Print `text`, unless it is empty, after `lead`.

    It is wrapped on a terminal only, so that piped text can be searched by line. A command is never wrapped, so that
    it can be pasted.
    """
    if text and sys.stdout.isatty():
        parts = escape_line(text).split("`")
        parts[1::2] = (part.replace(" ", "\xa0") for part in parts[1::2])
        width = min(os.get_terminal_size(1).columns or 80, _MAX_PARAGRAPH_WIDTH) - 1
        wrapper = textwrap.TextWrapper(width, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
        line(*(each.replace("\xa0", " ") for each in wrapper.wrap("`".join(parts))))
    elif text:
        line(lead + text)


def tell(*texts: str) -> None:
    """Print lines on stderr, as `line` does."""
    print("\n".join(map(escape_line, texts)), file=sys.stderr)


def note(*texts: str) -> None:
    for text in texts:
        tell(f"note: {text}")


def caveats(incomplete_because: Sequence[Caveat], notes: Iterable[Caveat | str] = ()) -> None:
    """Say why an answer is incomplete, and then its other notes."""
    for reason in incomplete_because:
        tell(f"incomplete: {reason.message}")
    note(*remarks(notes, incomplete_because))


def measure(heads: Iterable[str], rows: Iterable[Sequence[object]]) -> tuple[list[tuple[str, ...]], list[int]]:
    """A table's texts, heads first, and its columns' widths. A very long cell pushes on its own row alone."""

    def escaped(text: str) -> str:
        return escape_line(text).replace("\t", "\\x09")

    columns = [["-" if cell is None else str(cell) for cell in column] for column in zip(heads, *rows, strict=True)]
    # One look at a whole column shows that none of its cells needs a change.
    columns = [each if escaped(whole := "".join(each)) == whole else list(map(escaped, each)) for each in columns]
    widths = [max(size for size in set(map(len, each)) if size <= _MAX_COLUMN_WIDTH) for each in columns]
    return list(zip(*columns, strict=True)), widths


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> None:
    """Print a table. Columns of whole numbers, and those named in `right`, align right."""
    body = list(rows)
    cells, widths = measure(heads, body)
    numeric = [head in right or any(type(row[at]) is int for row in body) for at, head in enumerate(heads)]
    for row in cells:
        columns = zip(row, widths, numeric, strict=True)
        print("  ".join(cell.rjust(width) if flush else cell.ljust(width) for cell, width, flush in columns).rstrip())


def print_json(result: object, **long_lists: Iterable[object]) -> None:
    """Print a result. `long_lists` gives the rows of those fields that are too long to keep in memory."""
    sys.stdout.writelines(map(shown, to_json_stream(result, long_lists) if long_lists else to_json_pieces(result)))
    print()


def save(target: os.PathLike[str], data: bytes) -> None:
    """Write a file that only its owner can read. A full disk leaves the old file. A pipe is simply written to."""
    import tempfile  # every command loads this module, and few save a file

    draft = None
    try:
        if os.path.exists(target) and not os.path.isfile(target):
            Path(target).write_bytes(data)
            return
        real = Path(os.path.realpath(target))
        descriptor, name = tempfile.mkstemp(".tmp", ".segscope-", real.parent)
        draft = Path(name)
        with open(descriptor, "wb") as file:
            file.write(data)
        draft.replace(real)
    except OSError as error:
        raise SegscopeError("io-error", f"{target}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            if draft:
                draft.unlink()


class ProgressBar(AbstractContextManager["ProgressBar"]):
    """A progress bar on stderr, on a terminal only. Call it as often as you like."""

    def __init__(self, label: str) -> None:
        self._bar, self._is_shown = None, False
        if sys.stderr.isatty():
            from tqdm import tqdm  # here, since it is slow to import

            self._bar = tqdm(desc=label, delay=0.3, miniters=0, leave=False, unit="", unit_scale=True)

    def __call__(self, done: float, total: float | None, detail: str = "") -> None:
        if self._bar is not None:
            self._bar.total = total and max(total, done)
            self._bar.set_postfix_str(escape_line(detail), refresh=False)
            self._is_shown |= bool(self._bar.update(done - self._bar.n))

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def clear(self) -> None:
        """Make room for a line of output. The bar comes back with the next report."""
        if self._bar is not None and self._is_shown:
            self._is_shown = False
            self._bar.clear()

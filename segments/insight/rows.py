"""A list of an answer that is too long to keep: its rows are made when somebody asks for them."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, compress, repeat
from typing import Any, TypeVar, overload

Part = TypeVar("Part")
Row = TypeVar("Row")


class Rows(Sequence[Row]):
    """The rows of each of `parts` in turn. `counts` says how many each has. `rows_of` must read no file."""

    def __init__(self, parts: Sequence[Part], counts: Iterable[int], rows_of: Callable[[Part], Iterable[Row]]) -> None:
        counts = array("q", counts)
        self._parts: list[Any] = list(compress(parts, counts))
        self._starts = array("q", accumulate(filter(None, counts), initial=0))
        self._rows_of: Callable[[Any], Iterable[Row]] = rows_of
        self._last: tuple[int, list[Row]] = -1, []  # a page asks for neighbours

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Row]:
        for part in self._parts:
            yield from self._rows_of(part)

    @overload
    def __getitem__(self, place: int) -> Row: ...
    @overload
    def __getitem__(self, place: slice) -> list[Row]: ...
    def __getitem__(self, place: int | slice) -> Row | list[Row]:
        chosen = range(len(self))[place]
        if isinstance(chosen, range):
            return [self[at] for at in chosen]
        part, (last, rows) = bisect_right(self._starts, chosen) - 1, self._last
        if part != last:
            rows = list(self._rows_of(self._parts[part]))
            self._last = part, rows
        return rows[chosen - self._starts[part]]

    def __add__(self, other: Iterable[Row]) -> list[Row]:
        return [*self, *other]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def one_each(parts: Sequence[Part], row_of: Callable[[Part], Row]) -> Rows[Row]:
    return Rows(parts, repeat(1, len(parts)), lambda part: [row_of(part)])

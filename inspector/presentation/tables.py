"""Lists that sort, filter and page on the server, with their state in the address."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from heapq import merge
from math import ceil
from operator import attrgetter
from typing import Any, Generic, TypeVar

from django.http import HttpRequest

from inspector.http.respond import integer, wants_json
from segments.errors import SegscopeError
from segments.format.limits import MAX_PAGE_ROWS

Row = TypeVar("Row")
_SORTED_AT_ONCE = 100_000  # a place takes 50 bytes while it is sorted, and 4 in an array


def with_query(request: HttpRequest, path: str = "", /, **changes: object) -> str:
    """This address, or `path` with this query, with some parameters changed. None removes one."""
    query = request.GET.copy()
    for name, value in changes.items():
        query.pop(name, None)
        if value is not None:
            query[name] = str(value)
    return (path or request.path) + (f"?{query.urlencode()}" if query else "")


def by_fields(*names: str, **others: Callable[[Any], Any]) -> dict[str, Callable[[Any], Any]]:
    """The `sorts` of a table: columns that sort by the row's field of the same name, and others with their keys."""
    return {name: attrgetter(name) for name in names} | others


def text_of(*names: str) -> Callable[[Any], str]:
    """The `search` of a table that is filtered by these fields of its rows."""
    return lambda row: " ".join(str(getattr(row, name)) for name in names)


def page_size(request: HttpRequest, default: int, name: str = "limit") -> int:
    size = integer(request, name, low=1) or default
    if size > MAX_PAGE_ROWS:
        raise SegscopeError("too-many-rows", f"A page holds at most {MAX_PAGE_ROWS:,} rows.", field=name)
    return size


class Table(Generic[Row]):
    """One page of `rows`; iterate over it. It reads `sort` (`-` in front: descending), `q`, `page` and `limit`.

    `sorts` maps a column to its key, which may give None. A page with several tables gives each a `name`, which
    then stands before its parameters (`topics.sort`).
    """

    def __init__(
        self,
        request: HttpRequest,
        rows: Iterable[Row],
        sorts: Mapping[str, Callable[[Row], Any]] | None = None,
        *,
        default: str = "",
        search: Callable[[Row], str] | None = None,
        name: str = "",
        size: int = 50,
    ) -> None:
        self.request = request
        self.id = f"table-{name or 'rows'}"
        self.prefix = f"{name}." if name else ""
        self.searchable = search is not None
        self.query = request.GET.get(f"{self.prefix}q", "").strip()
        self.sort = request.GET.get(f"{self.prefix}sort") or default
        self.size = page_size(request, MAX_PAGE_ROWS if wants_json(request) else size, f"{self.prefix}limit")

        # A sequence may make its rows only when asked, so rows are chosen by their places, and only a page is kept.
        listed = rows if isinstance(rows, Sequence) else list(rows)
        self.unfiltered = len(listed)
        found = self._chosen(listed, search, sorts or {})
        self.total = len(found)
        self.pages = max(1, ceil(self.total / self.size))
        self._asked_page = integer(request, f"{self.prefix}page", low=1) or 1
        self.page = min(self._asked_page, self.pages)
        self.first = (self.page - 1) * self.size + 1
        self.rows: list[Row] = [listed[at] for at in found[self.first - 1 : self.first - 1 + self.size]]
        self.last = self.first + len(self.rows) - 1

    def _chosen(
        self, rows: Sequence[Row], search: Callable[[Row], str] | None, sorts: Mapping[str, Callable[[Row], Any]]
    ) -> Sequence[int]:
        """The places of the rows that pass the filter, in order."""
        found: Sequence[int] = range(len(rows))
        if search and (words := self.query.casefold().split()):
            texts = enumerate(map(search, rows))
            found = array("I", (at for at, text in texts if all(map(text.casefold().__contains__, words))))
        if not self.sort:
            return found
        key = sorts.get(self.sort.removeprefix("-"))
        if key is None:
            raise SegscopeError("bad-value", f"sort must be one of: {', '.join(sorts)}.", field="sort")
        keys, reverse = list(map(key, rows)), self.sort.startswith("-")
        known = array("I", (at for at in found if keys[at] is not None))
        parts = (known[at : at + _SORTED_AT_ONCE] for at in range(0, len(known), _SORTED_AT_ONCE))
        runs = [array("I", sorted(part, key=keys.__getitem__, reverse=reverse)) for part in parts]
        ordered = array("I", merge(*runs, key=keys.__getitem__, reverse=reverse))
        ordered.extend(at for at in found if keys[at] is None)
        return ordered

    @property
    def asked_rows(self) -> list[Row]:
        """The rows, but none past the last page: for one of several lists that are paged together."""
        return self.rows if self.page == self._asked_page else []

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def url(self, **changes: object) -> str:
        return with_query(self.request, **{self.prefix + name: value for name, value in changes.items()})

    @property
    def filter_url(self) -> str:
        return self.url(q=None, page=None)

    @property
    def steps(self) -> list[tuple[str, str | None]]:
        """The pager's links; None where one would lead nowhere."""
        targets = {"First": 1, "Previous": self.page - 1, "Next": self.page + 1, "Last": self.pages}
        return [
            (label, self.url(page=page) if page != self.page and 1 <= page <= self.pages else None)
            for label, page in targets.items()
        ]

    def counts(self) -> dict[str, int]:
        return {"page": self.page, "pages": self.pages, "total": self.total}

    def paging(self) -> dict[str, Any]:
        return {**self.counts(), "next": self.url(page=self.page + 1) if self.page < self.pages else None}

    def showing(self, shape: Callable[[Row], Any]) -> "Table[Any]":
        """The same page, with each row in another shape."""
        other: Table[Any] = copy(self)
        other.rows = list(map(shape, self.rows))
        return other

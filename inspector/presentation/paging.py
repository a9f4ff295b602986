"""The JSON of the API, with each long list cut to one page. `paging` says what was cut, and where the rest is."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import json_response
from inspector.presentation.tables import Table
from inspector.serialize import fields_of
from segments.format.limits import MAX_PAGE_ROWS
from segments.payloads.pieces import LongText

_MAX_INDENTED_ROWS = 5000  # Indenting is for people, and takes ten times the memory.


def paged_json(request: HttpRequest, result: object, **changes: object) -> HttpResponse:
    """The result's fields, with `changes` in their place or beside them.

    A list that can be sorted or filtered is given as a `Table`. Any other is paged under the names that lead to it,
    such as `restart.partitions`. Lists that share such a name are all cut to the same page.
    """
    paging: dict[str, dict[str, Any]] = {}
    asked = {name.rpartition(".")[0] for name in request.GET if name.endswith((".page", ".limit"))}
    rows = 0

    def cut(value: Any, name: str) -> Any:
        nonlocal rows
        if value is None or isinstance(value, str | int | bytes | LongText):
            return value
        if isinstance(value, Table):
            paging[name] = value.paging()
            return [cut(row, name) for row in value]
        if isinstance(value, Mapping) or hasattr(value, "_fields") or hasattr(value, "__dataclass_fields__"):
            rows += 1
            fields = value if isinstance(value, Mapping) else fields_of(value)
            return {key: cut(item, f"{name}.{key}" if name else key) for key, item in fields.items()}
        if not (isinstance(value, Sized) and isinstance(value, Iterable)):
            return value
        if isinstance(value, set | frozenset):
            value = sorted(value)
        if len(value) > MAX_PAGE_ROWS or name in asked:
            table = Table(request, value, name=name)
            paging[name] = max(table.paging(), paging.get(name, {"total": 0}), key=lambda each: each["total"])
            value = table.asked_rows
        return [cut(row, name) for row in value]

    document = cut({**(result if isinstance(result, Mapping) else fields_of(result)), **changes}, "")
    return json_response(document | ({"paging": paging} if paging else {}), indent=rows <= _MAX_INDENTED_ROWS)
